"""Runs the jobs on one table, and holds each reply back until its change is stored."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from qport_api.refusals import Refusal, past_limit
from qport_server.hosting.checkpointing import Checkpointing
from qport_server.hosting.checkpoints import Checkpoints
from qport_server.hosting.pace import Pace
from qport_server.hosting.stored import StoredTable
from qport_server.hosting.thinning import Thinning
from qport_server.hosting.turn import Turn
from qport_server.storage.errors import StorageError
from qport_server.storage.table_file import TableFile
from qport_server.table.history import RunLabel
from qport_server.table.table import Table

Result = TypeVar("Result")


@dataclass(eq=False)
class OpenStream:
    peer: str
    game: str
    evaluation: bool
    end: Callable[[Refusal], None]
    entries: int = 0
    requests: int = 0


class Host:
    """The only way to a hosted table. A job is a plain function that has the table to itself."""

    def __init__(self, table: Table, file: TableFile) -> None:
        self.file = file
        self.streams: set[OpenStream] = set()
        self._stored = StoredTable(table, file)
        self._turn = Turn()
        self._pace = Pace(table.spec)
        self._thinning = Thinning()
        self.checkpoints = Checkpoints(self._stored, self._turn)
        self.checkpointing = Checkpointing(self._stored, self._turn, self.checkpoints)
        self._short_of_memory = False
        # What it does by itself, by name. asyncio keeps only weak references to tasks.
        self._chores: dict[str, asyncio.Task[None]] = {}

    @property
    def table(self) -> Table:
        """Replaced after a failure. Outside a job, read only its spec and single numbers."""
        return self._stored.table

    async def run(self, job: Callable[[Table], Result], *, slow: bool = False) -> Result:
        """Run a job whose changes, if any, can wait for the next commit."""
        stored = self._stored
        return await self._turn.take(lambda: stored.run(job), lambda: slow or stored.behind)

    async def with_file(self, job: Callable[[StoredTable], Result]) -> Result:
        """Run a job on the table's file, in a thread."""
        stored = self._stored

        def work() -> Result:
            if stored.closed:
                raise stored.closed
            return job(stored)

        return await self._turn.take_in_thread(work)

    async def write(
        self, job: Callable[[Table], Result], entries: int = 0, run: RunLabel | None = None
    ) -> Result:
        """Run a job, and return once its change is stored. It plays `entries` entries of `run`."""
        stored, learns = self._stored, run is not None and not run.evaluation
        slow = self._pace.is_slow(entries, learns=learns)

        def work() -> tuple[Result, Table, int]:
            if not self.file.ready:
                stored.notice_replacement()
            if learns and self._short_of_memory:
                self._check_memory()
            result = stored.run(partial(self._metered, job, entries))
            if slow or len(self.streams) == 1:  # Otherwise it may share its commit with others.
                stored.commit()
            return result, stored.table, stored.jobs

        result, table, number = await self._turn.take(
            work, lambda: slow or stored.behind or not self.file.ready
        )
        if not stored.holds(table, number):
            await self._share_commit(table, number)
        if learns:
            self.checkpointing.after_learning(table)
        if table.owes_work:
            self.start_chore("catch up", self._catch_up)
        return result

    def check_current(self, table: Table) -> None:
        """Refuse to go on with a table that has gone back to what was stored."""
        self._stored.check_current(table)

    def weigh(self) -> None:
        """Count what the table has grown by against the server's memory."""
        arrays, memory = self.table.arrays, self.table.capacity.memory
        self._short_of_memory = not memory.claim(arrays, arrays.total_bytes())

    async def rest(self) -> None:
        """Give back the file's unused space, and close it until the next commit."""
        await self.checkpoints.finish()
        stored = self._stored
        jobs = stored.jobs
        with suppress(Refusal, StorageError):  # It stays as large as it is.
            while stored.jobs == jobs and await self.with_file(_shrink):
                pass
        await self._turn.take_in_thread(self.file.close)

    async def close(self, reason: Refusal, *, delete: bool = False) -> None:
        """Refuse every job that has not begun, and wait for the one that has."""
        if not delete:
            await self.checkpoints.finish()
        self._stored.closed = reason
        try:
            await self.checkpoints.finish()
            await self._turn.take_in_thread(self.file.delete if delete else self.file.close)
        except BaseException:
            self._stored.closed = None
            raise
        self.table.capacity.memory.release(self.table.arrays)
        for stream in list(self.streams):
            stream.end(reason)

    def start_chore(self, name: str, chore: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Start it, unless one of that name is under way."""
        if name not in self._chores or self._chores[name].done():
            self._chores[name] = asyncio.create_task(chore())

    def _metered(self, job: Callable[[Table], Result], entries: int, table: Table) -> Result:
        """Tell the table whether to keep the job's steps, and note its steps and its time."""
        kept = table.kept_steps
        kept.paused, kept.most_bytes = self._thinning.pauses(), self.file.room.steps.level
        before, began = table.transitions, time.perf_counter()
        result = job(table)
        steps = table.transitions - before
        self._pace.note(time.perf_counter() - began, entries, learned=steps > 0)
        self._thinning.spend(steps, kept.row_bytes)
        return result

    async def _share_commit(self, table: Table, job: int) -> None:
        """Requests that arrived together all learn first, and then share one commit."""

        def commit() -> None:
            if not self._stored.holds(table, job):
                self.check_current(table)
                self._stored.commit()

        await asyncio.sleep(0)
        if not self._stored.holds(table, job):
            await self._turn.take(commit, lambda: not self.file.ready)

    async def _catch_up(self) -> None:
        with suppress(Refusal):  # The next request meets it too.
            while self.table.owes_work:
                await self.run(lambda _: None)

    def _check_memory(self) -> None:
        self.weigh()
        if self._short_of_memory:
            raise past_limit(self.table.capacity.memory.shortage())


def _shrink(stored: StoredTable) -> bool:
    return stored.file.shrink(stored.table.arrays)
