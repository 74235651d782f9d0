"""The limits that whoever runs the server can move, each with a --max-... flag."""

import threading
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from weakref import WeakKeyDictionary

import psutil

# Where Linux says how much memory a container has, in version 2 of cgroups and in version 1.
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def _machine_megabytes() -> int:
    sizes = [int(psutil.virtual_memory().total)]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(path).read_text()))
    return min(sizes) // 2**20


class Memory:
    """Counts the memory of all tables against one limit. An owner that is gone holds none."""

    def __init__(self, megabytes: int) -> None:
        self._megabytes = megabytes
        self._held: WeakKeyDictionary[object, int] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def claim(self, owner: object, size: int) -> bool:
        """Let the owner hold this many bytes in all, if they fit."""
        if size <= self._held.get(owner, 0):
            return True
        with self._lock:
            others = sum(self._held.values()) - self._held.get(owner, 0)
            room = self._megabytes * 2**20 - others
            if size <= room:
                # A little ahead, so that a growing table seldom has to add all tables up.
                self._held[owner] = min(room, size + size // 64)
            return size <= room

    def hold(self, owner: object, size: int) -> None:
        """Count what is in memory already, whether or not it fits."""
        with self._lock:
            self._held[owner] = size

    def release(self, owner: object) -> None:
        self.hold(owner, 0)

    def shortage(self) -> str:
        return (
            f"This would take the server's tables past their limit of {self._megabytes:,} MB of "
            "memory in all. Delete a table, or raise the server's --max-memory-megabytes."
        )


def _limit(default: int, meaning: str) -> int:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True)
class Capacity:
    tables: int = _limit(1_000, "Tables in the data folder.")
    streams: int = _limit(10_000, "Streams open at once.")
    states: int = _limit(50_000_000, "States in a table.")
    table_megabytes: int = _limit(8_192, "Memory for a table's states, values and model.")
    # Half, since an array is held twice while it grows, and a table while it is exported.
    memory_megabytes: int = _limit(
        _machine_megabytes() // 2, "Memory for all tables. The default is half of the machine's."
    )
    clients: int = _limit(100_000, "Clients whose resends a table can recognise.")
    games: int = _limit(131_072, "Unfinished episodes in a stream, and in a table's other calls.")
    runs: int = _limit(1_000, "Runs whose episodes a table keeps.")
    kept_steps: int = _limit(1_000_000, "Steps that a table keeps: the last so many.")
    step_megabytes: int = _limit(8_192, "Disk for the kept steps of all tables.")
    checkpoint_megabytes: int = _limit(8_192, "Disk for the checkpoints of all tables.")

    @cached_property
    def memory(self) -> Memory:
        return Memory(self.memory_megabytes)
