"""MapPolicy: the policy and its values over one or two features."""

import math

import numpy as np

from qport_api.columns import pack
from qport_api.refusals import invalid
from qport_api.v1 import tables_pb2 as pb
from qport_server.hosting.writer import Host
from qport_server.inspection.scan import Slice, check_features, scan
from qport_server.table.table import Table

_LONGEST_AXIS = 100
_MOST_VOTES = 250_000


async def map_policy(host: Host, request: pb.MapPolicyRequest) -> bytes:
    axes = request.axes
    check_features(host.table, [*axes, *(span.feature for span in request.spans)])
    if len(axes) not in (1, 2) or len(set(axes)) < len(axes):
        raise invalid(f"The axes are {axes[:6]}, but a map needs one or two different features.")
    grid = _Grid(host.table, request)
    await scan(host, grid.look)
    return grid.reply()


class _Grid:
    """Each visit to a state is a vote for its best action, shared equally on a tie."""

    def __init__(self, table: Table, request: pb.MapPolicyRequest) -> None:
        self._request = request
        actions = len(table.spec.actions)
        longest = min(_LONGEST_AXIS, math.isqrt(_MOST_VOTES // actions))
        # The first bin of each square, along each axis.
        self._axes: list[range] = []
        for feature in request.axes:
            spans = [span for span in request.spans if span.feature == feature]
            start = max([0, *(span.start for span in spans)])
            stop = min([table.space.sizes[feature], *(span.stop for span in spans)])
            self._axes.append(range(start, stop, max(1, math.ceil((stop - start) / longest))))
        squares = math.prod(map(len, self._axes))
        self._votes = np.zeros((squares, actions))
        self._visits, self._values = np.zeros(squares), np.zeros(squares)

    def look(self, states: Slice) -> None:
        states = states.within(self._request.spans)
        bins, values, visits = states.bins(), states.tried_values(), states.visits()
        squares, stride = np.zeros(len(visits), np.int64), 1
        for feature, axis in zip(self._request.axes, self._axes, strict=True):
            squares += (bins[:, feature] - axis.start) // axis.step * stride
            stride *= len(axis)
        best = states.best_actions()
        actions, voters = np.nonzero(best)
        votes = visits[voters] / best.sum(axis=0)[voters]
        np.add.at(self._votes.ravel(), squares[voters] * len(best) + actions, votes)
        np.add.at(self._visits, squares, visits)
        np.add.at(self._values, squares, np.where(visits > 0, values.max(axis=0), 0) * visits)

    def reply(self) -> bytes:
        visits, most = self._visits, self._votes.max(axis=1, keepdims=True)
        leading = np.isclose(self._votes, most, rtol=1e-12, atol=0) & (most > 0)
        head = pb.MapPolicyResponse(
            axes=[pb.MapPolicyResponse.Axis(bounds=[*axis, axis.stop]) for axis in self._axes]
        )
        return head.SerializeToString() + pack(
            pb.MapPolicyResponse,
            visits=visits,
            values=self._values / np.maximum(visits, 1),
            actions=leading.argmax(axis=1),
            shares=most.ravel() / np.maximum(visits, 1),
            best=leading,
        )
