"""Works out features and actions from logs, for a game that has no table yet."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from qport.formats.csv_columns import (
    action_and_reward,
    legal_column,
    may_be_feature,
    names_a_state,
    next_names,
)
from qport.formats.csv_file import CsvFile, loosely
from qport.formats.csv_transitions import is_mask, list_items
from qport.formats.recording import plain
from qport.schema.settings import Features
from qport_api import limits


def guess_features(files: Sequence[CsvFile]) -> Features:
    """Each column that has a "next" twin is a counted feature. A lone one of text is a key."""
    first = files[0]
    action_and_reward(first)
    free = [name for column in first.unused() if may_be_feature(name := first.names[column])]
    names = [name for name in free if first.has(*next_names(first, name))]
    names = names or [name for name in free if names_a_state(name)][:1]
    if not names:
        raise first.refusal(
            "No column has a twin for the next observation, as 'x' has in 'next_x', so it is not "
            "clear which are features. Name each with --feature, or pass --like TABLE."
        )
    if len(names) == 1 and names_a_state(names[0]):
        is_text = np.isnan(first.numbers(first.names.index(names[0]))).all()
        if is_text or plain(names[0]) == "key":
            return {}
    return {name: max(_count(file, name) for file in files) for name in names}


def guess_actions(files: Sequence[CsvFile]) -> list[str]:
    """Return just those that the logs name: numbers by their size, and names alphabetically."""
    # For each loose name, the first spelling in each letter case.
    spellings: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for file in files:
        lists, _ = file.choices(action_and_reward(file)[0], _one_action)
        if (legal := legal_column(file)) is not None:
            listed, _ = file.choices(legal, list_items)
            if is_mask(file, legal):
                listed = [list(map(str, range(max(map(len, listed)))))]
            lists += listed
        for name in (name.strip() for items in lists for name in items):
            loose = loosely(name)
            spelled = loose if _is_whole(loose) else name
            spellings[loose].setdefault(unicodedata.normalize("NFKC", spelled), spelled)
    if len(spellings) > limits.ACTIONS:
        raise files[0].refusal(
            f"It has {len(spellings):,} different actions, and the limit is {limits.ACTIONS:,}. "
            "Log each action as one of a few names or numbers."
        )
    if all(map(_is_whole, spellings)):
        return sorted(spellings, key=float)
    actions = [name for loose in sorted(spellings) for name in sorted(spellings[loose].values())]
    # Single letters are keys or buttons, whose case counts. In a word it may or may not.
    if mixed := [names for loose, names in spellings.items() if len(names) > 1 and len(loose) > 1]:
        raise files[0].refusal(
            f"Its actions {' and '.join(map(repr, sorted(mixed[0])))} differ only in letter case. "
            f"If they are one, pass --actions {','.join(sorted(spellings)):.300}. If not, pass "
            f"--actions {','.join(actions):.300}."
        )
    return actions


def _count(file: CsvFile, name: str) -> int:
    column = file.require("as the other files have", name)
    numbers = file.numbers(column)
    file.check(
        column,
        numbers != numbers.clip(0, 2**32 - 2).round(),
        "only whole numbers from 0 up make a feature without bins. Pass --like TABLE, or give "
        f"every feature its count or bin edges, as in --feature {name}=-0.5,0,0.5",
    )
    if (after := file.find(*next_names(file, name))) is not None:
        following = file.numbers(after)
        numbers = np.append(numbers, following[following < 2**32 - 1])
    return int(numbers.max()) + 1


def _is_whole(name: str) -> bool:
    return name.removeprefix("-").isdecimal()


def _one_action(cell: str) -> list[str]:
    if not cell.strip():
        raise ValueError("must name the action taken")
    return [cell]
