"""Writes the transitions that games play to a CSV file, which `qport learn` reads."""

import csv
import io
import itertools
import re
import threading
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from qport.errors import QportError
from qport.formats.atomic import writing
from qport.formats.cells import text_cell
from qport.players.player import Figures, Player
from qport.players.vector import Entries, Group
from qport.rpc.session import Session
from qport.schema.observations import Mask, State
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


class Recording:
    """Rows are in the order they were played, and reach the file whenever an episode ends."""

    def __init__(self, session: Session) -> None:
        plan = session.plan
        assert plan.record
        self._path, self._names = plan.record, plan.actions
        self._actions = [_cell(name) for name in plan.actions]
        self._legal = lru_cache(4_096)(self._legal_cell)
        columns = state_columns(plan.features)
        self._nothing = "," * len(columns)
        # Each unfinished game's episode number, and the cells of its last observation.
        self._running: dict[int, tuple[int, str]] = {}
        self._rows: list[str] = []
        key = plan.run, self._path.resolve()
        with _lock, writing(self._path):
            if key not in _episode_numbers:
                check_unused(self._path)
                after = [f"next_{column}" for column in columns]
                middle = ",".join(map(_cell, [*columns, "legal", "action", "reward", *after]))
                self._path.write_bytes(f"{FIRST_COLUMN},{middle},{LAST_COLUMNS}\n".encode())
                _episode_numbers[key] = itertools.count(1)
            self._episodes = _episode_numbers[key]
            self._file = self._path.open("ab")

    def add(
        self,
        game: int,
        action: int,
        state: State | None,
        reward: float,
        ending: int,
        legal: Mask,
        figures: Figures,
    ) -> None:
        """Take an entry as `Player.step` does, with the action that led to it."""
        last = self._running.pop(game, None)
        if ending == ABANDONED:
            return
        seen = self._nothing
        if state is not None and ending != TERMINATED:
            seen = _cell(state) if isinstance(state, str) else ",".join(map(show_number, state))
            seen += f",{self._legal(tuple(legal))}" if legal else ","
        if ending == RUNNING:
            self._running[game] = last[0] if last else next(self._episodes), seen
        if last:
            named = ""
            if figures and ending != RUNNING:
                named = _list(f"{name}={show_number(value)}" for name, value in figures.items())
            self._rows.append(
                f"{last[0]},{last[1]},{self._actions[action]},{show_number(reward)},{seen},"
                f"{named},{_FLAGS[ending]}\n"
            )

    def flush(self, ended: bool) -> None:
        if ended or len(self._rows) >= _ROWS_HELD:
            data, self._rows = "".join(self._rows).encode(), []
            with _lock, writing(self._path):
                self._file.write(data)
                self._file.flush()

    def close(self) -> None:
        if not self._file.closed:
            with writing(self._path), self._file:
                self.flush(ended=True)

    def _legal_cell(self, legal: Sequence[bool]) -> str:
        return "" if all(legal) else _list(itertools.compress(self._names, legal))


class RecordingPlayer:
    """Records what another player plays."""

    def __init__(self, player: Player, session: Session) -> None:
        self.unseen = 0
        self._player = player
        self._actions: dict[int, int] = {}
        try:
            self._recording = Recording(session)
        except QportError:
            player.close()
            raise

    def step(
        self,
        game: int,
        state: State | None,
        reward: float,
        ending: int,
        legal: Mask,
        figures: Figures,
    ) -> int:
        action = self._player.step(game, state, reward, ending, legal, figures)
        self.unseen = self._player.unseen
        self._recording.add(game, self._actions.pop(game, 0), state, reward, ending, legal, figures)
        self._recording.flush(ended=ending != RUNNING)
        if ending == RUNNING:
            self._actions[game] = action
        return action

    def close(self) -> None:
        try:
            self._recording.close()
        finally:
            self._player.close()


class CrowdRecorder:
    def __init__(self, session: Session) -> None:
        self._recording = Recording(session)

    def add(self, group: Group, entries: Entries) -> None:
        """Take an answered step, while the group still holds the actions that led to it."""
        endings = np.where(entries.terminated, TERMINATED, entries.truncated * TRUNCATED)
        if entries.abandoned is not None:
            endings[entries.abandoned] = ABANDONED
        masks = [None] * len(endings) if entries.legal is None else entries.legal.tolist()
        columns = group.ids, group.actions, entries.states, entries.rewards, endings
        rows = zip(*(column.tolist() for column in columns), masks, strict=True)
        for place, (game, action, state, reward, ending, legal) in enumerate(rows):
            figures = None
            if ending != RUNNING:
                figures = {name: values[place] for name, values in entries.figures.items()}
            self._recording.add(game, action, state, reward, ending, legal, figures)
        self._recording.flush(ended=bool(endings.any()))

    def close(self) -> None:
        self._recording.close()


def _cell(text: str) -> str:
    text = text_cell(text)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def _list(items: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=LIST_SEPARATOR, lineterminator="").writerow(items)
    return _cell(line.getvalue())
