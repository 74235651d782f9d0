"""One table's SQLite file, from its first commit to its deletion."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from qport_server.storage import blocks, database, pairing
from qport_server.storage.arrays import TrackedArray, TrackedArrays
from qport_server.storage.change_log import ChangeLog
from qport_server.storage.checkpoint_files import CHECKPOINTS
from qport_server.storage.database import FORMAT
from qport_server.storage.disk import beside, remove, sync_file, sync_folder
from qport_server.storage.errors import DamagedFile, StorageError, explained, explaining
from qport_server.storage.pin import Pin
from qport_server.storage.room import Room

# With WAL and NORMAL, a commit survives a killed process at once, and a power cut after `sync`.
_PRAGMAS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA checkpoint_fullfsync = ON;
PRAGMA wal_autocheckpoint = 0;
PRAGMA secure_delete = OFF;
PRAGMA cache_size = -512;
PRAGMA busy_timeout = 0;
"""
JOURNALS = "-wal", "-shm"
# The folder that keeps what a restore has replaced.
REPLACED = "-replaced"
# Beside its data, a commit adds about this much to the write-ahead log.
_COMMIT_BYTES = 4 * pairing.PAGE_BYTES
_SPARE_PAGES = 64


class TableFile:
    """Commits a table's arrays. The file is open only from a commit until `close`.

    Every method raises StorageError, and after an error in `save` the arrays are ahead of the file:
    `load` again. Only `sync` and `watch` may run beside another method.
    """

    def __init__(self, path: Path, room: Room) -> None:
        self.path, self.room = path, room
        self.format = FORMAT  # Of what `load` found.
        self.unsynced = False
        self.last_write = 0.0
        self._wal = beside(path, "-wal")
        self._connection: sqlite3.Connection | None = None
        self._changes = ChangeLog()
        self._wal_bytes = 0  # Roughly, since it last started afresh.
        # The write-ahead log has no token yet, or the disk may have lost a part of it.
        self._wal_in_doubt = False
        self._left_as: tuple[int, ...] | None = None
        self._looks_replaced = False

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    @property
    def ready(self) -> bool:
        """Whether a commit now would not have to wait for the disk."""
        return (
            self._connection is not None
            and self._wal_bytes < self.room.wal_bytes
            and not (self._wal_in_doubt or self._looks_replaced)
        )

    def create(self, arrays: TrackedArrays) -> None:
        """Write the arrays as a new file, which replaces any older one whole or not at all."""
        self._rewrite(arrays)
        arrays.forget_changes()

    def load(self) -> TrackedArrays:
        """Read the arrays back, as bare words."""
        with explaining():
            if self.was_replaced():
                self._drop_connection()
            if self._connection:
                return self._replay(self._connection)
            database.check_length(self.path)
            identity, foreign = self._identity(), pairing.has_foreign_wal(self.path)
            with closing(database.open_unshared(self.path, with_wal=not foreign)) as connection:
                self.format = database.checked_format(connection)
                arrays = self._replay(connection)
            if foreign:
                pairing.set_wal_aside(self.path)
        self._left_as = identity
        return arrays

    def save(self, arrays: TrackedArrays) -> None:
        """Commit what changed."""
        if not (changed := arrays.changed()):
            return
        opens = self._connection is None
        self._commit(arrays, lambda connection: self._write(connection, arrays, changed))
        if opens and self.room.crowded:
            with suppress(StorageError):  # The commit stands, and the next one meets the fault.
                self.close()

    def replace_all(self, present: TrackedArrays, arrays: TrackedArrays) -> None:
        """Hold these arrays in place of the present ones, whole or not at all."""
        changes = ChangeLog()

        def write(connection: sqlite3.Connection) -> int:
            connection.execute("BEGIN")
            changes.write_whole(connection, arrays)
            return changes.written_bytes

        self._commit(present, write)
        self._changes = changes
        arrays.forget_changes()

    def pin(self, arrays: TrackedArrays) -> Pin:
        if not self.ready:
            self._make_ready(arrays)
        return Pin(self.path)

    def read_blocks(self, keys: list[int]) -> dict[int, bytes]:
        with explaining():
            if self._connection:
                return blocks.read(self._connection, keys)
            with closing(database.open_unshared(self.path, with_wal=True)) as connection:
                return blocks.read(connection, keys)

    def shrink(self, arrays: TrackedArrays) -> bool:
        """Give back some of the file's unused space, if it has much. Return whether it had."""
        if self._connection is None:
            return False
        with explaining():
            [[pages]] = self._connection.execute("PRAGMA page_count")
            [[unused]] = self._connection.execute("PRAGMA freelist_count")
        if unused < max(pages // 4, _SPARE_PAGES):
            return False
        # Each page that moves is logged, and so is the one that points to it.
        count = min(unused, self.room.wal_bytes // (4 * pairing.PAGE_BYTES))

        def write(connection: sqlite3.Connection) -> int:
            connection.executescript(f"PRAGMA incremental_vacuum({count})")
            return self.room.wal_bytes

        self._commit(arrays, write)
        return True

    def was_replaced(self) -> bool:
        """Whether something else has written to the file, such as a user who restores a backup."""
        return self._identity() not in (self._left_as, None)

    def watch(self) -> None:
        """Have the next commit look at the file first, if it is not as it was left."""
        if self._identity() != self._left_as:
            self._looks_replaced = True

    def sync(self) -> None:
        """Make every commit so far survive a power cut."""
        self.unsynced = False
        try:
            # SQLite holds no locks on the -wal file, so closing it here releases none.
            sync_file(self._wal)
        except FileNotFoundError:
            pass  # The file has just been closed, which syncs it.
        except OSError as error:
            # The system may now take those pages for written, so they must be written again.
            self._wal_in_doubt = True
            raise explained(error) from error

    def close(self) -> None:
        """Leave the file whole by itself, if the disk has room for that, and hold nothing open."""
        if self._connection is None:
            return
        if self._identity() != self._left_as:
            self._drop_connection()
            return
        self._connection.close()
        self._connection, self._left_as = None, self._identity()
        self.room.open_tables.discard(self.path)
        # The -wal outlives the connection if the disk is full, or a backup is reading it.
        self.sync()

    def delete(self) -> None:
        self._drop_connection()
        with explaining():
            for ending in CHECKPOINTS, pairing.STALE_WAL, REPLACED, "", *JOURNALS:
                remove(beside(self.path, ending))
        sync_folder(self.path.parent)

    def _commit(self, arrays: TrackedArrays, write: Callable[[sqlite3.Connection], int]) -> None:
        """`write` returns about how many bytes it wrote."""
        if not self.ready:
            self._make_ready(arrays)
        assert self._connection
        try:
            self._wal_bytes += write(self._connection) + _COMMIT_BYTES
            self._connection.commit()
        except BaseException as error:
            # The disk may be full of this very log.
            self._wal_bytes = self.room.wal_bytes
            with suppress(sqlite3.Error):
                self._connection.rollback()
            if isinstance(error, sqlite3.Error | OSError):
                raise explained(error) from error
            raise
        self.unsynced, self.last_write = True, time.monotonic()

    def _write(
        self,
        connection: sqlite3.Connection,
        arrays: TrackedArrays,
        changed: list[tuple[str, TrackedArray]],
    ) -> int:
        written = -self._changes.written_bytes
        if arrays.blocks:
            connection.execute("BEGIN")
            written += arrays.blocks.write(connection)
        self._changes.write_changes(connection, arrays, changed)
        return written + self._changes.written_bytes

    def _make_ready(self, arrays: TrackedArrays) -> None:
        """Do whatever has to wait for the disk before the next commit."""
        if self.was_replaced():
            raise StorageError("another file was put in its place", "The table now holds that one.")
        self._looks_replaced = False
        with explaining():
            if self.format < FORMAT or not self.path.exists():
                # Memory has the only copy of a file that was deleted under the server.
                self._drop_connection()
                self._rewrite(arrays)
            if self._connection is None:
                self._connect()
            self._restart_wal()

    def _rewrite(self, arrays: TrackedArrays) -> None:
        changes = ChangeLog()
        with explaining():
            with database.creating(self.path) as connection:
                changes.write_whole(connection, arrays)
                arrays.blocks.write(connection)
            # Until now, an older file's -wal was still needed. From now, it is known as foreign.
            for ending in JOURNALS:
                remove(beside(self.path, ending))
        self._changes, self.format, self._left_as = changes, FORMAT, self._identity()

    def _connect(self) -> None:
        connection = database.connect(self.path, "mode=rw")
        try:
            connection.executescript(_PRAGMAS)
            # This one reaches the file itself, which then differs from any copy made while closed.
            pairing.new_token(connection)
        except BaseException:
            connection.close()
            raise
        finally:
            self._left_as = self._identity()
        self._connection, self.last_write = connection, time.monotonic()
        self.room.open_tables.add(self.path)
        self.room.measure()

    def _restart_wal(self) -> None:
        """Move the write-ahead log into the file, so that its space is reused or given back."""
        assert self._connection
        doubted, self._wal_in_doubt = self._wal_in_doubt, True
        mode = (
            "TRUNCATE" if doubted or self._wal.stat().st_size > self.room.wal_bytes else "RESTART"
        )
        try:
            [[busy, *_]] = self._connection.execute(f"PRAGMA wal_checkpoint({mode})")
        finally:
            self._left_as = self._identity()
        pairing.new_token(self._connection)
        if doubted:
            self.sync()
        self._wal_bytes, self._wal_in_doubt = 0, doubted and bool(busy)

    def _drop_connection(self) -> None:
        if self._connection:
            database.close_leaving_wal(self._connection, self.path)
        self._connection, self.unsynced = None, False
        self.room.open_tables.discard(self.path)

    def _replay(self, connection: sqlite3.Connection) -> TrackedArrays:
        changes = ChangeLog()
        arrays = changes.replay(connection)
        if "spec" not in arrays.by_name:
            raise DamagedFile("it holds no table")
        self._changes = changes
        return arrays

    def _identity(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns
