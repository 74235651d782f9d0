"""Turns a sheet of recorded play into checked transitions, and those into LearnRequests."""

import csv
import secrets
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from qport.formats.csv_file import Sheet
from qport.formats.recording import LIST_SEPARATOR, state_columns
from qport.schema.observations import Reader
from qport_api import limits
from qport_api.columns import Bools, Floats, Ints, Words, pack
from qport_api.v1 import learner_pb2 as pb

_REQUEST_BYTES = 16 * 2**20
_TRUE, _FALSE = {"true", "t", "yes", "y", "1"}, {"false", "f", "no", "n", "0"}
_IN_RANGE = f"must be a number between -{limits.MAGNITUDE} and {limits.MAGNITUDE}"


class _Observations(NamedTuple):
    # rows x features, or keys.
    states: Floats | pl.Series
    # The different sets of legal actions, and which of them each row has.
    masks: Bools
    mask_of: Ints

    def only(self, rows: Ints) -> "_Observations":
        return _Observations(self.states[rows], self.masks, self.mask_of[rows])

    def serialize(self) -> bytes:
        legal = None if self.masks.all() else self.masks[self.mask_of]
        if isinstance(self.states, pl.Series):
            keys = pb.Observations(keys=self.states.to_list()).SerializeToString()
            return keys + pack(pb.Observations, legal=legal)
        return pack(pb.Observations, features=self.states, legal=legal)


