"""Creates, opens and checks the SQLite files that hold tables."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePath

from qport_server.storage import blocks, change_log, pairing
from qport_server.storage.disk import beside, whole_file
from qport_server.storage.errors import DamagedFile, NewerFormat

FORMAT = 2
_APPLICATION_ID = int.from_bytes(b"qprt")
_SCHEMA = f"""
PRAGMA page_size = {pairing.PAGE_BYTES};
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
{pairing.SCHEMA}
{change_log.SCHEMA}
{blocks.SCHEMA}
"""


def connect(path: PurePath, mode: str) -> sqlite3.Connection:
    """Open a file that exists. `mode` is "mode=rw", "mode=ro" or "immutable=1"."""
    address = path.as_uri()
    if not address.startswith("file:///"):
        # SQLite takes no host in a URI, so a Windows share goes into its path.
        address = address.replace("file://", "file:////", 1)
    return sqlite3.connect(
        f"{address}?{mode}", uri=True, check_same_thread=False, isolation_level=None
    )


@contextmanager
def drafting(path: Path) -> Iterator[sqlite3.Connection]:
    """Yield an empty database, which then takes the path's place whole or not at all."""
    with whole_file(path) as draft, closing(connect(draft, "mode=rw")) as connection:
        connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;")
        yield connection


@contextmanager
def creating(path: Path) -> Iterator[sqlite3.Connection]:
    """Like `drafting`, within a transaction and with the tables of this format."""
    with drafting(path) as connection:
        connection.executescript(_SCHEMA + "BEGIN;")
        pairing.new_token(connection)
        yield connection
        connection.commit()


def open_unshared(path: Path, *, with_wal: bool) -> sqlite3.Connection:
    """Open a file that nobody writes to, for reading."""
    # Even a read-only connection creates -wal and -shm files, unless told that nobody writes.
    return connect(path, "mode=ro" if with_wal and beside(path, "-wal").exists() else "immutable=1")


def close_leaving_wal(connection: sqlite3.Connection, path: Path) -> None:
    """Close without moving the -wal into the file, as the last connection to close would."""
    # A reader cannot move it, and holds its lock even if it finds the file unreadable.
    with suppress(sqlite3.Error), closing(connect(path, "mode=ro")) as reader:
        with suppress(sqlite3.Error):
            reader.execute("PRAGMA user_version")
        connection.close()
    connection.close()


def check_length(path: Path) -> None:
    """SQLite reads the missing end of a last page as zeros. A -wal may yet supply it."""
    if path.stat().st_size % pairing.PAGE_BYTES and not beside(path, "-wal").exists():
        raise DamagedFile("it is cut short")


def checked_format(connection: sqlite3.Connection) -> int:
    """Return the format of a file whose log is sound."""
    [[application_id]] = connection.execute("PRAGMA application_id")
    [[found]] = connection.execute("PRAGMA user_version")
    if application_id != _APPLICATION_ID or found < 1:
        raise DamagedFile("it is not a qport table")
    if found > FORMAT:
        raise NewerFormat(found, FORMAT)
    schema = [sql for [sql] in connection.execute("SELECT sql FROM sqlite_master")]
    if len(schema) != (1 if found == 1 else 3) or any(f"{sql};" not in _SCHEMA for sql in schema):
        raise DamagedFile("its schema is not a qport table's")
    # Only the log, so that a start takes no longer for the steps that the file keeps.
    check_pages(connection, "quick_check(changes)")
    return int(found)


def check_pages(connection: sqlite3.Connection, pragma: str) -> None:
    [verdict], *_ = connection.execute(f"PRAGMA {pragma}")
    if verdict != "ok":
        raise DamagedFile(" ".join(str(verdict).split())[:200])
