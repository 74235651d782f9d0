"""Measures the network learner, with its default settings, through a real server.

`marks` counts the steps and seconds to Gymnasium's marks, and `games` scores action games after
50,000 steps. Stable-Baselines3, and games from other packages, join in if they are installed.
"""

import importlib
import math
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from statistics import median
from typing import Any

import click
import gymnasium
import psutil
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import FlattenObservation, TimeLimit

import qport
from benchmarks.learning import action_games
from qport.rpc.private_server import server_on

Env = gymnasium.Env[Any, Any]
# The mean greedy score over so many episodes.
Judge = Callable[[int], float]
EPISODES = 100
# Only a policy that reaches the mark over these few is judged over all.
SCREENING_EPISODES = 10
# Each game's mark, and the steps at which to score it. It is scored again at five times those.
MARKS = {
    "CartPole-v1": (475, 3_000),
    "Acrobot-v1": (-100, 5_000),
    "MountainCar-v0": (-110, 10_000),
    "LunarLander-v3": (200, 15_000),
}
GAME_STEPS, PPO_STEPS = 50_000, 200_000


def minatar(name: str) -> Env:
    env = importlib.import_module("minatar.gym").BaseEnv(name, use_minimal_action_set=True)
    return TimeLimit(FlattenObservation(env), 2_500)


def flappy_bird() -> Env:
    env = importlib.import_module("flappy_bird_gymnasium").FlappyBirdEnv(use_lidar=False)
    return TimeLimit(env, 1_000)


# The learner was tuned on the marks and on the first five of these.
GAMES: dict[str, Callable[..., Env]] = {
    "flier": action_games.Flier,
    "chase": action_games.Chase,
    "miner": action_games.Miner,
    "crossing": action_games.Crossing,
    "breakout": partial(minatar, "breakout"),
    "vault": action_games.Vault,
    "mortar": action_games.Mortar,
    "diver": action_games.Diver,
    "flappy-bird": flappy_bird,
    "space-invaders": partial(minatar, "space_invaders"),
    "asterix": partial(minatar, "asterix"),
}


@dataclass
class Run:
    """When a learner first reached the mark, and its scores. Judging is not timed."""

    steps: float = math.inf
    seconds: float = math.inf
    cpu_seconds: float = math.inf
    scores: list[float] = field(default_factory=list)


