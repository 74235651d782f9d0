"""What a game that acts locally does while the server is slow, away or restarting."""

import subprocess
import sys
import threading
from collections import Counter

import pytest

import qport
from qport.players.local import uploader
from support.harness import eventually, frozen

CORRIDOR = {"features": {"cell": 9}, "actions": ["left", "right"], "local": True}


class Clock:
    """Stands in for the uploader's, so that the test says how fast its game is."""

    def __init__(self, monkeypatch):
        self.now = 0.0
        monkeypatch.setattr(uploader, "monotonic", lambda: self.now)


def steps_before_waiting(server, table, clock, steps, seconds_a_step):
    """Play while the server is frozen. Return how far the game got before it had to wait."""
    played = []

    def play():
        for _ in range(steps):
            played.append(agent.act(0))
            clock.now += seconds_a_step

    game = threading.Thread(target=play)
    with qport.Agent(table, **CORRIDOR) as agent:
        with frozen(server):
            game.start()
            eventually(lambda: agent._player._uploader._awaited is not None or not game.is_alive())
            ahead = len(played)
        game.join()
    return ahead


def test_a_fast_game_waits_for_the_server_and_a_real_time_one_does_not(server, table, monkeypatch):
    clock = Clock(monkeypatch)
    assert steps_before_waiting(server, table, clock, 500, seconds_a_step=0.001) == 500
    # An episode's first action makes no transition. Going in circles shortens the lead.
    assert 1 < steps_before_waiting(server, table, clock, 500, 0) <= 1 + uploader.SHORTEST_LEAD
    monkeypatch.setattr(uploader, "QUEUE_STEPS", 200)
    assert steps_before_waiting(server, table, clock, 300, seconds_a_step=0.001) == 1 + 200
    assert server.summary(table).transitions == 499 + 499 + 299


def test_an_action_whose_result_is_on_its_way_gives_the_others_a_turn(server, table, monkeypatch):
    clock = Clock(monkeypatch)
    server.open(table, epsilon=0)
    for _ in range(30):
        server.update(table, 0, 1, 1.0)
    with qport.Agent(table, **CORRIDOR) as agent, frozen(server):
        chosen = []
        for _ in range(50):
            chosen.append(agent.act(0))
            clock.now += 0.001
    # A turn is one try, and one more for every ten visits.
    assert Counter(chosen) == {"right": 40, "left": 10}


def test_steps_are_learned_exactly_once_across_crashes_of_the_server(start_server, table):
    server, episodes, stop = start_server(), [], threading.Event()

    def play():
        with qport.Agent(table, **CORRIDOR) as agent:
            while not stop.wait(0.0005):
                for cell in range(5):
                    agent.act(cell, 1.0)
                agent.end(1.0)
                episodes.append(5)

    game = threading.Thread(target=play)
    game.start()
    try:
        eventually(lambda: len(episodes) > 200)
        server.crash_and_restart()
        stored = server.summary(table).transitions
        eventually(lambda: server.summary(table).transitions > stored + 1_000)
    finally:
        stop.set()
        game.join()
    summary = server.summary(table)
    assert (summary.transitions, summary.episodes) == (sum(episodes), len(episodes))
    assert {score for run in server.runs(table) for score in run.scores} == {5}

    agent = qport.Agent(table, **CORRIDOR)
    agent._session.connection.patience = 0.1
    server.kill()
    agent.act(0)
    with pytest.raises(qport.QportError, match=r"went away.*not learned"):
        agent.close()


def test_a_game_that_fails_without_closing_still_delivers_and_never_loads_numba(server, table):
    script = f"""
import sys, qport
agent = qport.Agent({table!r}, **{CORRIDOR})
for step in range(1_001):
    agent.act(step % 9)
print("numba" in sys.modules)
raise ZeroDivisionError
"""
    game = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert game.stdout.strip() == "False"
    assert game.stderr.strip().endswith("ZeroDivisionError")
    assert server.summary(table).transitions == 1_000
    assert [list(run.abandoned) for run in server.runs(table)] == [[1]]
