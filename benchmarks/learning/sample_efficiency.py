"""Counts game steps until the greedy policy's exact value is within 5% of optimal.

The planner plays Gymnasium's models of its games through a real server, with its default settings
and no action masks.
"""

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from statistics import geometric_mean, median
from typing import Any

import click
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from benchmarks.learning.exact_models import (
    Games,
    best_values,
    greedy_value,
    model_of,
    q_learning,
)
from qport.envs.by_id import gym_game
from qport.rpc.private_server import private_server
from qport.rpc.session import Session
from qport.schema.settings import Settings
from qport.training.compare import curve, scratch_table
from qport_api.columns import Floats
from qport_api.v1.learner_pb2 import LearnRequest

WITHIN = 0.05
# Each is a tenth past the last. A run that never gets there counts as the last of them.
CHECKPOINTS = [round(100 * 1.1**power) for power in range(98)]
PLAIN = (0.1, 0.1)
TUNINGS = list(product((0.1, 0.3, 0.6, 1.0), (0.02, 0.1, 0.4, 1.0)))
# Past the budget, the planner plays this many games side by side, to save round trips.
LATER_GAMES = 64


@dataclass(frozen=True)
class Task:
    name: str
    env_id: str
    # Where there is none, it is a tenth of what plain Q-learning needs, up to 10,000.
    budget: int | None = None
    scale: float = 1.0
    arguments: dict[str, Any] = field(default_factory=dict)


TASKS = [
    Task(env_id, env_id, budget)
    for env_id, budget in {
        "Taxi-v4": 14_000,
        "FrozenLake8x8-v1": 32_000,
        "FrozenLake-v1": 3_500,
        "CliffWalking-v1": 1_300,
        "CliffWalkingSlippery-v1": 8_000,
    }.items()
]
OTHER_TASKS = [
    Task("6x6 lake", "FrozenLake-v1", arguments={"desc": generate_random_map(6, 0.85, 101)}),
    Task("7x7 lake", "FrozenLake-v1", arguments={"desc": generate_random_map(7, 0.9, 102)}),
    Task(
        "12x12 lake, not slippery",
        "FrozenLake8x8-v1",
        arguments={"desc": generate_random_map(12, 0.8, 103), "is_slippery": False},
    ),
    Task("FrozenLake-v1, rewards x 0.00001", "FrozenLake-v1", 3_500, 1e-5),
    Task("CliffWalkingSlippery-v1, rewards x 10,000", "CliffWalkingSlippery-v1", 8_000, 1e4),
]


class Trial:
    def __init__(self, task: Task) -> None:
        self.game = gym_game(task.env_id, task.arguments)
        self.model = model_of(self.game.make().unwrapped, task.scale, self.game.max_steps or 200)
        self._optimum = greedy_value(self.model, best_values(self.model))

    def gap(self, values: Floats) -> float:
        return (self._optimum - greedy_value(self.model, values)) / abs(self._optimum)

    def baseline(self, rates: tuple[float, float], seeds: range, most: float = math.inf) -> float:
        checkpoints = [steps for steps in CHECKPOINTS if steps <= most]
        runs = (q_learning(self.model, *rates, seed, checkpoints) for seed in seeds)
        return median(_first_within(checkpoints, map(self.gap, run)) for run in runs)

    def planner(self, server: str, budget: int, seed: int) -> tuple[int, float, float]:
        """Return the steps needed, and the gaps at the budget and at ten times that."""
        checkpoints = [*(steps for steps in CHECKPOINTS if steps < budget), budget]
        with scratch_table(self.game, Settings(learner="planner", seed=seed), server) as session:
            gaps = self._gaps(1, session, checkpoints)
            with Session(session.config.for_worker(1)) as later:
                (last,) = self._gaps(LATER_GAMES, later, [9 * budget])
        return _first_within(checkpoints, gaps), gaps[-1], last

    def _gaps(self, games: int, session: Session, checkpoints: Sequence[int]) -> list[float]:
        def fetch_and_judge() -> float:
            request = LearnRequest(table=session.config.table, follow=True, evaluate=True)
            (reply,) = session.connection.learner.Learn(iter([request]))
            assert not reply.policy.more
            values: Floats = np.zeros(self.model.chances.shape[:2])
            values[list(reply.policy.bins)] = np.reshape(reply.policy.values, (-1, values.shape[1]))
            return self.gap(values)

        return curve(Games(self.model, games), session, checkpoints, fetch_and_judge)


def _first_within(checkpoints: Sequence[int], gaps: Iterable[float]) -> int:
    reached = (steps for steps, gap in zip(checkpoints, gaps, strict=True) if gap <= WITHIN)
    return next(reached, CHECKPOINTS[-1])


def measure(task: Task, server: str, seeds: range) -> tuple[float, float, bool]:
    """Print a row. Return the planner's gain over each baseline, and whether it is in budget."""
    trial = Trial(task)
    plain = trial.baseline(PLAIN, seeds)
    tuned, tuning = plain, PLAIN
    for rates in reversed(TUNINGS):
        if (steps := trial.baseline(rates, seeds, tuned)) < tuned:
            tuned, tuning = steps, rates
    budget = task.budget or min(10_000, int(plain) // 10)
    with ThreadPoolExecutor(len(seeds)) as threads:
        rows = np.array(list(threads.map(partial(trial.planner, server, budget), seeds)))
    needed, *gaps = np.median(rows, axis=0)
    within = (rows[:, 1:] <= WITHIN).sum(axis=0)
    cells = [
        task.name,
        _steps(plain),
        f"{_steps(tuned)} {tuning}",
        _steps(needed) if needed <= budget else "over the budget",
        f"{budget:,}",
        *(f"{abs(gap):.1%} ({n}/{len(seeds)})" for gap, n in zip(gaps, within, strict=True)),
    ]
    click.echo(f"| {' | '.join(cells)} |")
    return plain / needed, tuned / needed, needed <= budget and max(gaps) <= WITHIN


def _steps(steps: float) -> str:
    return f"{'over ' if steps >= CHECKPOINTS[-1] else ''}{float(f'{steps:.3g}'):,.0f}"


@click.command(help=__doc__)
@click.option("--seeds", default=7, show_default=True, type=click.IntRange(1))
@click.option("--task", "only", type=click.Choice([task.name for task in TASKS]), help="Just this.")
def main(seeds: int, only: str | None) -> None:
    click.echo("| task | Q-learning | tuned | planner | budget | gap at the budget | at 10x |")
    click.echo("|---" * 7 + "|")
    with private_server() as server:
        tasks = [task for task in TASKS if only in (None, task.name)]
        results = [measure(task, server, range(seeds)) for task in tasks]
        if only:
            return
        results += [measure(task, server, range(seeds, 2 * seeds)) for task in OTHER_TASKS]
    plain, tuned, met = zip(*results, strict=True)
    over_plain, over_tuned = (geometric_mean(gains[: len(TASKS)]) for gains in (plain, tuned))
    missed = [task.name for task, ok in zip(TASKS + OTHER_TASKS, met, strict=True) if not ok]
    click.echo(
        f"\nOver the first five, the planner needs {over_plain:.1f}x fewer steps than Q-learning "
        f"and {over_tuned:.1f}x fewer than tuned Q-learning.\n"
        f"Over budget: {'; '.join(missed) or 'none'}."
    )


if __name__ == "__main__":
    main()
