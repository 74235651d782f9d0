"""The data folder: one file for each table, and a lock that keeps a second server out."""

import hashlib
import stat
from pathlib import Path

from filelock import FileLock, Timeout

from qport_server.storage.disk import DRAFT, remove, sync_folder
from qport_server.storage.errors import FolderError

_SUFFIX = ".sqlite3"
_PATTERN = "[0-9a-f]" * 8 + "-*"


class DataFolder:
    """Names the files. Only the process that has claimed it may change them."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.access = self.path / "access"
        self._lock = FileLock(self.path / "server.lock", mode=0o600)

    def claim(self) -> None:
        """Create the folder if need be, make it private, and lock it until `release`."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            # A folder that holds other things too, such as /tmp, is not ours to close off.
            ours = {self.path / "server.lock", self.access, *self.path.glob(_PATTERN)}
            if ours.issuperset(self.path.iterdir()):
                self.path.chmod(stat.S_IMODE(self.path.stat().st_mode) & 0o700)
            self._lock.acquire(blocking=False)
            for path in self.path.glob(f"{_PATTERN}{_SUFFIX}*"):
                # Only what follows the last suffix, since a table's name may hold either word.
                if DRAFT in path.name.rpartition(_SUFFIX)[2]:
                    remove(path)
            sync_folder(self.path.parent)
        except Timeout:
            raise FolderError(
                f"Another server is using the data folder {self.path}. "
                "Stop it first, or pass another --data."
            ) from None
        except OSError as error:
            raise FolderError(
                f"The data folder {self.path} cannot be written to ({error.strerror}). "
                "Fix that, or pass another --data."
            ) from None

    def release(self) -> None:
        self._lock.release()

    @property
    def secured(self) -> bool:
        """Whether it has been served with TLS and a token, or is a backup of one that has."""
        return self.access.is_dir()

    def path_of(self, table: str) -> Path:
        return self.path / file_name(table)

    def tables(self) -> dict[str, Path]:
        return {table_name(path): path for path in sorted(self.path.glob(_PATTERN + _SUFFIX))}


def file_name(table: str) -> str:
    # The hash keeps "Maze" from "maze" where letter case is ignored, and "nul" from Windows.
    return f"{hashlib.sha256(table.encode()).hexdigest()[:8]}-{table}{_SUFFIX}"


def table_name(path: Path) -> str:
    return path.stem.partition("-")[2]
