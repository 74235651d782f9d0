"""ListStates: the first few states that match, out of however many."""

from functools import partial

import numpy as np

from qport_api.columns import Floats, Ints, pack
from qport_api.refusals import invalid
from qport_api.v1 import tables_pb2 as pb
from qport_server.hosting.writer import Host
from qport_server.inspection.scan import Slice, check_features, scan
from qport_server.learners.keys import decode_keys
from qport_server.learners.loop import VALUES, VISITS
from qport_server.table.table import Table

_MOST_STATES = 10_000
_MOST_NUMBERS = 250_000


async def list_states(host: Host, request: pb.ListStatesRequest) -> bytes:
    spec = host.table.spec
    check_features(host.table, [span.feature for span in request.spans])
    if request.key_part and spec.features:
        raise invalid(
            f'Table "{spec.table}" names its states by features, so it has no keys to search. '
            "Filter by feature instead."
        )
    width = len(spec.features) + 2 * len(spec.actions)
    leaders = _Leaders(request, min(request.limit, _MOST_STATES, _MOST_NUMBERS // width))
    await scan(host, leaders.look)
    return await host.run(partial(_reply, leaders), slow=True)


class _Leaders:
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
        ranks, numbers = self._rank(states), states.numbers
        if len(self.numbers) == self._limit:
            ahead = ranks < self._ranks.max(initial=-np.inf)
            ranks, numbers = ranks[ahead], numbers[ahead]
        ranks, numbers = np.append(self._ranks, ranks), np.append(self.numbers, numbers)
        first = np.argsort(ranks, kind="stable")[: self._limit]
        self._ranks, self.numbers = ranks[first], numbers[first]

    def _rank(self, states: Slice) -> Floats:
        if not self._request.order:
            return -states.visits()
        best = states.tried_values().max(axis=0)
        lowest_first = self._request.order == pb.STATE_ORDER_LOWEST_VALUE
        return np.where(np.isfinite(best), best if lowest_first else -best, np.inf)


def _reply(leaders: _Leaders, table: Table) -> bytes:
    numbers = leaders.numbers[leaders.numbers <= len(table.tabular.states)]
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
