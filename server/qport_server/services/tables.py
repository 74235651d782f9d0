"""TableService: lists, describes and deletes tables."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from weakref import WeakKeyDictionary

from qport_api.refusals import Refusal
from qport_api.v1 import tables_pb2 as pb
from qport_server.hosting.catalog import Catalog
from qport_server.hosting.writer import Host
from qport_server.inspection import diagnosis, episodes, importance, policy_map, states
from qport_server.inspection.scan import give_way
from qport_server.learners.network import NetworkLearner
from qport_server.learners.tabular import TabularLearner
from qport_server.services.calls import Call
from qport_server.table.history import RunHistory
from qport_server.table.progress import ended_episodes, recent_score
from qport_server.table.table import Table

_RUNS_AT_ONCE = 100
# How long a list of all tables waits, in all, for those that are busy.
_LISTING_SECONDS = 1.0


class TableService:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._last_scores = WeakKeyDictionary[Host, tuple[float, int]]()

    async def list_tables(self, request: pb.ListTablesRequest, _: Call) -> pb.ListTablesResponse:
        hosts = [host for _, host in sorted(self._catalog.hosts.items())]
        if not request.scores:
            return pb.ListTablesResponse(tables=map(_summary, hosts))
        reply = pb.ListTablesResponse()
        deadline = asyncio.get_running_loop().time() + _LISTING_SECONDS
        for host in hosts:
            with suppress(Refusal):  # It was deleted meanwhile.
                reply.tables.append(await self._summary_with_score(host, deadline))
            await asyncio.sleep(0)
        return reply

    async def get_table(self, request: pb.GetTableRequest, _: Call) -> pb.GetTableResponse:
        host = self._catalog[request.table]
        summary = await self._summary_with_score(host, deadline=None)
        summary.features.extend(host.table.spec.features)
        summary.actions.extend(host.table.spec.actions)
        return pb.GetTableResponse(table=summary)

    async def list_runs(self, request: pb.ListRunsRequest, _: Call) -> pb.ListRunsResponse:
        def job(runs: list[RunHistory], _: Table) -> None:
            reply.runs.extend(map(episodes.summarize_run, runs))

        host, reply = self._catalog[request.table], pb.ListRunsResponse()
        runs = await host.run(lambda table: table.history.runs())
        for start in range(0, len(runs), _RUNS_AT_ONCE):
            await host.run(partial(job, runs[start : start + _RUNS_AT_ONCE]))
            await give_way()
        return reply

    async def list_episodes(self, request: pb.ListEpisodesRequest, _: Call) -> AsyncIterator[bytes]:
        def job(run: RunHistory, _: Table) -> bytes:
            return episodes.pack_episodes(run)

        host, wanted = self._catalog[request.table], set(request.numbers)
        for run in await host.run(lambda table: table.history.runs()):
            if not wanted or run.number in wanted:
                yield await host.run(partial(job, run))

    async def list_states(self, request: pb.ListStatesRequest, _: Call) -> bytes:
        return await states.list_states(self._catalog[request.table], request)

    async def map_policy(self, request: pb.MapPolicyRequest, _: Call) -> bytes:
        return await policy_map.map_policy(self._catalog[request.table], request)

    async def weigh_features(
        self, request: pb.WeighFeaturesRequest, _: Call
    ) -> pb.WeighFeaturesResponse:
        return await importance.weigh_features(self._catalog[request.table])

    async def diagnose(self, request: pb.DiagnoseRequest, _: Call) -> pb.DiagnoseResponse:
        return await diagnosis.diagnose(self._catalog[request.table])

    async def delete_table(self, request: pb.DeleteTableRequest, _: Call) -> pb.DeleteTableResponse:
        await self._catalog.delete(request.table)
        return pb.DeleteTableResponse()

    async def _summary_with_score(self, host: Host, deadline: float | None) -> pb.TableSummary:
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                self._last_scores[host] = await host.run(recent_score)
        summary = _summary(host)
        summary.recent_score, summary.recent_episodes = self._last_scores.get(host, (0.0, 0))
        if isinstance(learner := host.table.learner, NetworkLearner):
            summary.td_error = learner.td_error
        return summary


def _summary(host: Host) -> pb.TableSummary:
    table = host.table
    clients = [
        pb.Client(
            id=hash(stream) % 2**32,
            peer=stream.peer,
            game=stream.game,
            evaluation=stream.evaluation,
            entries=stream.entries,
        )
        for stream in host.streams
    ]
    return pb.TableSummary(
        name=table.name,
        settings=table.spec.settings,
        transitions=table.transitions,
        states=len(table.learner.states) if isinstance(table.learner, TabularLearner) else 0,
        episodes=ended_episodes(table),
        kept_steps=len(table.kept_steps),
        clients=sorted(clients, key=lambda client: (client.peer, client.id)),
        preferences=table.learner.softmax,
    )
