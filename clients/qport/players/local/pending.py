"""Keeps an episode from going in circles while the results of its actions are on their way.

A game that waits for the server walks into a wall once, learns, and tries something else. From a
stale copy it would walk into that wall until the news came back. So once an episode has tried an
action a tenth more often than the copy knows of, the state's other actions get their turn.
"""

import math
from collections.abc import Sequence

from qport.schema.observations import State

# Further tries say too little about such an action to be worth counting.
WELL_TRIED = 1_000
_SHARE = 0.1
# An episode need never end, and only its latest tries matter.
_MOST_STATES = 4_096


class PendingVisits:
    """The visits that one episode has made, and that the replica may not show yet."""

    def __init__(self) -> None:
        # The visits that each action will have once the server has caught up.
        self._expected: dict[State, list[float]] = {}

    def add(self, state: State, visits: Sequence[float], action: int) -> None:
        if (expected := self._expected.get(state)) is None:
            if len(self._expected) == _MOST_STATES:
                self._expected.clear()
            expected = self._expected[state] = list(visits)
        expected[action] = max(expected[action], visits[action]) + 1

    def others_first(
        self, state: State, visits: Sequence[float], legal: list[bool], action: int
    ) -> list[bool] | None:
        """If the action has had more turns than others that are legal, return their mask."""
        expected = self._expected.get(state)
        if expected is None or not _turns(expected[action], visits[action]):
            return None
        turns = [
            _turns(tried, known) if allowed else math.inf
            for tried, known, allowed in zip(expected, visits, legal, strict=True)
        ]
        fewest = min(turns)
        return [turn == fewest for turn in turns] if turns[action] > fewest else None


def _turns(tried: float, known: float) -> float:
    return (tried - known) // (1 + _SHARE * known) if tried > known else 0.0
