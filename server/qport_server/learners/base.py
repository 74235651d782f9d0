"""What a learner is: a rule for one step, which `in_order` turns into a loop over a batch.

A table's cells are `cells[state, layer, action]`. State 0 is none: it follows a terminated step
and stands for every unseen state, so it must stay zero.
"""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from qport_api import policy
from qport_api.columns import Bools, Floats
from qport_api.endings import RUNNING, TERMINATED
from qport_api.jit import in_place, inlined
from qport_api.v1.learner_pb2 import Settings
from qport_server.learners.batch import NO_ACTION, Batch, legal_at
from qport_server.learners.counters import HIGHEST_REWARD, LOWEST_REWARD, SCHEDULED, TRANSITIONS
from qport_server.learners.rng import uniform
from qport_server.storage.arrays import Marks, TrackedArrays, touch
from qport_server.table.episodes import MEMORY

for shared in (policy.best_value, policy.weight, policy.choose):
    inlined(shared)

# Every learner has these two layers. VALUES is what clients see and the greedy policy follows.
VALUES, VISITS = 0, 1
# The rows of a table's `rates`. Each holds a start, an end, and the steps between them.
LEARNING_RATE, EPSILON, DISCOUNT = range(3)
# Far above any sum of rewards, and small enough to square.
LARGEST = 1e150


class Step(NamedTuple):
    """One transition, already counted in VISITS, with the settings as they stand for it."""

    state: int
    legal: Bools
    action: int
    reward: float
    next_state: int
    next_legal: Bools  # Not to be read after termination.
    terminated: bool
    learning_rate: float
    epsilon: float
    discount: float
    draw: float  # Uniform in [0, 1).
    game: int  # 0 for a transition that belongs to no episode.
    memory: Floats  # The game's own row, zero when its episode starts.


# Learns from a step, given the cells, their marks and whatever `Learner.own` returned.
# It must `touch` every row that it changes, other than the step's own state.
Update = Callable[[Floats, Marks, Step, Any], None]
# Notes in a game's memory that it now stands in a state. It must be `inlined`.
Arrive = Callable[[Floats, int, Floats], None]


class Learner:
    # The settings that this learner uses, with their defaults. Any other is refused.
    defaults: ClassVar[Settings]
    # `staticmethod(in_order(update))`
    learn: ClassVar[Callable[..., None]]
    # A name for each layer of the cells.
    layer_names: ClassVar[tuple[str, ...]] = ("values", "visits")
    # What `arrays` returns, each with the names of its columns.
    array_columns: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    # The layer that training chooses from.
    explores_by: ClassVar[int] = VALUES
    # Whether actions are drawn from a softmax of the values, not from the best of them.
    softmax: ClassVar[bool] = False
    # How many numbers it keeps for each running episode.
    memory_width: int = 0
    # Whether it learns rightly from actions that a slightly stale policy chose.
    tolerates_staleness: bool = True

    def __init__(self, arrays: TrackedArrays, settings: Settings, actions: int) -> None:
        """A learner that keeps more than cells opens its own arrays here."""

    def own(self, steps: int) -> Any:
        """Make room for this many steps, and return what else the update needs."""
        return 0

    @property
    def layers(self) -> int:
        return len(self.layer_names)

    def arrays(self) -> dict[str, Floats]:
        """Return what it knows besides the cells."""
        return {}

    def take(self, arrays: Mapping[str, Floats], cells: Floats) -> None:
        """Hold these arrays, whose shapes are right. Raise ValueError if their numbers are not."""

    def dump(self) -> dict[str, Floats]:
        """Return copies of its arrays' columns, for an export. They refer to states by number."""
        return {
            f"{name}.{column}": array[:, place].copy()
            for name, array in self.arrays().items()
            for place, column in enumerate(self.array_columns[name])
        }

    def restore(self, columns: Mapping[str, Floats], cells: Floats) -> None:
        """Take back a dump, beside these cells. Raise ValueError if it cannot be a real one."""
        for name in sorted(columns.keys() ^ self.dump().keys()):
            fault = "unknown" if name in columns else "missing"
            raise ValueError(f"the column {name!r} is {fault}")
        for name, numbers in {"cells": cells, **columns}.items():
            if not (np.abs(numbers) <= LARGEST).all():
                raise ValueError(f"a number in {name!r} is not between -{LARGEST} and {LARGEST}")
        arrays = {}
        for name, names in self.array_columns.items():
            parts = [columns[f"{name}.{column}"] for column in names]
            if len({len(part) for part in parts}) > 1:
                raise ValueError(f"the columns of {name!r} differ in length")
            arrays[name] = np.column_stack(parts)
        self.take(arrays, cells)

    def adopt(self, cells: Floats) -> None:
        """Fill the further layers of cells that hold only another learner's values and visits.

        Raise ValueError if this learner cannot go on from those.
        """


@inlined
def scheduled(rates: Floats, setting: int, steps: float) -> float:
    """Return a setting's value after this many transitions."""
    start, end, length = rates[setting, 0], rates[setting, 1], rates[setting, 2]
    value: float = end if steps >= length else start + (end - start) * (steps / length)
    return value


@inlined
def _ignore(cells: Floats, state: int, memory: Floats) -> None:
    pass


def in_order(update: Update, arrive: Arrive = _ignore) -> Callable[..., None]:
    """Compile the loop that gives `update` each transition of a batch, first to last."""
    inlined(update)

    def learn(
        cells: Floats,
        marks: Marks,
        counters: Floats,
        games: Floats,
        batch: Batch,
        rates: Floats,
        seed: int,
        own: Any,
    ) -> None:
        for entry in range(len(batch.actions)):
            state, action, game = batch.states[entry], batch.actions[entry], batch.games[entry]
            if action != NO_ACTION:
                step = Step(
                    state,
                    legal_at(batch.legal, entry),
                    action,
                    batch.rewards[entry],
                    batch.next_states[entry],
                    legal_at(batch.next_legal, entry),
                    batch.endings[entry] == TERMINATED,
                    scheduled(rates, LEARNING_RATE, counters[SCHEDULED]),
                    scheduled(rates, EPSILON, counters[SCHEDULED]),
                    rates[DISCOUNT, 0],
                    uniform(seed, int(counters[TRANSITIONS])),
                    game,
                    games[game, MEMORY:],
                )
                first = counters[TRANSITIONS] == 0
                if first or step.reward < counters[LOWEST_REWARD]:
                    counters[LOWEST_REWARD] = step.reward
                if first or step.reward > counters[HIGHEST_REWARD]:
                    counters[HIGHEST_REWARD] = step.reward
                counters[TRANSITIONS] += 1
                counters[SCHEDULED] += 1
                cells[state, VISITS, action] += 1
                touch(marks, state)
                update(cells, marks, step, own)
            if batch.endings[entry] == RUNNING:
                arrive(cells, batch.next_states[entry], games[game, MEMORY:])
            else:
                for position in range(MEMORY, games.shape[1]):
                    games[game, position] = 0

    # numba names a cached function by this, and each learner needs its own.
    learn.__qualname__ = update.__module__.rpartition(".")[2]
    return in_place(learn)
