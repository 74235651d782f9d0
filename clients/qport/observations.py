"""Reads observations and legal actions in the forms that games give them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from qport.errors import QportError
from qport_api.states import StateSpace
from qport_api.v1.learner_pb2 import Feature

# The features' numbers in the table's order, or a key.
State = list[float] | str
Mask = list[bool] | None


class Reader:
    def __init__(self, features: Iterable[Feature], actions: Sequence[str]) -> None:
        self.space = StateSpace(features)
        self.actions = list(actions)
        self._names = self.space.names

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
            if type(observation) is int:
                numbers = [float(observation)]
            elif isinstance(observation, (dict, Mapping)):
                numbers = [observation[name] + 0.0 for name in names]
            elif isinstance(observation, (tuple, list)):
                numbers = [value + 0.0 for value in observation]
            else:
                numbers = np.ravel(observation).astype(float, casting="same_kind").tolist()
            if len(numbers) == len(names) and not (
                isinstance(observation, dict) and len(observation) != len(names)
            ):
                return numbers
        except (KeyError, TypeError, ValueError, OverflowError):
            pass
        raise QportError(
            f"The observation is {observation!r}, but must hold one number for each of the "
            f"features ({', '.join(names)}) and nothing else, by name or in that order."
        )

    def legal(self, names: Any) -> Mask:
        """Turn the names of the legal actions into a flag for each action. None allows all."""
        if names is None:
            return None
        allowed = {names} if isinstance(names, str) else set(names)
        mask = [action in allowed for action in self.actions]
        if sum(mask) < len(allowed):
            unknown = next(name for name in allowed if name not in self.actions)
            raise QportError(
                f"{unknown!r} is given as legal, but is not one of the table's actions "
                f"({', '.join(self.actions)}). Give their names."
            )
        if not allowed:
            raise QportError(
                'No action is legal, but a game that goes on needs one. Allow one, such as "wait", '
                "or end the episode."
            )
        return mask


def read_number(what: str, value: Any) -> float:
    try:
        return float(value + 0.0)
    except (TypeError, OverflowError):
        raise QportError(f"{what} is {value!r}, but must be a number.") from None
