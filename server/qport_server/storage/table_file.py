"""One table's SQLite file: a log of changed rows, kept to a few times the size of the table.

Replaying the log in order gives the arrays. To keep it short, an array's rows are now and then all
logged again, a slice with each commit, after which its older entries are deleted.
"""

import os
import sqlite3
import sys
import zlib
from collections import defaultdict, deque
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from qport_server.storage.arrays import Change, TrackedArray, TrackedArrays, changed_rows

FORMAT = 2
_APPLICATION_ID = int.from_bytes(b"qprt")
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE changes (
    id INTEGER PRIMARY KEY, sheet TEXT NOT NULL, data BLOB NOT NULL, checksum INTEGER NOT NULL
);
"""
# With WAL and NORMAL, a commit survives a killed process at once, and a power cut after `sync`.
_PRAGMAS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA checkpoint_fullfsync = ON;
PRAGMA wal_autocheckpoint = 0;
PRAGMA secure_delete = OFF;
PRAGMA busy_timeout = 0;
"""
_SLICE_BYTES = 64 * 1024
_SLACK_BYTES = 256 * 1024
# Counted for each entry beside its bytes, so that tiny ones cannot pile up and slow a restart.
_ENTRY_BYTES = 512
# SQLite refuses a value of a gigabyte, so a whole table is written in parts.
_PART_BYTES = 16 * 2**20
# Its id, the array's name, the change, and a checksum of those two.
_Entry = tuple[int, str, memoryview, int]


class DamagedFile(Exception):
    pass


class NewerFormat(Exception):
    pass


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


class TableFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.format = FORMAT  # Of what `load` found.
        self.unsynced = False
        self.logged_bytes = 0  # In the write-ahead log, roughly, since the last checkpoint.
        self._wal = path.with_name(path.name + "-wal")
        self._connection: sqlite3.Connection | None = None
        self._logs: defaultdict[str, _ArrayLog] = defaultdict(_ArrayLog)
        self._next_id = 1

    def create(self, arrays: TrackedArrays) -> None:
        """Write a new file that holds the arrays. It appears whole or not at all."""
        draft = self.path.with_suffix(".draft")
        self._logs.clear()
        try:
            draft.touch(mode=0o600)
            with closing(sqlite3.connect(draft)) as connection, connection:
                connection.executescript("PRAGMA journal_mode = OFF;" + _SCHEMA)
                for name, array in arrays.by_name.items():
                    array.forget_changes()
                    step = 1 + _PART_BYTES // array.row_bytes
                    for start in range(0, max(array.size, 1), step):
                        array.touch(start, min(start + step, array.size))
                        connection.execute(_insert(1), self._entry(name, array.take_change()))
            self._remove_journals()
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)
        self.format = FORMAT
        self._connect()

    def upgrade(self, arrays: TrackedArrays) -> None:
        """Replace a file of an older format. Until the new one is whole, the old one is too."""
        self._connect().execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self.close()
        self.create(arrays)

    def load(self) -> TrackedArrays:
        """Read the arrays back, without writing to the file."""
        if self._connection:
            return self._replay(self._connection)
        try:
            with closing(self._open_read_only()) as connection:
                self.format = _check(connection)
                return self._replay(connection)
        except (sqlite3.Error, ValueError, TypeError, IndexError) as error:
            raise DamagedFile(error) from error

    def save(self, arrays: TrackedArrays) -> None:
        """Commit what changed. After an error, the arrays are ahead of the file: `load` again."""
        connection = None
        values: list[int | str | memoryview] = []
        for name, array in arrays.changed():
            connection = self._connection or self._connect()
            change = array.take_change()
            for watcher in array.watchers:
                watcher(changed_rows(change))
            values += self._entry(name, change)
            log = self._logs[name]
            if log.cost > _SLACK_BYTES or log.next_row is not None:
                values += self._shorten(connection, name, array, change.nbytes)
        if connection:
            # One statement is a transaction of its own, and costs less than BEGIN and COMMIT.
            connection.execute(_insert(len(values) // 4), values)
            self.unsynced = True
            self.logged_bytes += 4096

    def sync(self) -> None:
        """Make every commit so far survive a power cut. Safe beside a `save` in another thread."""
        self.unsynced = False
        # SQLite holds no locks on the -wal file, so closing it here releases none.
        with self._wal.open("r+b") as wal:
            if sys.platform == "darwin":
                import fcntl

                fcntl.fcntl(wal, fcntl.F_FULLFSYNC)
            else:
                os.fsync(wal.fileno())

    def checkpoint(self, *, shrink: bool) -> None:
        """Move the write-ahead log into the file, so that its space is reused or given back."""
        if self._connection:
            self._connection.execute(
                f"PRAGMA wal_checkpoint({'TRUNCATE' if shrink else 'RESTART'})"
            )
            # The first write after a checkpoint waits for the disk, so let it not be a game's.
            self._connection.execute(f"PRAGMA user_version = {FORMAT}")
        self.logged_bytes = 0

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection, self.unsynced, self.logged_bytes = None, False, 0

    def delete(self) -> None:
        self.close()
        self.path.unlink(missing_ok=True)
        self._remove_journals()

    def _remove_journals(self) -> None:
        for ending in ("-wal", "-shm"):
            self.path.with_name(self.path.name + ending).unlink(missing_ok=True)

    def _open_read_only(self) -> sqlite3.Connection:
        # Even a read-only connection creates -wal and -shm files, unless told that nobody writes.
        mode = "mode=ro" if self._wal.exists() else "immutable=1"
        return sqlite3.connect(f"{self.path.as_uri()}?{mode}", uri=True)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?mode=rw", uri=True, check_same_thread=False, isolation_level=None
        )
        connection.executescript(_PRAGMAS)
        self._connection = connection
        return connection

    def _entry(self, name: str, change: Change) -> _Entry:
        data = change.data.cast("B")
        self._logs[name].add(self._next_id, len(data))
        self._next_id += 1
        self.logged_bytes += len(data)
        return self._next_id - 1, name, data, _checksum(name, data)

    def _shorten(
        self, connection: sqlite3.Connection, name: str, array: TrackedArray, written: int
    ) -> _Entry | tuple[()]:
        """Delete entries that earlier commits replaced. Return the next slice of a rewrite."""
        log, budget = self._logs[name], max(_SLICE_BYTES, 3 * written)
        if ids := log.outdated(4 * budget):
            connection.execute(f"DELETE FROM changes WHERE id IN ({', '.join(map(str, ids))})")
        if (rows := log.next_slice(array, self._next_id, budget)) is None:
            return ()
        array.touch(rows.start, rows.stop)
        return self._entry(name, array.take_change())

    def _replay(self, connection: sqlite3.Connection) -> TrackedArrays:
        arrays = TrackedArrays()
        self._logs.clear()
        for entry, name, data, checksum in connection.execute("SELECT * FROM changes ORDER BY id"):
            if checksum != _checksum(str(name), data):
                raise DamagedFile(f"entry {entry} does not match its checksum")
            if name not in arrays.by_name:
                arrays.by_name[name] = TrackedArray((1,), np.uint32)
            arrays.by_name[name].apply(np.frombuffer(data, np.uint32))
            self._logs[name].add(entry, len(data))
            self._next_id = entry + 1
        return arrays


def _check(connection: sqlite3.Connection) -> int:
    """Return the format of a sound file."""

    def pragma(name: str) -> Any:
        return connection.execute(f"PRAGMA {name}").fetchone()[0]

    if pragma("application_id") != _APPLICATION_ID:
        raise DamagedFile("it is not a qport table")
    if (version := int(pragma("user_version"))) > FORMAT:
        raise NewerFormat(version)
    if (verdict := pragma("quick_check(1)")) != "ok":
        raise DamagedFile(" ".join(str(verdict).split()))
    return version


@cache
def _insert(entries: int) -> str:
    return f"INSERT INTO changes VALUES {', '.join(['(?, ?, ?, ?)'] * entries)}"


def _checksum(name: str, data: bytes | memoryview) -> int:
    return zlib.crc32(data, zlib.crc32(name.encode()))
