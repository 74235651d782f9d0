"""Keeps a client's copy of the policy up to date, by sending it what changed."""

import numpy as np
from numpy.typing import NDArray

from qport_api.columns import pack
from qport_api.refusals import invalid
from qport_api.settings import learner_name
from qport_api.snapshots import VALUES, VISITS
from qport_api.v1 import learner_pb2 as pb
from qport_server.learners.keys import decode_keys
from qport_server.learners.network import NetworkLearner
from qport_server.table.table import Table

_BYTES_A_REPLY = 2**20
# The longest keys make a reply 14 times as large, which is still within a message's limit.
_USUAL_KEY_BYTES = 60


def follow(table: Table, greedy: bool) -> "StateFollower | NetworkFollower":
    if not greedy and not table.learner.tolerates_staleness:
        raise invalid(
            f'Table "{table.name}" uses {learner_name(table.spec.settings.algorithm)}, which '
            "learns wrongly from actions that a stale policy chose. Play without acting "
            "locally, or use another learner."
        )
    if isinstance(table.learner, NetworkLearner):
        return NetworkFollower(table, table.learner, greedy)
    return StateFollower(table, greedy)


class NetworkFollower:
    """Sends the whole network, whenever it has been trained."""

    def __init__(self, table: Table, learner: NetworkLearner, greedy: bool) -> None:
        self._table, self._learner, self._greedy = table, learner, greedy
        self._rounds_sent: int | None = None

    def close(self) -> None:
        pass

    def changes(self) -> bytes:
        learner = self._learner
        epsilon = 0.0 if self._greedy else learner.exploration(self._table.epsilon)
        changes = pb.PolicyChanges(epsilon=epsilon)
        if learner.rounds != self._rounds_sent:
            self._rounds_sent = learner.rounds
            changes.network.CopyFrom(learner.network(exploring=not self._greedy).to_message())
            changes.familiar.extend(learner.familiar().ravel().tolist())
        return changes.SerializeToString()


class StateFollower:
    """Sends all the states, then those that change."""

    def __init__(self, table: Table, greedy: bool) -> None:
        self._table, self._greedy = table, greedy
        name_bytes = 4 * len(table.spec.features) or _USUAL_KEY_BYTES
        self._state_bytes = name_bytes + 2 * 8 * len(table.spec.actions)
        # States from here up have never been sent. Of the others, these have changed since.
        self._first_unsent = 1
        self._changed: set[int] = set()
        table.tabular.cells.watchers.append(self._note)

    def close(self) -> None:
        # A new list, since a commit in another thread may be going through the old one.
        cells = self._table.tabular.cells
        cells.watchers = [watcher for watcher in cells.watchers if watcher != self._note]

    def changes(self) -> bytes:
        """Return a serialized PolicyChanges with what was stored since the last one."""
        table = self._table
        room = max(1, _BYTES_A_REPLY // self._state_bytes)
        # Unsent states go first, or a busy table's changes could hold them back for ever.
        unsent = range(self._first_unsent, table.tabular.cells.size)[:room]
        changed = [self._changed.pop() for _ in range(min(room - len(unsent), len(self._changed)))]
        self._first_unsent += len(unsent)
        states = np.array([*changed, *unsent], np.int64)
        names, cells = table.tabular.states.names(states), table.tabular.cells.rows[states]
        keyed = not table.spec.features
        summary = pb.PolicyChanges(
            keys=decode_keys(names) if keyed else None,
            epsilon=0.0 if self._greedy else table.epsilon,
            softmax=table.learner.softmax,
            more=bool(self._changed) or self._first_unsent < table.tabular.cells.size,
        )
        return summary.SerializeToString() + pack(
            pb.PolicyChanges,
            bins=None if keyed else table.tabular.codec.bins(names),
            values=cells[:, VALUES if self._greedy else table.tabular.explores_by],
            visits=cells[:, VISITS],
        )

    def _note(self, states: NDArray[np.uint32]) -> None:
        self._changed.update(states[(states > 0) & (states < self._first_unsent)].tolist())
