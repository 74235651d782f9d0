"""Works out features and actions from a log, for a game that has no table yet."""

from collections.abc import Sequence

import numpy as np

from qport.formats.csv_file import Sheet
from qport.formats.csv_transitions import list_items, loosely, next_column
from qport.formats.recording import plain
from qport.schema.settings import Features
from qport_api import limits

_STATE_NAMES = ("key", "state", "observation")


def guess_features(sheets: Sequence[Sheet]) -> Features:
    """Each column that has a "next" twin is a counted feature. A lone one of text is a key."""
    first = sheets[0]
    names = [
        n for n in first.names if plain(n) != "legal" and n and next_column(first, n) is not None
    ]
    names = names or [name for name in first.names if plain(name) in _STATE_NAMES][:1]
    if not names:
        raise first.refusal(
            "No column has a twin for the next observation, as 'x' has in 'next_x', so it is not "
            "clear which are features. Name each with --feature, or pass --like TABLE."
        )
    if len(names) == 1 and plain(names[0]) in _STATE_NAMES:
        is_text = np.isnan(first.numbers(first.require("to name each state", names[0]))).all()
        if is_text or plain(names[0]) == "key":
            return {}
    return {name: max(_count(sheet, name) for sheet in sheets) for name in names}


def guess_actions(sheets: Sequence[Sheet]) -> list[str]:
    """Numbers give 0 up to the highest. Names go in alphabetical order, in lower case if mixed."""
    names: dict[str, str] = {}
    for sheet in sheets:
        lists, _ = sheet.choices(sheet.require("for the action taken", "action"), _one_action)
        if (legal := sheet.find("legal")) is not None:
            lists += sheet.choices(legal, list_items)[0]
        for name in (name.strip() for items in lists for name in items):
            if names.setdefault(loosely(name), name) != name:
                names[loosely(name)] = loosely(name)
    if len(names) > limits.ACTIONS:
        raise sheets[0].refusal(
            f"It has {len(names):,} different actions, and the limit is {limits.ACTIONS:,}. "
            "Log each action as one of a few names or numbers."
        )
    if all(name.isdecimal() and float(name) < limits.ACTIONS for name in names):
        return [str(number) for number in range(1 + max(map(int, names)))]
    return [names[loose] for loose in sorted(names)]


def _count(sheet: Sheet, name: str) -> int:
    column = sheet.require("as the other files have", name)
    numbers = sheet.numbers(column)
    sheet.check(
        column,
        numbers != numbers.clip(0, 2**32 - 2).round(),
        "only whole numbers from 0 up make a feature without bins. Pass --like TABLE, or give "
        f"every feature its count or bin edges, as in --feature {name}=-0.5,0,0.5",
    )
    if (after := next_column(sheet, name)) is not None:
        following = sheet.numbers(after)
        numbers = np.append(numbers, following[following < 2**32 - 1])
    return int(numbers.max()) + 1


def _one_action(cell: str) -> list[str]:
    if not cell.strip():
        raise ValueError("must name the action taken")
    return [cell]
