"""The arena as Gymnasium environments, and as a game for the command line."""

from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from qport.hunt.facts import ACTIONS, FRONT, MAX_DECISIONS, RIGHT, Facts
from qport.hunt.fight import advance
from qport.hunt.hunters import SIX_STATE, Hunter
from qport.hunt.monsters import BARROTH, Monster
from qport.hunt.records import layout
from qport.hunt.state import DAMAGE_SHARE, move_table, opening
from qport.hunt.tracker import FIGURES, Trackers
from qport.schema.settings import Settings
from qport.training.game import Game
from qport_api.columns import Bools, Floats, Ints

_ANY_NUMBER = float(np.finfo(np.float32).max)


class Arenas(VectorEnv[Floats, Ints, Any]):
    """Many fights side by side. A step is one decision.

    Args:
        delay: how many ticks old the hunter's observation is when its move lands.
        damage_share: how much of a monster's damage gets through the hunter's armour.
    """

    def __init__(
        self,
        games: int,
        max_steps: int | None = MAX_DECISIONS,
        *,
        monster: Monster = BARROTH,
        hunter: Hunter = SIX_STATE,
        delay: int = 0,
        damage_share: float = DAMAGE_SHARE,
    ) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs = games
        self.single_observation_space = Box(
            -_ANY_NUMBER, _ANY_NUMBER, (len(hunter.features),), np.float64
        )
        self.single_action_space = Discrete(len(ACTIONS))
        self.observation_space = batch_space(self.single_observation_space, games)
        self.action_space = batch_space(self.single_action_space, games)
        self._max_steps, self._delay = max_steps or np.inf, delay
        self._moves, self._opening = move_table(monster), opening(monster, damage_share)
        self._facts = np.zeros(games, layout(Facts))
        self.fights = self._opening.repeat(games)
        self.trackers = Trackers(hunter, monster.width, games)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self.fights["random"] = self.np_random.integers(2**64, size=self.num_envs, dtype=np.uint64)
        self._ended, self._steps = np.ones(self.num_envs, bool), np.zeros(self.num_envs, np.int64)
        observations, *_, info = self.step(np.zeros(self.num_envs, np.int64))
        return observations, info

    def step(self, actions: Ints) -> tuple[Floats, Floats, Bools, Bools, dict[str, Any]]:
        actions = np.asarray(actions, np.int64)
        if actions.shape != (self.num_envs,) or actions.min() < FRONT or actions.max() > RIGHT:
            raise ValueError(f"Give each of {self.num_envs} fights an action from 0 to 3.")
        fresh, orders = self._ended, self.trackers.act(actions)
        advance(self.fights, self._moves, self._opening, fresh, orders, self._delay, self._facts)
        observations, legal, rewards, terminated = self.trackers.see(self._facts, fresh)
        self._steps = np.where(fresh, 0, self._steps + 1)
        truncated = (self._steps >= self._max_steps) & ~terminated
        self._ended = terminated | truncated
        info = {"action_mask": legal.view(np.int8), **self.trackers.figures()}
        return observations, rewards, terminated, truncated, info


class Arena(gymnasium.Env[Floats, int]):
    """One fight, with no limit on its length. It takes the keywords of `Arenas`."""

    def __init__(self, **rules: Any) -> None:
        self._arenas = Arenas(1, None, **rules)
        self.observation_space = self._arenas.single_observation_space
        self.action_space: Any = self._arenas.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        observations, info = self._arenas.reset(seed=int(self.np_random.integers(2**63)))
        return observations[0], _first(info)

    def step(self, action: int) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        observations, rewards, terminated, _, info = self._arenas.step(np.array([action]))
        return observations[0], rewards.item(), terminated.item(), False, _first(info)


def _first(info: dict[str, Any]) -> dict[str, Any]:
    return {name: column[0] for name, column in info.items()}


def arena_game(monster: Monster, hunter: Hunter, delay: int = 0) -> Game:
    rules: dict[str, Any] = {"monster": monster, "hunter": hunter, "delay": delay}
    return Game(
        name=f"arena-{hunter.title(monster.name)}" + (f"-delay{delay}" if delay else ""),
        features=hunter.features,
        actions=ACTIONS,
        make=partial(Arena, **rules),
        make_vector=partial(Arenas, **rules),
        defaults=Settings(learner=hunter.learner, discount=hunter.discount),
        learner_defaults=hunter.cooling.defaults(hunter.steps),
        steps=hunter.steps,
        games=hunter.games,
        max_steps=MAX_DECISIONS,
        figures=FIGURES,
    )
