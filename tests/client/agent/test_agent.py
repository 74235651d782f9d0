import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import qport

MAZE = {"features": {"x": 3, "speed": [0.5]}, "actions": ["left", "right"], "learning_rate": 1}


def test_an_observation_may_come_by_name_in_order_or_as_an_array(server, table):
    with qport.Agent(table, **MAZE) as agent:
        agent.act({"speed": 0.7, "x": 2}, legal=["right"])
        agent.end(5)
        for observation in {"x": 2, "speed": 9}, (2, True), [2.0, 0.5], np.array([2, 1]):
            assert agent.values(observation) == {"left": 0, "right": 5}
        assert (agent.best((2, 1)), agent.best((2, 1), legal=["left"])) == ("right", "left")


def test_each_game_has_its_own_episode_and_ending(server, table):
    with qport.Agent(table, actions=["go"], learning_rate=1, discount=1) as agent:
        for game in "won", "timed out", "broke", "left running":
            agent.act(game, game=game)
        agent.end(1, game="won", figures={"damage": 7})
        agent.truncate("won", 10, game="timed out")
        agent.abandon(game="broke")
        assert [agent.values(key)["go"] for key in ("won", "timed out", "broke")] == [1, 11, 0]
    [run] = server.runs(table)
    assert (run.terminated, run.abandoned) == ([1, 0, 0, 0], [0, 0, 1, 1])
    assert run.figures[0].values[0] == 7


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"observation": {"x": 0}}, "x, speed"),
        ({"observation": {"x": 0, "speed": 0, "y": 0}}, "nothing else"),
        ({"observation": "hall"}, "'hall'"),
        ({"observation": (3, 0)}, '"x" is 3'),
        ({"observation": (0, 0), "reward": None}, "reward is None"),
        ({"observation": (0, 0), "reward": float("nan")}, "reward is nan"),
        ({"observation": (0, 0), "legal": ["up"]}, "'up'"),
        ({"observation": (0, 0), "legal": []}, "No action is legal"),
    ],
)
def test_a_bad_step_is_explained_and_the_episode_carries_on(server, table, arguments, words):
    with qport.Agent(table, **MAZE) as agent:
        action = agent.act((1, 0))
        with pytest.raises(qport.QportError, match=words):
            agent.act(**arguments)
        agent.end(2)
        assert agent.values((1, 0))[action] == 2
    assert server.summary(table).transitions == 1


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"epsilom": 0.1}, 'no setting "epsilom"'),
        ({"learner": "magic"}, 'no learner "magic"'),
        ({"discount": "high"}, "discount is 'high'"),
        ({"discount": qport.Schedule(1, 0, 5)}, "must be a number"),
        ({"features": ["x"]}, "a count, bin edges or float"),
        ({"features": {"x": 2.5}}, "'x' is given as 2.5"),
        ({"actions": [0, 1]}, "must be names"),
        ({"evaluate": True}, "no table"),
        ({"server": "localhost"}, "HOST:PORT"),
    ],
)
def test_a_bad_agent_is_explained(server, table, change, words):
    with pytest.raises(qport.QportError, match=words):
        qport.Agent(table, **MAZE | change)


@pytest.mark.parametrize("local", [False, True])
def test_one_bad_act_among_five_games_fails_alone(server, table, local):
    with qport.Agent(table, **MAZE, local=local) as agent:
        for game in range(5):
            agent.act((0, 0), game=game)
        with pytest.raises(qport.QportError, match='"x" is 3') as caught:
            agent.act((3, 0), game=2)
        for game in range(5):
            agent.end(game, game=game)
    [run] = server.runs(table)
    assert (list(run.scores), any(run.abandoned)) == ([0, 1, 2, 3, 4], False)
    assert (caught.value.code, caught.value.reason) == (
        "INVALID_ARGUMENT",
        "REASON_BAD_OBSERVATION",
    )