class Watched(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A Gymnasium game that has its learner judged as it goes."""

    judge: Judge

    def __init__(self, env_id: str, processes: Sequence[psutil.Process]) -> None:
        super().__init__(gymnasium.make(env_id))
        self.run, self._processes = Run(), processes
        self._mark, self._budget = MARKS[env_id]
        self._steps, self._spent, self._since = 0, [0.0, 0.0], [0.0, 0.0]

    def step(self, action: Any) -> Any:
        if not self._steps:
            self._since = self._clocks()
        elif self._steps % (self._budget // 5) == 0:
            clocks = zip(self._spent, self._since, self._clocks(), strict=True)
            self._spent = [spent + now - since for spent, since, now in clocks]
            self._judge()
            self._since = self._clocks()
        self._steps += 1
        return super().step(action)

    def _judge(self) -> None:
        run, scored = self.run, self._steps in (self._budget, 5 * self._budget)
        if scored or (run.steps == math.inf and self.judge(SCREENING_EPISODES) >= self._mark):
            score = self.judge(EPISODES)
            if scored:
                run.scores.append(score)
            if score >= self._mark and run.steps == math.inf:
                run.steps, (run.seconds, run.cpu_seconds) = self._steps, self._spent

    def _clocks(self) -> list[float]:
        return [time.perf_counter(), sum(sum(one.cpu_times()[:2]) for one in self._processes)]


@contextmanager
def new_server() -> Iterator[tuple[str, psutil.Process]]:
    with tempfile.TemporaryDirectory() as data, server_on(data) as (address, process):
        yield address, psutil.Process(process.pid)


def greedy_score(make: Callable[[], Env], table: str, server: str, episodes: int) -> float:
    games = SyncVectorEnv([make] * min(episodes, 50))
    score = qport.evaluate(games, table, episodes=episodes, seed=1_000, server=server).mean_score
    assert score is not None
    return score


def to_the_mark(env_id: str, seed: int, server: tuple[str, psutil.Process], budgets: int) -> Run:
    (address, process), table = server, uuid.uuid4().hex
    env = Watched(env_id, [psutil.Process(), process])
    env.judge = partial(greedy_score, partial(gymnasium.make, env_id), table, address)
    steps = budgets * MARKS[env_id][1] + 1
    qport.train(env, table, steps=steps, learner="network", seed=seed, server=address)
    return env.run


def final_score(make: Callable[[], Env], server: str, **options: Any) -> float:
    table = uuid.uuid4().hex
    qport.train(make(), table, steps=GAME_STEPS, server=server, **options)
    return greedy_score(make, table, server, EPISODES)


def report(name: str, figure: str, numbers: Sequence[float]) -> None:
    each = " ".join(f"{number:.4g}" for number in numbers)
    click.echo(f"{name:16}{figure:36}{median(numbers):10,.2f}   ({each})")


def report_runs(name: str, learner: str, runs: Sequence[Run]) -> None:
    for figure in "steps", "seconds", "cpu_seconds":
        report(name, f"{learner}, {figure} to the mark", [getattr(run, figure) for run in runs])


def available(name: str, make: Callable[[], Env]) -> bool:
    try:
        make()
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        click.echo(f"{name:16}skipped: {error}")
        return False
    return True


@click.group()
def main() -> None:
    """Each row is a median, then each seed's figure."""


seeds_option = click.option("--seeds", default=5, help="Runs of qport on each game.")
peer_seeds_option = click.option("--peer-seeds", default=1, help="Runs of Stable-Baselines3.")


@main.command()
@click.argument("names", nargs=-1, type=click.Choice(list(MARKS)))
@seeds_option
@peer_seeds_option
@click.option("--first-seed", default=0)
@click.option("--budgets", default=5, help="How many times its budget to play each game for.")
def marks(names: Sequence[str], seeds: int, first_seed: int, peer_seeds: int, budgets: int) -> None:
    own_seeds = range(first_seed, first_seed + seeds)
    with new_server() as server:
        for name in names or MARKS:
            if not available(name, partial(gymnasium.make, name)):
                continue
            if runs := [to_the_mark(name, seed, server, budgets) for seed in own_seeds]:
                report_runs(name, "network", runs)
                scores = zip(*(run.scores for run in runs), strict=True)
                for times, each in zip((1, 5), scores, strict=False):
                    report(name, f"network, score at {times * MARKS[name][1]:,}", each)
            if peer_seeds and find_spec("stable_baselines3"):
                from benchmarks.learning.via_stable_baselines import dqn

                peers = [Watched(name, [psutil.Process()]) for _ in range(peer_seeds)]
                for seed, env in enumerate(peers):
                    dqn(name, env, seed, done=lambda env=env: env.run.steps < math.inf)  # type: ignore[misc]
                report_runs(name, "DQN", [env.run for env in peers])


@main.command()
@click.argument("names", nargs=-1, type=click.Choice(list(GAMES)))
@seeds_option
@peer_seeds_option
@click.option("--bin-seeds", default=3, help="Runs of each table learner on hand-made bins.")
def games(names: Sequence[str], seeds: int, peer_seeds: int, bin_seeds: int) -> None:
    with new_server() as (server, _):
        for name in names or GAMES:
            if not available(name, make := GAMES[name]):
                continue
            scores = [final_score(make, server, learner="network", seed=n) for n in range(seeds)]
            if scores:
                report(name, "network", scores)
            if bin_seeds and (bins := getattr(make, "bins", None)):
                binned = partial(make, binned=True)
                features = {feature: list(edges) for feature, edges in bins.items()}
                for learner in "q-learning", "planner":
                    score = partial(final_score, binned, server, features=features, learner=learner)
                    report(name, f"bins, {learner}", [score(seed=n) for n in range(bin_seeds)])
            if peer_seeds and find_spec("stable_baselines3"):
                from benchmarks.learning.via_stable_baselines import ppo

                judges = (ppo(make, PPO_STEPS, seed) for seed in range(peer_seeds))
                report(name, f"PPO, {PPO_STEPS:,} steps", [judge(EPISODES) for judge in judges])


@main.command()
def crowd() -> None:
    """Steps for each second of the server's CPU, with 1,024 games of CartPole."""
    games, steps = gymnasium.make_vec("CartPole-v1", 1_024), 1_000_000
    with new_server() as (server, process):
        before = sum(process.cpu_times()[:2])
        qport.train(games, "crowd", steps=steps, learner="network", seed=0, server=server)
        seconds = sum(process.cpu_times()[:2]) - before
        report("1,024 games", "steps a CPU-second", [steps / seconds])
        single = partial(gymnasium.make, "CartPole-v1")
        report("1,024 games", "score", [greedy_score(single, "crowd", server, EPISODES)])


if __name__ == "__main__":
    main()
