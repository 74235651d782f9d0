"""From an observation to a state: one bin for each feature.

`bin_of` is plain Python. Clients call it as it is, and the server compiles it.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from qport_api.columns import Floats
from qport_api.v1.learner_pb2 import Feature

NO_BIN = -1
COUNTED = -1


def bin_of(value: float, size: int, edges: Sequence[float] | Floats, first_edge: int) -> int:
    """Return which of a feature's `size` bins holds the value, or NO_BIN.

    The feature's edges start at `edges[first_edge]`, unless that index is COUNTED.
    """
    if first_edge == COUNTED:
        return int(value) if 0 <= value < size and value == int(value) else NO_BIN
    if not math.isfinite(value):
        return NO_BIN
    low, high = 0, size - 1
    while low < high:
        middle = (low + high) >> 1
        if value >= edges[first_edge + middle]:
            low = middle + 1
        else:
            high = middle
    return low


class StateSpace:
    """A table's features, laid out for `bin_of`. With no features, states are named by keys.

    A real feature has one bin, which holds every finite number.
    """

    def __init__(self, features: Iterable[Feature]) -> None:
        self.features = list(features)
        self.names = [feature.name for feature in self.features]
        self.sizes = [feature.count or len(feature.bins.edges) + 1 for feature in self.features]
        # 0 for a feature that is not counted.
        self.counts = np.array([feature.count for feature in self.features], np.int64)
        self.edges: list[float] = []
        self.first_edges: list[int] = []
        for feature in self.features:
            self.first_edges.append(COUNTED if feature.count else len(self.edges))
            self.edges += feature.bins.edges


def show_kind(feature: Feature) -> str:
    """Write what a feature holds as the command line takes it: "9", "-0.5,0,0.5" or "float"."""
    if feature.real:
        return "float"
    # With its ".0", a lone edge is not taken for a count.
    return str(feature.count or "") or ",".join(map(repr, feature.bins.edges))


def show_number(value: float) -> str:
    """Write a number exactly, and a whole one without its ".0"."""
    return repr(float(value)).removesuffix(".0")
