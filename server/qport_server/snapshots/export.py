"""Takes a snapshot of a table in one short job, then hands it out in small parts."""

from collections.abc import Iterator

import numpy as np

from qport_api.columns import Floats, pack
from qport_api.v1 import snapshots_pb2 as pb
from qport_api.v1.learner_pb2 import Run
from qport_server.learners import counters
from qport_server.learners.keys import decode_keys
from qport_server.learners.network import NetworkLearner
from qport_server.table import history
from qport_server.table.history import RunLabel
from qport_server.table.table import Table

# Each counter, and each column of a run in order, by its name in a snapshot.
COUNTERS = {
    "transitions": counters.TRANSITIONS,
    "scheduled": counters.SCHEDULED,
    "choices": counters.CHOICES,
    "terminated_episodes": counters.TERMINATED_EPISODES,
    "truncated_episodes": counters.TRUNCATED_EPISODES,
    "lowest_reward": counters.LOWEST_REWARD,
    "highest_reward": counters.HIGHEST_REWARD,
}
RUN_COLUMNS = {
    "episodes": history.EPISODES,
    "terminated": history.TERMINATED,
    "abandoned": history.ABANDONED,
    "transitions": history.TRANSITIONS,
    "scores": history.SCORE,
    "steps": history.STEPS,
}
# A part takes about a millisecond to make, which is as long as it can delay another table's game.
_PART_NUMBERS = 65_536
_PART_KEYS = 1_024
_EXAMPLES = 6


class Snapshot:
    """A copy of all that a table has learned, which its games no longer change."""

    def __init__(self, table: Table, *, states_only: bool = False) -> None:
        # Only its states' names are read later, and those never change.
        self._table = table
        self._model = {} if states_only else table.learner.state_dict()
        runs = [] if states_only else table.history.runs()
        self._runs = [(run.label, list(run.figures), run.rows()) for run in runs]
        self.head = pb.SnapshotHead(
            table=table.name,
            features=table.spec.features,
            actions=table.spec.actions,
            settings=table.spec.settings,
            softmax=table.learner.softmax,
            counters={name: table.counters[position] for name, position in COUNTERS.items()},
        )
        if isinstance(learner := table.learner, NetworkLearner):
            self._cells: Floats = np.zeros((1, 0, 0))
            self.head.network.CopyFrom(learner.network().to_message())
            self.head.examples.extend(learner.observations(_EXAMPLES).ravel().tolist())
        else:
            self._cells = table.tabular.cells.used.copy()
            self.head.layers.extend(table.tabular.layer_names)

    def parts(self) -> Iterator[bytes]:
        """Yield every SnapshotPart after the head, serialized."""
        for run in self._runs:
            yield pack(pb.SnapshotPart, run=_run(*run))
        for name, column in self._model.items():
            named = pb.SnapshotColumn(name=name).SerializeToString()
            for start in range(0, max(1, len(column)), _PART_NUMBERS):
                stretch = pack(pb.SnapshotColumn, values=column[start : start + _PART_NUMBERS])
                yield pack(pb.SnapshotPart, model=named + stretch)
        features = len(self.head.features)
        step = 1 + _PART_NUMBERS // (self._cells[0].size + features)
        step = step if features else min(step, _PART_KEYS)
        for start in range(1, len(self._cells), step):
            yield pack(pb.SnapshotPart, states=self._states(start, self._cells[start:][:step]))

    def keep_layers(self, count: int) -> None:
        """Forget all that is particular to the table's learner."""
        self._cells, self._model = self._cells[:, :count], {}
        del self.head.layers[count:]

    def _states(self, first: int, cells: Floats) -> bytes:
        names = self._table.tabular.states.names(np.arange(first, first + len(cells)))
        if self.head.features:
            return pack(pb.SnapshotStates, bins=self._table.tabular.codec.bins(names), cells=cells)
        keys = pb.SnapshotStates(keys=decode_keys(names))
        return keys.SerializeToString() + pack(pb.SnapshotStates, cells=cells)


def _run(label: RunLabel, figures: list[str], rows: Floats) -> bytes:
    about = pb.SnapshotRun(run=Run(id=label.id, game=label.game), evaluation=label.evaluation)
    sums, counts = rows.T[history.COLUMNS :: 2], rows.T[history.COLUMNS + 1 :: 2]
    return about.SerializeToString() + pack(
        pb.SnapshotRun,
        figures=[
            pb.SnapshotFigure(name=name).SerializeToString()
            + pack(pb.SnapshotFigure, sums=sums[place], counts=counts[place])
            for place, name in enumerate(figures)
        ],
        **{name: rows[:, column] for name, column in RUN_COLUMNS.items()},
    )
