import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from qport.hunt.arena import Arena, arena_game
from qport.hunt.hunters import load_hunter
from qport.hunt.matchup import Matchup, recognise
from qport.hunt.monsters import MONSTERS, TIGREX
from qport.hunt.scene import Spot, scenes

EXAMPLE = Path(__file__).parents[3] / "examples" / "lane_hunter.py"
GOOD = """FEATURES = {"near": 2}
def features(view):
    return {"near": view.distance < 5}
def reward(view):
    return view.dealt
"""

pytestmark = pytest.mark.usefixtures("server")


def trained_result(cli, table, *flags, steps, fights):
    cli("arena", *flags, "--table", table, "--steps", steps, "--seed", 1)
    evaluation = "--evaluate", "--episodes", fights, "--seed", 2, "--json"
    return cli("arena", *flags, "--table", table, *evaluation).json


@pytest.mark.long
def test_the_six_state_hunter_beats_a_random_one_on_fights_it_has_not_seen(cli, table):
    learned = trained_result(cli, table, steps=100_000, fights=200)
    arena, random, score, lost = Arena(), np.random.default_rng(0), 0, 0
    for seed in range(30):
        (_, info), over = arena.reset(seed=seed), False
        while not over:
            action = random.choice(np.flatnonzero(info["action_mask"]))
            _, reward, over, _, info = arena.step(action)
            score += reward / 30
        lost += info["life_lost"] / 30
    assert learned["kill_rate"] >= 0.95
    assert learned["mean_score"] > score
    assert learned["mean_life_lost"] < lost / 2


@pytest.mark.long
def test_the_expert_learns_to_kill_barroth_unhurt_even_when_it_sees_late(cli, table):
    result = trained_result(cli, table, "--hunter", "expert", steps=500_000, fights=1000)
    assert result["flawless_rate"] >= 0.98
    assert result["median_steps"] <= 25
    late = "--hunter", "expert", "--delay", 3, "--evaluate", "--seed", 2, "--json"
    assert cli("arena", *late, "--table", table).json["kill_rate"] == 1


@pytest.mark.long
def test_the_raw_hunter_learns_to_kill_barroth_unhurt_in_a_few_thousand_steps(cli, table):
    result = trained_result(cli, table, "--hunter", "raw", "--games", 16, steps=5_000, fights=200)
    assert result["settings"]["learner"] == "network"
    assert result["flawless_rate"] >= 0.8
    assert result["median_steps"] <= 30
    assert "Won" in cli("replay", table, "--seed", 1).output


def test_a_hunter_file_with_a_real_feature_gets_the_network(cli, tmp_path):
    (tmp_path / "real.py").write_text(GOOD.replace("2}", "float}"))
    run = cli("arena", "--hunter", tmp_path / "real.py", "--steps", 10, "--json").json
    assert run["settings"]["learner"] == "network"


@pytest.mark.long
def test_the_example_hunter_learns_to_dodge(cli, table):
    result = trained_result(cli, table, "--hunter", EXAMPLE, steps=100_000, fights=200)
    assert result["flawless_rate"] > 0.7


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("--monster Tigrex --attack close", "tigrex-six-state-q-learning"),
        ("--attack charged --delay 2", "barroth-six-state-charged-delay2-q-learning"),
        ("--hunter expert --without walls", "barroth-expert-without-walls-q-learning"),
    ],
)
def test_hunters_that_differ_get_tables_of_their_own(cli, flags, name):
    assert cli("arena", *flags.split(), "--episodes", 1, "--json").json["table"] == f"arena-{name}"


def test_a_hunter_file_keeps_its_table_until_its_code_changes(tmp_path):
    def label(source):
        (tmp_path / "mine.py").write_bytes(source.encode())
        return load_hunter(str(tmp_path / "mine.py")).label

    assert label(GOOD) == label("\ufeff# Mine.\n\n" + GOOD.replace("\n", "\r\n"))
    assert label(GOOD) != label(GOOD.replace("5", "6"))


def test_a_hunter_file_imports_modules_beside_it_and_their_code_counts(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "kit").mkdir()
    (tmp_path / "kit" / "rates.py").write_text("def rate(): return 1 / 100")
    (tmp_path / "kit" / "pay.py").write_text("from . import rates\nRATE = rates.rate()")
    mine = tmp_path / "mine.py"
    mine.write_text("from kit.pay import RATE\n" + GOOD.replace("view.dealt", "view.dealt * RATE"))
    run = cli("arena", "--hunter", mine, "--episodes", 2, "--workers", 1, "--json").json
    assert run["mean_score"] == pytest.approx(run["mean_damage"] / 100)
    assert load_hunter(str(mine)).label in run["table"]
    (tmp_path / "kit" / "rates.py").write_text("def rate(): return 1 / 200")
    assert load_hunter(str(mine)).label not in run["table"]


