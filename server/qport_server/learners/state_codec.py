"""Gives each state a name for the index: its bins packed into words, or the bytes of its key."""

from collections.abc import Iterable, Sequence

import numpy as np

from qport_api import limits
from qport_api.columns import Endings, Floats, Ints, Words
from qport_api.features import NO_BIN, StateSpace, bin_of
from qport_api.jit import in_place, inlined
from qport_api.refusals import invalid, past_limit, quoted
from qport_api.v1.learner_pb2 import Feature

inlined(bin_of)

_SIZE, _FIRST_EDGE, _WORD, _SHIFT, _MASK = range(5)
# Never part of UTF-8, so a key's own trailing zero bytes are not taken for padding.
_KEY_END = b"\xff"


class Naming:
    def __init__(self, features: Iterable[Feature]) -> None:
        self.space = StateSpace(features)
        self._edges = np.array(self.space.edges, np.float64)
        layout, word, shift = [], 0, 0
        for size, first_edge in zip(self.space.sizes, self.space.first_edges, strict=True):
            bits = max(1, (size - 1).bit_length())
            if shift + bits > 64:
                word, shift = word + 1, 0
            layout.append((size, first_edge, word, shift, 2**bits - 1))
            shift += bits
        self._layout = np.array(layout, np.int64).reshape(-1, 5)
        self._width = word + 1

    def of_features(self, features: Floats, endings: Endings, unread: int) -> Words:
        """Name the state of each entry whose ending is below `unread`."""
        names = np.zeros((len(endings), self._width), np.uint64)
        fault = _pack(features, self._layout, self._edges, endings, unread, names)
        if fault >= 0:
            entry, position = divmod(fault, len(self._layout))
            raise invalid(at(entry, endings) + self.space.explain(position, features[fault]))
        return names

    def of_keys(self, keys: Sequence[str], endings: Endings, unread: int) -> Words:
        encoded = [key.encode() + _KEY_END for key in keys]
        for entry in np.flatnonzero(endings >= unread).tolist():
            encoded[entry] = b"-" + _KEY_END
        if _KEY_END in encoded:
            raise invalid(
                f"{at(encoded.index(_KEY_END), endings)}The key is empty, but this table has no "
                "features, so a key must name each state. Send one, such as the board as text."
            )
        longest = max(encoded, key=len, default=_KEY_END)
        if len(longest) - 1 > limits.KEY_BYTES:
            entry = encoded.index(longest)
            raise past_limit(
                f"{at(entry, endings)}The key {quoted(keys[entry])} takes {len(longest) - 1:,} "
                f"bytes, and the limit is {limits.KEY_BYTES:,}. Send a hash of it."
            )
        width = -(-len(longest) // 8)
        return np.array(encoded, f"S{8 * width}").view(np.uint64).reshape(len(keys), width)

    def of_bins(self, bins: Ints) -> Words:
        """Name states by their bins, which must be in range: states x features."""
        names = np.zeros((len(bins), self._width), np.uint64)
        for column, (word, shift) in zip(bins.T, self._layout[:, [_WORD, _SHIFT]], strict=True):
            names[:, word] |= column.astype(np.uint64) << np.uint64(shift)
        return names

    def bins(self, names: Words) -> Ints:
        """Return each state's bins: states x features."""
        words = np.pad(names, ((0, 0), (0, self._width - names.shape[1]))).view(np.int64)
        bins: Ints = words[:, self._layout[:, _WORD]] >> self._layout[:, _SHIFT]
        return bins & self._layout[:, _MASK]

    def keys(self, names: Words) -> list[str]:
        return [key[:-1].decode() for key in names.view(f"S{8 * names.shape[1]}").ravel().tolist()]


def at(entry: int, endings: Endings) -> str:
    """Say which entry is at fault, where there are several."""
    return f"Entry {entry}: " if len(endings) > 1 else ""


@in_place
def _pack(
    features: Floats, layout: Ints, edges: Floats, endings: Endings, unread: int, names: Words
) -> int:
    """Fill `names`, and return the position of a feature that has no bin, or -1."""
    for position in range(len(layout)):
        size, first_edge = layout[position, _SIZE], layout[position, _FIRST_EDGE]
        word, shift = layout[position, _WORD], np.uint64(layout[position, _SHIFT])
        for entry in range(len(names)):
            if endings[entry] < unread:
                found = bin_of(features[entry * len(layout) + position], size, edges, first_edge)
                if found == NO_BIN:
                    return entry * len(layout) + position
                names[entry, word] |= np.uint64(found) << shift
    return -1
