"""The bridge, a real server and the stand-in, over real sockets."""

import csv
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

import qport
from qport.hunt.arena import Arena
from qport.hunt.facts import ACTIONS
from qport.hunt.hunters import ATTACKS, SIX_STATE, Attack
from qport.malmo import wire
from qport.malmo.stand_in import FAULTS
from qport.malmo.stand_in.launch import StandIn
from support.harness import eventually


def recorded():
    [path] = Path("qport-recordings").iterdir()
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.long
def test_the_cliff_is_learned_and_its_final_reward_counts(malmo, cliff):
    malmo(cliff())
    walk = malmo(cliff(), "--evaluate", "--episodes", 1).json
    assert (walk["mean_score"], walk["steps"]) == (91, 9)


def test_a_run_is_recorded_unless_told_not_to(malmo, cliff):
    malmo(cliff(), "--episodes", 1, "--no-record")
    assert not Path("qport-recordings").exists()
    result = malmo(cliff(), "--episodes", 2)
    assert f"Recording to {next(Path('qport-recordings').iterdir())}" in result.stderr
    assert len(recorded()) == result.json["steps"]


@pytest.mark.parametrize(
    "limit",
    [
        '<AgentQuitFromTimeUp timeLimitMs="30000" description="late"/>',
        '<AgentQuitFromReachingCommandQuota total="3" description="late"/>',
    ],
)
def test_a_time_out_is_a_truncation_that_keeps_its_reward(malmo, cliff, limit):
    late = ('"goal" reward="100"', '"late" reward="-7"')
    path = cliff(("</AgentH", f"{limit}</AgentH"), late, ('reward="-1"', 'reward="0"'))
    malmo(path, "--action", "turn 1", "--episodes", 1)
    last = recorded()[-1]
    assert (last["reward"], last["terminated"], last["truncated"]) == ("-7", "false", "true")


DEADLY = (
    ('<Block type="lava" description="lava"/>', ""),
    ("<RewardForMissionEnd>", '<RewardForMissionEnd rewardForDeath="-3000">'),
)


def test_a_death_is_paid_to_the_fatal_action_and_a_corpse_takes_no_step(malmo, cliff):
    Path("mine.py").write_text(
        "OBSERVE = ['Life']\nFIGURES = {'corpses': lambda now, before: float(now['Life'] == 0)}\n"
    )
    flags = ["--hunter", "mine.py", "--action", "movewest 1", "--ticks", 1, "--episodes", 1]
    assert malmo(cliff(*DEADLY), *flags).json["mean_corpses"] == 1
    *living, fatal = recorded()
    assert "Life=0" not in [row["key"] for row in (*living, fatal)]
    assert (float(fatal["reward"]) <= -3000, fatal["terminated"]) == (True, "true")


def test_each_chat_message_is_in_the_state_after_its_step_and_in_no_other(malmo, cliff):
    flags = ["--observe", "Chat", "--action", "chat hi", "--action", "turn 1", "--epsilon", 1]
    malmo(cliff(), *flags, "--steps", 12)
    assert {(row["action"], row["next_key"]) for row in recorded()} == {
        ("chat hi", "Chat=<walker> hi"),
        ("turn 1", "Chat=none"),
    }


@pytest.mark.parametrize(("moves", "reward"), [("", "0"), ("<ContinuousMovementCommands/>", "-1")])
def test_a_move_by_zero_stands_still_and_only_a_continuous_one_counts(malmo, cliff, moves, reward):
    path = cliff(("</AgentH", f"{moves}</AgentH"))
    malmo(path, "--action", "move 0", "--action", "Strafe -0.0", "--steps", 3)
    steps = [(row["next_key"], row["reward"]) for row in recorded()]
    assert steps == [("XPos=0 ZPos=0", reward)] * 3


