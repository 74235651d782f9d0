"""Makes, loads and restores one table's checkpoints.

A checkpoint is pinned on the table's turn, as a read transaction on its file. It is then read and
written in a thread, while games play on.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, closing
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from qport_api.refusals import Refusal, past_limit
from qport_api.v1 import checkpoints_pb2 as pb
from qport_api.v1 import learner_pb2
from qport_server.hosting import retention
from qport_server.hosting.stored import StoredTable
from qport_server.hosting.turn import Turn
from qport_server.storage.arrays import TrackedArrays
from qport_server.storage.checkpoint_files import CheckpointFolder
from qport_server.storage.errors import DamagedFile, StorageError
from qport_server.storage.pin import Pin
from qport_server.table.migrations import migrate
from qport_server.table.progress import ended_episodes, recent_score
from qport_server.table.rollback import rolled_back
from qport_server.table.table import Table

Result = TypeVar("Result")
log = logging.getLogger(__name__)

_MOST_SAVED = 1_000
_LOADED_SECONDS = 5


class Moment(NamedTuple):
    """Stays the same for as long as a table's policy does."""

    generation: int
    transitions: int

    @classmethod
    def of(cls, table: Table) -> "Moment":
        return cls(table.generation.rows.item(0), table.transitions)


class Checkpoints:
    """Its changes are made one at a time, in the order that they were asked for."""

    def __init__(self, stored: StoredTable, turn: Turn) -> None:
        self._stored, self._turn = stored, turn
        self._table_name, self._share = stored.table.name, stored.file.room.checkpoints
        self._folder = CheckpointFolder(stored.file.path)
        self._all = self._folder.open()
        self._lock = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._loaded: WeakValueDictionary[int, Table] = WeakValueDictionary()
        # The checkpoint that the table was last seen to equal. It may still be being written.
        self._twin: tuple[Moment, pb.Checkpoint] | None = None
        if self._all and _progress(self._all[-1]) == _progress(_describe(stored.table)):
            self._twin = Moment.of(stored.table), self._all[-1]
        # The processor time that the last checkpoint took.
        self.seconds = 0.0

    @property
    def disk_bytes(self) -> int:
        return sum(checkpoint.bytes for checkpoint in self._all)

    async def listed(self) -> list[pb.Checkpoint]:
        async with self._alone():
            return list(self._all)

    async def save(self, name: str) -> pb.Checkpoint:
        """Keep the table as it stands, for good."""
        async with self._alone():
            if name:
                retention.check_name(self._all, name, self._table_name)
            saved = [one for one in self._all if one.kind == pb.CHECKPOINT_KIND_SAVED]
            if len(saved) >= _MOST_SAVED or not self._fits():
                raise past_limit(
                    f'Table "{self._table_name}" has no room for another checkpoint. It may save '
                    f"{_MOST_SAVED:,}, within {self._share.level // 2**20:,} MB. Delete one, free "
                    "some disk, or raise the server's --max-checkpoint-megabytes."
                )
            checkpoint, pin = await self._turn.take_in_thread(self._pin)
            checkpoint.kind, checkpoint.name = pb.CHECKPOINT_KIND_SAVED, name
            await self._write(checkpoint, pin)
            return checkpoint

    async def begin(self, kind: pb.CheckpointKind.ValueType) -> "asyncio.Task[None] | None":
        """Pin an automatic checkpoint, unless one has this moment. Return the task to write it."""

        def pin_if_new() -> tuple[pb.Checkpoint, Pin] | None:
            table = self._stored.settle()
            return None if self.twin_of(Moment.of(table)) or not self._fits() else self._pin()

        async def write(checkpoint: pb.Checkpoint, pin: Pin) -> None:
            checkpoint.kind = kind
            with closing(pin):
                async with self._quietly(), self._alone():
                    await self._write(checkpoint, pin)

        async with self._quietly():
            if pinned := await self._turn.take_in_thread(pin_if_new):
                return self.start(write(*pinned))
        return None

    def twin_of(self, moment: Moment) -> pb.Checkpoint | None:
        return self._twin[1] if self._twin and self._twin[0] == moment else None

    async def load(self, word: str) -> tuple[pb.Checkpoint, Table]:
        """Return a checkpoint as a table, to be read only. It is not dropped while that lives."""
        async with self._alone():
            checkpoint = retention.find(self._all, word, self._table_name)
            if (table := self._loaded.get(checkpoint.number)) is None:
                table = await asyncio.to_thread(self._open, checkpoint)
                self._loaded[checkpoint.number] = table
        # Held a while, for a client that asks one question at a time.
        asyncio.get_running_loop().call_later(_LOADED_SECONDS, lambda _: None, table)
        return checkpoint, table

    async def roll_back(self, word: str) -> pb.RollBackResponse:
        def swap(checkpoint: pb.Checkpoint, arrays: TrackedArrays) -> pb.Checkpoint:
            present = self._stored.settle()
            table = rolled_back(present, arrays)
            undo = _describe(present)
            undo.kind, undo.number = pb.CHECKPOINT_KIND_BEFORE_ROLLBACK, self._folder.next_number()
            self._inherit_evaluations(undo, Moment.of(present))
            self._folder.write(undo, present.arrays)
            try:
                self._stored.replace(table)
            except BaseException:
                self._folder.delete(undo.number)
                raise
            self._twin = Moment.of(table), checkpoint
            return undo

        async with self._alone():
            checkpoint = retention.find(self._all, word, self._table_name)
            arrays = await asyncio.to_thread(self._read, checkpoint)
            undo = await self._turn.take_in_thread(lambda: swap(checkpoint, arrays))
            self._all.append(undo)
            await self._drop_surplus(self._share.level)
            return pb.RollBackResponse(restored=checkpoint, undo=undo)

    async def delete(self, word: str) -> None:
        async with self._alone():
            await self._drop(retention.find(self._all, word, self._table_name))

    async def credit(self, checkpoint: pb.Checkpoint, evaluation: pb.Evaluation) -> None:
        async with self._quietly(), self._alone():
            if checkpoint in self._all:
                retention.add_evaluation(checkpoint, evaluation)
                await asyncio.to_thread(self._folder.describe, checkpoint)

    async def trim(self, most_bytes: int) -> None:
        async with self._quietly(), self._alone():
            await self._drop_surplus(most_bytes)

    def start(self, work: Coroutine[Any, Any, Result]) -> "asyncio.Task[Result]":
        """Run it to its end, whatever becomes of the caller."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    async def finish(self) -> None:
        """Wait until nothing is being written."""
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _forget(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        if not task.cancelled() and not isinstance(error := task.exception(), Refusal | None):
            log.error('A checkpoint of "%s" failed.', self._table_name, exc_info=error)

    def _pin(self) -> tuple[pb.Checkpoint, Pin]:
        table = self._stored.settle()
        checkpoint, pin = _describe(table), self._stored.file.pin(table.arrays)
        self._inherit_evaluations(checkpoint, Moment.of(table))
        self._twin = Moment.of(table), checkpoint
        return checkpoint, pin

    def _inherit_evaluations(self, checkpoint: pb.Checkpoint, moment: Moment) -> None:
        if twin := self.twin_of(moment):
            checkpoint.evaluations.extend(twin.evaluations)

    async def _write(self, checkpoint: pb.Checkpoint, pin: Pin) -> None:
        def write() -> None:
            began = time.thread_time()
            with closing(pin):
                arrays = pin.read()
            checkpoint.number = self._folder.next_number()
            self._folder.write(checkpoint, arrays)
            self.seconds = time.thread_time() - began

        try:
            await asyncio.to_thread(write)
        except BaseException:
            self._twin = None
            raise
        self._all.append(checkpoint)
        await self._drop_surplus(self._share.level)

    def _fits(self) -> bool:
        """Whether there is room for one more, once all that may go have gone."""
        loose = sum(one.bytes for one in retention.droppable(self._all, ()))
        return (
            self.disk_bytes - loose + self._stored.table.arrays.total_bytes() <= self._share.level
        )

    async def _drop_surplus(self, most_bytes: int) -> None:
        while checkpoint := retention.next_to_drop(self._all, list(self._loaded), most_bytes):
            await self._drop(checkpoint)

    async def _drop(self, checkpoint: pb.Checkpoint) -> None:
        await asyncio.to_thread(self._folder.delete, checkpoint.number)
        self._all.remove(checkpoint)
        self._loaded.pop(checkpoint.number, None)
        if self._twin and self._twin[1] is checkpoint:
            self._twin = None

    def _read(self, checkpoint: pb.Checkpoint) -> TrackedArrays:
        present = self._stored.table
        arrays, stored_format = self._folder.read(checkpoint.number)
        migrate(arrays, stored_format)
        if not present.capacity.memory.claim(arrays, arrays.total_bytes()):
            raise past_limit(present.capacity.memory.shortage())
        spec = arrays.by_name.get("spec")
        if (
            spec is None
            or learner_pb2.OpenTableRequest.FromString(spec.read_bytes()) != present.spec
        ):
            raise DamagedFile("it is of another table")
        return arrays

    def _open(self, checkpoint: pb.Checkpoint) -> Table:
        table = Table(self._read(checkpoint), self._stored.table.capacity)
        table.catch_up()
        return table

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[None]:
        async with self._lock:
            if self._stored.closed:
                raise self._stored.closed
            try:
                yield
            except StorageError as error:
                raise self._refusal(error) from error

    @asynccontextmanager
    async def _quietly(self) -> AsyncIterator[None]:
        """For what nobody asked for. The next write tells a client of whatever is wrong."""
        try:
            yield
        except (Refusal, StorageError) as error:
            if not self._stored.closed:
                log.warning('Could not keep a checkpoint of "%s": %s', self._table_name, error)

    def _refusal(self, error: StorageError) -> Refusal:
        if isinstance(error, DamagedFile):
            return Refusal(
                learner_pb2.REASON_TABLE_DAMAGED,
                f"The checkpoint's file in {self._folder.path} is damaged ({error}). Nothing was "
                "changed. Use another checkpoint.",
            )
        return Refusal(
            learner_pb2.REASON_CANNOT_STORE,
            f'The server could not use the checkpoints of table "{self._table_name}" ({error}). '
            f"Nothing was changed. {error.advice}",
        )


def _describe(table: Table) -> pb.Checkpoint:
    score, episodes = recent_score(table)
    return pb.Checkpoint(
        time=time.time(),
        generation=Moment.of(table).generation,
        transitions=table.transitions,
        episodes=ended_episodes(table),
        recent_score=score,
        recent_episodes=episodes,
    )


def _progress(checkpoint: pb.Checkpoint) -> tuple[float, ...]:
    return (
        checkpoint.generation,
        checkpoint.transitions,
        checkpoint.episodes,
        checkpoint.recent_score,
    )
