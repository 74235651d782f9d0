"""A table's scores and checkpoints, copied out for the checks that read them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from qport_api.columns import Floats
from qport_api.v1.checkpoints_pb2 import Checkpoint
from qport_server.learners import counters
from qport_server.table import history
from qport_server.table.progress import finished_rows, training_runs
from qport_server.table.table import Table

_MOST_RUNS = 200
_STRETCHES, _FEWEST_EPISODES, _FEWEST_ROWS = 20, 20, 5


class Score(NamedTuple):
    """The mean score of some episodes, and its standard error."""

    mean: float
    error: float
    episodes: int
    # The steps that the table had learned when the last of them ended.
    steps: int

    @classmethod
    def of(cls, rows: Floats) -> "Score":
        """The rows are those of `finished_rows`, and may be sums over several episodes."""
        counts, sums = rows[:, history.EPISODES], rows[:, history.SCORE]
        mean = sums.sum() / counts.sum()
        spread = ((sums - mean * counts) ** 2).sum() * len(rows) / max(len(rows) - 1, 1)
        steps = int(rows[-1, history.TRANSITIONS])
        return cls(mean, math.sqrt(spread) / counts.sum(), int(counts.sum()), steps)

    @property
    def deviation(self) -> float:
        """How much single episodes differ."""
        return self.error * math.sqrt(self.episodes)

    def beats(self, other: "Score", errors: float) -> bool:
        """Whether it is higher by more than so many standard errors, and than rounding."""
        margin = errors * math.hypot(self.error, other.error) + 1e-9 * abs(self.mean)
        return self.mean - other.mean > margin


@dataclass(frozen=True, kw_only=True)
class Standing:
    """Only episodes of the game that trained last count, since the table got its settings."""

    table: str
    # As `finished_rows` gives them.
    training: Floats
    # Each evaluation run's, in the order that they were made.
    evaluations: Sequence[Score]
    checkpoints: Sequence[Checkpoint]
    # Whether the table is past its epsilon schedule, if it has one.
    settled: bool
    kept_steps: int

    @classmethod
    def of(cls, table: Table, checkpoints: Sequence[Checkpoint]) -> "Standing":
        runs, scheduled = training_runs(table), table.counters[counters.SCHEDULED]
        game = runs[0].label.game if runs else None
        rows = finished_rows([run for run in runs if run.label.game == game][:_MOST_RUNS])
        greedy = [run for run in table.history.runs() if run.label[1:] == (game, True)]
        evaluated = [finished_rows([run]) for run in greedy[-_MOST_RUNS:]]
        return cls(
            table=table.name,
            training=rows[rows[:, history.TRANSITIONS] > table.transitions - scheduled],
            evaluations=[Score.of(one) for one in evaluated if len(one) >= _FEWEST_EPISODES],
            checkpoints=checkpoints,
            settled=scheduled >= table.spec.settings.epsilon_schedule.steps,
            kept_steps=len(table.kept_steps),
        )

    @property
    def episodes(self) -> int:
        return int(self.training[:, history.EPISODES].sum())

    def stretches(self) -> list[Score]:
        """Cut the training into stretches of equally many steps. The last is the present.

        Games that start together finish their shortest episodes first. So a stretch is left out
        unless its episodes' lengths add up to about the steps that were learned in it.
        """
        rows = self.training
        count = min(_STRETCHES, self.episodes // (2 * _FEWEST_EPISODES))
        if count < 2 or len(rows) < _FEWEST_ROWS:
            return []
        ends = rows[:, history.TRANSITIONS]
        bounds = np.linspace(ends[0], ends[-1], count + 1)
        parts = np.split(rows, np.searchsorted(ends, bounds[1:-1], "right"))
        stretches, carried = [], rows[:0]
        for part in parts:  # Where episodes are long, a stretch takes in the next.
            carried = np.concatenate([carried, part])
            episodes = carried[:, history.EPISODES].sum()
            if len(carried) >= _FEWEST_ROWS and episodes >= _FEWEST_EPISODES:
                stretches.append(carried)
                carried = rows[:0]
        stretches[-1] = np.concatenate([stretches[-1], carried])
        played = np.array([part[:, history.STEPS].sum() for part in stretches])
        elapsed = np.diff([ends[0], *(part[-1, history.TRANSITIONS] for part in stretches)])
        fair = played >= elapsed / 2
        return list(map(Score.of, compress(stretches, fair))) if fair[-1] else []

    def way_back(self, checkpoint: Checkpoint | None) -> str:
        if checkpoint is None:
            return f"`qport checkpoints {self.table}` lists the states that it can go back to."
        return (
            f"`qport rollback {self.table} {checkpoint.number}` goes back to how it stood after "
            f"{checkpoint.transitions:,} steps."
        )


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.3g}"