def test_by_default_the_stand_in_teaches_a_table_of_its_own(cli, server, stand_in, monkeypatch):
    def table(*flags):
        hunt = "--monster", "zombie", "--steps", 1, "--minecraft", stand_in.address, "--json"
        return cli("malmo", *hunt, *flags).json["table"]

    assert table() == "stand-in-malmo-zombie-six-state-q-learning"
    assert table("--table", "chosen") == "chosen"
    monkeypatch.setattr(wire, "STAND_IN_MARK", "unseen")  # Now it passes for the real game.
    assert table() == "malmo-zombie-six-state-q-learning"


def test_a_producer_is_added_for_the_keys_asked(malmo, cliff):
    flags = ["--observe", "floor3x3.3", "--observe", "cell", "--action", "moveeast 1"]
    malmo(cliff(), *flags, "--episodes", 1)
    keys = [row["key"] for row in recorded()]
    assert keys[:2] == ["floor3x3.3=lava cell=(0,0)", "floor3x3.3=stone cell=(1,0)"]


def test_a_python_file_decides_everything(malmo, cliff):
    Path("mine.py").write_text(
        "ACTIONS = ['east']\n"
        "START = ['movesouth 1']\n"
        "FIGURES = {'moved': lambda now, before: now['XPos'] - before['XPos']}\n"
        "def commands(now, action): return [f'move{action} 1']\n"
        "def features(now, before): return (before['XPos'], now['XPos'], now['ZPos'])\n"
        "def reward(now, before): return 10 * now['MissionReward']\n"
        "def ended(now, before): return now['XPos'] > 2\n"
    )
    result = malmo(cliff(), "--hunter", "mine.py", "--episodes", 2).json
    assert (result["mean_moved"], result["mean_score"]) == (2, -20)
    assert [row["key"] for row in recorded()] == ["(0.5, 0.5, 1.5)", "(0.5, 1.5, 1.5)"] * 2


def test_the_example_hunter_charts_its_progress(malmo, cliff, examples):
    flags = ["--hunter", examples / "cliff_hunter.py", "--action", "movesouth 1"]
    assert malmo(cliff(), *flags, "--episodes", 1).json["mean_progress"] >= 1


def test_a_mistake_in_the_python_file_is_named_by_line(malmo, cliff):
    Path("mine.py").write_text("def reward(now, before):\n    return 1 / 0\n")
    assert "mine.py, line 2: ZeroDiv" in malmo(cliff(), "--hunter", "mine.py", fails=True).stderr


def test_a_mission_that_the_mod_refuses_is_reported_in_its_words(malmo, cliff):
    result = malmo(cliff(("Summary", "Title")), fails=True)
    assert "refused the mission: 'The content is not complete" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Give either --monster"),
        (["--monster", "zombie", "--ticks", 3], "Give either --monster"),
        (["--monster", "zombie", "--games", 2], "Repeat --minecraft"),
        (["--monster", "zombie", "--minecraft", "10000"], "must be HOST:PORT"),
    ],
)
def test_flags_that_cannot_work_are_explained(malmo, arguments, cause):
    assert cause in malmo(*arguments, fails=True).stderr


def test_each_zombie_fight_starts_afresh_and_ends_in_a_kill(malmo):
    result = malmo("--monster", "zombie", "--episodes", 2).json
    assert (result["kill_rate"], result["mean_damage"]) == (1, 20)


def test_a_death_in_the_hunt_is_read_from_the_missions_end(malmo, monkeypatch):
    monkeypatch.setitem(ATTACKS, "close", Attack(within=0.0, wait=0))  # It never swings.
    result = malmo("--monster", "tigrex", "--episodes", 1).json
    assert (result["kill_rate"], result["mean_life_lost"]) == (0, pytest.approx(144))
    assert recorded()[-1]["terminated"] == "true"


def test_the_raw_hunter_goes_on_in_minecraft_with_its_table_from_the_arena(malmo, cli, table):
    hunt = "--monster", "barroth", "--hunter", "raw", "--steps", 10
    cli("arena", *hunt, "--table", table)
    result = malmo(*hunt).json
    assert (result["created"], result["settings"]["learner"]) == (False, "network")
    assert len(recorded()) == 10


