"""A table's episodes, run by run, in bounded space.

A run's first and last thousand episodes stay whole. Those between are summed into buckets, which
merge in pairs whenever they run out.
"""

import json
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from qport_api import limits
from qport_api.columns import Floats
from qport_api.jit import in_place, inlined
from qport_api.refusals import listed, past_limit
from qport_server.storage.arrays import Marks, TrackedArrays, touch

# Every column is a sum over the row's episodes. Each figure adds two: its sum, and its count.
EPISODES, TERMINATED, ABANDONED, TRANSITIONS, SCORE, STEPS, COLUMNS = range(7)

WHOLE = 1_000
BUCKETS = 512
# A run's array: its totals, the first episodes, a ring of the last ones, then the buckets.
_TOTALS, _FIRST, _RING, _MIDDLE = 0, 1, 1 + WHOLE, 1 + 2 * WHOLE


class RunLabel(NamedTuple):
    id: int
    game: str
    evaluation: bool


def abandoned(scores: Floats, steps: Floats) -> Floats:
    episodes = np.zeros((len(scores), COLUMNS))
    episodes[:, [EPISODES, ABANDONED]] = 1
    episodes[:, SCORE], episodes[:, STEPS] = scores, steps
    return episodes


class RunHistory:
    def __init__(self, arrays: TrackedArrays, place: int) -> None:
        self._arrays, self._name = arrays, f"run.{place}"
        self._about = arrays.open(f"{self._name}.about", (1,), np.uint32, watched=False)
        self._array = arrays.open(self._name, (-1,), np.float64, watched=False)
        self.label, self.number, self.figures = RunLabel(0, "", False), 0, list[str]()
        if self._about.size:
            label, self.number, self.figures = json.loads(self._about.read_bytes())
            self.label = RunLabel(*label)

    @property
    def totals(self) -> Floats:
        """The sums over the whole run, except for TRANSITIONS, which is the latest."""
        totals: Floats = self._array.rows[_TOTALS]
        return totals

    def start(self, label: RunLabel, number: int) -> None:
        self.label, self.number, self.figures = label, number, []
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
        count = int(self._array.rows.item(_TOTALS, EPISODES)) + len(episodes)
        self._array.resize(min(_FIRST + count, _MIDDLE + BUCKETS))
        _record(self._array.rows, self._array.marks, episodes, transitions)
        self._arrays.flag(self._name)

    def rows(self) -> Floats:
        """Return the rows from first to last, as sums."""
        used, count = self._array.used, int(self.totals[EPISODES])
        ring = np.roll(used[_RING:_MIDDLE], -max(0, count - 2 * WHOLE), axis=0)
        rows: Floats = np.concatenate([used[_FIRST:_RING], used[_MIDDLE:], ring])
        return rows[rows[:, EPISODES] > 0]

    def restore(self, rows: Floats, figures: list[str]) -> bool:
        """Hold what `rows()` returned. Return False if it cannot have returned these."""
        count = int(rows[:, EPISODES].sum())
        between, bucket = max(0, count - 2 * WHOLE), 1
        while between > BUCKETS * bucket:
            bucket *= 2
        sizes = np.minimum(bucket, between - np.arange(0, between, bucket))
        first, last = np.arange(min(count, WHOLE)), np.arange(WHOLE + between, count)
        expected = np.concatenate([np.ones(len(first)), sizes, np.ones(len(last))])
        if not count or not np.array_equal(rows[:, EPISODES], expected):
            return False
        array = np.zeros((min(_FIRST + count, _MIDDLE + BUCKETS), rows.shape[1]))
        places = _FIRST + first, _MIDDLE + np.arange(len(sizes)), _RING + last % WHOLE
        array[np.concatenate(places)] = rows
        array[_TOTALS, :SCORE] = rows[:, :SCORE].sum(axis=0)
        array[_TOTALS, SCORE:] = rows[rows[:, ABANDONED] < rows[:, EPISODES], SCORE:].sum(axis=0)
        array[_TOTALS, TRANSITIONS] = rows[-1, TRANSITIONS]
        self.figures = figures
        self._array.replace(array)
        self._describe()
        return True

    def _describe(self) -> None:
        self._about.write_bytes(json.dumps([self.label, self.number, self.figures]).encode())
        self._arrays.flag(f"{self._name}.about")


class History:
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
        return sorted(self._runs.values(), key=lambda run: run.number)

    def check_room(self, label: RunLabel, figures: Mapping[str, Floats]) -> None:
        run = self._runs.get((label.id, label.evaluation))
        names = list(dict.fromkeys([*figures, *(run.figures if run else [])]))
        if len(names) > limits.FIGURES:
            raise past_limit(
                f"This run would have {len(names)} figures ({listed(names)}), and the limit is "
                f"{limits.FIGURES}. Use the same few names in every episode."
            )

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
    """Add one episode to a row of sums. An abandoned one is counted, but has no score."""
    for column in range(SCORE if rows[source, ABANDONED] else rows.shape[1]):
        rows[target, column] += rows[source, column]


@in_place
def _record(rows: Floats, marks: Marks, episodes: Floats, transitions: float) -> None:
    width = 0  # A bucket holds 2**width episodes.
    for episode in range(len(episodes)):
        count = int(rows[_TOTALS, EPISODES])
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
        rows[row, TRANSITIONS] = transitions
        touch(marks, row)
        _fold(rows, row, _TOTALS)
    rows[_TOTALS, TRANSITIONS] = transitions
    touch(marks, _TOTALS)
