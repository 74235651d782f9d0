"""Reads a CSV file as people and spreadsheets save it, and says where a cell is wrong."""

import codecs
import csv
import re
import unicodedata
from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import polars as pl

from qport.errors import QportError
from qport.formats.cells import UNSAFE_CELL, unmarked
from qport.formats.recording import FIRST_COLUMN, LAST_COLUMNS, plain
from qport_api.columns import Bools, Floats, Ints

Value = TypeVar("Value")

# A header is the first line that has one of each.
ACTION = ("action", "actions", "act", "a", "a_t", "action_taken", "action_id", "move")
REWARD = ("reward", "rewards", "rew", "r", "r_t", "r_t+1")
TRUE = frozenset({"true", "t", "yes", "y", "1"})
FALSE = frozenset({"false", "f", "no", "n", "0"})

_TITLE_LINES = 50
_HEADER_BYTES = 2**20
_COLUMNS = 20_000
# "1,234" and "1.234" are each a thousand in some countries, and just over one in others.
_MAYBE_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_MARKS = {".": "point", ",": "comma"}


class CsvFile:
    """The rows below the header, without the empty ones. Columns are known by their position."""

    def __init__(self, path: Path, ignored: Collection[str] = ()) -> None:
        self.path = path
        # Each column that has been found, with the first of the names that it was found by.
        self._roles: dict[int, str] = {}
        try:
            data, self.torn = _without_torn_row(path.read_bytes().removeprefix(codecs.BOM_UTF8))
            text = data.decode()
        except OSError as error:
            raise QportError(f"Cannot read {path}: {error.strerror or error}.") from None
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise self.refusal(f"Line {line:,} is not UTF-8 text. Save it as CSV UTF-8.") from None
        self._newline = "\n" if "\n" in text else "\r"
        self._header_line, self._separator, self._header = self._find_header(text)
        self.names = [unmarked(name.strip()) for name in self._header]
        self._columns: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            if name and plain(name) not in map(plain, ignored):
                self._columns.setdefault(plain(name), []).append(column)
        self._cells = self._read_cells(text)
        self._drop_headers_and_empty_rows()
        if not len(self._cells):
            raise self.refusal("It has no rows below its header. Record some play first.")
        width = len(self.names)
        self.check(
            width,
            self._cells[str(width)].str.strip_chars().ne("").fill_null(False).to_numpy(),
            f"the header has only {width} columns. Remove the cell, or put quotes around the one "
            "that holds the separator",
        )

    def __len__(self) -> int:
        return len(self._cells)

    def has(self, *names: str) -> bool:
        return bool(self._candidates(names))

    def find(self, *names: str) -> int | None:
        """Take the column with the first name, or else the one free column with any of the rest."""
        found = self._candidates(names)
        if len(found) > 1:
            first, second = (self.names[column] for column in found[:2])
            both = (
                f"named {first!r}" if first == second else f"{names[0]!r}: {first!r} and {second!r}"
            )
            raise self.refusal(
                f"Columns {found[0] + 1} and {found[1] + 1} are both {both}. Rename or remove one."
            )
        if not found:
            return None
        self._roles[found[0]] = names[0]
        return found[0]

    def unused(self) -> list[int]:
        """Return the columns that have a name, and are neither taken nor ignored."""
        return sorted(
            {column for same in self._columns.values() for column in same} - {*self._roles}
        )

    def require(self, purpose: str, *names: str) -> int:
        if (column := self.find(*names)) is None:
            raise self.refusal(
                f"Its header, on line {self._header_line:,}, has no column {names[0]!r} {purpose}. "
                f"Add it, or rename one of these: {', '.join(map(repr, self.names)):.500}."
            )
        return column

    def text(self, column: int) -> pl.Series:
        """Return the cells as they are, since spaces count in a key, unless all are padded."""
        return self._as_text(self._cells[str(column)])

    def choices(self, column: int, read: Callable[[str], Value]) -> tuple[list[Value], Ints]:
        """Read each different cell once. Return the results, and which one each row has.

        `read` raises ValueError with the rule that a cell breaks.
        """
        cells, values = self._cells[str(column)].fill_null(""), []
        different = cells.unique(maintain_order=True)
        for cell, text in zip(different, self._as_text(different), strict=True):
            try:
                values.append(read(text))
            except ValueError as rule:
                raise self.fault(int((cells == cell).arg_true()[0]), column, str(rule)) from None
        places = cells.replace_strict(different, range(len(different)), return_dtype=pl.Int64)
        return values, places.to_numpy()

    def numbers(self, column: int) -> Floats:
        """Return NaN for a cell that is no number. True and false count as 1 and 0."""
        cells = self._cells[str(column)]
        numbers = cells.cast(pl.Float64, strict=False)
        if self._separator != "," or numbers.null_count() > cells.null_count():
            cells = cells.str.strip_chars().str.replace("\N{MINUS SIGN}", "-", literal=True)
            self._check_decimal_mark(column, cells)
            cells = cells.str.replace(",", ".", literal=True).str.to_lowercase()
            numbers = cells.replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False)
        return numbers.to_numpy()

    def check(self, column: int, wrong: Bools, rule: str) -> None:
        if wrong.any():
            raise self.fault(int(wrong.argmax()), column, rule)

    def fault(self, row: int, column: int, rule: str) -> QportError:
        inside_cells = pl.sum_horizontal(pl.exclude("row").str.count_matches(self._newline)).sum()
        line = self._header_line + self._cells["row"][row]
        line += self._cells.head(row).select(inside_cells).item()
        name = f" ({self.names[column]!r:.80})" if column < len(self.names) else ""
        cell = self._cells[str(column)][row] or ""
        return self.refusal(
            f"Line {line:,}, column {column + 1}{name} is "
            f"{f'{cell!r:.80}' if cell.strip() else 'empty'}, but {rule}."
        )

    def refusal(self, message: str) -> QportError:
        return QportError(f"{self.path}: {message} Nothing was learned.")

    def _candidates(self, names: tuple[str, ...]) -> list[int]:
        if first := self._columns.get(plain(names[0])):
            return [column for column in first if self.names[column] == names[0]] or first
        others = {column for name in names for column in self._columns.get(plain(name), ())}
        return sorted(column for column in others if self._roles.get(column, names[0]) == names[0])

    def _as_text(self, cells: pl.Series) -> pl.Series:
        if any(name != name.strip() for name in self._header):
            cells = cells.str.strip_chars()
        return cells.fill_null("").str.replace(f"^'({UNSAFE_CELL})", "${1}")

    def _find_header(self, text: str) -> tuple[int, str, list[str]]:
        lines = text[:_HEADER_BYTES].split(self._newline, _TITLE_LINES)[:_TITLE_LINES]
        for number, line in enumerate(lines, 1):
            for separator in ",;\t":
                try:
                    # numpy's savetxt writes a header as a comment.
                    names = next(csv.reader([line.removeprefix("# ")], delimiter=separator))
                except csv.Error:
                    continue
                words = set(map(plain, names))
                if words & set(map(plain, ACTION)) and words & set(map(plain, REWARD)):
                    return number, separator, names
        raise self.refusal(
            f"None of its first {_TITLE_LINES} lines is a header with the columns 'action' and "
            "'reward', separated by commas, semicolons or tabs. Add one, as in "
            "x,action,reward,next_x,terminated, and save it as CSV UTF-8."
        )

    def _read_cells(self, text: str) -> pl.DataFrame:
        """Read one column more than the header has, to notice a row that is too long."""
        columns = [str(column) for column in range(len(self.names) + 1)]
        body = text.split(self._newline, self._header_line - 1)[-1]
        # Every row takes the memory of a full one.
        if len(columns) > _COLUMNS or len(columns) * body.count(self._newline) > 16 * len(body):
            raise self.refusal(
                f"Its header has {len(self.names):,} columns, which is more than the limit of "
                f"{_COLUMNS:,} or far more than its rows have. Remove those that are not needed."
            )
        try:
            cells = pl.read_csv(
                body.encode(),
                has_header=False,
                separator=self._separator,
                eol_char=self._newline,
                schema=dict.fromkeys(columns, pl.String),
                missing_columns="insert",
                extra_columns="ignore",
                truncate_ragged_lines=True,
            )
        except pl.exceptions.PolarsError:
            raise self._stray_quote(body) from None
        return cells.with_row_index("row")

    def _drop_headers_and_empty_rows(self) -> None:
        """The header comes again wherever several logs were joined."""
        cells, padding = self._cells, "\N{ZERO WIDTH NO-BREAK SPACE} \t\r"
        rewards = set(map(plain, REWARD))
        place = next(place for place, name in enumerate(self.names) if plain(name) in rewards)
        reward = cells[str(place)].fill_null("").str.strip_chars(padding)
        # Only the few rows that have no reward are looked at whole.
        others = pl.exclude("row")
        odd = cells.filter((reward == "") | (reward == reward[0]))
        odd = odd.with_columns(others.fill_null("").str.strip_chars(padding))
        dropped = odd.filter(
            pl.all_horizontal(others == "") | pl.all_horizontal(others == others.first())
        )
        self._cells = cells.filter(~pl.col("row").is_in(dropped["row"].implode()))

    def _stray_quote(self, body: str) -> QportError:
        cell = rf'(?:"(?:[^"]|"")*+"\r?|[^"{self._separator}{self._newline}]*+)'
        well_formed = re.match(rf"(?:{cell}[{self._separator}{self._newline}])*+", body)
        before = body[: well_formed.end()] if well_formed else ""
        line = self._header_line + before.count(self._newline)
        column = 1 + before.rpartition(self._newline)[2].count(self._separator)
        return self.refusal(
            f"Line {line:,}, column {column} has a stray quotation mark. Put quotes around the "
            "whole cell, and double any inside it."
        )

    def _check_decimal_mark(self, column: int, cells: pl.Series) -> None:
        """Refuse a number whose point or comma may be there to group thousands."""
        doubtful = cells.str.contains(_MAYBE_THOUSANDS)
        if doubtful.any():
            for mark in _MARKS.keys() - {self._decimal_mark}:
                wrong = (doubtful & cells.str.contains(mark, literal=True)).fill_null(False)
                self.check(
                    column,
                    wrong.to_numpy(),
                    f"its {_MARKS[mark]} may mark decimals or group thousands. Save the file "
                    "without thousands separators, and with commas between its columns",
                )

    @cached_property
    def _decimal_mark(self) -> str:
        """Go by the numbers that leave no doubt, and failing those, by the separator."""
        cells = pl.exclude("row").str.strip_chars()
        for mark in ",.":
            sure = cells.str.contains(rf"^[+-]?[0-9]*[{mark}][0-9]+$")
            sure &= ~cells.str.contains(_MAYBE_THOUSANDS)
            if self._cells.select(pl.any_horizontal(sure).any()).item():
                return mark
        return "," if self._separator == ";" else "."


