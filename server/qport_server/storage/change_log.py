"""The log of changed rows, which is kept to a few times the size of the arrays.

Replaying the log in order gives the arrays. To keep it short, an array's rows are now and then all
logged again, a slice with each commit, after which its older entries are deleted.
"""

import sqlite3
import zlib
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import cache

import numpy as np

from qport_server.storage.arrays import Change, TrackedArray, TrackedArrays, changed_rows
from qport_server.storage.errors import DamagedFile

SCHEMA = """
CREATE TABLE changes (
    id INTEGER PRIMARY KEY, sheet TEXT NOT NULL, data BLOB NOT NULL, checksum INTEGER NOT NULL
);
"""
_SLICE_BYTES = 64 * 1024
_SLACK_BYTES = 256 * 1024
# Counted for each entry beside its bytes, so that tiny ones cannot pile up and slow a restart.
_ENTRY_BYTES = 512


class _ArrayLog:
    """Which entries of the file belong to one array, and how far its rewrite has come."""

    def __init__(self) -> None:
        self.entries: deque[tuple[int, int]] = deque()  # (id, cost), oldest first
        self.cost = 0
        self.next_row: int | None = None
        self.rewrite_began = self.outdated_before = 0

    def add(self, entry: int, size: int) -> None:
        self.entries.append((entry, size + _ENTRY_BYTES))
        self.cost += size + _ENTRY_BYTES

    def next_slice(self, array: TrackedArray, next_id: int, budget: int) -> range | None:
        """Return the rows to log again in this commit, if the log has outgrown the array."""
        if self.next_row is None:
            still_deleting = self.entries[0][0] < self.outdated_before
            if still_deleting or self.cost < 2.5 * array.size * array.row_bytes + _SLACK_BYTES:
                return None
            self.next_row, self.rewrite_began = 0, next_id
        rows = range(self.next_row, min(array.size, self.next_row + 1 + budget // array.row_bytes))
        self.next_row = rows.stop
        if rows.stop == array.size:
            self.next_row, self.outdated_before = None, self.rewrite_began
        return rows

    def outdated(self, budget: int) -> list[int]:
        """Forget, and return the ids of, some entries that a finished rewrite has replaced."""
        ids = []
        while budget > 0 and self.entries[0][0] < self.outdated_before:
            entry, cost = self.entries.popleft()
            ids.append(entry)
            self.cost -= cost
            budget -= cost
        return ids


class ChangeLog:
    """Writes the entries of one file, and reads them back."""

    def __init__(self) -> None:
        self.written_bytes = 0
        self._logs: defaultdict[str, _ArrayLog] = defaultdict(_ArrayLog)
        self._next_id = 1
        # The columns of the entries that wait for the next statement, entry by entry.
        self._waiting: list[int | str | memoryview] = []

    def replay(self, connection: sqlite3.Connection) -> TrackedArrays:
        """Return the arrays, as bare words."""
        arrays = TrackedArrays()
        for entry, name, data in checked_entries(connection):
            if name not in arrays.by_name:
                arrays.by_name[name] = TrackedArray((1,), np.uint32)
            arrays.by_name[name].apply(np.frombuffer(data, np.uint32))
            self._logs[name].add(entry, len(data))
            self._next_id = entry + 1
        return arrays

    def write_whole(self, connection: sqlite3.Connection, arrays: TrackedArrays) -> None:
        """Log every row, into an empty log and within the caller's transaction."""
        for name, array in arrays.by_name.items():
            for change in array.whole():
                self._add(name, change)
                self._flush(connection)

    def write_changes(
        self, connection: sqlite3.Connection, changed: list[tuple[str, TrackedArray]]
    ) -> None:
        """Log the changed rows. If this leaves a transaction open, the caller commits it.

        Most commits are a single statement, which costs less than BEGIN and COMMIT.
        """
        for name, array in changed:
            written = self._take(connection, name, array, announce=True)
            log = self._logs[name]
            if log.cost > _SLACK_BYTES or log.next_row is not None:
                self._shorten(connection, name, array, written)
        self._flush(connection)

    def _take(
        self, connection: sqlite3.Connection, name: str, array: TrackedArray, *, announce: bool
    ) -> int:
        """Log an array's changed rows, in parts if they are many. Return how many bytes."""
        written = 0
        while True:
            change = array.take_change()
            written += change.nbytes
            if announce:
                for watcher in array.watchers:
                    watcher(changed_rows(change))
            self._add(name, change)
            if not array.marks[0]:
                return written
            if not connection.in_transaction:
                connection.execute("BEGIN")
            self._flush(connection)

    def _shorten(
        self, connection: sqlite3.Connection, name: str, array: TrackedArray, written: int
    ) -> None:
        """Delete entries that earlier commits replaced, and log the next slice of a rewrite."""
        log, budget = self._logs[name], max(_SLICE_BYTES, 3 * written)
        if ids := log.outdated(4 * budget):
            connection.execute(f"DELETE FROM changes WHERE id IN ({', '.join(map(str, ids))})")
            self.written_bytes += _SLICE_BYTES
        if (rows := log.next_slice(array, self._next_id, budget)) is not None:
            array.touch(rows.start, rows.stop)
            self._take(connection, name, array, announce=False)

    def _add(self, name: str, change: Change) -> None:
        data = change.data.cast("B")
        self._logs[name].add(self._next_id, len(data))
        self._waiting += self._next_id, name, data, _checksum(name, data)
        self._next_id += 1
        self.written_bytes += len(data)

    def _flush(self, connection: sqlite3.Connection) -> None:
        if values := self._waiting:
            self._waiting = []
            connection.execute(_insert(len(values) // 4), values)


def checked_entries(connection: sqlite3.Connection) -> Iterator[tuple[int, str, bytes]]:
    """Yield each entry's id, its array's name and its change, oldest first."""
    query = "SELECT id, sheet, data, checksum FROM changes ORDER BY id"
    for entry, name, data, checksum in connection.execute(query):
        typed = isinstance(name, str) and isinstance(data, bytes)
        if not typed or checksum != _checksum(name, data):
            raise DamagedFile(f"entry {entry} does not match its checksum")
        yield entry, name, data


@cache
def _insert(entries: int) -> str:
    return f"INSERT INTO changes VALUES {', '.join(['(?, ?, ?, ?)'] * entries)}"


def _checksum(name: str, data: bytes | memoryview) -> int:
    return zlib.crc32(data, zlib.crc32(name.encode()))
