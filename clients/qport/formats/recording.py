"""Writes the transitions that games play to a CSV file, which `qport learn` reads."""

import csv
import io
import itertools
import re
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from qport.errors import QportError
from qport.formats.atomic import writing
from qport.formats.cells import text_cell
from qport.schema.observations import Mask, Observation
from qport.schema.steps import Transition
from qport_api.endings import ABANDONED, RUNNING, TERMINATED, TRUNCATED
from qport_api.features import show_number

# Separates the items of a list inside one cell.
LIST_SEPARATOR = "|"
_FLAGS = {RUNNING: "false,false", TRUNCATED: "false,true", TERMINATED: "true,false"}
# A recording's first and last columns. No cell of the last is empty, so a torn row shows.
FIRST_COLUMN, LAST_COLUMNS = "episode", "next_legal,figures,terminated,truncated"
_RESERVED = {"episode", "legal", "action", "reward", "figures", "terminated", "truncated", "done"}
_ROWS_HELD = 4_096

# Sessions of one run share its file and its episode numbers, each from its own thread.
_lock = threading.Lock()
_episode_numbers: dict[tuple[int, Path], "itertools.count[int]"] = {}


def plain(name: str) -> str:
    """Drop what people vary in a column's name: "Next X", "nextX" and "next_x" are one."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def state_columns(features: Collection[str]) -> list[str]:
    """Name the columns of an observation, keeping them apart from a recording's other columns."""
    taken = _RESERVED | {plain(f"next_{name}") for name in (*features, "legal")}
    return [f"state_{name}" if plain(name) in taken else name for name in features] or ["key"]


def check_unused(path: Path) -> None:
    if path.is_file() and path.stat().st_size:
        raise QportError(
            f"{path} exists, and was left as it is. Record to another file, or delete that one."
        )


class RecordingRows:
    """Makes the lines of a recording. Episodes take their numbers from `episodes`."""

    def __init__(
        self, features: Collection[str], actions: Sequence[str], episodes: Iterator[int]
    ) -> None:
        self._names, self._actions, self._episodes = actions, list(map(_cell, actions)), episodes
        self._legal = lru_cache(4_096)(self._legal_cell)
        columns = state_columns(features)
        after = [f"next_{column}" for column in columns]
        middle = ",".join(map(_cell, [*columns, "legal", "action", "reward", *after]))
        self.header = f"{FIRST_COLUMN},{middle},{LAST_COLUMNS}\n"
        self._nothing = "," * len(columns)
        # Each unfinished game's episode number, and its last observation, as given and as cells.
        self._running: dict[int, tuple[int, tuple[Observation, Mask] | None, str]] = {}

    def lines(self, transitions: Iterable[Transition]) -> list[str]:
        lines = []
        for game, seen, legal, action, reward, after, next_legal, ending, figures in transitions:
            last = self._running.pop(game, None)
            if ending == ABANDONED:
                continue
            episode, given, before = last or (next(self._episodes), None, "")
            if given != (seen, legal):
                before = self._cells(seen, legal)
            cells = self._nothing if ending == TERMINATED else self._cells(after, next_legal)
            named = ""
            if ending == RUNNING:
                self._running[game] = episode, (after, next_legal), cells
            elif figures:
                named = _list(f"{name}={show_number(value)}" for name, value in figures.items())
            lines.append(
                f"{episode},{before},{self._actions[action]},{show_number(reward)},{cells},"
                f"{named},{_FLAGS[ending]}\n"
            )
        return lines

    def _cells(self, seen: Observation, legal: Mask) -> str:
        cells = _cell(seen) if isinstance(seen, str) else ",".join(map(show_number, seen))
        return f"{cells},{self._legal(tuple(legal)) if legal else ''}"

    def _legal_cell(self, legal: Sequence[bool]) -> str:
        return "" if all(legal) else _list(itertools.compress(self._names, legal))


class Recording:
    """Rows are in the order they were played, and reach the file whenever an episode ends."""

    def __init__(
        self, path: Path, features: Collection[str], actions: Sequence[str], run: int
    ) -> None:
        self._path = path
        self._rows: list[str] = []
        key = run, self._path.resolve()
        with _lock, writing(self._path):
            episodes = _episode_numbers.get(key) or itertools.count(1)
            self._format = RecordingRows(features, actions, episodes)
            if key not in _episode_numbers:
                check_unused(self._path)
                self._path.write_bytes(self._format.header.encode())
                _episode_numbers[key] = episodes
            self._file = self._path.open("ab")

    def add(self, transitions: Iterable[Transition]) -> None:
        transitions = list(transitions)
        self._rows += self._format.lines(transitions)
        if len(self._rows) >= _ROWS_HELD or any(ending for *_, ending, _figures in transitions):
            self._flush()

    def close(self) -> None:
        if not self._file.closed:
            with writing(self._path), self._file:
                self._flush()

    def _flush(self) -> None:
        data, self._rows = "".join(self._rows).encode(), []
        with _lock, writing(self._path):
            self._file.write(data)
            self._file.flush()


def _cell(text: str) -> str:
    text = text_cell(text)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def _list(items: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=LIST_SEPARATOR, lineterminator="").writerow(items)
    return _cell(line.getvalue())
