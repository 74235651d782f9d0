"""The lending of budgets, with real games on a real server, and threads as cheap workers."""

import math
import threading
from dataclasses import replace
from queue import SimpleQueue

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qport import QportError
from qport.cli.options import GameOptions
from qport.cli.run import config_for
from qport.envs.corridor import CORRIDOR
from qport.training.tally import Tally
from qport.training.workers import team
from qport.training.workers.job import Amount, Report, work
from qport.training.workers.ledger import Ledger


class ThreadWorker:
    def __init__(self):
        self._messages, self._reports = SimpleQueue(), SimpleQueue()
        ends = self._messages.get, self._reports.put
        threading.Thread(target=work, args=ends, daemon=True).start()

    def ask(self, message):
        self._messages.put(message)
        return self._reports.get()

    def dismiss(self):
        pass


@pytest.fixture
def play(server, monkeypatch):
    monkeypatch.setattr(team, "ProcessWorker", ThreadWorker)

    def run(game, workers, episodes=None, steps=None):
        config = config_for(game, GameOptions(fresh=True))
        server.open(config.table)
        tally = Tally(episodes, steps)
        team.play_on_workers(game, config, tally, workers)
        return tally, server.summary(config.table)

    return run


@settings(max_examples=25)
@given(
    workers=st.integers(1, 4),
    games=st.sampled_from([1, 3, 40]),
    budget=st.tuples(st.none() | st.integers(1, 30), st.none() | st.integers(1, 200)).filter(any),
)
def test_budgets_are_exact_totals(play, table, workers, games, budget):
    game = replace(CORRIDOR, name=table, games=games, max_steps=6)
    tally, learned = play(game, workers, *budget)
    assert (tally.episodes, tally.steps) == (learned.episodes, learned.transitions)
    episodes, steps = (limit or math.inf for limit in budget)
    assert min(episodes - tally.episodes, steps - tally.steps) == 0


def test_a_bug_in_the_game_ends_the_run_with_its_traceback(play, table):
    game = replace(CORRIDOR, name=table, make=lambda: 1 / 0)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        play(game, 2, episodes=10)


def test_workers_that_keep_dying_are_not_replaced_for_ever(play, table, monkeypatch):
    monkeypatch.setattr(ThreadWorker, "ask", lambda *_: None)
    with pytest.raises(QportError, match="7 workers died before any played"):
        play(replace(CORRIDOR, name=table), 2, episodes=10)


def test_another_runs_steps_are_not_taken_for_a_dead_workers():
    tally = Tally(steps=100)
    ledger = Ledger(tally, 1)
    assert ledger.take(1, Report(Tally(), need=Amount(1, 10))) == Amount(1, 10)
    ledger.write_off(1)
    ledger.settle(Amount(0, 5_000))
    assert tally.steps == 10
