"""Walks through a table's states in slices so short that games do not notice."""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from qport_api import best, limits
from qport_api.columns import Bools, Floats, Ints
from qport_api.refusals import invalid, past_limit, quoted
from qport_api.snapshots import VALUES, VISITS
from qport_api.v1.tables_pb2 import BinSpan
from qport_server.hosting.writer import Host
from qport_server.table.table import Table

_SLICE_SECONDS = 0.0004
_PAUSE_SECONDS = 0.001
_FEWEST_STATES = 32


class Slice:
    """Some states of a table, to be read only during the job that made it."""

    def __init__(self, table: Table, numbers: Ints) -> None:
        self.table, self.numbers = table, numbers

    def bins(self) -> Ints:
        """states x features."""
        return self.table.tabular.codec.bins(self.table.tabular.states.names(self.numbers))

    def layer(self, layer: int) -> Floats:
        """actions x states, because numpy is slow to reduce short rows."""
        cells: Floats = self.table.tabular.cells.rows.take(self.numbers, axis=0)[:, layer].T.copy()
        return cells

    def tried_values(self) -> Floats:
        """actions x states, with -inf for an action never tried there."""
        return best.tried_values(self.layer(VALUES), self.layer(VISITS))

    def visits(self) -> Floats:
        visits: Floats = self.layer(VISITS).sum(axis=0)
        return visits

    def within(self, spans: Sequence[BinSpan]) -> "Slice":
        return self.only(in_spans(self.bins(), spans)) if spans else self

    def only(self, kept: Bools) -> "Slice":
        return Slice(self.table, self.numbers[kept])


def in_spans(bins: Ints, spans: Sequence[BinSpan]) -> Bools:
    kept = np.ones(len(bins), bool)
    for span in spans:
        kept &= (span.start <= bins[:, span.feature]) & (bins[:, span.feature] < span.stop)
    return kept


async def scan(host: Host, look: Callable[[Slice], None]) -> None:
    """Show `look` each state that the table has now."""

    def job(start: int, stop: int, table: Table) -> float:
        began = time.perf_counter()
        # A failed write takes the newest states back.
        look(Slice(table, np.arange(start, min(stop, len(table.tabular.states) + 1))))
        return time.perf_counter() - began

    start, size = 1, _FEWEST_STATES
    end = 1 + await host.run(lambda table: len(table.tabular.states))
    while start < end:
        seconds = await host.run(partial(job, start, min(start + size, end)))
        start += size
        size = max(_FEWEST_STATES, size * (3 if seconds < _SLICE_SECONDS else 1) // 2)
        await give_way()


async def give_way() -> None:
    """Answering a game takes several turns of the event loop, so leave it more than one."""
    await asyncio.sleep(_PAUSE_SECONDS)


def check_features(table: Table, spans: Sequence[BinSpan], axes: Sequence[int] = ()) -> None:
    positions = [*axes, *(span.feature for span in spans)]
    count = len(table.spec.features)
    if len(positions) > 2 * limits.FEATURES:
        raise past_limit(
            f"The request names features {len(positions):,} times, and the limit is "
            f"{2 * limits.FEATURES:,}. One span for each feature is enough."
        )
    if (highest := max(positions, default=-1)) >= count:
        raise invalid(
            f'There is no feature {highest}: table "{table.name}" has {count}, numbered from 0. '
            "GetTable lists them."
        )
    for span in spans:
        feature = table.spec.features[span.feature]
        by_numbers = span.HasField("lowest") or span.HasField("highest")
        by_bins = span.start or span.stop
        if (feature.real and by_bins) or (not feature.real and by_numbers):
            fields = "lowest and highest" if feature.real else "start and stop"
            raise invalid(f"A span of feature {quoted(feature.name)} takes only {fields}.")
