"""Tells whether a -wal file belongs to the table file beside it.

SQLite lays any -wal over any database of that name, so a backup that is copied over a crashed
table's file would be blended with it. Each table file therefore holds a random token. Whenever the
-wal starts afresh, its first commit replaces that token and names the one that it replaces. So a
table's own file always has a token that its -wal names, and a copy from any other time does not.

The layouts that are read here are in https://sqlite.org/fileformat2.html.
"""

import logging
import secrets
import sqlite3
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from qport_server.storage.disk import beside
from qport_server.storage.errors import DamagedFile

log = logging.getLogger(__name__)

STALE_WAL = "-stale-wal"
PAGE_BYTES = 4096
# As the file's first table, this lies on the page after the header's and the pointer map's. Its
# one row ends the page: the token that was replaced, then the current one.
SCHEMA = "CREATE TABLE pairing (tokens BLOB NOT NULL); INSERT INTO pairing VALUES (zeroblob(64));"
_TOKEN_PAGE, _TOKEN_BYTES = 3, 32
_MARK = b"qport pairing..."

_WAL_HEADER = struct.Struct(">16x8s8x")
_FRAME_HEADER = struct.Struct(">II8s8x")
_FRAME_BYTES = _FRAME_HEADER.size + PAGE_BYTES
# On page 1: how often the file was changed, its size and free pages, and the format.
_FILE_HEADER = struct.Struct(">24xI12s20xI")


class _Frame(NamedTuple):
    number: int
    ends_commit: bool
    page: bytes


def new_token(connection: sqlite3.Connection) -> None:
    [[tokens]] = connection.execute("SELECT tokens FROM pairing")
    token = _sealed(_MARK + secrets.token_bytes(12))
    connection.execute("UPDATE pairing SET tokens = ?", [tokens[-_TOKEN_BYTES:] + token])


def has_foreign_wal(path: Path) -> bool:
    """Not for a file that this process has open: closing any copy of it drops its locks."""
    while True:
        start = _start_of(path)
        try:
            frames = list(_frames(beside(path, "-wal")))
        except FileNotFoundError:
            return False
        # Otherwise a running server has just moved its -wal into the file.
        if _start_of(path) == start:
            break
    if not frames:
        return False
    if len(start) < _FILE_HEADER.size:
        raise DamagedFile("it is cut short")
    endings = [frame.page[-2 * _TOKEN_BYTES :] for frame in frames if frame.number == _TOKEN_PAGE]
    named = b"".join(ending for ending in endings if _MARK in ending)
    if _FILE_HEADER.unpack_from(start)[2] == 1:
        return bool(named) or not _follows_format_1(path, start, frames)
    token = start[-_TOKEN_BYTES:]
    if token != _sealed(token[:-4]):
        raise DamagedFile("its pairing token does not match its checksum")
    return token not in named


def set_wal_aside(path: Path) -> None:
    stale = beside(path, "-wal").replace(beside(path, STALE_WAL))
    beside(path, "-shm").unlink(missing_ok=True)
    log.warning(
        "%s is served as it is. The -wal beside it was written for another copy of the table, and "
        "is now %s.",
        path,
        stale.name,
    )


def _follows_format_1(path: Path, start: bytes, frames: list[_Frame]) -> bool:
    """Format 1 has no token, so this goes by the file's header and the -wal's copies of it."""
    counter, pages, _ = header = _FILE_HEADER.unpack_from(start)
    copies = [_FILE_HEADER.unpack_from(frame.page) for frame in frames if frame.number == 1]
    if header in copies:
        return True
    # A backup counts as changed once, and can have been written to only after it was put here.
    if counter == 1 and _last_touched(path) > _last_touched(beside(path, "-wal")):
        return False
    if not copies:
        return True
    # After moving a -wal into the file, the server began the next with the header alone.
    begins_with_header = frames[0].number == 1 and frames[0].ends_commit
    return copies[0][0] - counter in (0, 1) and (copies[0][1] == pages or not begins_with_header)


def _frames(wal: Path) -> Iterator[_Frame]:
    """Yield the first frame, and those that hold the header's page or the token's."""
    with wal.open("rb") as file:
        if len(header := file.read(_WAL_HEADER.size)) < _WAL_HEADER.size:
            return
        [salt] = _WAL_HEADER.unpack(header)
        first = True
        while len(frame := file.read(_FRAME_BYTES)) == _FRAME_BYTES:
            number, pages_after_commit, frame_salt = _FRAME_HEADER.unpack_from(frame)
            if frame_salt != salt:
                return  # The rest is left over from before the -wal last started afresh.
            if first or number in (1, _TOKEN_PAGE):
                yield _Frame(number, pages_after_commit > 0, frame[_FRAME_HEADER.size :])
            first = False


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_TOKEN_PAGE * PAGE_BYTES)


def _last_touched(path: Path) -> int:
    status = path.stat()
    return max(status.st_mtime_ns, status.st_ctime_ns)


def _sealed(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(4)
