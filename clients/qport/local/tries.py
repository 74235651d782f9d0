"""Keeps a game from repeating an action whose results are still on their way.

A game that waits for the server walks into a wall once, learns, and tries something else. From a
stale copy it would walk into that wall until the news came back. So once a state's action has
been tried a tenth more often than the copy knows of, the other actions get their turn.
"""

from collections.abc import Sequence

from qport.observations import Name

# Further tries say too little about such an action to be worth counting.
WELL_TRIED = 1_000
_SHARE = 0.1
_MOST_STATES = 65_536


class Tries:
    def __init__(self) -> None:
        # The visits that each action will have once the server has caught up.
        self._expected: dict[Name, list[float]] = {}

    def add(self, name: Name, visits: Sequence[float], action: int) -> None:
        if (expected := self._expected.get(name)) is None:
            if len(self._expected) == _MOST_STATES:
                self._expected.clear()
            expected = self._expected[name] = list(visits)
        expected[action] = max(expected[action], visits[action]) + 1

    def least_awaited(self, name: Name, visits: Sequence[float], legal: list[bool]) -> list[bool]:
        """Narrow the legal actions to those that have used up the fewest turns."""
        if (expected := self._expected.get(name)) is None:
            return legal
        turns = [
            max(0, tried - known) // (1 + _SHARE * known) if allowed else float("inf")
            for tried, known, allowed in zip(expected, visits, legal, strict=True)
        ]
        fewest = min(turns)
        return [turn == fewest for turn in turns]
