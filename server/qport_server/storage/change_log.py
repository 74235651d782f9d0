"""The log of changed rows, which is kept to a few times the size of the arrays.

An entry holds the changes of several arrays end to end, so most commits add just one. A large one
is compressed. Replaying the log in order gives the arrays. To keep it short, all rows are now and
then logged again, a slice with each commit, after which the older entries are deleted.
"""

import sqlite3
import zlib
from collections import deque
from collections.abc import Iterator

import numpy as np
import zstandard

from qport_server.storage.arrays import (
    PART_BYTES,
    Change,
    TrackedArray,
    TrackedArrays,
    changed_rows,
    split_changes,
)
from qport_server.storage.errors import DamagedFile

# `sheet` has the names of the entry's arrays, between commas.
SCHEMA = """
CREATE TABLE changes (
    id INTEGER PRIMARY KEY, sheet TEXT NOT NULL, data BLOB NOT NULL, checksum INTEGER NOT NULL
);
"""
_SLICE_BYTES = 64 * 1024
_SLACK_BYTES = 512 * 1024
# Counted for each change beside its bytes, so that tiny ones cannot pile up and slow a restart.
_CHANGE_BYTES = 256
_SPARE_WORDS = 256
# From this size, compressing an entry takes less time than writing it. No array is as long as the
# first word of a compressed one would say.
_COMPRESSED_BYTES, _COMPRESSION_LEVEL = 32 * 1024, -5


class ChangeLog:
    """Writes the entries of one file, and reads them back."""

    def __init__(self) -> None:
        self.written_bytes = 0
        self._entries: deque[tuple[int, int]] = deque()  # (id, cost), oldest first
        self._next_id = 1
        self._cost = self._allowed_cost = 0
        self._usual_words = 0
        # The rest of a rewrite that is under way, and the first entry of the last one.
        self._rewrite: Iterator[tuple[str, Change]] | None = None
        self._rewrite_began = 0

    def replay(self, connection: sqlite3.Connection) -> TrackedArrays:
        """Return the arrays, as bare words."""
        arrays = TrackedArrays()
        for entry, names, data in checked_entries(connection):
            changes = split_changes(np.frombuffer(data, np.uint32))
            for name, change in zip(names, changes, strict=True):
                if name not in arrays.by_name:
                    arrays.by_name[name] = TrackedArray((1,), np.uint32)
                arrays.by_name[name].apply(change)
            self._count(entry, len(names), len(data))
        return arrays

    def write_whole(self, connection: sqlite3.Connection, arrays: TrackedArrays) -> None:
        """Log every row, in place of all entries and within the caller's transaction."""
        connection.execute("DELETE FROM changes")
        self._entries, self._cost = deque(), 0
        for name, change in arrays.whole(PART_BYTES):
            self._insert(connection, [name], change)

    def write_changes(
        self,
        connection: sqlite3.Connection,
        arrays: TrackedArrays,
        changed: list[tuple[str, TrackedArray]],
    ) -> None:
        """Log the changed rows. If this leaves a transaction open, the caller commits it.

        Most commits are a single statement, which costs less than BEGIN and COMMIT.
        """
        before = self._cost
        if too_long := self._cost > self._allowed_cost:
            _begin(connection)
        names, end = list[str](), 0
        words = np.empty(self._usual_words + _SPARE_WORDS, np.uint32)
        for name, array in changed:
            while True:
                start = end
                while (end := array.take_change(words, start)) > len(words):
                    words = np.concatenate([words[:start], np.empty(end, np.uint32)])
                names.append(name)
                for watcher in array.watchers:
                    watcher(changed_rows(words[start:]))
                if end < PART_BYTES // 8:
                    break  # A change that leaves rows for another part is larger.
                _begin(connection)
                self._insert(connection, names, words[:end])
                names, end = [], 0
        self._usual_words = end + end // 4
        self._insert(connection, names, words[:end])
        if too_long:
            self._shorten(connection, arrays, max(_SLICE_BYTES, 3 * (self._cost - before)))

    def _shorten(self, connection: sqlite3.Connection, arrays: TrackedArrays, budget: int) -> None:
        """Take a step of about this many bytes towards a shorter log."""
        if self._rewrite:
            self._log_again(connection, self._rewrite, budget)
        elif self._entries[0][0] < self._rewrite_began:
            self._delete_outdated(connection, 4 * budget)
        else:
            size = arrays.total_bytes() + len(arrays.by_name) * _CHANGE_BYTES
            self._allowed_cost = _SLACK_BYTES + int(2.25 * size)
            if self._cost > self._allowed_cost + size // 2:
                # A restart forgets a rewrite, so brief runs would never finish one in slices.
                self.write_whole(connection, arrays)
            elif self._cost > self._allowed_cost:
                self._rewrite, self._rewrite_began = arrays.whole(_SLICE_BYTES), self._next_id
                self._allowed_cost = 0

    def _log_again(
        self, connection: sqlite3.Connection, rewrite: Iterator[tuple[str, Change]], budget: int
    ) -> None:
        enough = self._cost + budget
        for name, change in rewrite:
            self._insert(connection, [name], change)
            if self._cost >= enough:
                return
        self._rewrite = None

    def _delete_outdated(self, connection: sqlite3.Connection, budget: int) -> None:
        enough = self._cost - budget
        while self._cost > enough and self._entries[0][0] < self._rewrite_began:
            self._cost -= self._entries.popleft()[1]
        connection.execute("DELETE FROM changes WHERE id < ?", [self._entries[0][0]])
        self.written_bytes += _SLICE_BYTES

    def _insert(self, connection: sqlite3.Connection, names: list[str], changes: Change) -> None:
        sheet, data = ",".join(names), changes.data
        if changes.nbytes >= _COMPRESSED_BYTES:
            data = memoryview(zstandard.compress(data, _COMPRESSION_LEVEL))
        entry = self._next_id, sheet, data, _checksum(sheet, data)
        connection.execute("INSERT INTO changes VALUES (?, ?, ?, ?)", entry)
        self._count(self._next_id, len(names), changes.nbytes)
        self.written_bytes += data.nbytes

    def _count(self, entry: int, changes: int, size: int) -> None:
        cost = size + changes * _CHANGE_BYTES
        self._entries.append((entry, cost))
        self._cost += cost
        self._next_id = entry + 1


def checked_entries(connection: sqlite3.Connection) -> Iterator[tuple[int, list[str], bytes]]:
    """Yield each entry's id, its arrays' names and their changes, oldest first."""
    query = "SELECT id, sheet, data, checksum FROM changes ORDER BY id"
    for entry, sheet, data, checksum in connection.execute(query):
        typed = isinstance(sheet, str) and isinstance(data, bytes)
        if not typed or checksum != _checksum(sheet, data):
            raise DamagedFile(f"entry {entry} does not match its checksum")
        compressed = data.startswith(zstandard.FRAME_HEADER)
        yield entry, sheet.split(","), zstandard.decompress(data) if compressed else data


def _begin(connection: sqlite3.Connection) -> None:
    if not connection.in_transaction:
        connection.execute("BEGIN")


def _checksum(sheet: str, data: bytes | memoryview) -> int:
    return zlib.crc32(data, zlib.crc32(sheet.encode()))
