"""Turns a request's columns into checked arrays. Nothing here changes a table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from qport_api import limits
from qport_api.checks import check_names
from qport_api.columns import Bools, Endings, Floats, Ints, Words
from qport_api.endings import ABANDONED, RUNNING, TERMINATED, TRUNCATED
from qport_api.features import show_number
from qport_api.jit import in_place
from qport_api.refusals import Refusal, invalid, listed, past_limit, quoted
from qport_api.v1 import learner_pb2 as pb
from qport_server.learners.batch import NO_ACTION, legal_at
from qport_server.learners.state_codec import at
from qport_server.table.history import RunLabel
from qport_server.table.table import Table

Columns = pb.Observations | pb.PlayRequest


class Seen(NamedTuple):
    names: Words
    legal: Bools


def count_entries(table: Table, columns: Columns) -> int:
    names, numbers, keys = table.naming.space.names, len(columns.features), len(columns.keys)
    if names and (keys or numbers % len(names)):
        raise misfit(table, numbers, keys)
    if numbers and not names:
        raise misfit(table, numbers, keys)
    entries = numbers // len(names) if names else keys
    if entries > limits.ENTRIES:
        raise past_limit(
            f"The request has {entries:,} entries, and the limit is {limits.ENTRIES:,}. "
            "Split it into several."
        )
    return entries


def misfit(table: Table, numbers: int, keys: int) -> Refusal:
    names = table.naming.space.names
    if not names:
        return invalid(
            f'Table "{table.name}" has no features, but {numbers:,} were sent. '
            "Name each state by a key alone."
        )
    sent = "a key was" if keys else f"{numbers:,} were"
    return invalid(
        f'Table "{table.name}" has {len(names)} features ({listed(names)}), but {sent} sent. '
        "Send one number for each feature of each observation, in that order."
    )


def column(name: str, values: Sequence[Any], length: int, dtype: DTypeLike) -> NDArray[Any]:
    """Read a column that has `length` values, or none, which means zeros."""
    return required(name, values, length, dtype) if values else np.zeros(length, dtype)


def required(name: str, values: Sequence[Any], length: int, dtype: DTypeLike) -> NDArray[Any]:
    if len(values) != length:
        raise invalid(
            f"The column {name} has {len(values):,} values, but the request's entries need "
            f"{length:,}. Give every column the same entries."
        )
    return np.asarray(values, dtype)


def read_endings(request: pb.PlayRequest | pb.LearnRequest, entries: int) -> Endings:
    endings = np.zeros(entries, np.uint8)
    for name, ending in (
        ("truncated", TRUNCATED),
        ("terminated", TERMINATED),
        ("abandoned", ABANDONED),
    ):
        if flags := getattr(request, name):
            _flag(endings, required(name, flags, entries, bool), ending)
    return endings


def read_observations(table: Table, columns: Columns, endings: Endings, unread: int) -> Seen:
    """Read one observation for each ending, skipping those from `unread` up."""
    width = len(table.naming.space.names)
    if width:
        features = required("features", columns.features, len(endings) * width, np.float64)
        names = table.naming.of_features(features, endings, unread)
    else:
        required("keys", range(len(columns.keys)), len(endings), np.int64)
        names = table.naming.of_keys(columns.keys, endings, unread)
    if not columns.legal:
        return Seen(names, table.all_legal)
    actions = len(table.spec.actions)
    legal = required("legal", columns.legal, len(endings) * actions, bool).reshape(-1, actions)
    if (entry := _first_without_action(legal, endings, unread)) >= 0:
        raise invalid(
            f"{at(entry, endings)}No action is legal, but a game that goes on needs one. "
            'Allow one, such as "wait", or mark the step as terminated.'
        )
    return Seen(names, legal)


def as_columns(table: Table, observation: pb.Observation) -> pb.Observations:
    """Turn one observation into a column of one."""
    width, actions = len(table.naming.space.names), len(table.spec.actions)
    if len(observation.features) != width or (width and observation.key):
        raise misfit(table, len(observation.features), len(observation.key))
    columns = pb.Observations(
        features=observation.features, keys=[] if width else [observation.key]
    )
    if allowed := set(observation.legal_actions):
        if max(allowed) >= actions:
            raise unknown_action(table, "Legal action", max(allowed))
        columns.legal.extend([action in allowed for action in range(actions)])
    return columns


def read_actions(table: Table, values: Sequence[int], legal: Bools, endings: Endings) -> Ints:
    actions = required("actions", values, len(endings), np.int64)
    if (entry := _first_illegal(actions, legal, endings)) >= 0:
        action = int(actions[entry])
        if action >= len(table.spec.actions):
            raise unknown_action(table, f"{at(entry, endings)}Action", action)
        raise invalid(
            f"{at(entry, endings)}Action {action} ({quoted(table.spec.actions[action])}) is not "
            "among its observation's legal actions. Send the actions that were legal when it was "
            "chosen."
        )
    return actions


def unknown_action(table: Table, what: str, action: int) -> Refusal:
    actions = table.spec.actions
    return invalid(
        f'{what} {action} is not in table "{table.name}", which has 0-{len(actions) - 1} '
        f"({listed(actions)}). Send one of those, or create a table with more actions."
    )


def read_rewards(values: Sequence[float], actions: Ints, endings: Endings) -> Floats:
    """Read the rewards, and take the action from each abandoned entry: it teaches nothing."""
    rewards = column("rewards", values, len(endings), np.float64)
    if (entry := _first_bad_reward(rewards, actions, endings)) >= 0:
        raise out_of_range(f"{at(entry, endings)}The reward", rewards[entry])
    return rewards


def read_figures(figures: Sequence[pb.Figure], endings: Endings) -> dict[str, Floats]:
    if not figures:
        return {}
    check_names("figure", [figure.name for figure in figures], limits.FIGURES)
    read = np.flatnonzero((endings != RUNNING) & (endings != ABANDONED))
    columns = {}
    for figure in figures:
        name = f"figure {quoted(figure.name)}"
        values = columns[figure.name] = required(name, figure.values, len(endings), np.float64)
        for entry in read[~(np.abs(values[read]) <= limits.MAGNITUDE)]:
            raise out_of_range(f"{at(entry, endings)}The {name}", values[entry])
    return columns


def out_of_range(what: str, value: float) -> Refusal:
    return invalid(
        f"{what} is {show_number(value)}, but it must be a finite number between "
        f"-{limits.MAGNITUDE} and {limits.MAGNITUDE}. Check how the game computes it."
    )


def read_run(run: pb.Run, evaluation: bool) -> RunLabel:
    if run.game:
        check_names("game", [run.game], 1)
    return RunLabel(run.id, run.game, evaluation)


@in_place
def _flag(endings: Endings, flags: Bools, ending: int) -> None:
    for entry in range(len(endings)):
        endings[entry] = ending if flags[entry] else endings[entry]


@in_place
def _first_without_action(legal: Bools, endings: Endings, unread: int) -> int:
    for entry in range(len(endings)):
        allowed = endings[entry] >= unread
        for action in range(legal.shape[1]):
            allowed |= legal[entry, action]
        if not allowed:
            return entry
    return -1


@in_place
def _first_illegal(actions: Ints, legal: Bools, endings: Endings) -> int:
    for entry in range(len(endings)):
        action = actions[entry]
        known = action < legal.shape[1]
        if endings[entry] != ABANDONED and not (known and legal_at(legal, entry)[action]):
            return entry
    return -1


@in_place
def _first_bad_reward(rewards: Floats, actions: Ints, endings: Endings) -> int:
    for entry in range(len(endings)):
        if endings[entry] == ABANDONED:
            actions[entry] = NO_ACTION
        if not abs(rewards[entry]) <= limits.MAGNITUDE and actions[entry] != NO_ACTION:
            return entry
    return -1
