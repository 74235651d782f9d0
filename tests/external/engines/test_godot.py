"""QportAgent in real scenes. Each scene is a method of godot/scenes.gd."""

import json
import re
import subprocess

import pytest

from external.engines.programs import godot_script, run

pytestmark = pytest.mark.usefixtures("godot_project")


def command(server, table, *arguments):
    flags = [f"--qport-server=ws://{server.web_address}", f"--qport-table={table}"]
    return [*godot_script("scenes"), "--", *flags, *arguments]


def result_of(output):
    assert "SCRIPT ERROR" not in output
    assert "leaked" not in output
    return json.loads(re.search("Result: (.*)", output)[1])


@pytest.fixture
def scene(server, table):
    return lambda *arguments: result_of(run(*command(server, table, *arguments)))


def test_a_time_limit_truncates_with_the_observation_from_before_the_reset(scene, server, table):
    server.open(table, learning_rate=1, discount=0.5)
    server.update(table, 2, 1, 100)
    assert scene("limit") == 2
    assert server.values(table, 1) == [0, 51]
    played = server.runs(table)[-1]
    assert (played.steps[0], played.terminated[0], played.abandoned[0]) == (2, False, False)


def test_an_ending_counts_once_and_what_follows_it_earns_nothing(scene, server, table):
    server.open(table, learning_rate=1, discount=0.5)
    server.update(table, 2, 1, 100)
    assert scene("endings") == [1, 2]
    played = server.runs(table)[-1]
    assert (list(played.scores), list(played.terminated)) == ([1, 2], [True, False])
    assert list(played.figures[0].values) == [3, 5]
    assert server.values(table, 1) == [0, 51]


def test_physics_is_the_same_to_the_last_bit_at_any_pace_and_across_a_crash(start_server):
    server = start_server()
    slow, fast, web = (
        result_of(run(*command(server, pace, "bounce", pace))) for pace in ["slow", "fast", "web"]
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command(server, "t", "bounce", "interrupted"), **pipes) as game:
        assert "Now stop the server.\n" in game.stdout
        server.kill()
        print(file=game.stdin, flush=True)
        assert any("the game is paused until the server answers" in line for line in game.stdout)
        server.start()
        interrupted = result_of(game.stdout.read())

    assert len({x for x, _, _ in slow}) > 50
    assert {delta for _, _, delta in slow} == {1 / 60}
    assert slow == fast == web == interrupted
    assert server.summary("t").transitions == server.summary("slow").transitions


def test_the_game_may_start_first_and_says_what_it_waits_for(start_server):
    server = start_server()
    server.stop()
    with subprocess.Popen(command(server, "t", "limit"), stdout=subprocess.PIPE, text=True) as game:
        assert f"{server.web_address}/v1. Start one with qport-server" in game.stdout.readline()
        server.start()
        assert result_of(game.stdout.read()) == 2


def test_agents_come_and_go_across_scenes_and_each_is_reset_before_it_acts(scene, server, table):
    assert scene("comings") == [[1, 5], [1, 3], [1, 1]] * 2
    [played] = server.runs(table)
    assert list(played.abandoned) == [True] * 6


def test_agents_share_one_message_a_tick(scene):
    assert scene("sharing") == {"acted": [5] * 50, "requests": 5}


def test_a_turn_based_agent_decides_only_when_asked(scene):
    assert scene("turns") == [0, 1]


def test_the_clock_changes_only_while_training_and_timers_keep_pace(scene):
    clocks = scene("clocks")
    assert clocks["before"] == clocks["after"]
    ticks_per_second, time_scale = clocks["during"][:2]
    assert ticks_per_second == 60 * time_scale > 60
    assert clocks["decisions_in_ten_seconds"] == pytest.approx(100, abs=2)


def test_a_refused_step_restarts_only_its_own_episode_and_is_printed_once(server, table):
    output = run(*command(server, table, "mistake"))
    assert result_of(output) == {"begun": 3, "errors": ["REASON_BAD_REWARD"] * 2, "others": []}
    assert output.count("qport: The reward is nan") == 1


def test_a_persons_play_teaches_the_table(scene, server, table):
    server.open(table, learning_rate=1, discount=0.5)
    server.update(table, 2, 1, 100)
    assert scene("endings", "--qport-mode=demonstrate") == [1, 2]
    assert [server.values(table, cell) for cell in [0, 1]] == [[0, 1], [0, 51]]
    assert list(server.runs(table)[-1].scores) == [1, 2]


def test_a_refused_demonstration_does_not_end_the_sitting(server, table):
    assert "REASON_BAD_REWARD" in run(*command(server, table, "slip", "--qport-mode=demonstrate"))
    assert server.summary(table).transitions == 3


def test_evaluation_learns_nothing(scene, server, table):
    server.open(table)
    scene("endings", "--qport-mode=evaluate")
    assert server.summary(table).transitions == 0
    assert server.runs(table)[-1].evaluation


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["observe"], "has no _observe()"),
        (["actions"], "has no actions"),
        (["table", "--qport-mode=evaluate"], "REASON_NO_TABLE"),
        (["flag", "--qport-mode=evalute"], "--qport-mode=evalute is not one of"),
    ],
)
def test_what_is_missing_is_named_and_ends_a_headless_run(server, table, arguments, words):
    done = subprocess.run(
        command(server, table, "missing", *arguments), capture_output=True, text=True
    )
    assert done.returncode == 1
    assert words in done.stderr
    assert "SCRIPT ERROR" not in done.stderr


def test_a_policy_that_cannot_be_played_says_why(server, table, cli, tmp_path):
    policy = tmp_path / "policy.json"
    play = command(server, table, "play", f"--qport-policy={policy}")
    assert f'There is no file "{policy}"' in run(*play)
    server.open(table, actions=["up", "down"])
    cli("export", table, "--policy", "--output", policy)
    assert "Export this agent's table" in run(*play)
    policy.write_text(policy.read_text()[:-20])
    assert "is not a whole JSON file" in run(*play)


def test_shipped_agents_share_out_their_decisions_over_the_ticks(scene, cli, table, tmp_path):
    scene("crowd", "1", "1")
    cli("export", table, "--policy", "--output", tmp_path / "policy.json")
    assert scene("crowd", "60", "12", f"--qport-policy={tmp_path}/policy.json") == {"busiest": 10}
