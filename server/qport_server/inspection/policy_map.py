"""MapPolicy: the policy and its values over one or two features."""

import asyncio
import math
from collections.abc import Sequence

import numpy as np

from qport_api import best
from qport_api.columns import pack
from qport_api.features import StateSpace
from qport_api.refusals import invalid
from qport_api.v1 import tables_pb2 as pb
from qport_api.v1.learner_pb2 import Feature
from qport_server.hosting.writer import Host
from qport_server.inspection.sample import Sample
from qport_server.inspection.scan import Slice, check_features, scan
from qport_server.table.table import Table

_LONGEST_AXIS = 100
_MOST_VOTES = 250_000


async def map_policy(host: Host, request: pb.MapPolicyRequest) -> bytes:
    table, axes, spans = host.table, request.axes, request.spans
    check_features(table, spans, axes)
    if len(axes) not in (1, 2) or len(set(axes)) < len(axes):
        raise invalid(f"The axes are {axes[:6]}, but a map needs one or two different features.")

    def map_sample(sample: Sample) -> bytes:
        sample = sample.within(spans).cut(axes)
        grid = _Grid(table, sample.features, request)
        grid.add(sample)
        return grid.reply()

    if sample := await Sample.of(host):
        return await asyncio.to_thread(map_sample, sample)
    grid = _Grid(table, table.spec.features, request)
    await scan(host, lambda states: grid.add(states.within(spans)))
    return grid.reply()


class _Grid:
    """Each visit to a state is a vote for its best action, shared equally on a tie."""

    def __init__(
        self, table: Table, features: Sequence[Feature], request: pb.MapPolicyRequest
    ) -> None:
        """`features` are the table's, but with bins for a real one that is an axis."""
        self._positions = request.axes
        actions, sizes = len(table.spec.actions), StateSpace(features).sizes
        longest = min(_LONGEST_AXIS, math.isqrt(_MOST_VOTES // actions))
        # The first bin of each square, along each axis.
        self._axes: list[range] = []
        self._head = pb.MapPolicyResponse()
        for position in request.axes:
            real = table.spec.features[position].real
            spans = [span for span in request.spans if span.feature == position and not real]
            start = max([0, *(span.start for span in spans)])
            stop = min([sizes[position], *(span.stop for span in spans)])
            self._axes.append(range(start, stop, max(1, math.ceil((stop - start) / longest))))
            edges = features[position].bins.edges if real else None
            self._head.axes.add(bounds=[*self._axes[-1], stop], edges=edges)
        squares = math.prod(map(len, self._axes))
        self._votes = np.zeros((squares, actions))
        self._chances = np.zeros((squares, actions)) if table.learner.softmax else None
        self._visits, self._values = np.zeros(squares), np.zeros(squares)

    def add(self, states: Slice | Sample) -> None:
        bins, values, visits = states.bins(), states.tried_values(), states.visits()
        squares, stride = np.zeros(len(visits), np.int64), 1
        for position, axis in zip(self._positions, self._axes, strict=True):
            squares += (bins[:, position] - axis.start) // axis.step * stride
            stride *= len(axis)
        flags = best.best_actions(values, np.isfinite(values), axis=0)
        actions, voters = np.nonzero(flags)
        votes = visits[voters] / flags.sum(axis=0)[voters]
        np.add.at(self._votes.ravel(), squares[voters] * len(flags) + actions, votes)
        np.add.at(self._visits, squares, visits)
        np.add.at(self._values, squares, np.where(visits > 0, values.max(axis=0), 0) * visits)
        if self._chances is not None:
            np.add.at(self._chances, squares, (best.softmax(values, axis=0) * visits).T)

    def reply(self) -> bytes:
        visits, most = np.maximum(self._visits, 1), self._votes.max(axis=1, keepdims=True)
        leading = np.isclose(self._votes, most, rtol=1e-12, atol=0) & (most > 0)
        return self._head.SerializeToString() + pack(
            pb.MapPolicyResponse,
            visits=self._visits,
            values=self._values / visits,
            actions=leading.argmax(axis=1),
            shares=most.ravel() / visits,
            best=leading,
            probabilities=None if self._chances is None else self._chances / visits[:, None],
        )
