"""The one shape in which everything is learned: transitions, as columns."""

from typing import NamedTuple

from numba import njit

from qport_api.columns import Bools, Endings, Floats, Ints

NO_ACTION = -1


class Batch(NamedTuple):
    """States and games are numbers from an index, where 0 is none."""

    games: Ints
    states: Ints
    legal: Bools
    # NO_ACTION where an entry is no transition: it only starts or abandons an episode.
    actions: Ints
    rewards: Floats
    # 0 after termination.
    next_states: Ints
    next_legal: Bools
    endings: Endings


# Pasted into its callers, since in-place code cannot call a function that returns an array.
@njit(inline="always")
def legal_at(legal: Bools, entry: int) -> Bools:
    """Return an entry's legal actions. Where all entries have the same, there is only one row."""
    row: Bools = legal[min(entry, len(legal) - 1)]
    return row
