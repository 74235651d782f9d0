"""What each game of a Play stream last saw and did, which its next entry makes a transition."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qport_api.columns import Bools, Endings, Ints, Words
from qport_api.endings import ABANDONED, RUNNING
from qport_api.jit import in_place
from qport_api.refusals import past_limit
from qport_server.capacity import Memory
from qport_server.learners.transitions import NO_ACTION, Observations, legal_at
from qport_server.storage.index import NONE

_ACTION, _PLACE, _REQUEST = range(3)
_NO_PLACE = -1


class LastSteps:
    """A row for each slot of the stream's running episodes."""

    def __init__(self, all_legal: Bools, memory: Memory) -> None:
        self._all_legal, self._memory = all_legal, memory
        self._words: Words = np.zeros((0, 1), np.uint64)
        self._steps: Ints = np.zeros((0, 3), np.int64)
        # Empty until some game has barred an action.
        self._legal: Bools = all_legal[:0]
        self._requests = 0

    def reserve(self, slots: int, seen: Observations) -> None:
        """Make room for this many slots to remember such observations."""
        masked = len(self._legal) > 0 or seen.legal is not self._all_legal
        slots, words = max(slots, len(self._steps)), max(seen.words.shape[1], self._words.shape[1])
        if (slots, words) == self._words.shape and (len(self._legal) or not masked):
            return
        if not self._memory.claim(self, slots * (8 * (words + 3) + masked * self._all_legal.size)):
            raise past_limit(self._memory.shortage())
        self._words = _grown(self._words, (slots, words), 0)
        self._steps = _grown(self._steps, (slots, 3), NO_ACTION)
        self._legal = _grown(self._legal, (slots * masked, self._all_legal.size), True)

    def recall(self, slots: Ints, endings: Endings) -> tuple[Observations, Ints, int]:
        """Return the games' observations and actions, and an entry that repeats a game, or -1.

        A game that starts or is abandoned has neither.
        """
        self._requests += 1
        entries = len(slots)
        words, acted = np.empty((entries, self._words.shape[1]), np.uint64), np.empty(entries, bool)
        actions, places = np.empty(entries, np.int64), np.empty(entries, np.int64)
        rows, columns = (self._words, self._steps), (words, actions, acted, places)
        placed, repeat = _recall(rows, slots, endings, self._requests, columns)
        legal = self._legal[slots] if len(self._legal) else self._all_legal
        return Observations(words, legal, acted, places if placed else None), actions, repeat

    def remember(self, slots: Ints, seen: Observations, actions: Ints, endings: Endings) -> None:
        places = np.full(len(slots), _NO_PLACE) if seen.places is None else seen.places
        rows, columns = (self._words, self._steps, self._legal), (seen.words, seen.legal, places)
        _remember(rows, slots, columns, actions, endings)

    def forget_places(self) -> None:
        self._steps[:, _PLACE] = _NO_PLACE

    def keep(self, slots: Ints) -> None:
        """Follow an eviction, which kept these slots."""
        self._words, self._steps = self._words[slots], self._steps[slots]
        if len(self._legal):
            self._legal = self._legal[slots]


def _grown(rows: NDArray[Any], shape: tuple[int, int], blank: int) -> NDArray[Any]:
    more = (0, shape[0] - rows.shape[0]), (0, shape[1] - rows.shape[1])
    return np.pad(rows, more, constant_values=blank)


@in_place
def _recall(
    rows: tuple[Words, Ints],
    slots: Ints,
    endings: Endings,
    request: int,
    columns: tuple[Words, Ints, Bools, Ints],
) -> tuple[bool, int]:
    last_words, steps = rows
    words, actions, acted, places = columns
    placed, repeat = True, -1
    for entry in range(len(slots)):
        slot = slots[entry]
        if steps[slot, _REQUEST] == request:
            repeat = entry
        steps[slot, _REQUEST] = request
        actions[entry] = NO_ACTION if endings[entry] == ABANDONED else steps[slot, _ACTION]
        acted[entry] = actions[entry] != NO_ACTION
        places[entry] = steps[slot, _PLACE] if acted[entry] else NONE
        placed &= places[entry] != _NO_PLACE
        for word in range(words.shape[1]):
            words[entry, word] = last_words[slot, word]
    return placed, repeat


@in_place
def _remember(
    rows: tuple[Words, Ints, Bools],
    slots: Ints,
    columns: tuple[Words, Bools, Ints],
    actions: Ints,
    endings: Endings,
) -> None:
    last_words, steps, last_legal = rows
    words, legal, places = columns
    for entry in range(len(slots)):
        slot = slots[entry]
        steps[slot, _ACTION] = actions[entry] if endings[entry] == RUNNING else NO_ACTION
        steps[slot, _PLACE] = places[entry]
        for word in range(last_words.shape[1]):
            last_words[slot, word] = words[entry, word] if word < words.shape[1] else np.uint64(0)
        if len(last_legal):
            for action in range(last_legal.shape[1]):
                last_legal[slot, action] = legal_at(legal, entry)[action]
