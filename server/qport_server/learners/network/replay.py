"""The replay buffer: a ring of the latest steps, linked into their episodes."""

from typing import NamedTuple

import numpy as np

from qport_api.columns import Bools, Endings, Floats, Ints
from qport_api.endings import RUNNING, TERMINATED
from qport_api.jit import in_place, inlined
from qport_server.learners.episode_rows import OWN
from qport_server.learners.rng import uniform
from qport_server.learners.transitions import NO_ACTION, Transitions, legal_at
from qport_server.storage.arrays import Marks, TrackedArrays, touch
from qport_server.storage.index import NONE

# A row is an observation, with the step that led to it. BACK is how many rows earlier that step
# began, or 0 if none did. After the features come the illegal actions, 32 to a number.
BACK, ACTION, REWARD, ENDED, FEATURES = range(5)
# In a game's memory: one more than the number of its latest row, or 0.
LATEST = OWN

_MOST_ROWS = 2**18
_MOST_BYTES = 256 * 2**20
_RECENT_ROWS = 1_000
_RECENT_SHARE = 0.3
_SEQUENCE_STEPS = 16


class Sequences(NamedTuple):
    """Short runs of steps. Step `i` goes from `rows[starts[i]]` to the row after that."""

    rows: Floats
    starts: Ints