def loosely(cell: str) -> str:
    """Drop what people and spreadsheets vary in a word: case, spaces, and the ".0" of "1.0"."""
    cell = unicodedata.normalize("NFKC", cell).strip().casefold()
    whole, _, decimals = cell.replace(",", ".").partition(".")
    return whole if whole.removeprefix("-").isdecimal() and not decimals.strip("0") else cell


def _without_torn_row(data: bytes) -> tuple[bytes, bool]:
    """Cut off the half row that a crash can leave at the end of one of qport's own recordings."""
    header = data[: data.find(b"\n")]
    if not (header.startswith(FIRST_COLUMN.encode()) and header.endswith(LAST_COLUMNS.encode())):
        return data, False
    start = max(data.rfind(end) + len(end) for end in (b"truncated\n", b",true\n", b",false\n"))
    names, cells = (re.sub(rb'"[^"]*"?', b"", row).split(b",") for row in (header, data[start:]))
    if start == len(data) or any(b"\n" in cell for cell in cells):
        return data, False
    # After a power cut, the rest of the file may be zeros.
    flag = cells[-1].rstrip(b"\0")
    cut = flag not in (b"true", b"false") and (
        b"true".startswith(flag) or b"false".startswith(flag)
    )
    if len(cells) < len(names) or (len(cells) == len(names) and cut):
        return data[:start], True
    return data.rstrip(b"\0"), False