class Transitions:
    """Reading checks all that the server would, so that it refuses no row halfway through."""

    def __init__(self, sheet: Sheet, reader: Reader) -> None:
        self._sheet, self._reader = sheet, reader
        self._action_numbers = {name: number for number, name in enumerate(reader.actions)}
        self._loose_names: defaultdict[str, list[int]] = defaultdict(list)
        for name, number in self._action_numbers.items():
            self._loose_names[loosely(name)].append(number)

        columns = observation_columns(sheet, reader.space.names)
        self._before = self._observations(columns, sheet.find("legal"), np.ones(len(sheet), bool))
        action = sheet.require("for the action taken", "action")
        numbers, places = sheet.choices(action, self._action)
        self._actions = np.array(numbers)[places]
        legal = self._before.masks[self._before.mask_of, self._actions]
        sheet.check(action, ~legal, "it must be one of the row's legal actions")
        reward = sheet.require("for what the action earned", "reward")
        self._rewards = sheet.numbers(reward)
        sheet.check(reward, ~(np.abs(self._rewards) <= limits.MAGNITUDE), _IN_RANGE)
        ended = sheet.require("that is true where the game ended", "terminated", "done", "terminal")
        self._terminated = self._flags(ended, _FALSE)
        self._truncated = self._flags(sheet.find("truncated"), _FALSE | {""})
        finished = self._terminated | self._truncated
        self._games, following = self._episodes()

        after = [next_column(sheet, sheet.names[column]) for column in columns]
        self.has_next_columns = any(column is not None for column in after)
        if self.has_next_columns:
            names = (f"next_{sheet.names[column]}" for column in columns)
            found = [
                sheet.require("for the next observation", name) if column is None else column
                for name, column in zip(names, after, strict=True)
            ]
            self._after = self._observations(found, sheet.find("next_legal"), ~self._terminated)
            self._lost = np.zeros(len(sheet), bool)
        else:
            self._after = self._before.only(np.maximum(following, 0))
            self._lost = ~self._terminated & (self._truncated | (following < 0))
        self._unfinished = (following < 0) & ~finished & ~self._lost
        self._figures = self._read_figures(finished & ~self._lost)
        self.count = len(sheet) - int(self._lost.sum())
        self.episodes = int((finished & ~self._lost).sum())

    def requests(self) -> Iterator[bytes]:
        # An episode that stops short gets one more entry, which abandons it.
        rows = np.repeat(np.arange(len(self._actions)), 1 + self._unfinished)
        abandoned = self._lost[rows] | (np.diff(rows, prepend=-1) == 0)
        size = min(limits.ENTRIES, _REQUEST_BYTES // self._reader.step_bytes)
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            yield pack(
                pb.LearnRequest,
                observations=self._before.only(batch).serialize(),
                actions=self._actions[batch],
                rewards=self._rewards[batch],
                next_observations=self._after.only(batch).serialize(),
                terminated=self._terminated[batch],
                truncated=self._truncated[batch],
                abandoned=abandoned[start : start + size],
                game_ids=self._games[batch],
                figures=[
                    pb.Figure(name=name).SerializeToString() + pack(pb.Figure, values=values[batch])
                    for name, values in self._figures.items()
                ],
            )

    def _observations(self, columns: list[int], legal: int | None, read: Bools) -> _Observations:
        sheet, features = self._sheet, self._reader.space.features
        states: Floats | pl.Series
        if features:
            states = np.empty((len(sheet), len(features)))
            for position, (feature, column) in enumerate(zip(features, columns, strict=True)):
                states[:, position] = numbers = sheet.numbers(column)
                if feature.count:
                    wrong = numbers != numbers.clip(0, feature.count - 1).round()
                    rule = f"must be a whole number from 0 to {feature.count - 1}"
                else:
                    wrong, rule = ~np.isfinite(numbers), "must be a finite number"
                sheet.check(column, wrong & read, rule)
        else:
            states = sheet.text(columns[0])
            fits = states.str.len_bytes().is_between(1, limits.KEY_BYTES).to_numpy()
            sheet.check(columns[0], ~fits & read, f"a key takes 1 to {limits.KEY_BYTES:,} bytes")
        if legal is None:
            return _Observations(states, np.array([self._mask("")]), np.zeros(len(sheet), np.int64))
        masks, mask_of = sheet.choices(legal, self._mask)
        return _Observations(states, np.array(masks), mask_of)

    def _action(self, cell: str) -> int:
        """Take an action's name in any letter case, or else its position."""
        if cell in self._action_numbers:
            return self._action_numbers[cell]
        actions, loose = self._reader.actions, loosely(cell)
        if len(numbers := self._loose_names.get(loose, [])) == 1:
            return numbers[0]
        numbered = any(name.lstrip("-").isdecimal() for name in self._loose_names)
        if loose.isdecimal() and not numbered and float(loose) < len(actions):
            return int(float(loose))
        raise ValueError(f"the table's actions are {', '.join(actions):.300}. Use one of those")

    def _mask(self, cell: str) -> Bools:
        mask = np.full(len(self._reader.actions), not cell.strip())
        mask[[self._action(name) for name in list_items(cell)]] = True
        return mask

    def _flags(self, column: int | None, false: set[str]) -> Bools:
        def read(cell: str) -> bool:
            if (word := loosely(cell)) not in _TRUE | false:
                raise ValueError("must be true or false")
            return word in _TRUE

        if column is None:
            return np.zeros(len(self._sheet), bool)
        flags, places = self._sheet.choices(column, read)
        return np.array(flags)[places]

    def _episodes(self) -> tuple[Words, Ints]:
        """Return each row's game id, and the next row of its episode or -1."""
        sheet = self._sheet
        labels = pl.zeros(len(sheet), eager=True)
        if (column := sheet.find("episode")) is not None:
            labels = sheet.text(column).str.strip_chars()
            sheet.check(column, (labels == "").to_numpy(), "must name the row's episode")
        rows = pl.DataFrame({"label": labels}).with_row_index("row").cast({"row": pl.Int64})
        order, following = rows.select(
            order=pl.col("row").min().over("label").rank("dense"),
            following=pl.col("row").shift(-1).over("label").fill_null(-1),
        )
        # The server keeps a row for each id, so episodes that never overlap share theirs.
        numbers = order.to_numpy().astype(np.uint64)
        overlap = (np.maximum.accumulate(numbers) - numbers).max() + 1
        return numbers % overlap + (1 + secrets.randbits(62)), following.to_numpy()

    def _read_figures(self, finished: Bools) -> dict[str, Floats]:
        """Return the figures that every finished episode has."""
        if (column := self._sheet.find("figures")) is None or not finished.any():
            return {}
        cells, places = self._sheet.choices(column, _figures)
        given = [cells[place] for place in np.unique(places[finished])]
        return {
            name: np.array([cell.get(name, 0.0) for cell in cells])[places]
            for name in given[0]
            if all(name in cell for cell in given)
        }


def observation_columns(sheet: Sheet, features: list[str]) -> list[int]:
    """A lone feature, or a key, may also be called "state" or "observation"."""
    names = state_columns(features)
    others = ("state", "observation") if len(names) == 1 else ()
    purpose = "for that feature of the table" if features else "to name each state"
    return [sheet.require(purpose, name, *others) for name in names]


def next_column(sheet: Sheet, name: str) -> int | None:
    return sheet.find(f"next_{name}", f"{name}_next")


def list_items(cell: str) -> list[str]:
    try:
        items = next(csv.reader([cell], delimiter=LIST_SEPARATOR))
    except csv.Error:
        raise ValueError(f"must be a list with {LIST_SEPARATOR!r} between its items") from None
    return items if cell.strip() else []


def loosely(cell: str) -> str:
    """Drop what people and spreadsheets vary in a word: case, spaces, and the ".0" of "1.0"."""
    cell = unicodedata.normalize("NFKC", cell).strip().casefold()
    whole, _, decimals = cell.replace(",", ".").partition(".")
    return whole if whole.isdecimal() and not decimals.strip("0") else cell


def _figures(cell: str) -> dict[str, float]:
    try:
        pairs = (item.rpartition("=") for item in list_items(cell))
        figures = {name: float(value.replace(",", ".")) for name, _, value in pairs}
        if len(figures) <= limits.FIGURES and all(
            0 < len(name) <= limits.NAME_LENGTH
            and name.isprintable()
            and abs(x) <= limits.MAGNITUDE
            for name, x in figures.items()
        ):
            return figures
    except ValueError:
        pass
    raise ValueError(f"must hold up to {limits.FIGURES} named numbers, as in damage=12|kills=1")
