"""What a table asks of a learner, however that holds its values."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np

from qport_api import policy
from qport_api.columns import Bools, Floats, Ints, Words
from qport_api.jit import in_place, inlined
from qport_api.v1.learner_pb2 import OpenTableRequest, Settings
from qport_server.capacity import Capacity
from qport_server.learners.rng import Draws, branch, uniform
from qport_server.learners.transitions import Observations, Transitions, legal_at
from qport_server.storage.arrays import TrackedArrays

for shared in (policy.best_value, policy.weight, policy.choose):
    inlined(shared)

# Far above any sum of rewards, and small enough to square.
LARGEST = 1e150
# Past this, a float skips whole numbers.
LARGEST_COUNT = 2**53


class Learner(ABC):
    """Turns transitions into values. All that it knows is in tracked arrays, and so is stored."""

    # The settings that this learner uses, with their defaults. Any other is refused.
    defaults: ClassVar[Settings]
    # Whether actions are drawn from a softmax of the values, not from the best of them.
    softmax: ClassVar[bool] = False
    # Whether it learns rightly from actions that a slightly stale policy chose.
    tolerates_staleness: bool = True
    # Whether `catch_up` has anything to do.
    owes_work: bool = False

    @abstractmethod
    def __init__(self, arrays: TrackedArrays, spec: OpenTableRequest, capacity: Capacity) -> None:
        """Open its arrays, which are stored ones or empty."""

    @abstractmethod
    def learn(self, transitions: Transitions, counters: Floats) -> None:
        """`counters` stand where they did before these. Raise a Refusal before any change."""

    def catch_up(self) -> None:  # noqa: B027
        """Do the work that `learn` left until its reply had gone."""

    def rehearse(self, lessons: Sequence[Transitions], counters: Floats) -> Iterator[float]:
        """Learn more from steps that it has learned once, if that helps. None counts again.

        Yield the share of the work that is done, after each piece of it.
        """
        return iter(())

    @abstractmethod
    def values(self, observations: Observations, *, exploring: bool = False) -> Floats:
        """Return entries x actions. Those for exploring may hold an optimism bonus."""

    @abstractmethod
    def unfamiliar(self, observations: Observations) -> Bools:
        """Return whether each observation is present, and unlike all that were learned from."""

    @abstractmethod
    def state_dict(self) -> dict[str, Floats]:
        """Return a copy of its model as named columns, for an export."""

    @abstractmethod
    def load_state_dict(self, columns: Mapping[str, Floats]) -> None:
        """Take back a `state_dict`. Raise ValueError if it cannot be a real one."""

    def choose(
        self, observations: Observations, games: Words, epsilon: float | None, draws: Draws
    ) -> Ints:
        """Choose epsilon-greedily for these games, or with no epsilon, by the learned policy."""
        values, rows = self.value_rows(observations, exploring=epsilon is not None)
        actions = np.zeros(len(rows), np.int64)
        seen = rows, observations.legal, observations.present
        _choose(values, seen, epsilon or 0.0, self.softmax, draws, actions)
        return actions

    def value_rows(self, observations: Observations, *, exploring: bool) -> tuple[Floats, Ints]:
        """Return rows x actions, and each entry's row. A learner that holds them saves a copy."""
        return self.values(observations, exploring=exploring), np.arange(len(observations.present))


def check_columns(columns: Iterable[str], expected: Collection[str]) -> None:
    """Raise ValueError unless a `state_dict` has just these names."""
    if odd := min({*columns} ^ {*expected}, default=None):
        raise ValueError(f"the column {odd!r} is {'missing' if odd in expected else 'unknown'}")


@in_place
def _choose(
    values: Floats,
    seen: tuple[Ints, Bools, Bools],
    epsilon: float,
    softmax: bool,
    draws: Draws,
    actions: Ints,
) -> None:
    rows, legal, present = seen
    seed, purpose, number = draws
    seed = branch(branch(seed, purpose), number)
    for entry in range(len(rows)):
        if present[entry]:
            allowed, draw = legal_at(legal, entry), uniform(seed, entry)
            actions[entry] = policy.choose(values[rows[entry]], allowed, epsilon, softmax, draw)
