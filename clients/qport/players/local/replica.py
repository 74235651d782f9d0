"""A copy of a table's policy, which the server's replies keep up to date."""

import struct
import time

import numpy as np

from qport.schema.observations import State
from qport_api.v1.learner_pb2 import PolicyChanges

_ROWS_AT_ONCE = 1_024


class Replica:
    """One thread may read it while another applies changes: each row is replaced whole."""

    def __init__(self, actions: int) -> None:
        self.epsilon, self.softmax = 0.0, False
        # Each state's values, then its visits. As bytes, a million rows take little memory and
        # give the garbage collector nothing to pause the game for.
        self.rows: dict[State, bytes] = {}
        # The one best action of each state where the player has found one, until rows change.
        self.greedy: dict[State, int] = {}
        self.blank = bytes(2 * 8 * actions)
        self.values = struct.Struct(f"{actions}d").unpack_from
        self.visits = struct.Struct(f"{8 * actions}x{actions}d").unpack_from
        self._actions, self._generation = actions, 0

    def apply(self, changes: PolicyChanges) -> bool:
        self.epsilon, self.softmax = changes.epsilon, changes.softmax
        if changes.generation != self._generation:
            self._generation, self.rows, self.greedy = changes.generation, {}, {}
        if not (count := len(changes.values) // self._actions):
            return True
        known = len(self.rows)
        columns = [np.reshape(part, (count, -1)) for part in (changes.values, changes.visits)]
        rows = np.hstack(columns).view(f"V{len(self.blank)}").ravel()
        bins = np.reshape(changes.bins, (count, -1))
        for start in range(0, count, _ROWS_AT_ONCE):
            if start:
                time.sleep(0)  # Hands the interpreter to the game, if its frame is due.
            part = slice(start, start + _ROWS_AT_ONCE)
            states = changes.keys[part] or zip(*bins[part].T.tolist(), strict=True)
            self.rows.update(zip(states, rows[part].tolist(), strict=True))
        self.greedy = {}
        return len(self.rows) == known + count
