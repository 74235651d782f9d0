"""Games for workers to play, in a module that a spawned process can import."""

import os
from functools import partial
from pathlib import Path

import gymnasium
from gymnasium.spaces import Discrete

from qport import Game, Settings

EPISODE_STEPS = 5


class Counting(gymnasium.Env):
    """Each step adds exactly 1 to the table's only value. One process dies for each fuse."""

    observation_space = action_space = Discrete(1)

    def __init__(self, fuses, lifetime):
        self._fuses, self._lifetime = fuses, lifetime

    def reset(self, *, seed=None, options=None):
        self._steps = 0
        return 0, {}

    def step(self, action):
        self._lifetime -= 1
        if self._lifetime == 0:
            for fuse in Path(self._fuses).glob("fuse*"):
                try:
                    fuse.unlink()
                except FileNotFoundError:
                    continue
                os._exit(9)
        self._steps += 1
        return 0, 1.0, False, self._steps == EPISODE_STEPS, {}


def counting(fuses=".", lifetime=0):
    return Game(
        name="counting",
        features={"state": 1},
        actions=["stay"],
        make=partial(Counting, fuses, lifetime),
        defaults=Settings(learning_rate=1, discount=1),
    )
