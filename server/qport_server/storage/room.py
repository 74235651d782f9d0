"""Shares the disk and the open files among all of a server's tables."""

import shutil
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from qport_server.capacity import Capacity

# For the write-ahead logs of all tables together, and for one.
_ALL_WALS_BYTES, _ONE_WAL_BYTES = 512 * 2**20, 64 * 2**20
_LEAST_WAL_BYTES = 64 * 1024
_FILES_A_TABLE = 3
MOST_OPEN_FILES = 20_000


class Share:
    """A limit on disk that all tables share. Those that hold most give way first."""

    def __init__(self, megabytes: int) -> None:
        self._limit = megabytes * 2**20
        # The most that a table may hold for now.
        self.level = self._limit

    def divide(self, held: Collection[int], free_bytes: int) -> None:
        # Never more than a quarter of the room there is, which the tables themselves need more.
        left = min(self._limit, (free_bytes + sum(held)) // 4)
        sizes = sorted(held)
        for place, size in enumerate(sizes[:-1]):
            if size * (len(sizes) - place) > left:
                self.level = left // (len(sizes) - place)
                return
            left -= size
        self.level = left


class Room:
    """What each open table may take for now."""

    def __init__(self, folder: Path, capacity: Capacity) -> None:
        self.steps = Share(capacity.step_megabytes)
        self.checkpoints = Share(capacity.checkpoint_megabytes)
        self.open_tables: set[Path] = set()
        self.free_bytes = 0
        self.wal_bytes = _LEAST_WAL_BYTES
        self._folder = folder
        # The other half is for clients' connections.
        self._most_open = _open_file_limit() // 2 // _FILES_A_TABLE
        self.measure()

    @property
    def crowded(self) -> bool:
        """Whether more tables are open than should stay so."""
        return len(self.open_tables) > self._most_open

    @property
    def full(self) -> bool:
        return len(self.open_tables) >= self._most_open

    def measure(self) -> None:
        with suppress(OSError):
            self.free_bytes = shutil.disk_usage(self._folder).free
        # A log must leave room for its own contents to be moved into the table's file.
        share = min(_ALL_WALS_BYTES, self.free_bytes // 8) // max(1, len(self.open_tables))
        self.wal_bytes = max(_LEAST_WAL_BYTES, min(share, _ONE_WAL_BYTES))


def _open_file_limit() -> int:
    if sys.platform == "win32":
        return MOST_OPEN_FILES
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return MOST_OPEN_FILES if limit == resource.RLIM_INFINITY else limit
