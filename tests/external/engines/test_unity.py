"""The Unity component, on stand-ins of Unity's types. Each scene is in csharp/Scenes.cs."""

import json
import os
import re
import subprocess

import pytest

from external.engines.programs import ROOT, RUNTIMES, run

pytestmark = pytest.mark.usefixtures("csharp_program")
PACKAGE = ROOT / "clients" / "csharp"


@pytest.fixture
def scene(server, table):
    """Run a scene under Mono, as Unity's editor would, and return its result and its log."""

    def play(name, *arguments, door=server.web_address):
        environment = os.environ | {"QPORT_SERVER": f"ws://{door}/v1"}
        *log, result = run(*RUNTIMES["mono"], name, table, *arguments, env=environment).splitlines()
        return json.loads(result), log

    return play


def test_the_guides_agent_learns_and_then_plays_with_no_server(scene, cli, table, tmp_path):
    scene("guide")
    cli("export", table, "--policy", "--output", tmp_path / "policy.json")
    places, log = scene("guide", tmp_path / "policy.json", door="127.0.0.1:0")
    assert log == []
    assert max(map(abs, places)) < 1.5


def test_a_time_limit_truncates_with_the_observation_from_before_the_reset(scene, server, table):
    server.open(table, learning_rate=1, discount=0.5)
    server.update(table, 2, 1, 100)
    assert scene("limit") == (2, [])
    assert server.values(table, 1) == [0, 51]


def test_agents_come_and_go_across_scenes_and_each_is_reset_before_it_acts(scene, server, table):
    assert scene("comings") == ([[1, 3], [1, 1], [1, 1]] * 2, [])
    [played] = server.runs(table)
    assert list(played.abandoned) == [True] * 6


def test_each_play_steps_once_a_tick_and_gives_the_clock_back(scene):
    assert scene("replays") == ([{"acted": 3, "during": 100, "after": 0.5}] * 2, [])


def test_a_refused_step_restarts_only_its_own_episode_and_is_logged_once(scene):
    counts, [logged] = scene("mistake")
    assert counts == [6, 3]
    assert "REASON_BAD_REWARD" in logged


def test_a_characters_exception_is_logged_and_stops_only_its_own_agent(scene):
    acted, log = scene("throws")
    assert acted == [0, 0, 0, 3]
    assert re.findall(r"a slip in (\w+)", "\n".join(log)) == ["BeginEpisode", "Observe", "Act"]


def test_agents_share_a_client_only_if_all_their_options_agree(scene, server, table):
    assert scene("sharing") == (None, [])
    assert sorted(len(played.steps) for played in server.runs(table)) == [1, 1, 1, 1, 2]


@pytest.fixture
def before_the_server(start_server, monkeypatch):
    """Run a scene whose server starts only once the game has paused, and return that server."""

    def play(name):
        server = start_server()
        server.stop()
        monkeypatch.setenv("QPORT_SERVER", f"ws://{server.web_address}/v1")
        command = [*RUNTIMES["mono"], name, "t"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as game:
            assert "Start one with qport-server" in game.stdout.readline()
            server.start()
            game.stdout.read()
        assert game.returncode == 0
        return server

    return play


def test_the_game_may_start_first_and_says_what_it_waits_for(before_the_server):
    server = before_the_server("late")
    assert server.runs("t")[0].abandoned[0]
    assert server.summary("t").transitions > 0


def test_an_ending_teaches_nothing_about_an_action_that_came_too_late(before_the_server):
    assert before_the_server("overrun").summary("t").transitions == 0


def test_shipped_agents_share_out_their_decisions_over_the_ticks(scene, cli, table, tmp_path):
    scene("crowd", "", "1", "12")
    cli("export", table, "--policy", "--output", tmp_path / "policy.json")
    assert scene("crowd", tmp_path / "policy.json", "60", "12")[0]["busiest"] == 10


def test_all_that_unity_imports_has_a_meta_file_of_its_own():
    imported = {path for path in PACKAGE.rglob("*") if "~" not in str(path.relative_to(PACKAGE))}
    metas = {path for path in imported if path.suffix == ".meta"}
    assert {meta.with_suffix("") for meta in metas} == imported - metas
    guids = {re.search(r"guid: ([0-9a-f]{32})\n", meta.read_text())[1] for meta in metas}
    assert len(guids) == len(metas)


def test_the_client_uses_nothing_that_il2cpp_would_strip():
    for source in (PACKAGE / "Runtime").rglob("*.cs"):
        assert not re.search(
            r"Reflection|Activator|GetType\(|dynamic |DllImport", source.read_text()
        )
