"""Gives each state a code for the index: its bins packed into words, or the bytes of its key."""

from collections.abc import Iterable

import numpy as np

from qport_api.columns import Bools, Floats, Ints, Words
from qport_api.features import StateSpace, bin_of
from qport_api.jit import in_place, inlined
from qport_api.v1.learner_pb2 import Feature
from qport_server.learners.transitions import Observations

inlined(bin_of)

_SIZE, _FIRST_EDGE, _WORD, _SHIFT, _MASK = range(5)


class StateCodec:
    """Turns observations and bins into codes, states x words, and codes back into bins."""

    def __init__(self, features: Iterable[Feature]) -> None:
        space = StateSpace(features)
        self._edges = np.array(space.edges, np.float64)
        layout, word, shift = [], 0, 0
        for size, first_edge in zip(space.sizes, space.first_edges, strict=True):
            bits = max(1, (size - 1).bit_length())
            if shift + bits > 64:
                word, shift = word + 1, 0
            layout.append((size, first_edge, word, shift, 2**bits - 1))
            shift += bits
        self._layout = np.array(layout, np.int64).reshape(-1, 5)
        self._width = word + 1

    def encode(self, observations: Observations) -> Words:
        if not len(self._layout):
            return observations.words
        codes = np.zeros((len(observations.present), self._width), np.uint64)
        _pack(observations.features, observations.present, self._layout, self._edges, codes)
        return codes

    def encode_bins(self, bins: Ints) -> Words:
        """The bins, states x features, must be in range."""
        codes = np.zeros((len(bins), self._width), np.uint64)
        for column, (word, shift) in zip(bins.T, self._layout[:, [_WORD, _SHIFT]], strict=True):
            codes[:, word] |= column.astype(np.uint64) << np.uint64(shift)
        return codes

    def bins(self, codes: Words) -> Ints:
        """Return states x features."""
        words = np.pad(codes, ((0, 0), (0, self._width - codes.shape[1]))).view(np.int64)
        bins: Ints = words[:, self._layout[:, _WORD]] >> self._layout[:, _SHIFT]
        return bins & self._layout[:, _MASK]


@in_place
def _pack(features: Floats, present: Bools, layout: Ints, edges: Floats, codes: Words) -> None:
    for position in range(len(layout)):
        size, first_edge = layout[position, _SIZE], layout[position, _FIRST_EDGE]
        word, shift = layout[position, _WORD], np.uint64(layout[position, _SHIFT])
        for entry in range(len(codes)):
            if present[entry]:
                found = bin_of(features[entry, position], size, edges, first_edge)
                codes[entry, word] |= np.uint64(found) << shift
