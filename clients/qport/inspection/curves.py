"""Picks episodes out of a table's history, and smooths them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qport.errors import QportError
from qport_api.columns import Floats
from qport_api.v1.tables_pb2 import ListEpisodesResponse, RunSummary

LAST_RUN = "last"


@dataclass(frozen=True)
class Selection:
    """Training episodes, unless it asks for the evaluations or gives a run's number."""

    run: str | None = None
    game: str | None = None
    evaluations: bool = False

    def numbers(self, table: str, runs: Sequence[RunSummary]) -> list[int]:
        """Return the numbers of the selected runs, of which there is at least one."""
        chosen = list(runs)
        if self.run in (None, LAST_RUN) or self.evaluations:
            chosen = [run for run in chosen if run.evaluation == self.evaluations]
        if (game := self.game) is not None:
            exact = [run for run in chosen if run.run.game == game]
            chosen = exact or [run for run in chosen if game.lower() in run.run.game.lower()]
        if self.run == LAST_RUN:
            chosen = chosen[-1:]
        elif self.run is not None:
            chosen = [run for run in chosen if str(run.number) == self.run]
        if not runs:
            raise QportError(f'Table "{table}" has no episodes yet. Play one to its end.')
        if not chosen:
            latest = "; ".join(f"{run.number}: {describe_run(run)}" for run in runs[-8:])
            raise QportError(
                f'Table "{table}" has no {self.describe()}. Its latest runs are {latest}.'
            )
        return [run.number for run in chosen]

    def describe(self) -> str:
        words = "evaluations" if self.evaluations else "training"
        if self.run == LAST_RUN:
            words = "last evaluation" if self.evaluations else "last training run"
        elif self.run is not None:
            words = f"{'evaluation' if self.evaluations else 'run'} {self.run}"
        return words if self.game is None else f'{words} of "{self.game}"'


def describe_run(run: RunSummary) -> str:
    return f"{run.run.game or 'unnamed game'}, {'evaluation' if run.evaluation else 'training'}"


class Line(NamedTuple):
    """One thing measured in each episode, as points along a chart."""

    episodes: Floats
    transitions: Floats
    # A point is the mean of `counts` episodes.
    counts: Floats
    means: Floats
    smoothed: Floats


class Curves:
    """The episodes of some runs, in the order that they ended. A row may be the mean of several.

    Runs that shared the table at the same time are interleaved, since they played one policy.
    """

    def __init__(self, runs: Sequence[ListEpisodesResponse]) -> None:
        def join(field: str) -> Floats:
            return np.concatenate([np.zeros(0), *(np.asarray(getattr(run, field)) for run in runs)])

        order = np.argsort(join("transitions"), kind="stable")
        self.runs = runs
        # For each row, the place of its run in `runs`.
        self.run_places = np.repeat(np.arange(len(runs)), [len(run.episodes) for run in runs])[
            order
        ]
        self.counts, self.transitions = join("episodes")[order], join("transitions")[order]
        self.terminated, self.abandoned = join("terminated")[order], join("abandoned")[order]
        self.finished = self.counts - self.abandoned
        self.first_episodes = np.cumsum(self.counts) - self.counts + 1
        measures, row = {"score": join("scores"), "steps": join("steps")}, 0
        for run in runs:
            for figure in run.figures:
                taken = figure.name in ("score", "steps")
                name = f"{figure.name} (the game's own)" if taken else figure.name
                if name not in measures:
                    measures[name] = np.full(len(order), np.nan)
                measures[name][row : row + len(run.episodes)] = np.asarray(figure.values)
            row += len(run.episodes)
        # By name, with NaN where there is nothing to measure.
        self.measures = {
            name: np.where(self.finished > 0, values[order], np.nan)
            for name, values in measures.items()
        }

    def line(self, name: str, window: int, per_point: int) -> Line:
        """Smooth with the mean of the last `window` episodes that have the measure."""
        rows = np.flatnonzero(~np.isnan(self.measures[name]))
        values, weights = self.measures[name][rows], self.finished[rows]
        points = (self.first_episodes[rows] - 1) // per_point
        starts = np.flatnonzero(np.diff(points, prepend=-1))
        counts = np.add.reduceat(weights, starts)

        def means(column: Floats) -> Floats:
            return np.add.reduceat(column * weights, starts) / counts

        # Sums are taken from the first value, so that a constant stays exactly constant.
        base = values[:1].sum()
        raw = means(values - base)
        seen, sums = np.append(0, np.cumsum(counts)), np.append(0, np.cumsum(raw * counts))
        since = np.maximum(seen[1:] - window, 0)
        smoothed = (sums[1:] - np.interp(since, seen, sums)) / (seen[1:] - since)
        middles = self.first_episodes[rows] + (self.counts[rows] - 1) / 2
        places = means(middles), means(self.transitions[rows])
        return Line(*places, counts=counts, means=base + raw, smoothed=base + smoothed)


def usual_window(counts: Floats) -> int:
    """How many episodes to smooth over, among rows that hold this many each."""
    return max(5, round(counts.sum() / 50))


def episodes_per_point(counts: Floats, most_points: int) -> int:
    """Every point stands for equally many, or single episodes would dwarf the merged ones."""
    return math.ceil(float(counts.max(initial=max(1, counts.sum() / most_points))))
