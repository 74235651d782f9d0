"""TableService: lists, describes and deletes tables."""

from collections.abc import AsyncIterator

import numpy as np

from qport_api.columns import pack
from qport_api.v1 import learner_pb2, tables_pb2
from qport_server import counters, history
from qport_server.catalog import Catalog
from qport_server.history import RunHistory
from qport_server.services.routing import Context
from qport_server.table import Table


class TableService:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    async def list_tables(
        self, request: tables_pb2.ListTablesRequest, _: Context
    ) -> tables_pb2.ListTablesResponse:
        hosts = sorted(self._catalog.hosts.items())
        return tables_pb2.ListTablesResponse(tables=[_summary(host.table) for _, host in hosts])

    async def get_table(
        self, request: tables_pb2.GetTableRequest, _: Context
    ) -> tables_pb2.GetTableResponse:
        host = self._catalog[request.table]
        summary = await host.read(_summary)
        summary.features.extend(host.table.spec.features)
        summary.actions.extend(host.table.spec.actions)
        return tables_pb2.GetTableResponse(table=summary)

    async def list_episodes(
        self, request: tables_pb2.ListEpisodesRequest, _: Context
    ) -> AsyncIterator[bytes]:
        host = self._catalog[request.table]
        for run in await host.read(lambda table: table.history.runs()):
            yield await host.read(lambda _, run=run: _episodes(run))  # type: ignore[misc]

    async def delete_table(
        self, request: tables_pb2.DeleteTableRequest, _: Context
    ) -> tables_pb2.DeleteTableResponse:
        await self._catalog.delete(request.table)
        return tables_pb2.DeleteTableResponse()


def _summary(table: Table) -> tables_pb2.TableSummary:
    ended = table.counters[[counters.TERMINATED_EPISODES, counters.TRUNCATED_EPISODES]]
    return tables_pb2.TableSummary(
        name=table.name,
        settings=table.spec.settings,
        transitions=table.transitions,
        states=len(table.states),
        episodes=int(ended.sum()),
    )


def _episodes(run: RunHistory) -> bytes:
    rows = run.rows()
    count, abandoned = rows[:, history.EPISODES], rows[:, history.ABANDONED]
    scored = np.maximum(count - abandoned, 1)
    with np.errstate(invalid="ignore"):
        means = rows[:, history.COLUMNS :: 2] / rows[:, history.COLUMNS + 1 :: 2]
    label = tables_pb2.ListEpisodesResponse(
        run=learner_pb2.Run(id=run.label.id, game=run.label.game),
        evaluation=run.label.evaluation,
        figures=[
            learner_pb2.Figure(name=name, values=values)
            for name, values in zip(run.figures, means.T.tolist(), strict=True)
        ],
    )
    return label.SerializeToString() + pack(
        tables_pb2.ListEpisodesResponse,
        episodes=count,
        terminated=rows[:, history.TERMINATED],
        abandoned=abandoned,
        scores=rows[:, history.SCORE] / scored,
        steps=rows[:, history.STEPS] / scored,
        transitions=rows[:, history.TRANSITIONS] / count,
    )
