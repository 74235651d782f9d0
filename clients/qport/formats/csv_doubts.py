"""Refuses a log that leaves something out, and has a column which may say it in other words.

Without "next" columns, rows are chained in their order. Without an ending, no row is the last.
Either is only right if no other column says otherwise.
"""

import re

import numpy as np
import polars as pl

from qport.formats.csv_columns import Columns
from qport.formats.csv_file import FALSE, TRUE, CsvFile, loosely
from qport.formats.recording import plain
from qport_api.columns import Ints

_CLOCKS = re.compile(r"t|(time)?step|time(stamp)?|frame|tick|turn")
_GAMES = re.compile(
    r"(env|agent|player|worker|user|game|match|run|trial|session|rollout)(id|idx|index|num|number)?"
)
_OR_IGNORE = "If it is something else, pass --ignore {name!r}"
# This share of a column's values must be a feature's, for it to pass for the next one.
_ALIKE = 0.9


def check_no_endings(file: CsvFile, columns: Columns) -> None:
    """For a log with no column that tells where games ended."""
    missing = "Its header has no column 'terminated' that is true where the game ended"
    if columns.after is None:
        raise file.refusal(f"{missing}, and none for the next observation. Add either.")
    for column in file.unused():
        cells = file.text(column).unique()
        if len(cells) <= len(TRUE | FALSE) and set(map(loosely, cells)) <= TRUE | FALSE | {""}:
            name = file.names[column]
            raise file.refusal(
                f"{missing}, though {name!r} may be it. If so, rename it. "
                f"{_OR_IGNORE.format(name=name)}."
            )
    if columns.episode is not None and columns.truncated is None:
        raise file.refusal(
            f"{missing}, so an episode's last row may be the game's end or a time limit. Add it, "
            f"or if the game never ends, pass --ignore {file.names[columns.episode]!r}."
        )


def check_chaining(file: CsvFile, columns: Columns, rows: Ints, following: Ints) -> None:
    """For a log with no "next" columns, in which each of `rows` would lead to `following`."""
    if not len(rows):
        return
    others = []
    for column in file.unused():
        name, wrong = file.names[column], np.zeros(len(file), bool)
        way_out = _OR_IGNORE.format(name=name)
        cells = _comparable(file, column)
        if _CLOCKS.fullmatch(plain(name)):
            wrong[following] = (cells[following] < cells[rows]).fill_null(False)
            rule = "it comes after a later one in its episode, and there are no next_ columns"
            file.check(column, wrong, f"{rule}. Sort the rows, or mark each ending. {way_out}")
        elif _GAMES.fullmatch(plain(name)):
            wrong[following] = cells[following].ne_missing(cells[rows])
            rule = "the row before it has another, and there are no next_ columns"
            file.check(column, wrong, f"{rule}. Give each game its own 'episode'. {way_out}")
        else:
            others.append((column, cells))

    # A column may be the next observation if every feature has one like it.
    suspects = []
    for feature in columns.before:
        own = _comparable(file, feature)
        alike = [
            (column, cells)
            for column, cells in others
            if cells.dtype == own.dtype
            and (_shares_a_word(file, feature, column) or _shares_values(own, cells, rows))
        ]
        if not alike:
            return
        # One that agrees with the following rows changes nothing.
        if not any(cells[rows].eq_missing(own[following]).all() for _, cells in alike):
            suspects.append((feature, alike[0][0]))
    if suspects:
        feature_name, name = (file.names[column] for column in suspects[0])
        raise file.refusal(
            f"Its column {name!r} may hold {feature_name!r} before or after the action. Name the "
            f"one before {feature_name!r}, and the one after 'next_{feature_name}'. "
            f"{_OR_IGNORE.format(name=name)}."
        )


def _comparable(file: CsvFile, column: int) -> pl.Series:
    text = file.text(column).str.strip_chars()
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == (text == "").sum() else text


def _shares_a_word(file: CsvFile, feature: int, column: int) -> bool:
    own, other = (
        {word.casefold() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", name)}
        for name in (file.names[feature], file.names[column])
    )
    return bool(own) and own <= other


def _shares_values(own: pl.Series, cells: pl.Series, rows: Ints) -> bool:
    among = cells[rows].is_in(own.implode()).fill_null(False).sum()
    return among >= _ALIKE * len(rows) and 2 * cells.n_unique() > own.n_unique()
