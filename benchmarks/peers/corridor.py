"""The peers' corridor and Q-learner, as lean as Python makes them. A won game restarts at once."""

import random
import threading
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

CELLS, GOAL = 9, 8
LEARNING_RATE, DISCOUNT, EPSILON = 0.1, 0.99, 0.1


def step(cell: int, action: int) -> tuple[int, float, bool]:
    """Return the next cell, the reward, and whether the goal was reached."""
    if not action:
        return cell and cell - 1, -0.01, False
    return (0, 1.0, True) if cell + 1 == GOAL else (cell + 1, -0.01, False)


_OUTCOMES = np.array([step(cell, action) for cell in range(GOAL) for action in (0, 1)], "i4, f4, ?")
_NEXT, _REWARDS, _WON = (_OUTCOMES[column].copy() for column in ("f0", "f1", "f2"))


def step_many(cells: Array, actions: Array) -> tuple[Array, Array, Array]:
    moves = (2 * cells + actions).astype(np.intp)
    return _NEXT.take(moves), _REWARDS.take(moves), _WON.take(moves)


def first_cells(games: int) -> Any:
    return 0 if games == 1 else np.zeros(games, np.int32)


def walks_to_the_goal(values: ArrayLike) -> bool:
    left, right = np.reshape(values, (-1, 2))[:GOAL].T
    return bool((right > left).all())


class Learner:
    """Learns from one game at a time, for any number of threads."""

    def __init__(self) -> None:
        self.values: Any = [[0.0, 0.0] for _ in range(CELLS)]
        self._lock = threading.Lock()

    def choose(self, cell: Any) -> Any:
        left, right = self.values[cell]
        return random.getrandbits(1) if random.random() < EPSILON else int(right > left)

    def learn(self, cell: Any, action: Any, next_cell: Any, reward: Any, won: Any) -> None:
        with self._lock:
            target = reward if won else reward + DISCOUNT * max(self.values[next_cell])
            self.values[cell][action] += LEARNING_RATE * (target - self.values[cell][action])


class BatchLearner(Learner):
    """Moves each value by its mean error in the batch, which is less work than every update."""

    def __init__(self) -> None:
        super().__init__()
        self.values = np.zeros((CELLS, 2))
        self._random = np.random.default_rng()

    def choose(self, cell: Array) -> Array:
        actions: Array = self.values.argmax(axis=1).astype(np.uint8).take(cell)
        # Half of all random actions are the other one.
        actions ^= self._random.random(len(cell), np.float32) < EPSILON / 2
        return actions

    def learn(
        self, cell: Array, action: Array, next_cell: Array, reward: Array, won: Array
    ) -> None:
        with self._lock:
            values, places = self.values.ravel(), (2 * cell + action).astype(np.intp)
            targets = (DISCOUNT * self.values.max(axis=1)).take(next_cell) * ~won + reward
            counts = np.bincount(places, minlength=len(values))
            errors = np.bincount(places, targets, len(values)) - counts * values
            values += LEARNING_RATE * errors / np.maximum(counts, 1)


def learner_for(games: int) -> Learner:
    return Learner() if games == 1 else BatchLearner()
