"""A network has no list of states, so a sample of the observations it learns from stands in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from qport_api.columns import Bools, Floats, Ints
from qport_api.network import Network
from qport_api.v1.learner_pb2 import Feature
from qport_api.v1.tables_pb2 import BinSpan
from qport_server.hosting.writer import Host
from qport_server.inspection.scan import in_spans
from qport_server.learners.network import NetworkLearner
from qport_server.learners.state_codec import StateCodec
from qport_server.learners.transitions import Observations
from qport_server.table.table import Table

_MOST_OBSERVATIONS = 10_000
_MOST_NUMBERS = 500_000
# About so many squares go along a real feature's axis, and this share lies beyond each end.
_SQUARES, _OUTLIERS = 16, 0.005


@dataclass(frozen=True)
class Sample:
    """Reads like a Slice. It is a copy, so a thread can work on it while games play."""

    features: Sequence[Feature]
    network: Network
    numbers: Floats  # observations x features
    legal: Bools  # observations x actions

    @classmethod
    async def of(cls, host: Host) -> "Sample | None":
        """Return None for a tabular learner."""

        def job(table: Table) -> "Sample | None":
            if not isinstance(learner := table.learner, NetworkLearner):
                return None
            width = len(table.spec.features) + len(table.spec.actions)
            drawn = learner.sample(min(_MOST_OBSERVATIONS, _MOST_NUMBERS // width))
            return cls(list(table.spec.features), learner.network(), *drawn)

        return await host.run(job)

    def bins(self) -> Ints:
        """observations x features."""
        return bins_of(self.features, self.numbers)

    def tried_values(self) -> Floats:
        """actions x observations, with -inf for an illegal action."""
        return np.where(self.legal, self.network.values(self.numbers), -np.inf).T

    def visits(self) -> Floats:
        return np.ones(len(self.numbers))

    def within(self, spans: Sequence[BinSpan]) -> "Sample":
        kept = in_spans(self.bins(), [one for one in spans if not self.features[one.feature].real])
        for span in spans:
            column = self.numbers[:, span.feature]
            if span.HasField("lowest"):
                kept &= column >= span.lowest
            if span.HasField("highest"):
                kept &= column <= span.highest
        return self.only(kept)

    def only(self, kept: Bools | Ints) -> "Sample":
        return replace(self, numbers=self.numbers[kept], legal=self.legal[kept])

    def cut(self, positions: Sequence[int]) -> "Sample":
        """Give the real ones among these features bins, with edges at round numbers."""
        features = list(self.features)
        for position in positions:
            if features[position].real:
                edges = _round_edges(self.numbers[:, position])
                features[position] = Feature(bins=Feature.Bins(edges=edges))
        return replace(self, features=features)


def bins_of(features: Sequence[Feature], numbers: Floats) -> Ints:
    """Return the bin of each of these entries x features."""
    words = np.ascontiguousarray(numbers).view(np.uint64)
    seen = Observations(words, np.ones((1, 1), bool), np.ones(len(words), bool))
    codec = StateCodec(features)
    return codec.bins(codec.encode(seen))


def _round_edges(values: Floats) -> list[float]:
    distinct = np.unique(values)
    if len(distinct) <= _SQUARES:
        edges: list[float] = distinct[1:].tolist()
        return edges
    low, high = np.quantile(values, [_OUTLIERS, 1 - _OUTLIERS], method="nearest").tolist()
    if not (rough := high / _SQUARES - low / _SQUARES) > 1e-300:
        return [high]
    power = 10.0 ** math.floor(math.log10(rough))
    step = power * min((1, 2, 5, 10), key=lambda size: abs(math.log(size * power / rough)))
    return sorted({step * n for n in range(math.floor(low / step) + 1, math.ceil(high / step))})
