"""A game whose best policy is random (Sutton and Barto, 2018, example 13.1)."""

from typing import Any

import gymnasium
from gymnasium.spaces import Discrete

ID = "qport/AliasedCorridor-v0"
_SWITCHED, _GOAL = 1, 3


class AliasedCorridor(gymnasium.Env[int, int]):
    """Three cells that look alike, then the goal. In the middle one, left and right are switched.

    Each step costs 1. Always left and always right never arrive. Going right 59% of the time
    is best, and takes 11.7 steps on average.
    """

    def __init__(self) -> None:
        self.observation_space: Any = Discrete(1)
        self.action_space: Any = Discrete(2)
        self._cell = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._cell = 0
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        forward = bool(action) != (self._cell == _SWITCHED)
        self._cell = max(0, self._cell + (1 if forward else -1))
        return 0, -1.0, self._cell == _GOAL, False, {}


gymnasium.register(ID, f"{__name__}:AliasedCorridor", max_episode_steps=100)
