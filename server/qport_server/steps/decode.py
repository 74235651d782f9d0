"""Turns a request's columns into checked arrays. Nothing here changes a table."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from qport_api import checks, limits
from qport_api.columns import Bools, Endings, Floats, Ints
from qport_api.endings import ABANDONED, RUNNING, TERMINATED, TRUNCATED
from qport_api.features import COUNTED, NO_BIN, StateSpace, bin_of
from qport_api.jit import in_place, inlined
from qport_api.refusals import Refusal, invalid, listed, past_limit, quoted
from qport_api.v1 import learner_pb2 as pb
from qport_server.learners.keys import encode_keys
from qport_server.learners.transitions import NO_ACTION, Observations, legal_at
from qport_server.table.history import RunLabel
from qport_server.table.table import Table

inlined(checks.in_range)

_FEW = 48

Columns = pb.Observations | pb.PlayRequest


class Decoder:
    """Reads the columns of one request, which all have as many entries as `columns`.

    A bad entry refuses the whole request, unless `lenient`: then it is noted in `refusals`.
    """

    def __init__(
        self, table: Table, columns: Columns, *, lenient: bool = False, most: int = limits.ENTRIES
    ) -> None:
        self._table, self._lenient = table, lenient
        self.entries = count_entries(table, columns)
        if self.entries > most:
            raise past_limit(
                f"The request has {self.entries:,} entries, and the limit is {most:,}. "
                "Split it into several."
            )
        self.refusals: dict[int, Refusal] = {}

    def column(self, name: str, values: Sequence[Any], dtype: DTypeLike) -> NDArray[Any]:
        """Read a column that may be empty, which means zeros."""
        if not values:
            return np.zeros(self.entries, dtype)
        return required(name, values, self.entries, dtype)

    def endings(self, request: pb.PlayRequest | pb.LearnRequest) -> Endings:
        endings = np.zeros(self.entries, np.uint8)
        for name, flags, ending in (
            ("truncated", request.truncated, TRUNCATED),
            ("terminated", request.terminated, TERMINATED),
            ("abandoned", request.abandoned, ABANDONED),
        ):
            if flags:
                _flag(endings, required(name, flags, self.entries, bool), ending)
        return endings

    def observations(self, columns: Columns, present: Bools) -> Observations:
        space, actions = self._table.space, len(self._table.spec.actions)
        if space.names:
            width = len(space.names)
            features = required("features", columns.features, self.entries * width, np.float64)
            for entry, refusal in feature_faults(space, features, present):
                self._refuse(entry, refusal)
            words = features.view(np.uint64).reshape(self.entries, width)
        else:
            _check_length("keys", len(columns.keys), self.entries)
            words = encode_keys(self._keys(columns.keys, present))
        if not columns.legal:
            return Observations(words, self._table.all_legal, present)
        legal = required("legal", columns.legal, self.entries * actions, bool).reshape(-1, actions)
        entry = -1
        while (entry := _next_without_action(legal, present, entry + 1)) >= 0:
            self._refuse(entry, checks.no_legal_action())
        return Observations(words, legal, present)

    def actions(self, values: Sequence[int], observations: Observations) -> Ints:
        """Read the action taken at each observation that is present. The rest get NO_ACTION."""
        actions = required("actions", values, self.entries, np.int64)
        if (entry := _first_illegal(actions, observations.legal, observations.present)) >= 0:
            self._refuse(entry, checks.bad_action(actions.item(entry), self._table.spec.actions))
        return np.where(observations.present, actions, NO_ACTION)

    def rewards(self, values: Sequence[float], acted: Bools) -> Floats:
        rewards, entry = self.column("rewards", values, np.float64), -1
        while (entry := _next_out_of_range(rewards, acted, entry + 1)) >= 0:
            self._refuse(entry, checks.bad_reward(rewards[entry]))
        return rewards

    def figures(
        self, figures: Sequence[pb.Figure], endings: Endings, run: RunLabel
    ) -> dict[str, Floats]:
        if not figures:
            return {}
        finished = (endings != RUNNING) & (endings != ABANDONED)
        try:
            known = self._table.history.figures_of(run)
            checks.check_figure_names([figure.name for figure in figures], known)
        except Refusal as refusal:
            if not self._lenient:
                raise
            self.refusals |= dict.fromkeys(np.flatnonzero(finished).tolist(), refusal)
            return {}
        columns = {}
        for figure in figures:
            name, entry = f"figure {quoted(figure.name)}", -1
            values = columns[figure.name] = required(name, figure.values, self.entries, np.float64)
            while (entry := _next_out_of_range(values, finished, entry + 1)) >= 0:
                self._refuse(entry, checks.bad_figure(figure.name, values[entry]))
        return columns

    def _keys(self, keys: Sequence[str], present: Bools) -> list[bytes]:
        encoded = [key.encode() for key in keys]
        for entry in np.flatnonzero(~present).tolist():
            encoded[entry] = b"-"
        if not all(map(checks.key_fits, set(map(len, encoded)))):
            for entry, key in enumerate(encoded):
                if not checks.key_fits(len(key)):
                    self._refuse(entry, checks.bad_key(keys[entry]))
                    encoded[entry] = b"-"
        return encoded

    def _refuse(self, entry: int, refusal: Refusal) -> None:
        if not self._lenient:
            raise refusal.at(entry, self.entries)
        self.refusals.setdefault(entry, refusal)


def feature_faults(
    space: StateSpace, features: Floats, present: Bools
) -> Iterator[tuple[int, Refusal]]:
    """Yield each entry that has a bad feature. `features` are flat, entry after entry."""
    entry = -1
    while (fault := _next_bad_feature(features, space.counts, present, entry + 1)) >= 0:
        entry, position = divmod(fault, len(space.names))
        yield entry, checks.bad_feature(space.features[position], features[fault])


def count_entries(table: Table, columns: Columns) -> int:
    width, numbers, keys = len(table.space.names), len(columns.features), len(columns.keys)
    if (keys or numbers % width) if width else numbers:
        raise misfit(table, numbers, keys)
    return numbers // width if width else keys


def misfit(table: Table, numbers: int, keys: int) -> Refusal:
    if names := table.space.names:
        sent = "a key was" if keys else f"{numbers:,} were"
        fault = (
            f"has {len(names)} features ({listed(names)}), but {sent} sent. Send one number for "
            "each feature of each observation, in that order."
        )
    else:
        fault = f"has no features, but {numbers:,} were sent. Name each state by a key alone."
    return invalid(f'Table "{table.name}" {fault}', pb.REASON_BAD_OBSERVATION)


def required(name: str, values: Sequence[Any], length: int, dtype: DTypeLike) -> NDArray[Any]:
    _check_length(name, len(values), length)
    # protobuf's own conversion has a fixed cost, which a few values do not repay.
    return np.array(values[:], dtype) if length < _FEW else np.asarray(values, dtype)


def as_columns(table: Table, observation: pb.Observation) -> pb.Observations:
    """Turn one observation into a column of one."""
    width, actions = len(table.space.names), table.spec.actions
    if len(observation.features) != width or (width and observation.key):
        raise misfit(table, len(observation.features), len(observation.key))
    columns = pb.Observations(
        features=observation.features, keys=[] if width else [observation.key]
    )
    if allowed := set(observation.legal_actions):
        if max(allowed) >= len(actions):
            raise checks.bad_action(max(allowed), actions, "Legal action")
        columns.legal.extend([action in allowed for action in range(len(actions))])
    return columns


def read_run(run: pb.Run, evaluation: bool) -> RunLabel:
    if run.game:
        checks.check_names("game", [run.game], 1)
    return RunLabel(run.id, run.game, evaluation)


def _check_length(name: str, length: int, needed: int) -> None:
    if length != needed:
        raise invalid(
            f"The column {name} has {length:,} values, but the request's entries need "
            f"{needed:,}. Give every column the same entries."
        )


@in_place
def _flag(endings: Endings, flags: Bools, ending: int) -> None:
    for entry in range(len(endings)):
        endings[entry] = ending if flags[entry] else endings[entry]


@in_place
def _next_bad_feature(features: Floats, counts: Ints, present: Bools, start: int) -> int:
    """Return the position of a feature that has no bin, from the entry `start` on, or -1."""
    for entry in range(start, len(present)):
        if present[entry]:
            for position in range(len(counts)):
                count, value = counts[position], features[entry * len(counts) + position]
                # Whether a value has a bin does not depend on the edges, so leave them out.
                if bin_of(value, count or 1, features, COUNTED if count else 0) == NO_BIN:
                    return entry * len(counts) + position
    return -1


@in_place
def _next_without_action(legal: Bools, present: Bools, start: int) -> int:
    for entry in range(start, len(present)):
        allowed = not present[entry]
        for action in range(legal.shape[1]):
            allowed |= legal[entry, action]
        if not allowed:
            return entry
    return -1


@in_place
def _first_illegal(actions: Ints, legal: Bools, present: Bools) -> int:
    for entry in range(len(present)):
        action = actions[entry]
        if present[entry] and not (action < legal.shape[1] and legal_at(legal, entry)[action]):
            return entry
    return -1


@in_place
def _next_out_of_range(numbers: Floats, read: Bools, start: int) -> int:
    for entry in range(start, len(numbers)):
        if read[entry] and not checks.in_range(numbers[entry]):
            return entry
    return -1
