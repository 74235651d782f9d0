"""Unfinished episodes: where each game stands, and its score so far."""

import numpy as np

from qport_api.columns import Bools, Endings, Floats, Ints, Words
from qport_api.endings import ABANDONED, RUNNING, TERMINATED
from qport_api.jit import compiled, in_place
from qport_server.learners.batch import NO_ACTION, Batch, legal_at
from qport_server.storage.arrays import Marks, TrackedArrays, touch
from qport_server.storage.index import NONE, Index
from qport_server.table import history

# A game's row. PLAYING is 0 between episodes, and HEARD orders games by how long they were idle.
# The learner's memory of the episode starts at MEMORY.
_PLAYING, _HEARD, _STATE, _ACTION, _SCORE, _STEPS, MEMORY = range(7)


class Games:
    def __init__(self, arrays: TrackedArrays, memory_width: int, limit: int) -> None:
        self._ids = Index(arrays, "games")
        self._array = arrays.open("games", (MEMORY + memory_width,), np.float64)
        self._array.resize(len(self._ids) + 1)
        self.limit = limit
        # The actions that were not legal at each game's last step, once any game has barred one.
        self._barred: Bools | None = None
        self._clock = float(self._array.used[:, _HEARD].max())

    @property
    def rows(self) -> Floats:
        return self._array.rows

    def numbers(self, ids: Words, unnamed: Endings) -> Ints:
        """Return each game's number, which holds until `tidy`. Unnamed entries get NONE."""
        names = ids.reshape(-1, 1)
        numbers, new = self._ids.find(names, unnamed, 1)
        if new:
            self._ids.add(names, numbers, new)
            self._array.resize(len(self._ids) + 1)
        return numbers

    def recall(self, games: Ints) -> tuple[Ints, Ints, int]:
        """Return each game's last state and action, and an entry that repeats a game, or -1."""
        states, actions = np.empty(len(games), np.int64), np.empty(len(games), np.int64)
        self._clock += 1
        return states, actions, _recall(self._array.rows, games, self._clock, states, actions)

    def remember(self, games: Ints, states: Ints, actions: Ints, endings: Endings) -> None:
        _remember(self._array.rows, games, states, actions, endings)

    def swap_legal(self, games: Ints, legal: Bools, all_legal: Bools) -> Bools:
        """Keep the games' legal actions, and return those that they last chose from."""
        if self._barred is None:
            if legal is all_legal:
                return all_legal
            self._barred = ~all_legal
        if (missing := len(self._array.rows) - len(self._barred)) > 0:
            self._barred = np.pad(self._barred, ((0, missing), (0, 0)))
        return _swap_legal(self._barred, games, legal)

    def resume(self, games: Ints, scores: Floats, steps: Words) -> None:
        self._array.rows[games, _SCORE] = scores
        self._array.rows[games, _STEPS] = steps

    def tally(self, batch: Batch) -> tuple[Floats, Ints]:
        """Add up the batch. Return the episodes that it ends, and the entries that end them."""
        self._clock += 1
        array = self._array
        return _tally(
            array.rows, array.marks, batch.games, batch.actions, batch.rewards, batch.endings,
            self._clock,
        )  # fmt: skip

    def tidy(self, keep: int) -> Floats:
        """Forget ended games, and abandon and return all but the `keep` last heard episodes."""
        rows = self._array.used
        playing = np.flatnonzero(rows[:, _PLAYING])
        playing = playing[np.argsort(-rows[playing, _HEARD], kind="stable")]
        idle = playing[keep:]
        episodes = history.abandoned(rows[idle, _SCORE], rows[idle, _STEPS])
        kept = np.sort(playing[:keep])
        self._ids.keep(kept)
        kept = np.append(NONE, kept)
        self._array.replace(rows[kept])
        if self._barred is not None:
            self._barred = self._barred[kept]
        return episodes

    @property
    def crowded(self) -> bool:
        """Whether to `tidy`. The margin spreads its cost over many requests."""
        return len(self._ids) > self.limit + self.limit // 8


@in_place
def _recall(rows: Floats, games: Ints, clock: float, states: Ints, actions: Ints) -> int:
    for entry in range(len(games)):
        game = games[entry]
        if rows[game, _HEARD] == clock:
            return entry
        rows[game, _HEARD] = clock
        states[entry] = rows[game, _STATE]
        actions[entry] = rows[game, _ACTION] if rows[game, _PLAYING] else NO_ACTION
    return -1


@in_place
def _remember(rows: Floats, games: Ints, states: Ints, actions: Ints, endings: Endings) -> None:
    for entry in range(len(games)):
        game = games[entry]
        rows[game, _PLAYING] = endings[entry] == RUNNING
        rows[game, _STATE] = states[entry]
        rows[game, _ACTION] = actions[entry]


@compiled
def _swap_legal(barred: Bools, games: Ints, legal: Bools) -> Bools:
    last = np.empty((len(games), barred.shape[1]), np.bool_)
    for entry in range(len(games)):
        game, allowed = games[entry], legal_at(legal, entry)
        for action in range(barred.shape[1]):
            last[entry, action] = not barred[game, action]
            barred[game, action] = not allowed[action]
    return last


@compiled
def _tally(
    rows: Floats,
    marks: Marks,
    games: Ints,
    actions: Ints,
    rewards: Floats,
    endings: Endings,
    clock: float,
) -> tuple[Floats, Ints]:
    ended = 0
    for entry in range(len(games)):
        ended += endings[entry] != RUNNING
    episodes, entries = np.empty((ended, history.COLUMNS)), np.empty(ended, np.int64)
    ended = 0
    for entry in range(len(games)):
        game = games[entry]
        if game == NONE:
            continue
        touch(marks, game)
        rows[game, _PLAYING], rows[game, _HEARD] = endings[entry] == RUNNING, clock
        if actions[entry] != NO_ACTION:
            rows[game, _SCORE] += rewards[entry]
            rows[game, _STEPS] += 1
        if endings[entry] != RUNNING:
            episodes[ended, history.EPISODES] = 1
            episodes[ended, history.TERMINATED] = endings[entry] == TERMINATED
            episodes[ended, history.ABANDONED] = endings[entry] == ABANDONED
            episodes[ended, history.SCORE] = rows[game, _SCORE]
            episodes[ended, history.STEPS] = rows[game, _STEPS]
            entries[ended] = entry
            rows[game, _SCORE] = rows[game, _STEPS] = 0
            ended += 1
    return episodes[:ended], entries[:ended]
