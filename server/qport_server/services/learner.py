"""LearnerService: the calls that games make."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from functools import partial

from qport_api.refusals import Refusal, invalid
from qport_api.v1 import learner_pb2 as pb
from qport_server.hosting import retention
from qport_server.hosting.catalog import Catalog
from qport_server.hosting.writer import Host, OpenStream
from qport_server.services.calls import Call
from qport_server.steps.decode import read_run
from qport_server.steps.learn import LearnStream, teach, update
from qport_server.steps.play import PlayStream
from qport_server.steps.select import select_action
from qport_server.table import changes, specs
from qport_server.table.history import RunLabel
from qport_server.table.table import Table


class LearnerService:
    """Finds the table of each call, and has its host run the step."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    async def open_table(self, request: pb.OpenTableRequest, _: Call) -> pb.OpenTableResponse:
        specs.check_request(request)
        created = False
        if request.table not in self._catalog.hosts and not (
            request.must_exist or request.checkpoint
        ):
            spec = specs.new_spec(request)
            await self._catalog.warm_up(spec.settings.algorithm)
            created = await self._catalog.add(Table.new(spec, self._catalog.capacity))

        def join(table: Table) -> pb.OpenTableResponse:
            changes.check_joining(table.spec, request, len(table.kept_steps), self._catalog.hosts)
            return pb.OpenTableResponse(
                created=created,
                transitions=table.transitions,
                settings=table.spec.settings,
                client_id=table.stamps.register() if request.register_client else 0,
            )

        host = self._catalog[request.table]
        reply = await host.write(join)
        if request.checkpoint:
            listed = await host.checkpoints.listed()
            reply.transitions = retention.find(
                listed, request.checkpoint, request.table
            ).transitions
        return reply

    async def select_action(
        self, request: pb.SelectActionRequest, _: Call
    ) -> pb.SelectActionResponse:
        host = self._catalog[request.table]
        if not request.checkpoint:
            return await host.run(partial(select_action, request=request))
        if not request.greedy:
            raise invalid("A checkpoint does not explore. Set greedy, or name no checkpoint.")
        checkpoint = (await host.checkpoints.load(request.checkpoint))[1]
        return await host.run(lambda _: select_action(checkpoint, request))

    async def update(self, request: pb.UpdateRequest, _: Call) -> pb.UpdateResponse:
        host, run = self._catalog[request.table], read_run(request.run, evaluation=False)
        await host.checkpointing.before_learning(run)
        return await host.write(partial(update, request=request), 1, run)

    async def play(
        self, requests: AsyncIterator[pb.PlayRequest], call: Call
    ) -> AsyncIterator[bytes]:
        if (request := await anext(requests, None)) is None:
            return
        host, run = self._catalog[request.table], read_run(request.run, request.evaluate)
        width = max(1, len(host.table.spec.features))

        def step(request: pb.PlayRequest, table: Table) -> bytes:
            _keep_up(host, playing, table)
            return playing.step(request)

        async with _joined(host, run, request.checkpoint, call) as (stream, checkpoint):
            playing = await host.run(partial(PlayStream, first=request, checkpoint=checkpoint))
            try:
                while request is not None:
                    entries = len(request.features) // width or len(request.keys)
                    yield await host.write(partial(step, request), entries, run)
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

        async with _joined(host, run, request.checkpoint, call) as (stream, checkpoint):
            follows = request.follow
            learning = await host.run(partial(LearnStream, first=request, checkpoint=checkpoint))

            def step(request: pb.LearnRequest, table: Table) -> bytes | None:
                _keep_up(host, learning, table)
                teach(table, request, run)
                # A policy is sent only once it is stored, and a network's once it is trained.
                return None if follows else learning.reply()

            def reply(table: Table) -> bytes:
                _keep_up(host, learning, table)
                return learning.reply()

            with closing(learning):
                while request is not None:
                    done = await host.write(partial(step, request), len(request.actions), run)
                    yield await host.run(reply) if done is None else done
                    stream.requests += 1
                    stream.entries += len(request.actions)
                    request = await anext(requests, None)


@asynccontextmanager
async def _joined(
    host: Host, run: RunLabel, checkpoint: str, call: Call
) -> AsyncIterator[tuple[OpenStream, Table | None]]:
    """List a stream among its table's, and yield it with the checkpoint that it evaluates."""
    stream = OpenStream(call.peer(), run.game, run.evaluation, call.end)
    alone = all(other.evaluation for other in host.streams)
    host.streams.add(stream)
    try:
        async with host.checkpointing.playing(run, checkpoint, alone=alone) as policy:
            yield stream, policy
    finally:
        host.streams.remove(stream)


def _keep_up(host: Host, stream: PlayStream | LearnStream, table: Table) -> None:
    if table is not stream.table:
        host.check_current(stream.table)
        stream.move_to(table)


async def _abandon(host: Host, playing: PlayStream) -> None:
    def close(table: Table) -> None:
        _keep_up(host, playing, table)
        playing.close()

    job = host.write(close)
    recording = asyncio.ensure_future(job)
    # The call is cancelled when its client leaves, perhaps while this waits for the table.
    while not recording.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([recording])
    # The table may be deleted or its disk full, and there is nobody left to tell.
    with suppress(Refusal):
        recording.result()
