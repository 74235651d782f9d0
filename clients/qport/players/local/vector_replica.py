"""A copy of a table's policy as arrays, from which thousands of games choose at once.

`bins_of` and `chances` are `bin_of` and `probabilities` for arrays. A test holds them equal.
"""

import math
from itertools import repeat
from typing import Any

import numpy as np

from qport.schema.steps import rows_of
from qport_api.columns import Bools, Floats, Ints
from qport_api.features import NO_BIN, StateSpace
from qport_api.v1.learner_pb2 import PolicyChanges

# Up to this many possible states, an array finds their rows. It is four times as fast as a dict.
_DENSE_STATES = 2**22
_NO_ACTION = -1


class VectorReplica:
    """One thread may choose while another applies changes. Row 0 stands for every unseen state."""

    def __init__(self, space: StateSpace, actions: int) -> None:
        self._epsilon, self._softmax = 0.0, False
        self._features, self._actions = len(space.names), actions
        self._rows, self._generation = 1, 0
        self._index: dict[bytes | str, int] = {}
        self._dense: Ints | None = None
        if space.names and math.prod(space.sizes) <= _DENSE_STATES:
            self._dense = np.zeros(math.prod(space.sizes), np.int64)
            self._strides = np.cumprod([1, *space.sizes[:-1]])
        # rows x actions.
        self._values = np.zeros((1, actions))
        self._visited = np.zeros(1, bool)
        # Each row's one best action, where the policy is not a draw among several.
        self._greedy = np.full(1, _NO_ACTION)

    def rows_of(self, states: Any) -> Ints:
        """`states` are games x features of bins, or an array of keys."""
        if self._dense is not None:
            return self._dense.take(self._codes(states))
        return np.fromiter(map(self._index.get, self._hashable(states), repeat(0)), np.int64)

    def unseen(self, rows: Ints) -> Bools:
        return ~self._visited[rows]

    def choose(
        self,
        rows: Ints,
        legal: Bools | None,
        rng: np.random.Generator,
        going_on: Bools | bool = True,
    ) -> Ints:
        """A game that is not going on gets any action, which spares it a draw among ties."""
        actions = self._greedy.take(rows)
        exploring = rng.random(len(rows), np.float32) < self._epsilon
        undecided = actions == _NO_ACTION
        if legal is None:
            [games] = exploring.nonzero()
            actions[games] = rng.random(len(games)) * self._actions
            undecided[games] = False
        else:
            undecided |= exploring | ~legal[np.arange(len(rows)), actions]
        if len(games := (undecided & going_on).nonzero()[0]):
            values = self._values[rows[games]]
            values[exploring[games]] = 0.0
            actions[games] = draw_from(values, rows_of(legal, games), self._softmax, rng)
        np.maximum(actions, 0, out=actions)
        return actions

    def apply(self, changes: PolicyChanges) -> bool:
        self._epsilon, self._softmax = changes.epsilon, changes.softmax
        if changes.generation != self._generation:
            self._generation = changes.generation
            self._values[:], self._visited[:], self._greedy[:] = 0.0, False, _NO_ACTION
        if not (count := len(changes.values) // self._actions):
            return True
        states: Any = np.array(changes.keys, object)
        if self._features:
            states = np.array(changes.bins, np.int64).reshape(count, -1)
        rows = self.rows_of(states)
        new = np.flatnonzero(rows == 0)
        rows[new] = self._add_rows(len(new))
        values = np.reshape(changes.values, (count, -1))
        best = values == values.max(axis=1, keepdims=True)
        decided = (best.sum(axis=1) == 1) & (not changes.softmax)
        self._values[rows] = values
        self._visited[rows] = np.reshape(changes.visits, (count, -1)).any(axis=1)
        self._greedy[rows] = np.where(decided, best.argmax(axis=1), _NO_ACTION)
        # Last, so that a game finds only rows that are filled.
        if self._dense is not None:
            self._dense[self._codes(states[new])] = rows[new]
        else:
            self._index.update(zip(self._hashable(states[new]), rows[new].tolist(), strict=True))
        return len(new) == count

    def _add_rows(self, count: int) -> Ints:
        first, self._rows = self._rows, self._rows + count
        if self._rows > len(self._values):
            self._values = np.resize(self._values, (2 * self._rows, self._actions))
            self._visited = np.resize(self._visited, 2 * self._rows)
            self._greedy = np.resize(self._greedy, 2 * self._rows)
        return np.arange(first, self._rows)

    def _codes(self, bins: Ints) -> Ints:
        """numpy has no quick matrix product for whole numbers."""
        codes = bins[:, 0]
        for position in range(1, self._features):
            codes = codes + self._strides[position] * bins[:, position]
        return codes

    def _hashable(self, states: Any) -> Any:
        if self._features:
            states = states.astype(np.uint32, order="C").view(f"V{4 * self._features}").ravel()
        return states.tolist()


def bins_of(observations: Any, space: StateSpace) -> Ints:
    """Return games x features of bins, with NO_BIN for a value that has none."""
    bins = np.empty(observations.shape, np.int64, order="F")
    for position, feature in enumerate(space.features):
        values = observations[:, position]
        if feature.count:
            # Unlike `clip`, these leave no NaN to cast.
            found = np.fmin(np.fmax(values, 0), feature.count - 1).astype(np.int64)
            valid = found == values
        else:
            first = space.first_edges[position]
            edges = space.edges[first : first + space.sizes[position] - 1]
            found, valid = np.searchsorted(edges, values, "right"), np.isfinite(values)
        bins[:, position] = (
            found if np.count_nonzero(valid) == len(valid) else np.where(valid, found, NO_BIN)
        )
    return bins


def draw_from(values: Floats, legal: Bools | None, softmax: bool, rng: np.random.Generator) -> Ints:
    """Draw each game's action from the learned policy."""
    reached = chances(values, legal, softmax).cumsum(axis=1)
    return np.asarray((reached > rng.random((len(values), 1)) * reached[:, -1:]).argmax(axis=1))


def chances(values: Floats, legal: Bools | None, softmax: bool) -> Floats:
    """Return the learned policy, games x actions. A game with no legal action gets any."""
    if legal is not None:
        values = np.where(legal | ~legal.any(axis=1, keepdims=True), values, -np.inf)
    best = values.max(axis=1, keepdims=True)
    weights = np.exp(values - best) if softmax else (values == best).astype(float)
    policy: Floats = weights / weights.sum(axis=1, keepdims=True)
    return policy
