"""Describes Gymnasium's spaces as the numbers that they hold."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Env, spaces
from gymnasium.vector import VectorEnv

from qport.errors import QportError
from qport_api import limits

AnyEnv = Env[Any, Any]
AnyVectorEnv = VectorEnv[Any, Any, Any]
Space = spaces.Space[Any]
# The key of the legal actions, in an observation or in `info`.
MASK = "action_mask"


class Number(NamedTuple):
    """One of the numbers in a space. Both bounds are included."""

    name: str
    low: float
    high: float
    whole: bool


class Leaf(NamedTuple):
    """A space that holds no others, and the keys that lead to it through Dicts and Tuples."""

    name: str
    path: tuple[str | int, ...]
    space: Space

    def pick(self, observation: Any) -> Any:
        for key in self.path:
            observation = observation[key]
        return observation

    def numbers(self) -> list[Number]:
        match space := self.space:
            case spaces.Discrete():
                low = int(space.start)
                return [Number(self.name or "state", low, low + int(space.n) - 1, True)]
            case spaces.MultiDiscrete():
                lows, highs = space.start, space.start + space.nvec - 1
            case spaces.MultiBinary():
                lows, highs = np.zeros(space.shape, int), np.ones(space.shape, int)
            case spaces.Box():
                lows, highs = space.low, space.high
            case _:
                raise QportError(
                    f"The observations hold a {space}, but a state is a fixed set of numbers, or "
                    "one text. Wrap the environment so that its observations are one of those."
                )
        if lows.size > limits.FEATURES:
            raise QportError(
                f"The observations hold over {limits.FEATURES:,} numbers, as a picture does, so no "
                "state would ever come twice. Wrap the environment to give the few that matter."
            )
        whole = lows.dtype.kind != "f"
        bounds = zip(lows.ravel().tolist(), highs.ravel().tolist(), strict=True)
        return [Number(f"{self.name or 'x'}{n}", *ends, whole) for n, ends in enumerate(bounds)]


def leaves(space: Space, name: str = "", path: tuple[str | int, ...] = ()) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            yield from leaves(part, f"{name}.{key}" if name else str(key), (*path, key))
    elif isinstance(space, spaces.Tuple):
        for place, part in enumerate(space):
            yield from leaves(part, f"{name or 'x'}{place}", (*path, place))
    else:
        yield Leaf(name, path, space)


def state_leaves(space: Space) -> list[Leaf]:
    """Leave out an action mask, unless it is all that there is."""
    found = list(leaves(space))
    return [leaf for leaf in found if leaf.path[:1] != (MASK,)] or found


def state_numbers(space: Space) -> list[Number]:
    """Return none for a lone text, which is a key."""
    found = state_leaves(space)
    if len(found) == 1 and isinstance(found[0].space, spaces.Text):
        return []
    return [number for leaf in found for number in leaf.numbers()]


def observation_space(env: AnyEnv | AnyVectorEnv) -> Any:
    """Return one game's space, or None. An environment may do without, given its features."""
    name = "single_observation_space" if isinstance(env, VectorEnv) else "observation_space"
    return getattr(env, name, None)


class Actions:
    """An action space as a list. Several choices at once make an action of each combination."""

    def __init__(self, env: AnyEnv | AnyVectorEnv) -> None:
        name = "single_action_space" if isinstance(env, VectorEnv) else "action_space"
        space = getattr(env, name, None)
        if not isinstance(space, spaces.Space):
            raise QportError(
                f"The action_space of {type(env).__name__} is {space!r:.80}, but must be one of "
                "gymnasium.spaces. Make the game a gymnasium.Env, or play it with qport.Agent."
            )
        parts = list(leaves(space))
        if any(part.space.dtype is None or part.space.dtype.kind not in "iub" for part in parts):
            raise QportError(
                f"The actions are {space}, but a table chooses from a list. Make them Discrete, "
                "with gymnasium.wrappers.DiscretizeAction for a bounded Box, or a wrapper of your "
                "own."
            )
        choices = [number for part in parts for number in part.numbers()]
        self._sizes = [int(choice.high - choice.low) + 1 for choice in choices]
        if math.prod(self._sizes) > limits.ACTIONS:
            raise QportError(
                f"The actions are {space}, which makes more than the limit of {limits.ACTIONS:,}. "
                "Wrap the environment to offer fewer, as Discrete."
            )
        self._space: Space = space
        # actions x choices: the option that each action takes, from 0, and its own number.
        self._options = np.array(list(np.ndindex(*self._sizes)))
        self._numbers = self._options + [int(choice.low) for choice in choices]
        self.names = [" ".join(map(str, numbers)) for numbers in self._numbers.tolist()]
        # The number of the first action, if each is just a number.
        self.first = int(space.start) if isinstance(space, spaces.Discrete) else None

    def check_names(self, names: Sequence[str]) -> None:
        if len(names) != len(self.names):
            raise QportError(
                f"There are {len(names)} actions ({', '.join(names):.300}), but the environment "
                f"has {len(self.names)}. Give one name for each."
            )

    def for_env(self, actions: Any) -> Any:
        """Turn a place in the list, or an array of them, into what the environment takes."""
        if self.first is not None:
            return actions + self.first if self.first else actions
        return _assemble(self._space, iter(self._numbers[actions].T))

    def legal(self, mask: Any) -> Any:
        """Return a flag for each action, from a mask of the actions or of each choice's options."""
        if isinstance(mask, tuple) and np.ndim(mask[0]):
            return self._combine(np.concatenate(mask))
        flags = np.asarray(mask, bool).ravel()
        if len(self._sizes) > 1 and len(flags) == sum(self._sizes):
            if len(flags) == len(self.names):
                raise QportError(
                    f"An {MASK} of {len(flags)} flags could be for the combined actions, or for "
                    "the options of each choice. Give a tuple with a mask for each choice."
                )
            return self._combine(flags)
        if len(flags) != len(self.names):
            raise self._misfit(flags)
        return flags

    def _combine(self, flags: Any) -> Any:
        if len(flags) != sum(self._sizes):
            raise self._misfit(flags)
        starts = np.cumsum(self._sizes) - self._sizes
        return flags[self._options + starts].all(axis=1)

    def _misfit(self, flags: Any) -> QportError:
        return QportError(
            f"An {MASK} has {len(flags)} flags, but must have one flag for each of the "
            f"{len(self.names)} actions."
        )


def _assemble(space: Space, columns: Iterator[Any]) -> Any:
    """Build a member of the space, or a batch of them, from its numbers in order."""
    if isinstance(space, spaces.Dict):
        return {key: _assemble(part, columns) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(part, columns) for part in space)
    shape = space.shape or ()
    numbers = np.stack([next(columns) for _ in range(math.prod(shape))], axis=-1)
    return numbers.astype(space.dtype).reshape(numbers.shape[:-1] + shape)[()]
