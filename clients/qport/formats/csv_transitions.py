"""Turns a CSV file of recorded play into checked transitions."""

import csv
import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import polars as pl

from qport.formats.csv_columns import Columns
from qport.formats.csv_doubts import check_chaining, check_no_endings
from qport.formats.csv_file import FALSE, TRUE, CsvFile, loosely
from qport.formats.recording import LIST_SEPARATOR, plain
from qport.schema.observations import Reader
from qport_api import checks, limits
from qport_api.columns import Bools, Floats, Ints, Words
from qport_api.refusals import Refusal

_IN_RANGE = f"must be between -{limits.MAGNITUDE} and {limits.MAGNITUDE}, in plain digits"


class Observations(NamedTuple):
    """What each row saw, before its action or after it."""

    # rows x features, or keys.
    values: Floats | pl.Series
    # The different sets of legal actions, and which of them each row has.
    masks: Bools
    mask_of: Ints

    def only(self, rows: Ints) -> "Observations":
        return Observations(self.values[rows], self.masks, self.mask_of[rows])

    def same_as(self, other: "Observations") -> Bools:
        """Compare row by row. A log may round a number differently in its two columns."""
        if isinstance(self.values, pl.Series):
            return (self.values == other.values).to_numpy()
        return np.asarray(np.isclose(self.values, other.values, rtol=1e-6).all(axis=1))


