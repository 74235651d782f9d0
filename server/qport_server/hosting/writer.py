"""Gives a table its one writer, and holds each reply back until the change is stored."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from qport_api.refusals import Refusal, past_limit
from qport_api.v1.learner_pb2 import REASON_CANNOT_STORE
from qport_server.hosting.malloc import return_freed_memory
from qport_server.storage.table_file import DamagedFile, TableFile
from qport_server.table.table import Table

Result = TypeVar("Result")
log = logging.getLogger(__name__)

# Work expected to take longer than this goes to a thread, so other tables are not kept waiting.
_QUICK_SECONDS = 0.002
_CHECKPOINT_BYTES = 16 * 2**20
_IDLE_SECONDS = 5


@dataclass(eq=False)
class OpenStream:
    """An open stream."""

    peer: str
    game: str
    evaluation: bool
    end: Callable[[Refusal], None]
    entries: int = 0
    requests: int = 0


class Host:
    def __init__(self, table: Table, file: TableFile) -> None:
        # Replaced after a failed write. Only its spec and counters may be read outside a job.
        self.table = table
        self.streams: set[OpenStream] = set()
        self._file = file
        self._turn = asyncio.Lock()
        self._gone: Refusal | None = None
        self._fault: Refusal | None = None
        self._ahead_of_disk = False
        self._seconds_per_entry = 1e-4
        self._last_write = 0.0
        self._checkpointing: asyncio.Task[None] | None = None
        self._catching_up: asyncio.Task[None] | None = None

    async def run(self, job: Callable[[Table], Result], *, slow: bool = False) -> Result:
        """Run a job that has the table to itself. A slow one runs in a thread."""
        if slow or self._ahead_of_disk or (self.table.owes_work and not self._turn.locked()):
            # Shielded, because the thread keeps its turn even if the caller is cancelled.
            return await asyncio.shield(self._in_thread(job))
        if self._turn.locked():
            async with self._turn:
                if not (self._ahead_of_disk or self.table.owes_work):
                    return self._run_now(job)
            return await asyncio.shield(self._in_thread(job))
        return self._run_now(job)

    async def write(self, job: Callable[[Table], Result], entries: int = 1) -> Result:
        """Run a job that changes the table, and return once the change is stored."""
        slow = entries * self._seconds_per_entry > _QUICK_SECONDS
        alone = slow or len(self.streams) == 1

        def work(table: Table) -> tuple[Table, Result]:
            began = time.perf_counter()
            result = job(table)
            if alone:
                self._save(table)
            self._seconds_per_entry = (time.perf_counter() - began) / max(entries, 1)
            return table, result

        table, result = await self.run(work, slow=slow)
        if not alone:
            # Requests that arrived together all learn first, and then share one commit.
            await asyncio.sleep(0)
            await self.run(lambda _: self._save(table))
        if table.owes_work and not self._catching_up:
            self._catching_up = asyncio.create_task(self._catch_up())
        return result

    def check_current(self, table: Table) -> None:
        """Refuse to go on with a table whose unsaved changes were thrown away."""
        if table is not self.table and self._fault:
            raise self._fault

    @property
    def needs_tending(self) -> bool:
        return self._file.logged_bytes > 0 or self._file.unsynced

    async def tend(self, syncing: Executor) -> None:
        """Get recent commits onto the disk itself, and keep the write-ahead log short."""
        file, now = self._file, time.monotonic()
        try:
            if file.unsynced:
                self._last_write = now
                await asyncio.get_running_loop().run_in_executor(syncing, file.sync)
            idle = now - self._last_write > _IDLE_SECONDS
            if file.logged_bytes > (0 if idle else _CHECKPOINT_BYTES) and not self._checkpointing:
                self._checkpointing = asyncio.create_task(self._checkpoint(shrink=idle))
        except FileNotFoundError:
            pass  # The table is being closed or deleted.
        except OSError as error:
            log.error("Could not sync %s: %s", file.path, error)

    async def close(self, reason: Refusal, *, delete: bool = False) -> None:
        async with self._turn:
            await asyncio.to_thread(self._file.delete if delete else self._file.close)
            self._gone = reason
        for stream in list(self.streams):
            stream.end(reason)

    async def _checkpoint(self, *, shrink: bool) -> None:
        try:
            await self.run(lambda _: self._file.checkpoint(shrink=shrink), slow=True)
            if shrink:
                await asyncio.to_thread(return_freed_memory)
        except (sqlite3.Error, Refusal) as error:
            # The log still holds everything, and the next write reports a disk that stays full.
            log.debug("Could not checkpoint %s: %s", self._file.path, error)
        finally:
            self._checkpointing = None

    async def _catch_up(self) -> None:
        self._catching_up = None
        with suppress(Refusal):
            await self.run(lambda _: None)

    async def _in_thread(self, job: Callable[[Table], Result]) -> Result:
        async with self._turn:
            return await asyncio.to_thread(self._run_now, job)

    def _run_now(self, job: Callable[[Table], Result]) -> Result:
        if self._gone:
            raise self._gone
        if self._ahead_of_disk:
            try:
                self.table = Table(self._file.load(), self.table.capacity)
            except (sqlite3.Error, DamagedFile) as error:
                raise disk_fault(self._file, error) from error
            self._ahead_of_disk = False
        try:
            if self.table.owes_work:
                self.table.catch_up()
            return job(self.table)
        except MemoryError as error:
            fault = past_limit("The server is out of memory. Delete a table, or give it more.")
            raise self._discard(fault) from error

    def _save(self, table: Table) -> None:
        self.check_current(table)
        try:
            self._file.save(table.arrays)
        except (sqlite3.Error, OSError) as error:
            raise self._discard(disk_fault(self._file, error)) from error

    def _discard(self, fault: Refusal) -> Refusal:
        """Have the next job start from what is stored, so that nothing refused is remembered."""
        log.error("%s", fault)
        self._ahead_of_disk, self._fault = True, fault
        return fault


def disk_fault(file: TableFile, cause: object) -> Refusal:
    return Refusal(
        REASON_CANNOT_STORE,
        f"The server could not store the change in {file.path.name} ({cause}), so nothing was "
        "learned. Free some space on its disk, or make it writable, then send the request again.",
    )