def test_a_new_expert_table_points_to_the_arena(malmo):
    result = malmo("--monster", "barroth", "--hunter", "expert", "--steps", 1)
    assert "qport arena --monster barroth --hunter expert --table barroth-expert" in result.stderr
    assert result.json["settings"]["epsilon"]["steps"] == 1


def test_the_bridge_and_the_arena_feed_one_table_at_once(cli, server, stand_in, table):
    names = {"features": SIX_STATE.features, "actions": ACTIONS}
    played, done = [], threading.Event()

    def feed():
        while not done.wait(0.1):
            played.append(qport.train(Arena(), table, steps=5, **names).steps)

    arena = threading.Thread(target=feed)
    arena.start()
    try:
        eventually(lambda: played)
        flags = ["--minecraft", stand_in.address, "--table", table, "--steps", 80, "--json"]
        steps = cli("malmo", "--monster", "barroth", *flags).json["steps"]
    finally:
        done.set()
        arena.join()
    assert steps == 80
    assert len(played) > 1
    assert server.summary(table).transitions == steps + sum(played)


def test_ctrl_c_ends_the_mission_and_frees_the_mod(server, stand_in, cliff, table, malmo):
    flags = ["--minecraft", stand_in.address, "--table", table, "--action", "turn 1"]
    command = [sys.executable, "-m", "qport", "malmo", cliff(), *flags, "--max-steps", "9999999"]
    server.open(table, {}, ["turn 1"])
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as bridge:
        try:
            eventually(lambda: server.summary(table).transitions)
            listening = [c for c in psutil.Process(bridge.pid).net_connections() if not c.raddr]
            bridge.send_signal(signal.SIGINT)
            said = bridge.communicate(timeout=60)[1]
        finally:
            bridge.kill()
    assert [connection.laddr.ip for connection in listening] == ["127.0.0.1"] * 3
    assert "Stopped" in said
    assert "Traceback" not in said
    eventually(lambda: stand_in.missions and stand_in.missions[-1].startswith("ended"))
    assert malmo(cliff(), "--action", "turn 1", "--steps", 1).json["steps"] == 1


def true_step(key, action):
    """The cliff's rules, written again: the next state, or None at an ending, and the reward."""
    x, z = (int(part.split("=")[1]) for part in key.split())
    x += ("east" in action) - ("west" in action)
    z += ("south" in action) - ("north" in action)
    if (x, z) == (0, 5):
        return "", "99"
    if not (0 <= x <= 2 and 0 <= z <= 5) or (x < 2 and z in (2, 3)):
        return "", "-101"
    return f"XPos={x} ZPos={z}", "-1"


@pytest.fixture(scope="module")
def faulty():
    with StandIn("--fast", "--fault", "all", "--seed", 1, "--malmo-version", "0.36.0") as started:
        yield started


def test_several_minecrafts_of_any_version_feed_one_table(malmo, cliff, faulty, server, table):
    result = malmo(cliff(), "--minecraft", faulty.address, "--episodes", 10)
    assert "for Malmo 0.36.0" in result.stderr
    assert "for Malmo 0.37.0" in result.stderr
    assert result.json["episodes"] == 10
    assert server.summary(table).transitions == result.json["steps"] == len(recorded())
    eventually(lambda: faulty.missions)


@pytest.mark.long
def test_200_missions_with_faults_teach_only_the_truth(cli, server, cliff, faulty, table):
    def resources():
        sockets = {connection.laddr for connection in psutil.Process().net_connections()}
        return sockets | set(threading.enumerate())

    server.open(f"{table}-connects")
    before = resources()
    flags = ["--minecraft", faulty.address, "--table", table, "--epsilon", 0.5, "--seed", 1]
    result = cli("malmo", cliff(), *flags, "--episodes", 200, "--json")
    rows = recorded()
    for row in rows:
        assert (row["next_key"], row["reward"]) == true_step(row["key"], row["action"])
    assert sum(row["terminated"] == "true" for row in rows) == 200
    assert server.summary(table).transitions == len(rows)
    assert "The episode is abandoned" in result.stderr
    assert all(f"[{fault}]" in " ".join(faulty.missions) for fault in FAULTS)
    eventually(lambda: resources() <= before, 20)
