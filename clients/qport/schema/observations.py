"""Reads observations and legal actions in the forms that games give them."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from qport.errors import QportError
from qport_api import checks, limits
from qport_api.features import NO_BIN, StateSpace, bin_of
from qport_api.refusals import Refusal
from qport_api.v1 import learner_pb2 as pb

# The features' numbers in the table's order, or a key.
# Not a list, since the garbage collector would keep walking those that wait in a queue.
Observation = tuple[float, ...] | str
Mask = list[bool] | None
# What tells a state from every other: its features' bins, or its key.
State = tuple[int, ...] | str


class Reader:
    """Reads what a game hands over, for a table with these features and actions."""

    def __init__(self, features: Iterable[pb.Feature], actions: Sequence[str]) -> None:
        self.space = StateSpace(features)
        self.actions = list(actions)
        self._names = self.space.names
        self._edges = [self.space.edges] * len(self._names)
        self._figure_names: set[str] = set()
        observation_bytes = 8 * len(self._names) or limits.KEY_BYTES
        # The most that one transition takes in a request, figures aside.
        self.step_bytes = 32 + 2 * (observation_bytes + len(self.actions))

    def observation(self, observation: Any) -> Observation:
        """Take features by name, in order, or alone if there is only one; or else a key."""
        names = self._names
        if not names:
            if isinstance(observation, str):
                return observation if observation.isascii() else _valid_text(observation)
            raise _invalid(
                pb.REASON_BAD_OBSERVATION,
                f"The observation is {observation!r}, but this table has no features, so it must "
                "be text that names the state. Pass text, or give the table features.",
            )
        try:
            # An array of doubles takes every kind of number and, unlike `float`, no text.
            if type(observation) is int:
                numbers: tuple[float, ...] = (float(observation),)
            elif isinstance(observation, (tuple, list)):
                numbers = tuple(array("d", observation))
            elif isinstance(observation, (dict, Mapping)):
                named = [observation[name] for name in names]
                numbers = tuple(array("d", named)) if len(observation) == len(names) else ()
            else:
                numbers = tuple(np.ravel(observation).astype(float, casting="same_kind").tolist())
            if len(numbers) == len(names):
                return numbers
        except (KeyError, TypeError, ValueError, OverflowError):
            pass
        raise _invalid(
            pb.REASON_BAD_OBSERVATION,
            f"The observation is {observation!r}, but must hold one number for each of the "
            f"features ({', '.join(names)}) and nothing else, by name or in that order.",
        )

    def state(self, observation: Observation) -> State:
        """Name the observation's state as the server would, or refuse it as the server would."""
        if isinstance(observation, str):
            if not checks.key_fits(len(observation.encode())):
                raise refused(checks.bad_key(observation))
            return observation
        space = self.space
        bins = tuple(map(bin_of, observation, space.sizes, self._edges, space.first_edges))
        if NO_BIN in bins:
            position = bins.index(NO_BIN)
            raise refused(checks.bad_feature(space.features[position], observation[position]))
        return bins

    def legal(self, names: Any) -> Mask:
        """Turn the names of the legal actions into a flag for each action. None allows all."""
        if names is None:
            return None
        try:
            allowed = {names} if isinstance(names, str) else set(names)
        except TypeError:
            raise _invalid(
                pb.REASON_BAD_ACTION,
                f"The legal actions are {names!r}, but must be a list of their names.",
            ) from None
        mask = [action in allowed for action in self.actions]
        if sum(mask) < len(allowed):
            unknown = next(name for name in allowed if name not in self.actions)
            raise _invalid(
                pb.REASON_BAD_ACTION,
                f"{unknown!r} is given as legal, but is not one of the table's actions "
                f"({', '.join(self.actions)}). Give their names.",
            )
        self.check_mask(mask)
        return mask

    def check_mask(self, mask: list[bool]) -> None:
        if len(mask) != len(self.actions):
            raise _invalid(
                pb.REASON_BAD_ACTION,
                f"The action mask has {len(mask)} flags, but the table has {len(self.actions)} "
                "actions. Give one flag for each.",
            )
        if True not in mask:
            raise refused(checks.no_legal_action())

    def check_figures(self, figures: Mapping[str, float]) -> None:
        """Refuse an episode's figures as the server would, given those that came before."""
        try:
            checks.check_figure_names(list(figures), self._figure_names)
        except Refusal as refusal:
            raise refused(refusal) from None
        for name, value in figures.items():
            if not checks.in_range(value):
                raise refused(checks.bad_figure(name, value))
        self._figure_names.update(figures)


def refused(refusal: Refusal | pb.Refusal) -> QportError:
    """Make an error of a refusal, whether it was made here or came in a reply."""
    message = str(refusal) if isinstance(refusal, Refusal) else refusal.message
    known = refusal.reason in pb.Reason.values()
    return QportError(message, refusal.code, pb.Reason.Name(refusal.reason) if known else None)


def _invalid(reason: pb.Reason.ValueType, message: str) -> QportError:
    return refused(Refusal(reason, message))


def _valid_text(key: str) -> str:
    try:
        key.encode()
    except UnicodeEncodeError:
        message = f"The key {key!r} is not valid text. Write its bytes in hex."
        raise _invalid(pb.REASON_BAD_OBSERVATION, message) from None
    return key


def read_number(what: str, value: Any) -> float:
    try:
        return float(value + 0.0)
    except (TypeError, OverflowError):
        raise QportError(
            f"{what} is {value!r}, but must be a number.", "INVALID_ARGUMENT"
        ) from None
