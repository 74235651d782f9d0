"""A table's checkpoints, in a folder beside its file.

N.sqlite3 is a table file that never changes. N.about describes it, is written after it and deleted
before it, so a checkpoint appears and goes whole.
"""

import logging
import zlib
from contextlib import closing
from pathlib import Path

from qport_api.v1.checkpoints_pb2 import Checkpoint
from qport_server.storage import database
from qport_server.storage.arrays import TrackedArrays
from qport_server.storage.change_log import ChangeLog
from qport_server.storage.disk import DRAFT, beside, remove, sync_folder, whole_file
from qport_server.storage.errors import DamagedFile, StorageError, explaining

log = logging.getLogger(__name__)

CHECKPOINTS = "-checkpoints"
# Marks the highest number if its checkpoint is gone, so that no number ever names another.
_DELETED = ".deleted"


class CheckpointFolder:
    """Every method raises StorageError."""

    def __init__(self, table_file: Path) -> None:
        self.path = beside(table_file, CHECKPOINTS)

    def numbers(self) -> list[int]:
        return _numbers(self.path, ".about")

    def next_number(self) -> int:
        return 1 + max([0, *self.numbers(), *_numbers(self.path, _DELETED)])

    def open(self) -> list[Checkpoint]:
        """Clear up after a crash, and return the checkpoints that are sound, oldest first."""
        numbers, found = self.numbers(), []
        unfinished = set(_numbers(self.path, ".sqlite3")).difference(numbers)
        with explaining():
            for leftover in *self.path.glob(f"*{DRAFT}"), *map(self.file_of, unfinished):
                leftover.unlink()
        for number in numbers:
            try:
                found.append(self.about(number))
            except StorageError as error:
                log.error("A checkpoint is left out (%s). %s", error, self.removal_advice(number))
        return found

    def file_of(self, number: int) -> Path:
        return self.path / f"{number}.sqlite3"

    def removal_advice(self, number: int) -> str:
        return f"Remove {self._about_file(number)} and {self.file_of(number).name} beside it."

    def about(self, number: int) -> Checkpoint:
        with explaining():
            stored = self._about_file(number).read_bytes()
        if stored[:4] != zlib.crc32(stored[4:]).to_bytes(4) or not stored[4:]:
            raise DamagedFile("its description does not match its checksum")
        return Checkpoint.FromString(stored[4:])

    def create(self) -> None:
        with explaining():
            if not self.path.is_dir():
                self.path.mkdir(mode=0o700)
                sync_folder(self.path.parent)

    def write(self, checkpoint: Checkpoint, arrays: TrackedArrays) -> None:
        """Store a new checkpoint, and fill in its size."""
        self.create()
        with explaining():
            with database.creating(path := self.file_of(checkpoint.number)) as connection:
                ChangeLog().write_whole(connection, arrays)
            checkpoint.bytes = path.stat().st_size
        self.describe(checkpoint)

    def describe(self, checkpoint: Checkpoint) -> None:
        about = checkpoint.SerializeToString()
        with explaining(), whole_file(self._about_file(checkpoint.number)) as draft:
            draft.write_bytes(zlib.crc32(about).to_bytes(4) + about)

    def read(self, number: int) -> tuple[TrackedArrays, int]:
        """Return a checkpoint's arrays, as bare words, and their format."""
        with explaining():
            database.check_length(path := self.file_of(number))
            with closing(database.open_unshared(path, with_wal=False)) as connection:
                found = database.checked_format(connection)
                return ChangeLog().replay(connection), found

    def retire(self, number: int) -> None:
        """Never give out this number, nor a lower one."""
        with explaining():
            older = list(self.path.glob(f"*{_DELETED}"))
            (self.path / f"{number}{_DELETED}").touch(mode=0o600)
            for marker in older:
                marker.unlink()

    def delete(self, number: int) -> None:
        with explaining():
            if number + 1 == self.next_number():
                self.retire(number)
            remove(self._about_file(number))
            remove(self.file_of(number))

    def _about_file(self, number: int) -> Path:
        return self.path / f"{number}.about"


def _numbers(folder: Path, suffix: str) -> list[int]:
    return sorted(int(path.stem) for path in folder.glob(f"*{suffix}") if path.stem.isdecimal())
