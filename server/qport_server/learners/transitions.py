"""The one shape in which everything is learned: checked transitions, as the game sent them."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from qport_api.columns import Bools, Endings, Floats, Ints, Words

NO_ACTION = -1


@dataclass(slots=True)
class Observations:
    """A column of observations. Only those that are `present` were checked, or may be read."""

    # entries x words: the features' own bits, or a key as `encode_keys` gives it.
    words: Words
    # entries x actions, or one row that holds for all entries. Read it with `legal_at`.
    legal: Bools
    present: Bools
    # Where the learner keeps each one. It may note that here, to save looking them up again.
    places: Ints | None = None

    @property
    def features(self) -> Floats:
        """entries x features."""
        return self.words.view(np.float64)


@dataclass(slots=True)
class Transitions:
    """Entries, to be learned in order. One with NO_ACTION only starts or abandons an episode."""

    # Tells each entry's game from all others in the table. 0 belongs to no episode.
    games: Words
    # Present where there is an action.
    observations: Observations
    actions: Ints
    rewards: Floats
    # Present unless the episode was terminated or abandoned.
    next_observations: Observations
    endings: Endings


# Pasted into its callers, since in-place code cannot call a function that returns an array.
@njit(inline="always")
def legal_at(legal: Bools, entry: int) -> Bools:
    row: Bools = legal[min(entry, len(legal) - 1)]
    return row
