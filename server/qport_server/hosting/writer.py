"""Runs the jobs on one table, and holds each reply back until its change is stored."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from qport_api.refusals import Refusal, past_limit
from qport_server.hosting.pace import Pace
from qport_server.hosting.stored import StoredTable
from qport_server.hosting.turn import Turn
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
        self._gone: Refusal | None = None
        self._short_of_memory = False
        # What it does by itself, by name. asyncio keeps only weak references to tasks.
        self._chores: dict[str, asyncio.Task[None]] = {}

    @property
    def table(self) -> Table:
        """Replaced after a failure. Only its spec and counters may be read outside a job."""
        return self._stored.table

    async def run(self, job: Callable[[Table], Result], *, slow: bool = False) -> Result:
        """Run a job whose changes, if any, can wait for the next commit."""
        return await self._turn.take(lambda: self._run(job), lambda: slow or self._stored.behind)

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
            result = self._run(timed)
            if slow or len(self.streams) == 1:
                stored.commit()
            return result, stored.table, stored.jobs

        def timed(table: Table) -> Result:
            transitions, began = table.transitions, time.perf_counter()
            result = job(table)
            seconds = time.perf_counter() - began
            self._pace.note(seconds, entries, learned=table.transitions > transitions)
            return result

        result, table, number = await self._turn.take(
            work, lambda: slow or stored.behind or not self.file.ready
        )
        if not stored.holds(table, number):
            await self._share_commit(table, number)
        if table.owes_work:
            self.start_chore("catch up", self._catch_up)
        return result

    def check_current(self, table: Table) -> None:
        """Refuse to go on with a table that another has taken the place of."""
        self._stored.check_current(table)

    def weigh(self) -> None:
        """Count what the table has grown by against the server's memory."""
        arrays, memory = self.table.arrays, self.table.capacity.memory
        self._short_of_memory = not memory.claim(arrays, arrays.total_bytes())

    async def rest(self) -> None:
        """Close the table's file until the next commit."""
        await self._turn.take_in_thread(self.file.close)

    async def close(self, reason: Refusal, *, delete: bool = False) -> None:
        """Refuse every job that has not begun, and wait for the one that has."""
        self._gone = reason
        try:
            await self._turn.take_in_thread(self.file.delete if delete else self.file.close)
        except BaseException:
            self._gone = None
            raise
        self.table.capacity.memory.release(self.table.arrays)
        for stream in list(self.streams):
            stream.end(reason)

    def start_chore(self, name: str, chore: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Start it, unless one of that name is under way."""
        if name not in self._chores or self._chores[name].done():
            self._chores[name] = asyncio.create_task(chore())

    def _run(self, job: Callable[[Table], Result]) -> Result:
        if self._gone:
            raise self._gone
        return self._stored.run(job)

    async def _share_commit(self, table: Table, job: int) -> None:
        """Requests that arrived together all learn first, and then share one commit."""

        def commit() -> None:
            if not self._stored.holds(table, job):
                if self._gone:
                    raise self._gone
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