class Log:
    """A file's transitions, as columns with a place for each row.

    Reading checks all that the server would, so that it refuses no row halfway through.
    """

    def __init__(self, file: CsvFile, reader: Reader) -> None:
        self.file, self._reader = file, reader
        self._action_numbers = {name: number for number, name in enumerate(reader.actions)}
        self._loose_names: defaultdict[str, list[int]] = defaultdict(list)
        for name, number in self._action_numbers.items():
            self._loose_names[loosely(name)].append(number)

        self.columns = columns = Columns(file, reader.space.names)
        self.before = self._observations(columns.before, columns.legal, np.ones(len(file), bool))
        numbers, places = file.choices(columns.action, self._action)
        self.actions = np.array(numbers)[places]
        legal = self.before.masks[self.before.mask_of, self.actions]
        file.check(columns.action, ~legal, "it must be one of the row's legal actions")
        self.rewards = file.numbers(columns.reward)
        file.check(columns.reward, np.logical_not(checks.in_range(self.rewards)), _IN_RANGE)  # type: ignore[arg-type]
        self.terminated, self.truncated = self._endings()
        finished = self.terminated | self.truncated
        self.games, following = self._episodes()
        # `lost` rows have no next observation, so there is nothing to learn from them.
        self.after, self.lost, continued = self._next_observations(following, finished)
        # These rows are the last of an episode that stops short.
        self.unfinished = ~(finished | continued | self.lost)
        self.figures = self._read_figures(finished & ~self.lost)
        self.steps = len(file) - int(self.lost.sum())
        self.episodes = int((finished & ~self.lost).sum())

    def _endings(self) -> tuple[Bools, Bools]:
        """Return which rows are terminated, and which truncated."""
        columns = self.columns
        if not columns.tell_endings:
            check_no_endings(self.file, columns)
        done = self._flags(columns.done, FALSE if columns.terminated is None else FALSE | {""})
        truncated = self._flags(columns.truncated, FALSE | {""})
        if columns.terminated is None:
            return done & ~truncated, truncated
        terminated = self._flags(columns.terminated, FALSE)
        return terminated, truncated | (done & ~terminated)

    def _next_observations(
        self, following: Ints, finished: Bools
    ) -> tuple[Observations, Bools, Bools]:
        """Also return the rows that have none, and those that the following row goes on from."""
        file, columns = self.file, self.columns
        continued = ~finished & (following >= 0)
        chained = self.before.only(np.maximum(following, 0))
        if columns.after is None:
            check_chaining(file, columns, np.flatnonzero(continued), following[continued])
            return chained, ~(self.terminated | continued), continued
        lost = self.truncated & ~self.terminated
        for column in columns.after if lost.any() else ():
            lost &= (file.text(column) == "").to_numpy()
        after = self._observations(columns.after, columns.next_legal, ~(self.terminated | lost))
        # In a shuffled log, a learner's traces must not run on into the following row.
        continued &= after.same_as(chained)
        if columns.next_legal is None:
            masks = np.vstack([chained.masks, after.masks])
            mask_of = np.where(continued, chained.mask_of, len(chained.masks))
            after = Observations(after.values, masks, mask_of)
        return after, lost, continued

    def _observations(self, columns: list[int], legal: int | None, read: Bools) -> Observations:
        file, features = self.file, self._reader.space.features
        values: Floats | pl.Series
        if features:
            values = np.empty((len(file), len(features)))
            for position, (feature, column) in enumerate(zip(features, columns, strict=True)):
                values[:, position] = numbers = file.numbers(column)
                if feature.count:
                    wrong = numbers != numbers.clip(0, feature.count - 1).round()
                    rule = f"must be a whole number from 0 to {feature.count - 1}"
                else:
                    wrong, rule = ~np.isfinite(numbers), "must be a finite number"
                file.check(column, wrong & read, rule)
        else:
            values = file.text(columns[0])
            sizes, places = np.unique(values.str.len_bytes().to_numpy(), return_inverse=True)
            fits = np.array(list(map(checks.key_fits, sizes)))[places]
            file.check(columns[0], ~fits & read, f"a key takes 1 to {limits.KEY_BYTES:,} bytes")
        if legal is None:
            return Observations(values, np.array([self._listed("")]), np.zeros(len(file), np.int64))
        found, mask_of = file.choices(legal, self._mask if is_mask(file, legal) else self._listed)
        masks = np.array(found)
        file.check(legal, (masks.sum(axis=1) == 0)[mask_of] & read, "must allow an action")
        return Observations(values, masks, mask_of)

    def _action(self, cell: str) -> int:
        """Take an action's name in any letter case, or else its position."""
        for name in (cell, cell.strip()):
            if name in self._action_numbers:
                return self._action_numbers[name]
        actions, loose = self._reader.actions, loosely(cell)
        if len(numbers := self._loose_names.get(loose, [])) == 1:
            return numbers[0]
        numbered = any(name.lstrip("-").isdecimal() for name in self._loose_names)
        if loose.isdecimal() and not numbered and float(loose) < len(actions):
            return int(float(loose))
        raise ValueError(f"the table's actions are {', '.join(actions):.300}. Use one of those")

    def _listed(self, cell: str) -> Bools:
        mask = np.full(len(self._reader.actions), not cell.strip())
        names = [cell] if cell in self._action_numbers else list_items(cell)
        mask[[self._action(name) for name in names]] = True
        return mask

    def _mask(self, cell: str) -> Bools:
        flags, actions = list(map(loosely, list_items(cell))), len(self._reader.actions)
        if flags and (len(flags) != actions or not set(flags) <= TRUE | FALSE):
            raise ValueError(f"must hold a 1 or a 0 for each of the {actions} actions")
        return np.array([flag in TRUE for flag in flags] or [True] * actions)

    def _flags(self, column: int | None, false: frozenset[str]) -> Bools:
        def read(cell: str) -> bool:
            if (word := loosely(cell)) not in TRUE | false:
                raise ValueError("must be true or false")
            return word in TRUE

        if column is None:
            return np.zeros(len(self.file), bool)
        flags, places = self.file.choices(column, read)
        return np.array(flags)[places]

    def _episodes(self) -> tuple[Words, Ints]:
        """Return each row's game, from 0, and the next row of its episode or -1."""
        file = self.file
        labels = pl.zeros(len(file), eager=True)
        if (column := self.columns.episode) is not None:
            labels = file.text(column).str.strip_chars()
            file.check(column, (labels == "").to_numpy(), "must name the row's episode")
        rows = pl.DataFrame({"label": labels}).with_row_index("row").cast({"row": pl.Int64})
        order, following = rows.select(
            order=pl.col("row").min().over("label").rank("dense"),
            following=pl.col("row").shift(-1).over("label").fill_null(-1),
        )
        # The server keeps a row for each game, so episodes that never overlap share theirs.
        numbers = order.to_numpy().astype(np.uint64)
        overlap = (np.maximum.accumulate(numbers) - numbers).max() + 1
        return numbers % overlap, following.to_numpy()

    def _read_figures(self, finished: Bools) -> dict[str, Floats]:
        """Return the figures that every finished episode has."""
        if self.columns.figures is None or not finished.any():
            return {}
        cells, places = self.file.choices(self.columns.figures, _figures)
        given = [cells[place] for place in np.unique(places[finished])]
        return {
            name: np.array([cell.get(name, 0.0) for cell in cells])[places]
            for name in given[0]
            if all(name in cell for cell in given)
        }


def is_mask(file: CsvFile, legal: int) -> bool:
    """Whether the column has a flag for each action, in place of the legal ones' names."""
    return "mask" in plain(file.names[legal])


def list_items(cell: str) -> list[str]:
    """Read a recording's `a|b`, or a list as Python or numpy prints it."""
    if printed := re.fullmatch(r"\[([^|]*)\]", cell.strip()):
        items = re.findall(r"""'([^']*)'|"([^"]*)"|([^\s,;]+)""", printed[1])
        return ["".join(item) for item in items]
    try:
        names = next(csv.reader([cell], delimiter=LIST_SEPARATOR))
    except csv.Error:
        raise ValueError(f"must be a list with {LIST_SEPARATOR!r} between its items") from None
    return names if cell.strip() else []


def _figures(cell: str) -> dict[str, float]:
    try:
        pairs = (item.rpartition("=") for item in list_items(cell))
        figures = {name: float(value.replace(",", ".")) for name, _, value in pairs}
        checks.check_figure_names(list(figures))
        if all(map(checks.in_range, figures.values())):
            return figures
    except (ValueError, Refusal):
        pass
    raise ValueError(f"must hold up to {limits.FIGURES} named numbers, as in damage=12|kills=1")
