"""SnapshotService: exports, imports, copies and relearns tables."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from qport_api.columns import pack
from qport_api.refusals import Refusal, invalid, past_limit
from qport_api.v1 import snapshots_pb2 as pb
from qport_api.v1.learner_pb2 import REASON_TABLE_EXISTS
from qport_server.hosting.catalog import Catalog
from qport_server.hosting.step_reader import StepReader
from qport_server.learners import LEARNERS
from qport_server.services.calls import Call
from qport_server.snapshots import import_
from qport_server.snapshots.export import Snapshot
from qport_server.snapshots.relearn import Relearning
from qport_server.table.table import Table

_SNAPSHOTS = 8


class SnapshotService:
    """A new table is built off to the side, and added only once it is whole."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._places = asyncio.Semaphore(_SNAPSHOTS)

    async def export_table(
        self, request: pb.ExportTableRequest, _: Call
    ) -> AsyncIterator[pb.ExportTableResponse | bytes]:
        async with self._place():
            take = partial(Snapshot, states_only=request.states_only)
            host = self._catalog[request.table]
            if request.checkpoint:
                loaded = await host.checkpoints.load(request.checkpoint)
                snapshot = await asyncio.to_thread(take, loaded[1])
            else:
                snapshot = await host.run(take, slow=True)
            yield pb.ExportTableResponse(part=pb.SnapshotPart(head=snapshot.head))
            for part in snapshot.parts():
                yield pack(pb.ExportTableResponse, part=part)

    async def import_table(
        self, requests: AsyncIterator[pb.ImportTableRequest], _: Call
    ) -> pb.ImportTableResponse:
        request = await anext(requests, pb.ImportTableRequest())
        if not request.part.HasField("head"):
            raise invalid("The snapshot does not start with its head. Send that first.")
        head = request.part.head
        self._check_free(head.table)
        if head.settings.algorithm in LEARNERS:
            await self._catalog.warm_up(head.settings.algorithm)
        async with self._place():
            builder = import_.Builder(head, self._catalog.capacity)
            builder.check_fits(head)
            while not request.last:
                if (following := await anext(requests, None)) is None:
                    raise invalid("The snapshot stops short. Set `last` on its final request.")
                request = following
                await asyncio.to_thread(builder.add, request.part)
            await self._add(await asyncio.to_thread(builder.finish))
        return pb.ImportTableResponse()

    async def copy_table(self, request: pb.CopyTableRequest, _: Call) -> pb.CopyTableResponse:
        host, capacity = self._catalog[request.table], self._catalog.capacity
        self._check_free(request.new_table)
        async with self._place():
            kept, snapshot = await StepReader.of(host), await host.run(Snapshot, slow=True)
            copy = await asyncio.to_thread(import_.copy, snapshot, request, capacity)
            async for transitions in kept.in_order():
                await asyncio.to_thread(copy.kept_steps.add, transitions)
            await self._add(copy)
        return pb.CopyTableResponse()

    async def relearn_table(
        self, request: pb.RelearnTableRequest, _: Call
    ) -> AsyncIterator[pb.RelearnTableResponse]:
        host = self._catalog[request.table]
        self._check_free(request.new_table)
        async with self._place():
            relearning = Relearning(host.table.spec, request, self._catalog.capacity)
            kept, table = await StepReader.of(host), relearning.table
            if not kept.total:
                raise invalid(
                    f'Table "{request.table}" has kept no steps: one that was imported, or made by '
                    "an earlier qport, has only those played since. Train it, or use `qport copy`."
                )
            await self._catalog.warm_up(table.spec.settings.algorithm)
            async for transitions in kept.in_order():
                await asyncio.to_thread(relearning.teach, transitions)
                done = table.transitions / kept.total / 2
                yield pb.RelearnTableResponse(steps=table.transitions, done=done)
            rehearsal = relearning.rehearse()
            while share := await asyncio.to_thread(next, rehearsal, None):
                yield pb.RelearnTableResponse(steps=table.transitions, done=(1 + share) / 2)
            await self._add(table)
            yield pb.RelearnTableResponse(steps=table.transitions, done=1)

    @asynccontextmanager
    async def _place(self) -> AsyncIterator[None]:
        """Bound the memory that snapshots hold."""
        if self._places.locked():
            raise past_limit(
                f"The server is busy with {_SNAPSHOTS} exports, imports, copies and relearnings, "
                "which is its limit. Try again when one has ended."
            )
        async with self._places:
            yield

    async def _add(self, table: Table) -> None:
        if not await self._catalog.add(table):
            raise _taken(table.name)

    def _check_free(self, name: str) -> None:
        if name in self._catalog.hosts:
            raise _taken(name)


def _taken(name: str) -> Refusal:
    return Refusal(
        REASON_TABLE_EXISTS,
        f'Table "{name}" exists, and was left as it is. Give the new table another name, or first '
        f"run `qport delete {name}`.",
    )
