"""The data folder: one file for each table, and a lock that keeps a second server out."""

import hashlib
import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

from filelock import FileLock, Timeout

_SUFFIX = ".sqlite3"
_PATTERN = "[0-9a-f]" * 8 + "-*"


class FolderError(Exception):
    pass


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._lock = FileLock(self.path / "server.lock", mode=0o600)

    def claim(self) -> None:
        """Create the folder if need be, make it private, and lock it until this process ends."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            # A folder that holds other things too, such as /tmp, is not ours to close off.
            ours = {self.path / "server.lock", *self.path.glob(_PATTERN)}
            if ours.issuperset(self.path.iterdir()):
                self.path.chmod(stat.S_IMODE(self.path.stat().st_mode) & 0o700)
            self._lock.acquire(blocking=False)
            for draft in self.path.glob(_PATTERN + ".draft"):
                draft.unlink()
        except Timeout:
            raise FolderError(
                f"Another server is using the data folder {self.path}. "
                "Stop it, or give this one another --data."
            ) from None
        except OSError as error:
            raise FolderError(
                f"The data folder {self.path} cannot be written to ({error.strerror}). "
                "Fix that, or pass another --data."
            ) from None

    def path_of(self, table: str) -> Path:
        # The hash keeps "Maze" from "maze" where letter case is ignored, and "nul" from Windows.
        return self.path / f"{hashlib.sha256(table.encode()).hexdigest()[:8]}-{table}{_SUFFIX}"

    def tables(self) -> dict[str, Path]:
        paths = sorted(self.path.glob(_PATTERN + _SUFFIX))
        return {path.stem.partition("-")[2]: path for path in paths}

    def back_up(self, target: Path) -> int:
        """Copy every table into a new folder, also while a server runs. Return how many."""
        if not (paths := self.tables().values()):
            raise FolderError(f"There are no tables in {self.path}. Pass the server's --data.")
        try:
            target.mkdir(mode=0o700, parents=True)
        except OSError as error:
            raise FolderError(
                f"Cannot create {target} ({error.strerror}). Name a new folder."
            ) from None
        failures = []
        for path in paths:
            try:
                _copy(path, target / path.name)
            except sqlite3.Error as error:
                (target / path.name).unlink(missing_ok=True)
                failures.append(f"{path.name} ({error})")
        if failures:
            raise FolderError(
                f"{len(paths) - len(failures)} of {len(paths)} tables are backed up in {target}, "
                f"but not {', '.join(failures)}. Check that file, and the room on the disk."
            )
        return len(paths)


def _copy(source: Path, target: Path) -> None:
    # Reading beside a server takes a -shm file, which a read-only folder has no room or need for.
    settled = not os.access(source.parent, os.W_OK) and not Path(f"{source}-wal").exists()
    address = f"{source.as_uri()}?{'immutable=1' if settled else 'mode=ro'}"
    with (
        closing(sqlite3.connect(address, uri=True)) as table,
        closing(sqlite3.connect(target)) as copy,
    ):
        table.backup(copy)
