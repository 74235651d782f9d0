"""ListStates: the first few states that match, out of however many."""

import asyncio
from functools import partial

import numpy as np

from qport_api.columns import Floats, Ints, pack
from qport_api.refusals import invalid
from qport_api.snapshots import VALUES, VISITS
from qport_api.v1 import tables_pb2 as pb
from qport_server.hosting.writer import Host
from qport_server.inspection.sample import Sample
from qport_server.inspection.scan import Slice, check_features, scan
from qport_server.learners.keys import decode_keys
from qport_server.table.table import Table

_MOST_STATES = 10_000
_MOST_NUMBERS = 250_000


async def list_states(host: Host, request: pb.ListStatesRequest) -> bytes:
    spec = host.table.spec
    check_features(host.table, request.spans)
    if request.key_part and spec.features:
        raise invalid(
            f'Table "{spec.table}" names its states by features, so it has no keys to search. '
            "Filter by feature instead."
        )
    width = len(spec.features) + 2 * len(spec.actions)
    limit = min(request.limit, _MOST_STATES, _MOST_NUMBERS // width)
    if sample := await Sample.of(host):
        return await asyncio.to_thread(_list_sample, sample, request, limit)
    leaders = Leaders(request, limit)
    await scan(host, leaders.look)
    return await host.run(partial(_reply, leaders), slow=True)


class Leaders:
    """The states that come first among those seen so far. Of equals, the oldest."""

    def __init__(self, request: pb.ListStatesRequest, limit: int) -> None:
        self._request, self._limit = request, limit
        self._ranks: Floats = np.zeros(0)
        self.numbers: Ints = np.zeros(0, np.int64)
        self.matching = 0

    def look(self, states: Slice) -> None:
        states = states.within(self._request.spans)
        if part := self._request.key_part.encode():
            names = states.table.tabular.states.names(states.numbers)
            keys = names.view(f"S{8 * names.shape[1]}").ravel()
            states = states.only(np.strings.find(keys, part) >= 0)
        self.matching += len(states.numbers)
        ranks, numbers = _ranks(states, self._request.order), states.numbers
        if len(self.numbers) == self._limit:
            ahead = ranks < self._ranks.max(initial=-np.inf)
            ranks, numbers = ranks[ahead], numbers[ahead]
        ranks, numbers = np.append(self._ranks, ranks), np.append(self.numbers, numbers)
        first = np.argsort(ranks, kind="stable")[: self._limit]
        self._ranks, self.numbers = ranks[first], numbers[first]

    def still_in(self, table: Table) -> Ints:
        """A failed write or a rollback takes the newest states back."""
        return self.numbers[self.numbers <= len(table.tabular.states)]


def _ranks(states: Slice | Sample, order: int) -> Floats:
    if not order:
        return -states.visits()
    best = states.tried_values().max(axis=0)
    lowest_first = order == pb.STATE_ORDER_LOWEST_VALUE
    return np.where(np.isfinite(best), best if lowest_first else -best, np.inf)


def _list_sample(sample: Sample, request: pb.ListStatesRequest, limit: int) -> bytes:
    sample = sample.within(request.spans)
    _, firsts, counts = np.unique(sample.numbers, axis=0, return_index=True, return_counts=True)
    sample = sample.only(firsts[np.lexsort((firsts, -counts))])
    sample = sample.only(np.argsort(_ranks(sample, request.order), kind="stable")[:limit])
    return pb.ListStatesResponse(matching=len(firsts)).SerializeToString() + pack(
        pb.ListStatesResponse,
        features=sample.numbers,
        legal=sample.legal,
        values=sample.network.values(sample.numbers),
    )


def _reply(leaders: Leaders, table: Table) -> bytes:
    numbers = leaders.still_in(table)
    names, cells, keyed = (
        table.tabular.states.names(numbers),
        table.tabular.cells.rows,
        not table.spec.features,
    )
    head = pb.ListStatesResponse(
        matching=leaders.matching, keys=decode_keys(names) if keyed else None
    )
    return head.SerializeToString() + pack(
        pb.ListStatesResponse,
        bins=None if keyed else table.tabular.codec.bins(names),
        values=cells[numbers, VALUES],
        visits=cells[numbers, VISITS],
    )
