"""How far a table has come: its episodes and its scores."""

from collections.abc import Sequence

import numpy as np

from qport_api.columns import Floats
from qport_server.learners import counters
from qport_server.table import history
from qport_server.table.history import RunHistory, RunLabel
from qport_server.table.table import Table

_RECENT = 100


def ended_episodes(table: Table) -> int:
    return int(table.counters[[counters.TERMINATED_EPISODES, counters.TRUNCATED_EPISODES]].sum())


def training_runs(table: Table) -> list[RunHistory]:
    """Return the runs that trained the table, with the one that did so last first."""
    runs = [run for run in table.history.runs() if not run.label.evaluation]
    return sorted(runs, key=lambda run: run.totals[history.TRANSITIONS])[::-1]


def finished_rows(runs: Sequence[RunHistory]) -> Floats:
    """Return their rows in the order that they ended, without the abandoned episodes or figures.

    TRANSITIONS is a mean here. The other columns are still sums.
    """
    parts = [run.rows()[:, : history.COLUMNS] for run in sorted(runs, key=lambda run: run.number)]
    rows = np.concatenate([np.zeros((0, history.COLUMNS)), *parts])
    rows[:, history.TRANSITIONS] /= rows[:, history.EPISODES]
    rows[:, history.EPISODES] -= rows[:, history.ABANDONED]
    order = np.argsort(rows[:, history.TRANSITIONS], kind="stable")
    finished: Floats = rows[order[rows[order, history.EPISODES] > 0]]
    return finished


def recent_score(table: Table) -> tuple[float, int]:
    """Return the mean of the last scores of the game that trained last, and how many they are."""
    runs = training_runs(table)
    # A game may start a run for each episode, or play several at once.
    runs = [run for run in runs if run.label.game == runs[0].label.game][:_RECENT]
    rows = _last(finished_rows(runs[:1]))
    if rows[:, history.EPISODES].sum() >= _RECENT:
        since = rows[0, history.TRANSITIONS]
        runs = [run for run in runs if run.totals[history.TRANSITIONS] >= since]
    if len(runs) > 1:
        rows = _last(finished_rows(runs))
    count = int(rows[:, history.EPISODES].sum())
    return rows[:, history.SCORE].sum() / max(count, 1), count


def _last(rows: Floats) -> Floats:
    """Merged rows count too: when thousands of games stop, the last whole ones are abandoned."""
    counts = rows[:, history.EPISODES]
    last: Floats = rows[counts.sum() - np.cumsum(counts) < _RECENT]
    return last


def finished_score(table: Table, label: RunLabel) -> tuple[float, int]:
    """Return the sum of the scores of a run's finished episodes, and how many they are."""
    for run in table.history.runs():
        if (run.label.id, run.label.evaluation) == (label.id, label.evaluation):
            finished = run.totals[history.EPISODES] - run.totals[history.ABANDONED]
            return float(run.totals[history.SCORE]), int(finished)
    return 0.0, 0
