"""Compressed blocks that are written once, in the same commit as the arrays that list them.

Unlike the arrays, they stay on disk until asked for. A block's key is its number, then its CRC-32.
"""

import sqlite3
import weakref
import zlib
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np
import zstandard

from qport_api.columns import Words
from qport_server.storage.errors import DamagedFile, explaining

SCHEMA = "CREATE TABLE blocks (key INTEGER PRIMARY KEY, data BLOB NOT NULL);"
_CHECKSUM_BITS = 32
# A copy of a table gathers all its blocks before its first commit. Beyond this they wait on disk.
_SPOOL_BYTES = 32 * 2**20


class PendingBlocks:
    """What the next commit adds and deletes."""

    def __init__(self) -> None:
        # Where each new block lies in the spool, and its size.
        self._added: dict[int, tuple[int, int]] = {}
        self._spool: IO[bytes] | None = None
        self._dropped_through = 0

    def __bool__(self) -> bool:
        return bool(self._added or self._dropped_through)

    def add(self, rows: Words, last_key: int) -> tuple[int, int]:
        """Return the new block's key, and its size on disk."""
        # With the same byte of every row side by side, it packs twice as fast and half as large.
        packed = zstandard.compress(rows.view(np.uint8).T.tobytes(), level=1)
        key = ((last_key >> _CHECKSUM_BITS) + 1) << _CHECKSUM_BITS | zlib.crc32(packed)
        with explaining():
            if self._spool is None:
                self._spool = SpooledTemporaryFile(_SPOOL_BYTES)  # noqa: SIM115
                self._close_spool = weakref.finalize(self, self._spool.close)
            self._added[key] = self._spool.tell(), self._spool.write(packed)
        return key, len(packed)

    def drop_through(self, key: int) -> None:
        """Delete this block and all older ones."""
        self._added = {newer: place for newer, place in self._added.items() if newer > key}
        self._dropped_through = key

    def write(self, connection: sqlite3.Connection) -> int:
        """Write within the caller's transaction. Return how many bytes."""
        connection.execute("DELETE FROM blocks WHERE key <= ?", [self._dropped_through])
        if self._spool is not None:
            for key, (start, size) in self._added.items():
                self._spool.seek(start)
                connection.execute(
                    "INSERT INTO blocks VALUES (?, ?)", [key, self._spool.read(size)]
                )
            self._close_spool()
        written = sum(size for _, size in self._added.values())
        self._added, self._spool, self._dropped_through = {}, None, 0
        return written


def read(connection: sqlite3.Connection, keys: list[int]) -> dict[int, bytes]:
    """Return those of the blocks that are still there, for `unpack`."""
    query = f"SELECT key, data FROM blocks WHERE key IN ({', '.join(map(str, keys))})"
    return dict(connection.execute(query))


def unpack(key: int, packed: bytes, width: int) -> Words:
    """Return rows x width."""
    _check(key, packed)
    shuffled = np.frombuffer(zstandard.decompress(packed), np.uint8).reshape(8 * width, -1)
    return shuffled.T.copy().view(np.uint64)


def check_all(connection: sqlite3.Connection) -> None:
    for key, packed in connection.execute("SELECT key, data FROM blocks"):
        _check(key, packed)


def _check(key: int, packed: object) -> None:
    if not isinstance(packed, bytes) or zlib.crc32(packed) != key % 2**_CHECKSUM_BITS:
        raise DamagedFile(f"block {key >> _CHECKSUM_BITS} does not match its checksum")
