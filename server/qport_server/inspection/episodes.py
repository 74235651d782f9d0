"""What a table's history says: its runs and their episodes."""

import numpy as np

from qport_api.columns import pack
from qport_api.v1 import learner_pb2, tables_pb2
from qport_server.table import history
from qport_server.table.history import RunHistory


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
