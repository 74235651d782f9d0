"""Counts what a run has played, and says when its budget is spent."""

import math
import threading
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from qport.errors import QportError
from qport_api.columns import Floats, Ints

_MOST_BROKEN_IN_A_ROW = 1_000


@dataclass(frozen=True)
class Summary:
    """What a run played. The means are over finished episodes, and None if there were none."""

    episodes: int
    steps: int
    mean_score: float | None
    # The mean over the last 100 episodes.
    recent_score: float | None
    median_steps: float | None
    figures: dict[str, float]
    # In an evaluation, the share of actions that were chosen in a state unlike any learned from.
    unseen_share: float


class Tally:
    """Exactly `episodes` start and each plays to its end, unless `steps` run out first."""

    def __init__(self, episodes: int | None = None, steps: int | None = None) -> None:
        self.episode_budget = math.inf if episodes is None else episodes
        self.step_budget = math.inf if steps is None else steps
        self.started = self.episodes = self.steps = self.unseen = 0
        self._score = 0.0
        self._broken_in_a_row = self._steps_when_broken = 0
        self._recent: deque[float] = deque(maxlen=100)
        self._lengths: Counter[int] = Counter()
        self._figure_sums: Counter[str] = Counter()
        self._figure_counts: Counter[str] = Counter()

    def start(self, wanted: int = 1) -> int:
        """Return how many of these episodes may start."""
        if self.steps >= self.step_budget:
            return 0
        granted = int(min(wanted, self.episode_budget - self.started))
        self.started += granted
        return granted

    def take_step(self) -> bool:
        """Count a step before it is played. Return False if the budget does not allow it."""
        if self.steps >= self.step_budget:
            return False
        self.steps += 1
        return True

    def take_steps(self, wanted: int) -> int:
        """Count as many of these steps as the budget allows, and return how many that is."""
        granted = int(min(wanted, max(0, self.step_budget - self.steps)))
        self.steps += granted
        return granted

    def abandon(self, episodes: int, steps: int) -> None:
        """Broken episodes do not count, nor the steps that broke, so others take their place."""
        self.started -= episodes
        self.steps -= steps
        self._broken_in_a_row += episodes > 0
        if self.steps > self._steps_when_broken:
            self._broken_in_a_row, self._steps_when_broken = 0, self.steps
        if self._broken_in_a_row >= _MOST_BROKEN_IN_A_ROW:
            raise QportError(
                f'The game was "abandoned" {_MOST_BROKEN_IN_A_ROW:,} times with no step between. '
                "Check that it is running. What was learned is kept."
            )

    def stop(self) -> None:
        self.step_budget = 0

    def finish(self, score: float, steps: int, figures: Mapping[str, float] | None) -> None:
        self.episodes += 1
        self._score += score
        self._recent.append(score)
        self._lengths[steps] += 1
        if figures:
            self._figure_sums.update(figures)
            self._figure_counts.update(figures.keys())

    def finish_many(self, scores: Floats, steps: Ints, figures: Mapping[str, Floats]) -> None:
        self.episodes += len(scores)
        self._score += float(scores.sum())
        self._recent.extend(scores[-100:].tolist())
        counts = np.bincount(steps)
        for length in counts.nonzero()[0].tolist():
            self._lengths[length] += counts.item(length)
        for name, values in figures.items():
            self._figure_sums[name] += values.sum().item()
            self._figure_counts[name] += len(scores)

    def merge(self, other: "Tally") -> None:
        """Add what another worker played."""
        self.episodes += other.episodes
        self.steps += other.steps
        self.unseen += other.unseen
        self._score += other._score
        self._recent.extend(other._recent)
        self._lengths.update(other._lengths)
        self._figure_sums.update(other._figure_sums)
        self._figure_counts.update(other._figure_counts)

    @property
    def recent_score(self) -> float | None:
        recent = self._recent.copy()  # Another thread may be adding to it.
        return sum(recent) / len(recent) if recent else None

    def summary(self) -> Summary:
        return Summary(
            episodes=self.episodes,
            steps=self.steps,
            mean_score=self._score / self._lengths.total() if self._lengths else None,
            recent_score=self.recent_score,
            median_steps=self._median_steps() if self._lengths else None,
            figures={name: self._figure_sums[name] / n for name, n in self._figure_counts.items()},
            unseen_share=min(1.0, self.unseen / max(1, self.steps)),
        )

    def _median_steps(self) -> float:
        lengths = sorted(self._lengths)
        reached = list(accumulate(self._lengths[length] for length in lengths))
        middle = np.searchsorted(reached, [(reached[-1] + 1) // 2, reached[-1] // 2 + 1])
        return float(np.take(lengths, middle).mean())


class SharedTally(Tally):
    """A tally that several threads draw on, each playing a single environment."""

    def __init__(self, episodes: int | None = None, steps: int | None = None) -> None:
        super().__init__(episodes, steps)
        self._lock = threading.Lock()

    def start(self, wanted: int = 1) -> int:
        with self._lock:
            return super().start(wanted)

    def take_step(self) -> bool:
        with self._lock:
            return super().take_step()

    def abandon(self, episodes: int, steps: int) -> None:
        with self._lock:
            super().abandon(episodes, steps)

    def finish(self, score: float, steps: int, figures: Mapping[str, float] | None) -> None:
        with self._lock:
            super().finish(score, steps, figures)