class ReplayBuffer:
    """Numbers its rows for ever, and keeps row `n` at `n % capacity`. A row never changes.

    Sampling reads nothing older than `capacity - margin` rows, so it can be repeated exactly
    until `margin` more rows have come.
    """

    def __init__(self, arrays: TrackedArrays, features: int, actions: int) -> None:
        self.features = slice(FEATURES, FEATURES + features)
        self.width = self.features.stop + -(-actions // 32)
        self.capacity = min(_MOST_ROWS, _MOST_BYTES // (8 * self.width))
        # Also the furthest that a row may point back.
        self.margin = self.capacity // 8
        self._actions = actions
        self._ring = arrays.open("replay", (self.width,), np.float64)
        self._end = arrays.open("replay end", (1,), np.int64)
        self._end.resize(1)
        self._link()

    @property
    def end(self) -> int:
        """The number of the next row."""
        return int(self._end.rows[0, 0])

    def oldest(self, end: int) -> int:
        """Return the first row that is still learned from, once there are `end` rows."""
        return max(0, end - self.capacity + 2 * self.margin)

    def rows(self, start: int, stop: int, columns: int | slice = slice(None)) -> Floats:
        return self._ring.rows[np.arange(start, stop) % self.capacity, columns]

    def observations(self, start: int, stop: int, most: int) -> Floats:
        return self.some_rows(start, stop, most)[:, self.features]

    def some_rows(self, start: int, stop: int, most: int) -> Floats:
        """Return up to `most` rows, spread over that range."""
        numbers = np.arange(start, stop)
        if len(numbers) > most:
            numbers = np.random.default_rng(0).choice(numbers, most, replace=False)
        return self._ring.rows[numbers % self.capacity]

    def legal(self, rows: Floats) -> Bools:
        """Return rows x actions."""
        words = rows[:, self.features.stop :].astype("<u4").view(np.uint8)
        return ~np.unpackbits(words, axis=1, count=self._actions, bitorder="little").view(bool)

    def add(self, transitions: Transitions, memories: Floats, slots: Ints) -> None:
        """Keep each step. One that begins where its game's last step ended shares that row."""
        before, after = transitions.observations, transitions.next_observations
        self._ring.reserve(min(self.capacity, self.end + 2 * len(slots)))
        self._end.rows[0, 0] = _add(
            (self._ring.rows, self._ring.marks, self._ahead, self.end, self.margin),
            (memories, slots),
            (before.features, before.legal, after.features, after.legal),
            (transitions.actions, transitions.rewards, transitions.endings),
        )
        self._end.touch(0, 1)
        self._ring.resize(min(self.capacity, self.end))

    def sample(self, start: int, stop: int, *, steps: int, seed: int) -> Sequences:
        """Draw sequences from that range, which must hold a step. Some are from its newest rows."""
        places, starts = np.empty(2 * steps, np.int64), np.empty(steps, np.int64)
        recent = max(start, stop - max(_RECENT_ROWS, (stop - start) // 20))
        _sample(self._ring.rows, self._ahead, (start, recent, stop), seed, places, starts)
        return Sequences(self._ring.rows[places[: starts[-1] + 2]], starts)

    def replace(self, rows: Floats) -> None:
        """Hold just these rows. Raise ValueError if they cannot be real ones."""
        whole = np.column_stack([rows[:, [BACK, ACTION, ENDED]], rows[:, self.features.stop :]])
        limits = [self.margin, self._actions - 1, 1] + [2**32 - 1] * (whole.shape[1] - 3)
        if not ((whole >= 0) & (whole <= limits) & (whole == whole.round())).all():
            raise ValueError("a stored step has an impossible link, action or ending")
        if len(rows) > self.capacity or not self.legal(rows).any(axis=1).all():
            raise ValueError("there are too many stored steps, or one has no legal action")
        self._ring.replace(rows)
        # A step whose beginning was left out is only an observation now.
        self._ring.used[rows[:, BACK] > np.arange(len(rows)), BACK] = 0
        self._end.rows[0, 0] = len(rows)
        self._end.touch(0, 1)
        self._link()

    def _link(self) -> None:
        """Work out how many rows ahead each row's next step ends, or 0."""
        self._ahead = np.zeros(self.capacity, np.int64)
        first = self.end - self._ring.size
        back = self.rows(first, self.end, BACK).astype(np.int64)
        began = np.arange(first, self.end) - back
        linked = (back > 0) & (began >= first)
        self._ahead[began[linked] % self.capacity] = back[linked]


@in_place
def _add(
    ring: tuple[Floats, Marks, Ints, int, int],
    games: tuple[Floats, Ints],
    observations: tuple[Floats, Bools, Floats, Bools],
    steps: tuple[Ints, Floats, Endings],
) -> int:
    """Return the number of the next row."""
    rows, marks, ahead, end, furthest = ring
    memories, slots = games
    before, legal_before, after, legal_after = observations
    actions, rewards, endings = steps
    capacity = len(ahead)
    for entry in range(len(slots)):
        slot, ended = slots[entry], endings[entry] == TERMINATED
        began = int(memories[slot, LATEST]) - 1
        memories[slot, LATEST] = 0
        if actions[entry] == NO_ACTION:
            continue
        shared = began >= max(0, end - furthest) and _holds(rows[began % capacity], before[entry])
        for arriving in range(1 if shared else 0, 2):
            row = rows[end % capacity]
            # Nothing is seen after the end, so that row repeats the last observation.
            moved = arriving and not ended
            legal = legal_at(legal_after if moved else legal_before, entry)
            _write(row, after[entry] if moved else before[entry], legal)
            touch(marks, end % capacity)
            ahead[end % capacity] = 0
            if arriving:
                row[BACK] = ahead[began % capacity] = end - began
                row[ACTION], row[REWARD], row[ENDED] = actions[entry], rewards[entry], ended
            began, end = end, end + 1
        if slot != NONE and endings[entry] == RUNNING:
            memories[slot, LATEST] = end
    return end


@inlined
def _holds(row: Floats, features: Floats) -> bool:
    same = True
    for feature in range(len(features)):
        same &= row[FEATURES + feature] == features[feature]
    return same


@inlined
def _write(row: Floats, features: Floats, legal: Bools) -> None:
    for column in range(len(row)):
        row[column] = 0
    for feature in range(len(features)):
        row[FEATURES + feature] = features[feature]
    for action in range(len(legal)):
        if not legal[action]:
            row[FEATURES + len(features) + action // 32] += 1 << action % 32


@in_place
def _sample(
    rows: Floats, ahead: Ints, bounds: tuple[int, int, int], seed: int, places: Ints, starts: Ints
) -> None:
    """Fill `starts`, and as much of `places` as that takes.

    Every step must be as likely as any other, or gambles would be misjudged. Most steps lie in
    _SEQUENCE_STEPS possible sequences, so as many begin at an episode's first step, one of each
    length.
    """
    start, recent, stop = bounds
    capacity, filled, steps, draws = len(ahead), 0, 0, 0
    while steps < len(starts):
        low = recent if steps < _RECENT_SHARE * len(starts) else start
        row = low + int(uniform(seed, draws) * (stop - low))
        length = 1 + int(uniform(seed, draws + 1) * _SEQUENCE_STEPS)
        draws += 2
        back = int(rows[row % capacity, BACK])
        first = rows[(row - back) % capacity, BACK] == 0
        if back == 0 or not (first or length == _SEQUENCE_STEPS):
            continue
        places[filled] = (row - back) % capacity
        for _ in range(min(length, len(starts) - steps)):
            starts[steps], places[filled + 1] = filled, row % capacity
            steps, filled = steps + 1, filled + 1
            # Rows from `stop` on may have come since this sample was first drawn.
            if not 0 < ahead[row % capacity] < stop - row:
                break
            row += ahead[row % capacity]
        filled += 1
