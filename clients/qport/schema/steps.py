"""The shapes that a game's steps take: one at a time as tuples, and many at once as columns.

An entry is what a game reports when it has to decide, or ends. Two entries in a row make a
transition. The tuples are plain, because named ones would slow a local game.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from qport.schema.observations import Mask, Observation
from qport_api.columns import Bools, Floats, Ints, Words

Figures = Mapping[str, float] | None
# Game, observation, the previous action's reward, ending, legal actions and figures. The
# observation may be None if the episode is terminated or abandoned.
Entry = tuple[Hashable, Observation | None, float, int, Mask, Figures]
# Game id, observation, legal actions, action, reward, next observation, its legal actions, ending
# and figures. Where nothing follows, the next observation only keeps its place.
Transition = tuple[int, Observation, Mask, int, float, Observation, Mask, int, Figures]
TRANSITION_FIELDS = len(get_args(Transition))
# games x features, or one key for each game.
Observations = Floats | NDArray[np.object_]


class Entries(NamedTuple):
    """One entry of each of several games, as PlayRequest describes them."""

    observations: Observations
    rewards: Floats
    terminated: Bools
    truncated: Bools
    abandoned: Bools | None
    # games x actions.
    legal: Bools | None
    # Only where some episode ends.
    figures: Mapping[str, Floats]

    def only(self, games: Ints) -> "Entries":
        columns = [rows_of(column, games) for column in self[:-1]]
        figures = {name: values[games] for name, values in self.figures.items()}
        return Entries._make([*columns, figures])


class Transitions(NamedTuple):
    """Each transition starts with an action in an observation, and has an entry as its outcome."""

    game_ids: Words
    observations: Observations
    legal: Bools | None
    actions: Ints
    outcomes: Entries


def rows_of(column: NDArray[Any] | None, rows: Ints) -> Any:
    # Several times faster than indexing, for an array with two axes.
    return None if column is None else column.take(rows, axis=0)


def joined(columns: Sequence[NDArray[Any] | None], sizes: Sequence[int], fill: object) -> Any:
    """Put columns end to end, with `fill` for the rows of those that are None."""
    like = next((column for column in columns if column is not None), None)
    if like is None:
        return None
    return np.concatenate(
        [
            np.full((size, *like.shape[1:]), fill, like.dtype) if column is None else column
            for column, size in zip(columns, sizes, strict=True)
        ]
    )
