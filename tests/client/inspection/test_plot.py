"""`qport plot`."""

import csv
import warnings
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from qport.inspection.curves import Curves, episodes_per_point
from qport_api.v1.tables_pb2 import ListEpisodesResponse


@pytest.fixture
def rows(cli, tmp_path):
    def plot(*arguments):
        cli("plot", *arguments, "--output", tmp_path / "out.CSV", "--overwrite")
        with (tmp_path / "out.CSV").open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    return plot


@pytest.fixture
def mixed(record, table):
    record(table, [1, 2], game="arena", damage=[10, 20])
    record(table, [3], game="Minecraft", run=2)
    record(table, [4], game="arena", run=3, evaluate=True)
    record(table, [5], game="arena 2", run=4)
    return table


@pytest.mark.parametrize(
    ("flags", "scores"),
    [
        ([], "1235"),
        (["--evaluations"], "4"),
        (["--game", "mine"], "3"),
        (["--game", "arena"], "12"),
        (["--run", "1"], "12"),
        (["--run", "3"], "4"),
        (["--run", "last"], "5"),
        (["--run", "last", "--game", "minecraft"], "3"),
    ],
)
def test_a_run_a_game_or_the_evaluations_can_be_selected(mixed, rows, flags, scores):
    assert "".join(row["score"] for row in rows(mixed, *flags)) == scores


def test_runs_that_overlapped_are_in_the_order_that_their_episodes_ended(record, table, rows):
    for score in range(6):
        record(table, [score], run=1 + score % 2, hits=[10 * score])
    found = [(row["run"], row["episode"], row["score"], row["hits"]) for row in rows(table)]
    assert found == [(str(1 + n % 2), str(n + 1), str(n), str(10 * n)) for n in range(6)]


def test_selecting_nothing_lists_the_runs_and_writes_no_file(mixed, cli, tmp_path):
    said = cli("plot", mixed, "--game", "pong", "-o", tmp_path / "a.png", fails=True).output
    assert 'no training of "pong"' in said and "2: Minecraft, training" in said
    assert not (tmp_path / "a.png").exists()


def test_csv_has_a_row_for_each_episode_and_names_stay_text(record, table, rows):
    record(table, [0.5, None, 2], game="=1+1", **{"@hits": [1, 2, 3], "score": [7, 8, 9]})
    found = rows(table)
    assert [row["game"] for row in found] == ["'=1+1"] * 3
    columns = ["episode", "abandoned", "score", "'@hits", "score (the game's own)"]
    assert [[row[column] for column in columns] for row in found] == [
        ["1", "0", "0.5", "1", "7"],
        ["2", "1", "", "", ""],
        ["3", "0", "2", "3", "9"],
    ]


def test_merged_rows_of_a_long_run_say_how_many_episodes_they_hold(record, table, rows):
    record(table, list(range(10_000)))
    found = rows(table)
    assert sum(int(row["episodes"]) for row in found) == 10_000 > len(found)
    for row in found:
        assert float(row["score"]) == int(row["episode"]) - 1 + (int(row["episodes"]) - 1) / 2


def test_svg_overlays_tables_and_names_stay_text(record, mixed, cli, tmp_path):
    record(f"{mixed}-b", [1, 2, 3], **{r"$\nope$ <script>": [1, 2, 3]})
    cli("plot", mixed, f"{mixed}-b", "--by-steps", "-o", tmp_path / "both.svg")
    texts = {node.text for node in ElementTree.parse(tmp_path / "both.svg").iterfind(".//{*}text")}
    assert {mixed, f"{mixed}-b", "score", "damage", r"$\nope$ <script>", "steps learned"} <= texts


def test_png_is_named_for_the_table_and_never_replaces_a_file_unasked(
    mixed, cli, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    assert "Wrote 4 episodes" in cli("plot", mixed).output
    with Image.open(f"{mixed}.png") as image:
        assert image.format == "PNG" and (np.array(image.convert("RGB")) == (31, 119, 180)).any()
    assert "--overwrite" in cli("plot", mixed, fails=True).output


def test_nothing_to_chart_is_explained(server, record, table, cli, tmp_path):
    server.open(table)
    assert ".png, .svg or .csv" in cli("plot", table, "-o", tmp_path / "a.gif", fails=True).output
    assert "no episodes yet" in cli("plot", table, "-o", tmp_path / "a.png", fails=True).output
    record(table, [None])
    assert "was abandoned" in cli("plot", table, "-o", tmp_path / "a.png", fails=True).output


def curves(scores, counts):
    zeros = [0] * len(scores)
    run = ListEpisodesResponse(episodes=counts, terminated=zeros, steps=zeros, transitions=zeros)
    run.scores.extend(score or 0 for score in scores)
    run.abandoned.extend(score is None for score in scores)
    return Curves([run])


@given(st.lists(st.none() | st.integers(-100, 100), max_size=30), st.integers(1, 40))
def test_smoothing_is_the_mean_of_the_last_finished_episodes(scores, window):
    line = curves(scores, [1] * len(scores)).line("score", window, per_point=1)
    kept = [score for score in scores if score is not None]
    means = [np.mean(kept[: end + 1][-window:]) for end in range(len(kept))]
    assert line.means.tolist() == kept and np.allclose(line.smoothed, means)


def test_single_episodes_are_averaged_to_match_the_merged_ones():
    long = curves([0, 2, 4, 6, 10], [1, 1, 1, 1, 4])
    line = long.line("score", window=8, per_point=episodes_per_point(long.counts, 100))
    assert line.episodes.tolist() == [2.5, 6.5]
    assert (line.means.tolist(), line.smoothed.tolist()) == ([3, 10], [3, 6.5])


@pytest.mark.parametrize("kind", ["png", "svg"])
def test_names_in_any_script_are_drawn_without_a_warning(cli, record, table, tmp_path, kind):
    record(table, [1, 2], game="の", 伤害=[1, 2], урон=[3, 4])
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        cli("plot", table, "--game", "の", "-o", tmp_path / f"chart.{kind}")
    assert kind == "png" or "伤害" in (tmp_path / "chart.svg").read_text("utf-8")
