"""Makes files and their names survive a power cut."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

DRAFT = "-draft"


def beside(path: Path, ending: str) -> Path:
    """Name a file that goes with this one, the way that SQLite names its -wal."""
    return path.with_name(path.name + ending)


def sync_file(path: Path) -> None:
    """Not for a database that this process has open: closing any copy of it drops its locks."""
    with path.open("r+b") as file:
        if sys.platform == "darwin":
            import fcntl

            # A plain fsync stops at the drive's cache there, but some file systems have no other.
            with suppress(OSError):
                fcntl.fcntl(file, fcntl.F_FULLFSYNC)
                return
        os.fsync(file.fileno())


def sync_folder(path: Path) -> None:
    # Windows cannot open a folder, and some file systems cannot sync one. SQLite too goes on.
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield an empty, private draft, which then takes the path's place whole or not at all."""
    draft = beside(path, DRAFT)
    try:
        draft.unlink(missing_ok=True)
        draft.touch(mode=0o600)
        yield draft
        sync_file(draft)
        draft.replace(path)
        sync_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def remove(path: Path) -> None:
    """Remove a file or a folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
