"""Derives a table's features and actions from a Gymnasium environment's spaces."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from qport.errors import QportError
from qport.schema.settings import Features


class Number(NamedTuple):
    """One of the numbers in an observation. Both bounds are included."""

    name: str
    low: float
    high: float
    whole: bool

    @property
    def feature(self) -> int | list[float]:
        """For a whole number: the feature that tells all its values apart."""
        low, high = int(self.low), int(self.high)
        return [float(edge) for edge in range(low + 1, max(high, low + 1) + 1)] if low else high + 1


def numbers_in(space: spaces.Space[Any], name: str = "") -> Iterator[Number]:
    """Describe the numbers of an observation, in the order that `flatten` gives them."""
    match space:
        case spaces.Discrete():
            yield Number(name or "state", int(space.start), int(space.start + space.n - 1), True)
        case spaces.Dict():
            for key, part in space.items():
                yield from numbers_in(part, f"{name}.{key}" if name else str(key))
        case spaces.Tuple():
            for place, part in enumerate(space):
                yield from numbers_in(part, f"{name or 'x'}{place}")
        case spaces.MultiDiscrete():
            yield from _array(name, space.start, space.start + space.nvec - 1)
        case spaces.MultiBinary():
            yield from _array(name, np.zeros(space.shape, int), np.ones(space.shape, int))
        case spaces.Box():
            yield from _array(name, space.low, space.high)
        case _:
            raise QportError(
                f"The observations hold a {space}, but a state is a fixed set of numbers, or one "
                "text. Wrap the environment so that its observations are one of those."
            )


def flatten(space: spaces.Space[Any], observation: Any) -> list[float]:
    match space:
        case spaces.Dict():
            return [x for key, part in space.items() for x in flatten(part, observation[key])]
        case spaces.Tuple():
            return [
                x for place, part in enumerate(space) for x in flatten(part, observation[place])
            ]
    return list(np.ravel(observation))


def is_flat(space: spaces.Space[Any]) -> bool:
    """Whether the loop can read these observations without `flatten`."""
    parts = space.values() if isinstance(space, spaces.Dict) else space
    grouped = isinstance(space, spaces.Dict | spaces.Tuple)
    return not grouped or all(isinstance(part, spaces.Discrete) for part in parts)  # type: ignore[union-attr]


def features_of(space: spaces.Space[Any]) -> Features:
    """Name a feature for each whole number in the space. Text gives none: it is a key."""
    if isinstance(space, spaces.Text):
        return {}
    if isinstance(space, spaces.Box) or not is_flat(space):
        raise QportError(
            f"The observations are {space}, which do not say how to tell states apart. Pass "
            '`features` with a count or bin edges for each number, as in {"speed": [-0.5, 0, 0.5]}.'
        )
    return {number.name: number.feature for number in numbers_in(space)}


def actions_of(space: spaces.Space[Any]) -> list[str]:
    if not isinstance(space, spaces.Discrete):
        raise QportError(
            f"The actions are {space}, but a table chooses from a list. Make them Discrete, with "
            "gymnasium.wrappers.DiscretizeAction or a wrapper of your own."
        )
    return [str(space.start + action) for action in range(space.n)]


def _array(name: str, lows: Any, highs: Any) -> Iterator[Number]:
    for place, (low, high) in enumerate(zip(lows.flat, highs.flat, strict=True)):
        yield Number(f"{name or 'x'}{place}", low.item(), high.item(), lows.dtype.kind != "f")
