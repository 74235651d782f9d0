"""S . . . . . . . G: start on the left and find the goal, eight steps to the right."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from qport.schema.settings import Settings
from qport.training.game import Game
from qport_api.columns import Bools, Floats, Ints

CELLS, GOAL = 9, 8
LEFT, RIGHT = 0, 1
# Each cell's neighbour to the left and to the right, and the reward for arriving in a cell.
_NEXT = [[max(cell - 1, 0), min(cell + 1, GOAL)] for cell in range(CELLS)]
_REWARDS = [1.0 if cell == GOAL else -0.01 for cell in range(CELLS)]


class Corridor(gymnasium.Env[int, int]):
    """Each step costs 0.01, and the goal pays 1."""

    def __init__(self) -> None:
        self.observation_space: Any = Discrete(CELLS)
        self.action_space: Any = Discrete(2)
        self._cell = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._cell = 0
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        cell = self._cell = _NEXT[self._cell][action]
        return cell, _REWARDS[cell], cell == GOAL, False, {}


class Corridors(VectorEnv[Ints, Ints, Any]):
    """Many corridors side by side."""

    def __init__(self, games: int, max_steps: int | None = None) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs = games
        self.single_observation_space, self.single_action_space = Discrete(CELLS), Discrete(2)
        self.observation_space = batch_space(self.single_observation_space, games)
        self.action_space = batch_space(self.single_action_space, games)
        self._next, self._rewards = np.ravel(_NEXT), np.array(_REWARDS)
        self._max_steps = max_steps or 2**31 - 1

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Ints, dict[str, Any]]:
        super().reset(seed=seed)
        self._cells, self._steps = (
            np.zeros(self.num_envs, np.int64),
            np.zeros(self.num_envs, np.int32),
        )
        self._ended = np.zeros(0, np.int64)
        return self._cells, {}

    def step(self, actions: Ints) -> tuple[Ints, Floats, Bools, Bools, dict[str, Any]]:
        cells = self._cells = self._next.take(2 * self._cells + actions)
        rewards = self._rewards.take(cells)
        self._steps += 1
        cells[self._ended] = rewards[self._ended] = self._steps[self._ended] = 0
        terminated, truncated = cells == GOAL, self._steps >= self._max_steps
        self._ended = np.flatnonzero(terminated | truncated)
        return cells, rewards, terminated, truncated, {}


CORRIDOR = Game(
    name="corridor",
    features={"cell": CELLS},
    actions=["left", "right"],
    make=Corridor,
    make_vector=Corridors,
    defaults=Settings(discount=0.99),
    learner_defaults={"q-learning": Settings(learning_rate=0.1, epsilon=0.1)},
    episodes=2_000,
    max_steps=100,
)
