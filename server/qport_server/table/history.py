"""A table's episodes, run by run, in bounded space.

A run's first and last thousand episodes stay whole. Those between are summed into buckets, which
merge in pairs whenever they run out. Each row has a position, in the order that it was added.
"""

import json
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from qport_api.columns import Floats
from qport_api.jit import in_place, inlined
from qport_server.storage.arrays import Marks, TrackedArrays, touch

# Every column is a sum over the row's episodes. Each figure adds two: its sum, and its count.
EPISODES, TERMINATED, ABANDONED, TRANSITIONS, SCORE, STEPS, COLUMNS = range(7)

WHOLE = 1_000
BUCKETS = 512
# Thousands of unfinished games would push a run's last real episodes out, so they share rows.
_ABANDONED_ROWS = 100
# A run's array: its totals, the first episodes, a ring of the last ones, then the buckets.
_TOTALS, _FIRST, _RING, _MIDDLE = 0, 1, 1 + WHOLE, 1 + 2 * WHOLE


class RunLabel(NamedTuple):
    id: int
    game: str
    evaluation: bool


NO_RUN = RunLabel(0, "", False)


class Abandonment(NamedTuple):
    """Where a run lists some episodes that were abandoned together."""

    run_number: int
    position: int
    episodes: int
    transitions: int


def abandoned(scores: Floats, steps: Floats) -> Floats:
    """Return the rows for these unfinished episodes."""
    shares = _shares(len(scores))
    rows = np.zeros((len(shares), COLUMNS))
    rows[:, EPISODES] = rows[:, ABANDONED] = shares
    alone = shares.count(1)
    rows[:alone, SCORE], rows[:alone, STEPS] = scores[:alone], steps[:alone]
    return rows


def _shares(episodes: int) -> list[int]:
    """Return how many of these abandoned episodes each row holds."""
    alone = min(episodes, _ABANDONED_ROWS - 1)
    return [1] * alone + ([episodes - alone] if episodes > alone else [])


def _bucket_size(positions: int) -> int:
    """Return how many positions a bucket spans, when the buckets hold this many together."""
    size = 1
    while positions > BUCKETS * size:
        size *= 2
    return size


