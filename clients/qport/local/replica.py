"""A copy of a table's policy, which the server's replies keep up to date."""

import struct

import numpy as np

from qport.observations import Name
from qport_api.v1.learner_pb2 import PolicyChanges


class Replica:
    """One thread may read it while another applies changes: each row is replaced whole."""

    def __init__(self, actions: int) -> None:
        self.epsilon, self.softmax = 0.0, False
        # Each state's values, then its visits. As bytes, a million rows take little memory and
        # give the garbage collector nothing to pause the game for.
        self.rows: dict[Name, bytes] = {}
        self.blank = bytes(2 * 8 * actions)
        self.values = struct.Struct(f"{actions}d").unpack_from
        self.visits = struct.Struct(f"{8 * actions}x{actions}d").unpack_from
        self._actions = actions

    def apply(self, changes: PolicyChanges) -> None:
        self.epsilon, self.softmax = changes.epsilon, changes.softmax
        if states := len(changes.values) // self._actions:
            columns = [np.reshape(part, (states, -1)) for part in (changes.values, changes.visits)]
            rows = np.hstack(columns).view(f"V{len(self.blank)}").ravel().tolist()
            names = changes.keys or map(tuple, np.reshape(changes.bins, (states, -1)).tolist())
            self.rows.update(zip(names, rows, strict=True))
