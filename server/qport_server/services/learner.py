"""LearnerService: the calls that games make."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import grpc

from qport_api.columns import pack
from qport_api.refusals import REASON_KEY, Refusal
from qport_api.v1 import learner_pb2 as pb
from qport_api.v1.learner_pb2 import Reason
from qport_server.doors.grpc import Context
from qport_server.hosting.catalog import Catalog
from qport_server.hosting.writer import Host, OpenStream
from qport_server.steps.decode import read_run
from qport_server.steps.follow import Follower
from qport_server.steps.learn import teach, update
from qport_server.steps.play import PlayStream
from qport_server.steps.select import select_action
from qport_server.table import specs
from qport_server.table.history import RunLabel
from qport_server.table.table import Table


class LearnerService:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        # asyncio keeps only weak references to tasks.
        self.chores: set[asyncio.Task[None]] = set()

    async def open_table(self, request: pb.OpenTableRequest, _: Context) -> pb.OpenTableResponse:
        specs.check_request(request)
        created = False
        if request.table not in self._catalog.hosts and not request.must_exist:
            table = Table.new(specs.new_spec(request), self._catalog.capacity)
            created = await self._catalog.add(table)

        def join(table: Table) -> pb.OpenTableResponse:
            specs.check_joining(table.spec, request)
            return pb.OpenTableResponse(
                created=created,
                transitions=table.transitions,
                settings=table.spec.settings,
                client_id=table.stamps.register() if request.register_client else 0,
            )

        return await self._catalog[request.table].write(join)

    async def select_action(
        self, request: pb.SelectActionRequest, _: Context
    ) -> pb.SelectActionResponse:
        return await self._catalog[request.table].run(partial(select_action, request=request))

    async def update(self, request: pb.UpdateRequest, _: Context) -> pb.UpdateResponse:
        return await self._catalog[request.table].write(partial(update, request=request))

    async def play(
        self, requests: AsyncIterator[pb.PlayRequest], context: Context
    ) -> AsyncIterator[bytes]:
        if (request := await anext(requests, None)) is None:
            return
        host = self._catalog[request.table]
        playing = await host.run(partial(PlayStream, first=request))
        width = max(1, len(playing.table.spec.features))

        def step(request: pb.PlayRequest, _: Table) -> bytes:
            host.check_current(playing.table)
            return playing.step(request)

        try:
            with self._visiting(host, playing.run, context) as stream:
                while request is not None:
                    entries = len(request.features) // width or len(request.keys)
                    yield await host.write(partial(step, request), entries)
                    stream.requests += 1
                    stream.entries += entries
                    request = await anext(requests, None)
        finally:
            await asyncio.shield(self._start(_abandon(host, playing)))

    async def learn(
        self, requests: AsyncIterator[pb.LearnRequest], context: Context
    ) -> AsyncIterator[bytes]:
        if (request := await anext(requests, None)) is None:
            return
        host, run = self._catalog[request.table], read_run(request.run, request.evaluate)
        table = await host.run(lambda table: table)
        follower = Follower(table, greedy=run.evaluation) if request.follow else None

        def reply(_: Table) -> bytes:
            host.check_current(table)
            policy = pack(pb.LearnResponse, policy=follower.changes() if follower else None)
            return pb.LearnResponse(transitions=table.transitions).SerializeToString() + policy

        def step(request: pb.LearnRequest, _: Table) -> None:
            host.check_current(table)
            teach(table, request, run)

        try:
            with self._visiting(host, run, context) as stream:
                while request is not None:
                    await host.write(partial(step, request), len(request.actions))
                    yield await host.run(reply)
                    stream.requests += 1
                    stream.entries += len(request.actions)
                    request = await anext(requests, None)
        finally:
            if follower:
                follower.close()

    @contextmanager
    def _visiting(self, host: Host, run: RunLabel, context: Context) -> Iterator[OpenStream]:
        def end(refusal: Refusal) -> None:
            self._start(_abort(context, refusal))

        stream = OpenStream(context.peer(), run.game, run.evaluation, end)
        host.streams.add(stream)
        try:
            yield stream
        finally:
            host.streams.remove(stream)

    def _start(self, chore: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(chore)
        self.chores.add(task)
        task.add_done_callback(self.chores.discard)
        return task


async def _abandon(host: Host, playing: PlayStream) -> None:
    # The table may be deleted or its disk full, and there is nobody left to tell.
    with suppress(Refusal):
        await host.write(lambda table: playing.close() if table is playing.table else None)


async def _abort(context: Context, refusal: Refusal) -> None:
    """End a stream that is waiting for its client. gRPC's abort always raises."""
    with suppress(grpc.aio.BaseError):
        await context.abort(
            grpc.StatusCode[refusal.code],
            str(refusal),
            ((REASON_KEY, Reason.Name(refusal.reason)),),
        )
