"""Random numbers with no state: a draw depends on its seed and position, so restarts repeat it."""

import numpy as np

from qport_api.jit import inlined
from qport_server.storage.index import GOLDEN

# Which sequence of a seed each kind of draw comes from.
TRAINING, GREEDY, LEARNING = range(3)
# A seed, one of those kinds, and the number of a request.
Draws = tuple[int, int, int]


def signed(seed: int) -> int:
    """Fit an unsigned 64-bit seed into the integer type that compiled code takes."""
    return seed - 2**64 if seed >= 2**63 else seed


@inlined
def scramble(word: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inlined
def branch(seed: int, position: int) -> int:
    """Return the seed of an unrelated sequence."""
    mixed = scramble(scramble(np.uint64(seed)) + np.uint64(position + 1) * GOLDEN)
    return np.int64(mixed)  # type: ignore[return-value]


@inlined
def uniform(seed: int, position: int) -> float:
    """Return a number in [0, 1)."""
    return np.int64(np.uint64(branch(seed, position)) >> np.uint64(11)) * 2.0**-53
