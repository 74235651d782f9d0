"""Reads what a Gymnasium environment returns, single or vector, in a table's terms.

A vector's `info` holds one array for each key, and under "_key" which games gave it.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from qport.errors import QportError
from qport.rpc.session import SessionConfig
from qport.schema.steps import Entries
from qport.training.spaces import (
    MASK,
    Actions,
    AnyEnv,
    AnyVectorEnv,
    Leaf,
    leaves,
    observation_space,
    state_leaves,
)
from qport_api.columns import Bools, Floats

Step = tuple[Any, Any, Any, Any, dict[str, Any]]
# Where environments made for Stable-Baselines3 give their legal actions.
_MASK_METHOD = "action_masks"


class Adapter:
    """Finds a table's features in an environment's observations, and its legal actions."""

    def __init__(self, env: AnyEnv | AnyVectorEnv, config: SessionConfig) -> None:
        space, features = observation_space(env), list(config.features)
        self.actions = Actions(env)
        self.actions.check_names(config.actions)
        self.nested = isinstance(space, spaces.Dict | spaces.Tuple)
        self._env: Any = env
        self._keyed = not features
        # The parts of an observation to read, and the features' places among their numbers.
        self._leaves, self._places = [Leaf("", (), space)], None
        if self.nested:
            self._leaves, self._places = _locate(space, features)
        self._mask_is_observed = isinstance(space, spaces.Dict) and MASK in space.spaces
        self._has_mask_method = _has_mask_method(env)
        self.masks_outside_info = self._mask_is_observed or self._has_mask_method

    def flatten(self, observation: Any) -> Any:
        """Return one game's nested observation as its features, or as its key."""
        if self._keyed:
            return self._leaves[0].pick(observation)
        numbers: list[Any] = []
        for leaf in self._leaves:
            part = leaf.pick(observation)
            numbers += [part] if type(part) is int else np.ravel(part).tolist()
        return numbers if self._places is None else [numbers[place] for place in self._places]

    def legal(self, observation: Any, info: dict[str, Any]) -> list[bool] | None:
        """Return one game's flag for each action, or None if it gives no mask."""
        if self._mask_is_observed:
            mask = observation[MASK]
        elif self._has_mask_method:
            mask = self._env.get_wrapper_attr(_MASK_METHOD)()
        else:
            mask = info.get(MASK)
        return None if mask is None else self.actions.legal(mask).tolist()

    def entries(self, step: Step, figures: Collection[str]) -> Entries:
        """Return a vector environment's step as columns, copied, since it may reuse its arrays."""
        observations, rewards, terminated, truncated, info = step
        terminated, truncated = np.array(terminated, bool), np.array(truncated, bool)
        abandoned = np.array(info["abandoned"], bool) if "abandoned" in info else None
        if abandoned is not None and (abandoned & ~terminated & ~truncated).any():
            raise QportError(
                'A game is "abandoned" but not truncated, so its vector environment would not '
                "reset it. Return truncated=True on the same step."
            )
        named = {}
        if figures:
            finished = terminated | truncated
            if abandoned is not None:
                finished &= ~abandoned
            if finished.any():
                named = {name: _figure(name, info, finished) for name in figures if name in info}
        games = len(terminated)
        rewards = np.array(rewards, float).reshape(games)
        states, legal = self._states(observations, games), self._all_legal(observations, info)
        return Entries(states, rewards, terminated, truncated, abandoned, legal, named)

    def _states(self, observations: Any, games: int) -> Any:
        """games x features, or a key for each game."""
        parts = [leaf.pick(observations) for leaf in self._leaves]
        if self._keyed:
            return np.array(parts[0], object)
        columns = [np.array(part, float).reshape(games, -1) for part in parts]
        numbers = np.hstack(columns) if len(columns) > 1 else columns[0]
        return numbers if self._places is None else numbers[:, self._places]

    def _all_legal(self, observations: Any, info: dict[str, Any]) -> Bools | None:
        """games x actions."""
        given = slice(None)
        if self._mask_is_observed:
            masks = observations[MASK]
            if isinstance(masks, tuple):
                masks = list(zip(*masks, strict=True))
        elif self._has_mask_method:
            masks = self._env.unwrapped.call(_MASK_METHOD)
        elif MASK in info:
            given = info.get(f"_{MASK}", given)
            masks = np.asarray(info[MASK])[given]
        else:
            return None
        legal = np.ones((self._env.num_envs, len(self.actions.names)), bool)
        if self.actions.first is not None and getattr(masks, "shape", ())[1:] == legal.shape[1:]:
            legal[given] = masks
        elif len(masks):
            legal[given] = list(map(self.actions.legal, masks))
        return legal


def as_number(what: str, value: Any) -> float:
    """Take a number of any type, or an array that holds just one."""
    try:
        return float(value if isinstance(value, float | int) else np.asarray(value).item())
    except (TypeError, ValueError):
        raise QportError(
            f"{what} is {value!r:.80}, but must be one number. Change the environment's `step`."
        ) from None


def _locate(space: Any, features: Sequence[str]) -> tuple[list[Leaf], list[int] | None]:
    """Go by name in a Dict that has all the features' names, and otherwise by order."""
    found = state_leaves(space)
    if not features:
        if len(found) > 1:
            raise QportError(
                f"The observations are {space}, but this table has no features, so each must be "
                "one text. Give the table features."
            )
        return found, None
    if isinstance(space, spaces.Dict):
        named = [
            leaf for leaf in leaves(space) if any(name.startswith(leaf.name) for name in features)
        ]
        places: dict[str, int] = {}
        first = 0
        for leaf in named:
            numbers = leaf.numbers()
            places |= {number.name: place for place, number in enumerate(numbers, first)}
            if len(numbers) == 1:
                places[leaf.name] = first
            first += len(numbers)
        if places.keys() >= set(features):
            return named, [places[name] for name in features]
    names = [number.name for leaf in found for number in leaf.numbers()]
    moved = any(own != name and name in names for own, name in zip(names, features, strict=False))
    if len(names) != len(features) or (moved and isinstance(space, spaces.Dict)):
        raise QportError(
            f"The features are {', '.join(features):.300}, but the observations hold "
            f"{', '.join(names):.300}. Give a feature for each of those, by name or in that order."
        )
    return found, None


def _has_mask_method(env: Any) -> bool:
    if isinstance(env, VectorEnv):
        call = getattr(env.unwrapped, "call", None)
        return call is not None and all(call("has_wrapper_attr", _MASK_METHOD))
    return hasattr(env, "has_wrapper_attr") and bool(env.has_wrapper_attr(_MASK_METHOD))


def _figure(name: str, info: dict[str, Any], finished: Bools) -> Floats:
    if f"_{name}" in info and not info[f"_{name}"][finished].all():
        raise QportError(
            f'An episode ended with no "{name}" in its info, though another game gave one. '
            "In a vector environment, give each figure on every episode's last step."
        )
    return np.array(info[name], float).reshape(len(finished))
