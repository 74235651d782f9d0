"""Reads observations and legal actions in the forms that games give them."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from qport.errors import QportError
from qport_api.features import NO_BIN, StateSpace, bin_of
from qport_api.limits import KEY_BYTES
from qport_api.v1.learner_pb2 import Feature

# The features' numbers in the table's order, or a key.
State = list[float] | str
Mask = list[bool] | None
# What tells a state from every other: its features' bins, or its key.
Name = tuple[int, ...] | str


class Reader:
    def __init__(self, features: Iterable[Feature], actions: Sequence[str]) -> None:
        self.space = StateSpace(features)
        self.actions = list(actions)
        self._names = self.space.names
        self._edges = [self.space.edges] * len(self._names)

    def observation(self, observation: Any) -> State:
        """Take features by name, in order, or alone if there is only one; or else a key."""
        names = self._names
        if not names:
            if isinstance(observation, str):
                return observation
            raise QportError(
                f"The observation is {observation!r}, but this table has no features, so it must "
                "be text that names the state. Pass text, or give the table features."
            )
        try:
            # An array of doubles takes every kind of number and, unlike `float`, no text.
            if type(observation) is int:
                numbers = [float(observation)]
            elif isinstance(observation, (tuple, list)):
                numbers = array("d", observation).tolist()
            elif isinstance(observation, (dict, Mapping)):
                named = [observation[name] for name in names]
                numbers = array("d", named).tolist() if len(observation) == len(names) else []
            else:
                numbers = np.ravel(observation).astype(float, casting="same_kind").tolist()
            if len(numbers) == len(names):
                return numbers
        except (KeyError, TypeError, ValueError, OverflowError):
            pass
        raise QportError(
            f"The observation is {observation!r}, but must hold one number for each of the "
            f"features ({', '.join(names)}) and nothing else, by name or in that order."
        )

    def name(self, state: State) -> Name:
        """Name the state as the server would, or refuse it as the server would."""
        if isinstance(state, str):
            return _checked_key(state)
        space = self.space
        bins = tuple(map(bin_of, state, space.sizes, self._edges, space.first_edges))
        if NO_BIN in bins:
            position = bins.index(NO_BIN)
            raise QportError(space.explain(position, state[position]))
        return bins

    def legal(self, names: Any) -> Mask:
        """Turn the names of the legal actions into a flag for each action. None allows all."""
        if names is None:
            return None
        try:
            allowed = {names} if isinstance(names, str) else set(names)
        except TypeError:
            raise QportError(
                f"The legal actions are {names!r}, but must be a list of their names."
            ) from None
        mask = [action in allowed for action in self.actions]
        if sum(mask) < len(allowed):
            unknown = next(name for name in allowed if name not in self.actions)
            raise QportError(
                f"{unknown!r} is given as legal, but is not one of the table's actions "
                f"({', '.join(self.actions)}). Give their names."
            )
        self.check_mask(mask)
        return mask

    def check_mask(self, mask: list[bool]) -> None:
        if len(mask) != len(self.actions):
            raise QportError(
                f"The action mask has {len(mask)} flags, but the table has {len(self.actions)} "
                "actions. Give one flag for each."
            )
        if True not in mask:
            raise QportError(
                'No action is legal, but a game that goes on needs one. Allow one, such as "wait", '
                "or end the episode."
            )


def _checked_key(key: str) -> str:
    try:
        size = len(key.encode())
    except UnicodeEncodeError:
        raise QportError(f"The key {key!r} is not valid text. Write its bytes in hex.") from None
    if not 0 < size <= KEY_BYTES:
        raise QportError(
            f"The key {key[:40]!r} takes {size:,} bytes, but must take from 1 to {KEY_BYTES:,}. "
            "Name the state by the board as text, say, or by a hash of it."
        )
    return key


def read_number(what: str, value: Any) -> float:
    try:
        return float(value + 0.0)
    except (TypeError, OverflowError):
        raise QportError(f"{what} is {value!r}, but must be a number.") from None