def test_a_mistake_in_a_module_beside_a_hunter_file_is_named(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "faulty_part.py").write_text("\nRATE = 1 / 0")
    (tmp_path / "mine.py").write_text("import faulty_part\n" + GOOD)
    result = cli("arena", "--hunter", tmp_path / "mine.py", fails=True)
    assert "faulty_part.py, line 2: ZeroDivisionError" in result.output


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def reward", "def rewards", "must define FEATURES"),
        ("def reward(view):", "def reward(view)", "line 4"),
        ("view.dealt", "view.damage", "mine.py, line 5: AttributeError"),
        ("return view.dealt", "view.dealt", "reward(view) gave None"),
        ('{"near": view', '{"close": view', "not a dict of ['near']"),
        ("view.distance < 5", "7", "near"),
        ("2}", '"two"}', "count"),
        ("FEATURES", 'attack = "close"\nFEATURES', "Rename it to ATTACK"),
        ("FEATURES", 'ATTACK = "wild"\nFEATURES', "Use one of close, always, charged"),
    ],
)
def test_a_mistake_in_a_hunter_file_is_named(cli, table, tmp_path, old, new, message):
    path = tmp_path / "mine.py"
    path.write_text(GOOD.replace(old, new))
    assert message in cli("arena", "--hunter", path, "--table", table, fails=True).output


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--hunter novice", "six-state, expert, raw, or a FILE.py"),
        ("--hunter missing.py", "Cannot read missing.py"),
        ("--hunter expert --without luck", "It has distance, bearing"),
        ("--without walls", "Only the expert"),
    ],
)
def test_a_hunter_that_does_not_exist_is_refused(cli, flags, message):
    assert message in cli("arena", *flags.split(), fails=True).output


def test_replay_plays_the_hunter_that_trained_the_table(cli, table, tmp_path):
    flags = "--monster", "tigrex", "--hunter", "expert", "--without", "walls"
    cli("arena", *flags, "--table", table, "--episodes", 1, "--seed", 1)
    assert "tigrex" in cli("replay", table).output
    wrong = cli("replay", table, "--monster", "barroth", fails=True)
    assert "Pass the --monster and --hunter" in wrong.output


def test_replay_is_not_misled_by_the_name_of_a_hunter_file(cli, table, tmp_path):
    file = tmp_path / "tigrex-expert-without-walls.py"
    file.write_text(GOOD)
    cli("arena", "--hunter", file, "--table", table, "--episodes", 1, "--seed", 1)
    assert "barroth" in cli("replay", table, "--hunter", file, "--seed", 1).output


@pytest.mark.parametrize(
    "matchup",
    [
        Matchup("tigrex", attack="always"),
        Matchup("tigrex", "raw"),
        Matchup("barroth", "expert", "close", ("bearing", "walls")),
        Matchup("tigrex", "expert", without=("sword",)),
    ],
)
def test_a_matchup_is_recognised_from_its_game(matchup):
    game = arena_game(MONSTERS[matchup.monster], matchup.load(), delay=3)
    assert recognise(game.features, game.name) == matchup


def test_replay_draws_in_ascii_where_the_output_has_no_blocks(cli, table):
    cli("arena", "--table", table, "--episodes", 1, "--seed", 1)
    command = [sys.executable, "-m", "qport", "replay", table, "--seed", "1"]
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    drawn = subprocess.run(command, env=windows, capture_output=True, check=True).stdout
    assert b"####" in drawn
    assert drawn.isascii()
    assert b"?" not in drawn


@pytest.mark.long
def test_replay_saves_a_gif_and_keeps_an_existing_file(cli, table, tmp_path):
    cli("arena", "--attack", "charged", "--table", table, "--steps", 30_000, "--seed", 1)
    gif = tmp_path / "fight.gif"
    assert "Won" in cli("replay", table, "--output", gif, "--seed", 1).output
    with Image.open(gif) as image:
        assert image.n_frames > 20
    assert "--overwrite" in cli("replay", table, "--output", gif, fails=True).output


def test_the_hunter_is_hurt_only_inside_a_zone_that_the_replay_draws():
    wounds = 0
    for seed in range(6):
        fight = list(scenes(TIGREX, load_hunter("six-state"), lambda _: 2, seed, 60))
        for before, scene in pairwise(fight):
            hunter = scene.facts.hunter
            if hunter.life < before.facts.hunter.life and not scene.state["rocks"]["damage"].any():
                wounds += 1
                row, column = int((hunter.z - 1) * 2), int((hunter.x - 1) * 2)
                around = scene.ground(78, 78)[
                    max(row - 3, 0) : row + 4, max(column - 3, 0) : column + 4
                ]
                assert np.isin(around, [Spot.DANGER, Spot.MONSTER]).any()
    assert wounds > 5