class RunHistory:
    """One run's episodes. `number` is its place among the table's runs, from 1."""

    def __init__(self, arrays: TrackedArrays, place: int) -> None:
        self._arrays, self._name = arrays, f"run.{place}"
        self._about = arrays.open(f"{self._name}.about", (1,), np.uint32, watched=False)
        self._array = arrays.open(self._name, (-1,), np.float64, watched=False)
        self.label, self.number, self.figures = NO_RUN, 0, list[str]()
        # Episodes less positions: a row may be added with several episodes, or be retracted.
        self._surplus = 0
        if self._about.size:
            label, self.number, self.figures, self._surplus = json.loads(self._about.read_bytes())
            self.label = RunLabel(*label)

    @property
    def totals(self) -> Floats:
        """The sums over the whole run, except for TRANSITIONS, which is the latest."""
        totals: Floats = self._array.rows[_TOTALS]
        return totals

    def start(self, label: RunLabel, number: int) -> None:
        self.label, self.number, self.figures, self._surplus = label, number, [], 0
        self._array.replace(np.zeros((1, COLUMNS)))
        self._describe()

    def add(self, episodes: Floats, figures: Mapping[str, Floats], transitions: float) -> None:
        if new := [name for name in figures if name not in self.figures]:
            self.figures += new
            self._array.replace(np.pad(self._array.used, ((0, 0), (0, 2 * len(new)))))
            self._describe()
        if self.figures:
            episodes = np.hstack([episodes, np.zeros((len(episodes), 2 * len(self.figures)))])
            finished = episodes[:, ABANDONED] == 0
            for name, values in figures.items():
                column = COLUMNS + 2 * self.figures.index(name)
                episodes[finished, column], episodes[finished, column + 1] = values[finished], 1
        first = self._positions
        self._array.resize(min(_FIRST + first + len(episodes), _MIDDLE + BUCKETS))
        _record(self._array.rows, self._array.marks, first, episodes, transitions)
        self._arrays.flag(self._name)
        if shared := self._positions - first - len(episodes):
            self._surplus += shared
            self._describe()

    def last_rows(self, episodes: Floats) -> Abandonment:
        """Say where the abandoned episodes are that were just added."""
        return Abandonment(
            run_number=self.number,
            position=self._positions - len(episodes),
            episodes=int(episodes[:, EPISODES].sum()),
            transitions=int(self.totals[TRANSITIONS]),
        )

    def retract(self, abandonment: Abandonment) -> None:
        """Take abandoned episodes out again. Their positions stay, as empty rows."""
        positions, rows = self._positions, self._array.rows
        for position, count in enumerate(_shares(abandonment.episodes), abandonment.position):
            if position < WHOLE:
                row = _FIRST + position
            elif position >= positions - WHOLE:
                row = _RING + position % WHOLE
            else:
                row = _MIDDLE + (position - WHOLE) // _bucket_size(positions - 2 * WHOLE)
            for changed in row, _TOTALS:
                rows[changed, [EPISODES, ABANDONED]] -= count
                self._array.touch(changed, changed + 1)
            rows[row, TRANSITIONS] -= count * abandonment.transitions
            if not rows[row, EPISODES]:
                rows[row] = 0
        self._surplus -= abandonment.episodes
        self._arrays.flag(self._name)
        self._describe()

    def rows(self) -> Floats:
        """Return the rows from first to last, as sums."""
        used, count = self._array.used, self._positions
        ring = np.roll(used[_RING:_MIDDLE], -max(0, count - 2 * WHOLE), axis=0)
        rows: Floats = np.concatenate([used[_FIRST:_RING], used[_MIDDLE:], ring])
        return rows[rows[:, EPISODES] > 0]

    def restore(self, rows: Floats, figures: list[str]) -> bool:
        """Hold what `rows()` returned. Return False if it cannot have returned these."""
        count, finished = int(rows[:, EPISODES].sum()), rows[:, EPISODES] - rows[:, ABANDONED]
        buckets = max(0, len(rows) - 2 * WHOLE)
        if not len(rows) or buckets > BUCKETS or not rows[:, EPISODES].all():
            return False
        between = int(rows[WHOLE : WHOLE + buckets, EPISODES].sum())
        if -(-between // _bucket_size(between)) != buckets:
            between = buckets  # Shared or retracted rows hide how many positions these span.
        positions = len(rows) - buckets + between
        first, last = np.arange(min(positions, WHOLE)), np.arange(WHOLE + between, positions)
        array = np.zeros((min(_FIRST + positions, _MIDDLE + BUCKETS), rows.shape[1]))
        places = _FIRST + first, _MIDDLE + np.arange(buckets), _RING + last % WHOLE
        array[np.concatenate(places)] = rows
        array[_TOTALS, :SCORE] = rows[:, :SCORE].sum(axis=0)
        array[_TOTALS, SCORE:] = rows[finished > 0, SCORE:].sum(axis=0)
        array[_TOTALS, TRANSITIONS] = rows[-1, TRANSITIONS] / rows[-1, EPISODES]
        self.figures, self._surplus = figures, count - positions
        self._array.replace(array)
        self._describe()
        return True

    @property
    def _positions(self) -> int:
        return int(self._array.rows.item(_TOTALS, EPISODES)) - self._surplus

    def _describe(self) -> None:
        about = self.label, self.number, self.figures, self._surplus
        self._about.write_bytes(json.dumps(about).encode())
        self._arrays.flag(f"{self._name}.about")


class History:
    """A table's runs, up to a limit."""

    def __init__(self, arrays: TrackedArrays, limit: int) -> None:
        self._arrays, self._limit = arrays, limit
        stored: list[RunHistory] = []
        while f"run.{len(stored)}" in arrays.by_name:
            stored.append(RunHistory(arrays, len(stored)))
        self._started = max((run.number for run in stored), default=0)
        stored.sort(key=lambda run: (run.totals[TRANSITIONS], run.number))
        # By id and whether it is an evaluation. The longest idle comes first.
        self._runs = {(run.label.id, run.label.evaluation): run for run in stored}

    def runs(self) -> list[RunHistory]:
        """Return the runs, oldest first."""
        runs = (run for run in self._runs.values() if run.totals[EPISODES])
        return sorted(runs, key=lambda run: run.number)

    def figures_of(self, label: RunLabel) -> list[str]:
        run = self._runs.get((label.id, label.evaluation))
        return run.figures if run else []

    def retract(self, abandonment: Abandonment) -> None:
        for run in self._runs.values():
            if run.number == abandonment.run_number:
                run.retract(abandonment)

    def run(self, label: RunLabel) -> RunHistory:
        """Return the run to add episodes to. A new one may take the place of the longest idle."""
        key = label.id, label.evaluation
        run = self._runs.pop(key, None)
        if run is None:
            if len(self._runs) >= self._limit:
                run = self._runs.pop(next(iter(self._runs)))
            else:
                run = RunHistory(self._arrays, len(self._runs))
            self._started += 1
            run.start(label, self._started)
        self._runs[key] = run
        return run


@inlined
def _fold(rows: Floats, source: int, target: int) -> None:
    """Add a row to a row of sums. Abandoned episodes are counted, but have no score."""
    unscored = rows[source, ABANDONED] == rows[source, EPISODES]
    for column in range(SCORE if unscored else rows.shape[1]):
        rows[target, column] += rows[source, column]


@in_place
def _record(rows: Floats, marks: Marks, first: int, episodes: Floats, transitions: float) -> None:
    width = 0  # A bucket holds 2**width episodes.
    for episode in range(len(episodes)):
        count = first + episode
        row = _FIRST + count if count < WHOLE else _RING + count % WHOLE
        leaving = count - 2 * WHOLE
        if leaving >= 0:
            while leaving > BUCKETS << width:
                width += 1
            if leaving == BUCKETS << width:
                width += 1
                for bucket in range(BUCKETS):
                    pair = _MIDDLE + 2 * bucket
                    for column in range(rows.shape[1]):
                        merged = 0.0
                        if 2 * bucket < BUCKETS:
                            merged = rows[pair, column] + rows[pair + 1, column]
                        rows[_MIDDLE + bucket, column] = merged
                    touch(marks, _MIDDLE + bucket)
            _fold(rows, row, _MIDDLE + (leaving >> width))
            touch(marks, _MIDDLE + (leaving >> width))
        for column in range(rows.shape[1]):
            rows[row, column] = episodes[episode, column]
        rows[row, TRANSITIONS] = transitions * rows[row, EPISODES]
        touch(marks, row)
        _fold(rows, row, _TOTALS)
    rows[_TOTALS, TRANSITIONS] = transitions
    touch(marks, _TOTALS)
