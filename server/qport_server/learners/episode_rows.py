"""A row of numbers for each game in mid-episode, in bounded space."""

import numpy as np

from qport_api.columns import Bools, Floats, Ints, Words
from qport_api.endings import RUNNING
from qport_api.jit import in_place
from qport_server.learners.transitions import Transitions
from qport_server.storage.arrays import Marks, TrackedArrays, touch
from qport_server.storage.index import NONE, Index

# PLAYING is 0 between episodes, and HEARD orders games by how long they were idle. The owner's
# numbers start at OWN.
PLAYING, HEARD, OWN = range(3)
_SPARE_ROWS = 1_024


class EpisodeRows:
    """Gives each game a slot, which is the number of its row. Slot 0 is that of no game."""

    def __init__(self, arrays: TrackedArrays, name: str, width: int, limit: int) -> None:
        self._games = Index(arrays, name)
        self.array = arrays.open(name, (OWN + width,), np.float64)
        self.array.resize(len(self._games) + 1)
        self.limit = limit
        self._clock = float(self.array.used[:, HEARD].max())
        self._kept = len(self._games)

    def find(self, games: Words) -> Ints:
        """Return each game's slot, or NONE for one that has none."""
        slots, _ = self._games.find(games.reshape(-1, 1), games != 0)
        return np.maximum(slots, NONE)

    def slots(self, games: Words, wanted: Bools) -> Ints:
        """Return each wanted game's slot, which holds until `evict`."""
        ids = games.reshape(-1, 1)
        slots, new = self._games.find(ids, wanted)
        if new:
            self._games.add(ids, slots, new)
            self.array.resize(len(self._games) + 1)
        return slots

    def tick(self) -> float:
        """Return what to write into HEARD."""
        self._clock += 1
        return self._clock

    @property
    def crowded(self) -> bool:
        """Whether to `evict`. The margins spread its cost over many requests."""
        return len(self._games) > min(2 * self._kept + _SPARE_ROWS, self.limit + self.limit // 8)

    def evict(self, keep: int) -> tuple[Floats, Ints]:
        """Forget all but the `keep` running episodes that were heard last.

        Return the rows of the other running ones, and the old slot of each new slot.
        """
        rows = self.array.used
        playing = np.flatnonzero(rows[:, PLAYING])
        playing = playing[np.argsort(-rows[playing, HEARD], kind="stable")]
        evicted, kept = rows[playing[keep:]], np.sort(playing[:keep])
        self._games.keep(kept)
        self._kept, kept = len(kept), np.append(NONE, kept)
        self.array.replace(rows[kept])
        return evicted, kept


class EpisodeMemory(EpisodeRows):
    """What a learner remembers of each episode. It is stored, so it outlasts a broken stream."""

    def open_rows(self, transitions: Transitions) -> Ints:
        """Return each entry's slot, and have its row stored.

        The learner clears a row as it goes: where an entry has no action, and after an ending.
        """
        if self.crowded:
            self.evict(self.limit)
        slots = self.slots(transitions.games, transitions.games != 0)
        _hear(self.array.rows, self.array.marks, slots, transitions.endings == RUNNING, self.tick())
        return slots


@in_place
def _hear(rows: Floats, marks: Marks, slots: Ints, playing: Bools, clock: float) -> None:
    for entry in range(len(slots)):
        slot = slots[entry]
        touch(marks, slot)
        if slot != NONE:
            rows[slot, PLAYING], rows[slot, HEARD] = playing[entry], clock
