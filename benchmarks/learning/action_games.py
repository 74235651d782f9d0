"""Seven small action games of different kinds, which report raw numbers as an engine would.

Each can also report what a careful author would make of those for a table: distances in place of
positions, with bins whose edges come from the game's own rules.
"""

import random
from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from qport_api.columns import Floats

Numbers = tuple[float, ...]
MOVES = (0, 1), (0, -1), (1, 0), (-1, 0)


class ActionGame(gymnasium.Env[Floats, np.int64]):
    actions: ClassVar[int]
    most_steps: ClassVar[int] = 200
    # The edges for each number of `for_bins`.
    bins: ClassVar[dict[str, Sequence[float]]]

    def __init__(self, binned: bool = False) -> None:
        self._see = self.for_bins if binned else self.raw
        self.random = random.Random()
        self.start()
        self.action_space = Discrete(self.actions)
        self.observation_space = Box(-np.inf, np.inf, (len(self._see()),), np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Floats, Any]:
        if seed is not None:
            self.random.seed(seed)
        self.steps = 0
        self.start()
        return np.array(self._see(), float), {}

    def step(self, action: np.int64) -> tuple[Floats, float, bool, bool, Any]:
        reward, over = self.play(int(action))
        self.steps += 1
        return np.array(self._see(), float), reward, over, self.steps >= self.most_steps, {}

    def start(self) -> None:
        raise NotImplementedError

    def play(self, action: int) -> tuple[float, bool]:
        """Return the reward, and whether the game is over."""
        raise NotImplementedError

    def raw(self) -> Numbers:
        raise NotImplementedError

    def for_bins(self) -> Numbers:
        raise NotImplementedError


def clamp(number: float, low: float, high: float) -> float:
    return min(high, max(low, number))


class Flier(ActionGame):
    """Precision: flap through gates, for a point each. A crash ends the game. The best is 18."""

    actions, most_steps = 2, 500
    bins: ClassVar = {"above": range(-60, 61, 15), "speed": [-15, -6, 3], "distance": [24, 60, 120]}

    def start(self) -> None:
        self.height, self.speed, self.distance = 250.0, 0.0, 200.0
        self.gate, self.next_gate = self.random.uniform(120, 380), self.random.uniform(120, 380)

    def play(self, action: int) -> tuple[float, bool]:
        self.speed = 14.0 if action else max(self.speed - 3, -24)
        self.height += self.speed
        self.distance -= 8
        if not 0 < self.height < 500 or (self.distance < 24 and abs(self.height - self.gate) > 45):
            return 0.0, True
        if self.distance > -16:
            return 0.0, False
        self.distance = 200.0
        self.gate, self.next_gate = self.next_gate, self.random.uniform(120, 380)
        return 1.0, False

    def raw(self) -> Numbers:
        return self.height, self.speed, self.distance, self.gate, self.next_gate

    def for_bins(self) -> Numbers:
        return self.height - self.gate, self.speed, self.distance


class Chase(ActionGame):
    """Grid coordinates: coins earn 10, and being caught by a ghost at half speed costs 10."""

    actions = 4
    bins: ClassVar = {
        **dict.fromkeys(["ghost_x", "ghost_y"], (-2.5, -1.5, -0.5, 0.5, 1.5, 2.5)),
        **dict.fromkeys(["coin_x", "coin_y"], (-0.5, 0.5)),
    }

    def start(self) -> None:
        self.player: Numbers = 2, 2
        self.ghost: Numbers = 9, 9
        self.coin = self._any_cell()

    def play(self, action: int) -> tuple[float, bool]:
        x, y = (clamp(at + by, 0, 11) for at, by in zip(self.player, MOVES[action], strict=True))
        self.player = x, y
        if self.player != self.ghost and self.random.random() < 0.5:
            ghost_x, ghost_y = self.ghost
            if abs(x - ghost_x) > abs(y - ghost_y):
                self.ghost = ghost_x + clamp(x - ghost_x, -1, 1), ghost_y
            else:
                self.ghost = ghost_x, ghost_y + clamp(y - ghost_y, -1, 1)
        if self.player == self.ghost:
            return -10.0, True
        if self.player != self.coin:
            return 0.0, False
        self.coin = self._any_cell()
        return 10.0, False

    def raw(self) -> Numbers:
        return *self.player, *self.ghost, *self.coin

    def for_bins(self) -> Numbers:
        x, y = self.player
        return self.ghost[0] - x, self.ghost[1] - y, self.coin[0] - x, self.coin[1] - y

    def _any_cell(self) -> Numbers:
        return self.random.randrange(12), self.random.randrange(12)


class Miner(ActionGame):
    """Rare huge penalties: digging at the ore earns 1, and a falling rock costs 300."""

    actions = 3
    bins: ClassVar = {"ore": [-0.8, 0.8], "rock": [-1.2, -0.7, 0, 0.7, 1.2], "fall": [1, 2, 3, 5]}

    def start(self) -> None:
        uniform = self.random.uniform
        self.x, self.ore, self.rock, self.fall = 5.0, uniform(0, 10), uniform(0, 10), uniform(8, 20)

    def play(self, action: int) -> tuple[float, bool]:
        reward = 0.0
        if action < 2:
            self.x = clamp(self.x + action - 0.5, 0, 10)
        elif abs(self.x - self.ore) < 0.8:
            reward = 1.0
            if self.random.random() < 0.15:
                self.ore = self.random.uniform(0, 10)
        self.fall -= 1
        if self.fall <= 0:
            reward -= 300 * (abs(self.x - self.rock) < 0.7)
            self.rock, self.fall = self.x + self.random.uniform(-3, 3), self.random.uniform(8, 20)
        return reward, False

    def raw(self) -> Numbers:
        return self.x, self.ore, self.rock, self.fall

    def for_bins(self) -> Numbers:
        return self.ore - self.x, self.rock - self.x, self.fall


