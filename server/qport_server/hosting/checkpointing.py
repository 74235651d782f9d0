"""Decides when a table gets a checkpoint by itself, and which one an evaluation has scored."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from time import monotonic, time

from qport_api.refusals import invalid
from qport_api.v1 import checkpoints_pb2 as pb
from qport_server.hosting import retention
from qport_server.hosting.checkpoints import Checkpoints, Moment
from qport_server.hosting.stored import StoredTable
from qport_server.hosting.turn import Turn
from qport_server.table.history import RunLabel
from qport_server.table.progress import finished_score
from qport_server.table.table import Table

# Automatic checkpoints take this share of the time at most, after a few in a row before new runs.
_TIME_SHARE = 0.02
_IN_A_ROW, _FREE_SECONDS = 4, 0.25
_SECONDS_A_BYTE = 1e-8
_REMEMBERED_RUNS = 10_000


@dataclass
class _Evaluation:
    """The streams of one run that are evaluating now, and where things stood before the first."""

    game: str
    checkpoint: pb.Checkpoint | None
    streams: int = 0
    # They play different games or checkpoints, which the run's episodes do not tell apart.
    mixed: bool = False
    moment: Moment | None = None
    score: float = 0.0
    episodes: int = 0


class Checkpointing:
    """The host and the streams tell it what happens. It is used only on the event loop."""

    def __init__(self, stored: StoredTable, turn: Turn, checkpoints: Checkpoints) -> None:
        self._stored, self._turn, self._checkpoints = stored, turn, checkpoints
        self._due = self._due_after(stored.table)
        # When the time that checkpoints have taken will have been earned.
        self._paid_at = self._last_at = monotonic()
        self._next_look = 0.0
        self._pending = 0
        self._runs: set[int] = set()
        self._evaluations: dict[int, _Evaluation] = {}

    def after_learning(self, table: Table) -> None:
        if table.generation.rows.item(0) != self._due.generation:
            self._due = self._due_after(table)
        elif (
            table.transitions >= self._due.transitions
            and not self._pending
            and self._has_earned_one(table)
        ):
            self._due = self._due_after(table)
            self._pending += 1
            self._checkpoints.start(self._take(pb.CHECKPOINT_KIND_INTERVAL))

    async def before_learning(self, run: RunLabel, *, unnamed_is_new: bool = False) -> None:
        """Pin the table as it stands if this run is new to it."""
        if run.id in self._runs and (run.id or not unnamed_is_new):
            return
        if len(self._runs) >= _REMEMBERED_RUNS:
            self._runs.clear()
        self._runs.add(run.id)
        owed = (self._paid_at - monotonic()) * _TIME_SHARE
        affordable = owed < _FREE_SECONDS + _IN_A_ROW * self._checkpoints.seconds
        if self._stored.table.transitions and affordable and self._pending < _IN_A_ROW:
            self._pending += 1
            await asyncio.shield(self._checkpoints.start(self._take(pb.CHECKPOINT_KIND_BEFORE_RUN)))

    @asynccontextmanager
    async def playing(
        self, run: RunLabel, word: str, *, alone: bool
    ) -> AsyncIterator[Table | None]:
        """Span a stream. Yield the checkpoint that it evaluates, if it names one."""
        if not run.evaluation:
            if word:
                raise invalid("A checkpoint learns nothing. Set evaluate, or name no checkpoint.")
            await self.before_learning(run, unnamed_is_new=alone)
            yield None
            return
        checkpoint, policy = await self._checkpoints.load(word) if word else (None, None)
        evaluation = self._evaluations.setdefault(run.id, _Evaluation(run.game, checkpoint))
        evaluation.mixed |= evaluation.game != run.game or evaluation.checkpoint is not checkpoint
        evaluation.streams += 1
        try:
            if evaluation.streams == 1:
                evaluation.moment, evaluation.score, evaluation.episodes = await self._standing(run)
            yield policy
        finally:
            evaluation.streams -= 1
            if not evaluation.streams:
                del self._evaluations[run.id]
                await asyncio.wait([self._checkpoints.start(self._credit(run, evaluation))])

    def _has_earned_one(self, table: Table) -> bool:
        if (now := monotonic()) < max(self._paid_at, self._next_look):
            return False
        # Ahead of its cost, since a table may have grown a lot since the last.
        foreseen = table.arrays.total_bytes() * _SECONDS_A_BYTE
        self._next_look = self._last_at + foreseen / _TIME_SHARE
        return now >= self._next_look

    async def _take(self, kind: pb.CheckpointKind.ValueType) -> "asyncio.Task[None] | None":
        """Once it is pinned, return the task that writes it."""
        writing = None
        try:
            writing = await self._checkpoints.begin(kind)
        finally:
            if writing:
                writing.add_done_callback(self._charge)
            else:
                self._pending -= 1
        return writing

    def _charge(self, _: object) -> None:
        self._pending -= 1
        cost = self._checkpoints.seconds / _TIME_SHARE
        self._last_at = monotonic()
        self._paid_at = max(self._paid_at, self._last_at) + cost

    async def _credit(self, run: RunLabel, before: _Evaluation) -> None:
        checkpoints = self._checkpoints
        moment, score, episodes = await self._standing(run)
        if before.mixed or not before.moment or before.moment.generation != moment.generation:
            return
        if (episodes := episodes - before.episodes) <= 0:
            return
        mean = (score - before.score) / episodes
        result = pb.Evaluation(game=run.game, episodes=episodes, mean_score=mean, time=time())
        checkpoint = before.checkpoint
        # The table's own score is one policy's only if nothing trained it meanwhile.
        if checkpoint is None and moment == before.moment:
            rival = pb.Checkpoint(evaluations=[result])
            if retention.best([rival, *await checkpoints.listed()], run.game) is rival:
                self._pending += 1
                if writing := await self._take(pb.CHECKPOINT_KIND_EVALUATED):
                    await writing
            checkpoint = checkpoints.twin_of(moment)
        if checkpoint is not None:
            await checkpoints.credit(checkpoint, result)

    async def _standing(self, run: RunLabel) -> tuple[Moment, float, int]:
        def look(table: Table) -> tuple[Moment, float, int]:
            return Moment.of(table), *finished_score(table, run)

        return await self._turn.take(lambda: self._stored.run(look), lambda: self._stored.behind)

    @staticmethod
    def _due_after(table: Table) -> Moment:
        return Moment.of(table)._replace(transitions=retention.next_due(table.transitions))