@pytest.mark.parametrize("local", [False, True])
def test_threads_share_an_agent(server, table, local):
    def play(game):
        for _ in range(10):
            for x in range(3):
                agent.act((x, 0), game, game=game)
            agent.end(game, game=game)
            agent.teach((0, 1), "left", 1)

    with qport.Agent(table, **MAZE, local=local) as agent, ThreadPoolExecutor(4) as threads:
        list(threads.map(play, range(4)))
    scores = [score for run in server.runs(table) for score in run.scores]
    assert sorted(scores) == sorted([0, 3, 6, 9] * 10)
    assert server.summary(table).transitions == 4 * 10 * (3 + 1)


@pytest.mark.parametrize(
    ("change", "reason", "advice"),
    [
        ({"features": {"x": 3, "speed": [0.6]}}, "REASON_TABLE_DIFFERS", "change `features`"),
        ({"actions": ["left", "right", "up"]}, "REASON_TABLE_DIFFERS", "`actions`"),
        ({"learning_rate": 0.5}, "REASON_SETTING_DIFFERS", "drop that keyword argument"),
    ],
)
def test_a_changed_table_is_explained_in_pythons_words(server, table, change, reason, advice):
    qport.Agent(table, **MAZE).close()
    with pytest.raises(qport.QportError, match=advice) as caught:
        qport.Agent(table, **MAZE | change)
    assert caught.value.reason == reason
    assert "--fresh" not in str(caught.value)


def test_with_no_server_the_error_says_how_to_start_one():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(qport.QportError, match="Start one with `qport-server`"):
            qport.Agent("t", actions=["go"], server=f"127.0.0.1:{closed.getsockname()[1]}")


def test_a_game_waits_for_a_restart_carries_on_and_gives_up_in_the_end(start_server):
    server = start_server()
    counting = {"actions": ["go"], "learning_rate": 1, "discount": 1}
    with qport.Agent("t", **counting) as agent, qport.Agent("t", **counting) as hasty:
        hasty._session.connection.patience = 0.1
        agent.act("here")
        agent.act("here", 1)
        server.stop()
        with pytest.raises(qport.QportError, match="went away"):
            hasty.act("elsewhere")
        restart = threading.Thread(target=server.start)
        restart.start()
        agent.truncate("here", 1)
        restart.join()
    [run] = server.runs("t")
    assert (server.values("t", "here"), run.scores, run.steps) == ([2], [2], [2])


def test_loopback_never_goes_through_a_proxy(server, table, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in "http_proxy", "https_proxy", "grpc_proxy":
            monkeypatch.setenv(name, f"http://127.0.0.1:{closed.getsockname()[1]}")
        for name in "no_proxy", "no_grpc_proxy":
            monkeypatch.delenv(name, raising=False)
        with qport.Agent(table, actions=["go"]) as agent:
            assert agent.act("here") == "go"


def test_a_script_that_never_closes_its_agent_exits_and_loads_nothing_heavy(server, table):
    script = f"""
import sys, qport.cli
assert "grpc" not in sys.modules and "numpy" not in sys.modules
agent = qport.Agent("{table}", actions=["go"])
agent.act("here")
agent.act("here", 1)
assert not sys.modules.keys() & {{"numba", "matplotlib", "gymnasium", "polars", "qport_server"}}
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert server.summary(table).transitions == 1


@pytest.mark.parametrize("slip", [{"actions": 4}, {"actions": None}, {"server": 50051}])
def test_an_argument_of_the_wrong_kind_is_named(slip):
    with pytest.raises(qport.QportError, match=str(*slip.values())):
        qport.Agent("t", **{"actions": ["a"]} | slip)


def test_a_script_of_any_name_can_play(server, table, monkeypatch):
    monkeypatch.setattr("sys.argv", ["my\xa0game.py"])
    with qport.Agent(table, actions=["a"]) as agent:
        agent.act("here")
        agent.end(1)
    assert server.runs(table)[0].run.game == "mygame"
