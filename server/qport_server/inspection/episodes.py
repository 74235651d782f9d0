"""What a table's history says: its runs, their episodes, and the recent score."""

import numpy as np

from qport_api.columns import pack
from qport_api.v1 import learner_pb2, tables_pb2
from qport_server.learners import counters
from qport_server.table import history
from qport_server.table.history import RunHistory
from qport_server.table.table import Table

_RECENT = 100


def ended_episodes(table: Table) -> int:
    return int(table.counters[[counters.TERMINATED_EPISODES, counters.TRUNCATED_EPISODES]].sum())


def summarize_run(run: RunHistory) -> tables_pb2.RunSummary:
    totals = run.totals.tolist()
    finished = totals[history.EPISODES] - totals[history.ABANDONED]
    return tables_pb2.RunSummary(
        number=run.number,
        run=learner_pb2.Run(id=run.label.id, game=run.label.game),
        evaluation=run.label.evaluation,
        terminated=int(totals[history.TERMINATED]),
        truncated=int(finished - totals[history.TERMINATED]),
        abandoned=int(totals[history.ABANDONED]),
        mean_score=totals[history.SCORE] / max(finished, 1),
        mean_steps=totals[history.STEPS] / max(finished, 1),
    )


def pack_episodes(run: RunHistory) -> bytes:
    """Return a serialized ListEpisodesResponse."""
    rows = run.rows()
    count, abandoned = rows[:, history.EPISODES], rows[:, history.ABANDONED]
    scored = np.maximum(count - abandoned, 1)
    with np.errstate(invalid="ignore"):
        means = rows[:, history.COLUMNS :: 2] / rows[:, history.COLUMNS + 1 :: 2]
    label = tables_pb2.ListEpisodesResponse(
        number=run.number,
        run=learner_pb2.Run(id=run.label.id, game=run.label.game),
        evaluation=run.label.evaluation,
        figures=[
            learner_pb2.Figure(name=name, values=values)
            for name, values in zip(run.figures, means.T.tolist(), strict=True)
        ],
    )
    return label.SerializeToString() + pack(
        tables_pb2.ListEpisodesResponse,
        episodes=count,
        terminated=rows[:, history.TERMINATED],
        abandoned=abandoned,
        scores=rows[:, history.SCORE] / scored,
        steps=rows[:, history.STEPS] / scored,
        transitions=rows[:, history.TRANSITIONS] / count,
    )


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
