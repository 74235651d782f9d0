"""How far a table has come: its episodes and its scores."""

import numpy as np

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


def recent_score(table: Table) -> tuple[float, int]:
    """Return the mean of the last scores of the game that trained last, and how many they are."""
    runs, total, count = training_runs(table), 0.0, 0
    # A game may start a run for each episode.
    for run in [run for run in runs if run.label.game == runs[0].label.game][:_RECENT]:
        rows = run.rows()[::-1]
        finished = rows[:, history.EPISODES] - rows[:, history.ABANDONED]
        # Merged rows count too: when thousands of games stop, the last whole ones are abandoned.
        wanted = (finished > 0) & (np.cumsum(finished) - finished < _RECENT - count)
        total += rows[wanted, history.SCORE].sum()
        count += int(finished[wanted].sum())
        if count >= _RECENT:
            break
    return total / max(count, 1), count


def finished_score(table: Table, label: RunLabel) -> tuple[float, int]:
    """Return the sum of the scores of a run's finished episodes, and how many they are."""
    for run in table.history.runs():
        if (run.label.id, run.label.evaluation) == (label.id, label.evaluation):
            finished = run.totals[history.EPISODES] - run.totals[history.ABANDONED]
            return float(run.totals[history.SCORE]), int(finished)
    return 0.0, 0