class Vault(ActionGame):
    """A sparse reward: fetch the key, then reach the door, within 60 steps, for the only point."""

    actions, most_steps = 4, 60
    bins: ClassVar = {
        **dict.fromkeys(["key_x", "key_y", "door_x", "door_y"], (-30, 30)),
        "has_key": [0.5],
    }

    def start(self) -> None:
        self.player, self.key, self.door = (
            complex(self.random.uniform(0, 400), self.random.uniform(0, 400)) for _ in range(3)
        )
        self.has_key = False

    def play(self, action: int) -> tuple[float, bool]:
        moved = self.player + 32 * complex(*MOVES[action])
        self.player = complex(clamp(moved.real, 0, 400), clamp(moved.imag, 0, 400))
        self.has_key |= abs(self.player - self.key) < 48
        opened = self.has_key and abs(self.player - self.door) < 48
        return float(opened), opened

    def raw(self) -> Numbers:
        places = self.player, self.key, self.door
        return *(part for place in places for part in (place.real, place.imag)), self.has_key

    def for_bins(self) -> Numbers:
        key, door = self.key - self.player, self.door - self.player
        return key.real, key.imag, door.real, door.imag, self.has_key


class Mortar(ActionGame):
    """A late reward: a shell lands 15 steps after it is dropped, so lead the ship. A hit is 1."""

    actions = 3
    bins: ClassVar = {
        "ship": range(-40, 41, 5),
        "speed": [-1.5, -1, 0, 1, 1.5],
        "shell": [-20, -10, -5, 5, 10, 20],
        "fuse": [0.5, 5, 10],
    }
    ship: float
    speed: float

    def start(self) -> None:
        self.x, self.shell, self.fuse = 50.0, 50.0, 0
        self.ship = self.speed = 0.0
        self._launch_ship()

    def play(self, action: int) -> tuple[float, bool]:
        reward, landing = 0.0, self.fuse == 1
        self.fuse = max(0, self.fuse - 1)
        self.ship += self.speed
        if not 0 < self.ship < 100:
            self.speed = -self.speed
        if landing and abs(self.shell - self.ship) < 6:
            reward = 1.0
            self._launch_ship()
        if action < 2:
            self.x = clamp(self.x + 8 * action - 4, 0, 100)
        elif not self.fuse:
            self.shell, self.fuse = self.x, 15
        return reward, False

    def raw(self) -> Numbers:
        return self.x, self.ship, self.speed, self.shell, self.fuse

    def for_bins(self) -> Numbers:
        shell = self.shell - self.ship if self.fuse else 0
        return self.ship - self.x, self.speed, shell, self.fuse

    def _launch_ship(self) -> None:
        self.ship = self.random.uniform(10, 90)
        self.speed = self.random.choice([-1, 1]) * self.random.uniform(0.5, 2)


class Crossing(ActionGame):
    """Timing under risk: crossing three lanes earns 1, and a car costs 100 and ends the game."""

    actions = 2
    bins: ClassVar = {
        "lane": [0.5, 1.5, 2.5],
        **dict.fromkeys(["first", "second", "third"], (-1, 0, 1, 2, 3, 4, 5)),
    }

    def start(self) -> None:
        self.lane = 0
        self.cars = [self._new_car() for _ in range(3)]

    def play(self, action: int) -> tuple[float, bool]:
        self.lane += action
        self.cars = [(x - speed, speed) if x > -10 else self._new_car() for x, speed in self.cars]
        if self.lane == 4:
            self.lane = 0
            return 1.0, False
        hit = self.lane > 0 and abs(self.cars[self.lane - 1][0]) < 4
        return -100.0 * hit, hit

    def raw(self) -> Numbers:
        return self.lane, *(number for car in self.cars for number in car)

    def for_bins(self) -> Numbers:
        """Each car's steps until it reaches the crossing."""
        return self.lane, *((x - 4) / speed for x, speed in self.cars)

    def _new_car(self) -> tuple[float, float]:
        return self.random.uniform(20, 50), self.random.uniform(2, 5)


class Diver(ActionGame):
    """A rare, huge penalty that comes late: a pearl earns 1, and running out of air costs 200."""

    actions = 3
    bins: ClassVar = {"pearl": [-1.5, 1.5], "spare_air": [0, 1, 2, 3, 4, 6, 10], "depth": [0.1, 10]}

    def start(self) -> None:
        self.depth, self.air, self.pearl = 0.0, 30.0, self.random.uniform(4, 24)

    def play(self, action: int) -> tuple[float, bool]:
        reward = 0.0
        if action < 2:
            self.depth = clamp(self.depth + 4 * action - 2, 0, 26)
        elif abs(self.depth - self.pearl) < 1.5:
            reward, self.pearl = 1.0, self.random.uniform(4, 24)
        self.air = self.air - self.random.uniform(0.7, 1.3) if self.depth else 30.0
        return (-200.0, True) if self.air <= 0 else (reward, False)

    def raw(self) -> Numbers:
        return self.depth, self.air, self.pearl

    def for_bins(self) -> Numbers:
        """The air that would be left after swimming straight up."""
        return self.pearl - self.depth, self.air - self.depth / 2, self.depth
