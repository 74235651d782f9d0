"""LearnerService: the calls that games make."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from qport_api.columns import pack
from qport_api.refusals import Refusal
from qport_api.v1 import learner_pb2 as pb
from qport_server.hosting.catalog import Catalog
from qport_server.hosting.writer import Host, OpenStream
from qport_server.services.calls import Call
from qport_server.steps.decode import read_run
from qport_server.steps.follow import follow
from qport_server.steps.learn import teach, update
from qport_server.steps.play import PlayStream
from qport_server.steps.select import select_action
from qport_server.table import specs
from qport_server.table.history import RunLabel
from qport_server.table.table import Table


class LearnerService:
    """Finds the table of each call, and has its host run the step."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    async def open_table(self, request: pb.OpenTableRequest, _: Call) -> pb.OpenTableResponse:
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
        self, request: pb.SelectActionRequest, _: Call
    ) -> pb.SelectActionResponse:
        return await self._catalog[request.table].run(partial(select_action, request=request))

    async def update(self, request: pb.UpdateRequest, _: Call) -> pb.UpdateResponse:
        host, run = self._catalog[request.table], read_run(request.run, evaluation=False)
        return await host.write(partial(update, request=request), 1, run)

    async def play(
        self, requests: AsyncIterator[pb.PlayRequest], call: Call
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
            with _listed(host, playing.run, call) as stream:
                while request is not None:
                    entries = len(request.features) // width or len(request.keys)
                    yield await host.write(partial(step, request), entries, playing.run)
                    stream.requests += 1
                    stream.entries += entries
                    request = await anext(requests, None)
        finally:
            await _abandon(host, playing)

    async def learn(
        self, requests: AsyncIterator[pb.LearnRequest], call: Call
    ) -> AsyncIterator[bytes]:
        if (request := await anext(requests, None)) is None:
            return
        host, run = self._catalog[request.table], read_run(request.run, request.evaluate)
        table = await host.run(lambda table: table)
        follower = follow(table, greedy=run.evaluation) if request.follow else None

        def reply(_: Table) -> bytes:
            host.check_current(table)
            policy = pack(pb.LearnResponse, policy=follower.changes() if follower else None)
            return pb.LearnResponse(transitions=table.transitions).SerializeToString() + policy

        def step(request: pb.LearnRequest, _: Table) -> None:
            host.check_current(table)
            teach(table, request, run)

        try:
            with _listed(host, run, call) as stream:
                while request is not None:
                    await host.write(partial(step, request), len(request.actions), run)
                    yield await host.run(reply)
                    stream.requests += 1
                    stream.entries += len(request.actions)
                    request = await anext(requests, None)
        finally:
            if follower:
                follower.close()


@contextmanager
def _listed(host: Host, run: RunLabel, call: Call) -> Iterator[OpenStream]:
    stream = OpenStream(call.peer(), run.game, run.evaluation, call.end)
    host.streams.add(stream)
    try:
        yield stream
    finally:
        host.streams.remove(stream)


async def _abandon(host: Host, playing: PlayStream) -> None:
    job = host.write(lambda table: playing.close() if table is playing.table else None)
    recording = asyncio.ensure_future(job)
    # The call is cancelled when its client leaves, perhaps while this waits for the table.
    while not recording.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([recording])
    # The table may be deleted or its disk full, and there is nobody left to tell.
    with suppress(Refusal):
        recording.result()
