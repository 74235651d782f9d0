"""Unfinished episodes: the score of each so far, and those that a broken stream left behind."""

from typing import NamedTuple

import numpy as np

from qport_api.columns import Endings, Floats, Ints
from qport_api.endings import ABANDONED, RUNNING, TERMINATED
from qport_api.jit import in_place
from qport_server.learners.episode_rows import HEARD, OWN, PLAYING, EpisodeRows
from qport_server.learners.transitions import NO_ACTION, Transitions
from qport_server.storage.arrays import Marks, TrackedArrays, touch
from qport_server.storage.index import NONE
from qport_server.table import history
from qport_server.table.history import Abandonment

_SCORE, _STEPS = OWN, OWN + 1


class Ended(NamedTuple):
    episodes: Floats  # episodes x history.COLUMNS
    entries: Ints  # The entry that ended each.


class RunningEpisodes(EpisodeRows):
    """Adds up the score and the steps of each game's episode."""

    def __init__(self, arrays: TrackedArrays, limit: int) -> None:
        super().__init__(arrays, "games", 2, limit)

    def resume(self, slots: Ints, scores: Floats, steps: Floats) -> None:
        rows = self.array.rows
        rows[slots, PLAYING], rows[slots, _SCORE], rows[slots, _STEPS] = 1, scores, steps

    def add_rewards(self, slots: Ints, transitions: Transitions) -> Ended:
        array, steps = self.array, (transitions.actions, transitions.rewards, transitions.endings)
        most = np.count_nonzero(transitions.endings)
        episodes, entries = np.empty((most, history.COLUMNS)), np.empty(most, np.int64)
        ended = _add_rewards(
            array.rows, array.marks, slots, steps, self.tick(), (episodes, entries)
        )
        return Ended(episodes[:ended], entries[:ended])

    def abandon(self, keep: int) -> tuple[Floats, Ints]:
        """Like `evict`, but return the evicted episodes as rows for the history."""
        evicted, kept = self.evict(keep)
        return history.abandoned(evicted[:, _SCORE], evicted[:, _STEPS]), kept


class Interruptions:
    """Where the history lists the episodes that each client's last stream left unfinished.

    A client that died looks the same as one whose connection broke, so its episodes are recorded
    as abandoned at once, and taken back if it resumes them.
    """

    def __init__(self, arrays: TrackedArrays, limit: int) -> None:
        self._rows = EpisodeRows(arrays, "interruptions", len(Abandonment._fields), limit)
        # Each client's one stream, if it has any.
        self.streams: dict[int, object] = {}

    def claim(self, client: int, stream: object) -> Abandonment | None:
        """Make this the client's one stream, and return what its last one abandoned."""
        self.streams[client] = stream
        if self._rows.find(np.array([client], np.uint64)).item() == NONE:
            return None
        row = self._row(client)
        pending, row[PLAYING] = row[PLAYING], 0
        return Abandonment(*map(int, row[OWN:])) if pending else None

    def release(self, client: int, stream: object) -> bool:
        """Return False if the client went on to another stream before this was seen to break."""
        if self.streams.get(client) is not stream:
            return False
        del self.streams[client]
        return True

    def note(self, client: int, abandonment: Abandonment) -> None:
        if self._rows.crowded:
            self._rows.evict(self._rows.limit)
        self._row(client)[:] = 1, self._rows.tick(), *abandonment

    def _row(self, client: int) -> Floats:
        slot = self._rows.slots(np.array([client], np.uint64), np.ones(1, bool)).item()
        self._rows.array.touch(slot, slot + 1)
        row: Floats = self._rows.array.rows[slot]
        return row


@in_place
def _add_rewards(
    rows: Floats,
    marks: Marks,
    slots: Ints,
    steps: tuple[Ints, Floats, Endings],
    clock: float,
    results: tuple[Floats, Ints],
) -> int:
    """Fill `results` as `Ended` describes, and return how many episodes ended."""
    actions, rewards, endings = steps
    episodes, entries = results
    ended = 0
    for entry in range(len(slots)):
        slot = slots[entry]
        if slot == NONE:
            continue
        touch(marks, slot)
        rows[slot, PLAYING], rows[slot, HEARD] = endings[entry] == RUNNING, clock
        if actions[entry] != NO_ACTION:
            rows[slot, _SCORE] += rewards[entry]
            rows[slot, _STEPS] += 1
        if endings[entry] != RUNNING:
            episodes[ended, history.EPISODES] = 1
            episodes[ended, history.TERMINATED] = endings[entry] == TERMINATED
            episodes[ended, history.ABANDONED] = endings[entry] == ABANDONED
            episodes[ended, history.SCORE] = rows[slot, _SCORE]
            episodes[ended, history.STEPS] = rows[slot, _STEPS]
            entries[ended] = entry
            rows[slot, _SCORE] = rows[slot, _STEPS] = 0
            ended += 1
    return ended
