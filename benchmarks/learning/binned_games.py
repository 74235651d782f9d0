"""Scores the planner and default Q-learning, at equal steps, on games that are cut into bins.

The action games get a newcomer's first bins: each number's range, cut into equal parts.
"""

from dataclasses import replace
from functools import partial
from statistics import median

import click
import numpy as np

from benchmarks.learning.action_games import ActionGame, Chase, Flier, Miner
from qport.envs.by_id import gym_game
from qport.hunt.arena import arena_game
from qport.hunt.hunters import SIX_STATE
from qport.hunt.monsters import BARROTH
from qport.rpc.private_server import private_server
from qport.schema.settings import Settings
from qport.training.compare import Comparison, Entrant
from qport.training.game import Game

# The second has the schedules that a shipped game brings for it.
LEARNERS = {
    "Q-learning": Settings(learner="q-learning", learning_rate=0.1, epsilon=0.1),
    "with the game's schedules": Settings(learner="q-learning"),
    "Planner": Settings(learner="planner"),
}


def evenly_binned(game: type[ActionGame], *ranges: tuple[float, float, int]) -> Game:
    """Give the lowest value, the highest and a count of bins for each of the game's numbers."""
    edges = [np.linspace(low, high, bins + 1)[1:-1].tolist() for low, high, bins in ranges]
    return Game(
        name=game.__name__,
        features=dict(zip(game.bins, edges, strict=True)),
        actions=[str(action) for action in range(game.actions)],
        make=partial(game, binned=True),
        steps=50_000,
        games=16,
    )


def games() -> list[Game]:
    return [
        # The planner's constants were chosen without this one.
        evenly_binned(Miner, (-5, 5, 9), (-3, 3, 6), (0, 20, 10)),
        evenly_binned(Flier, (-150, 150, 10), (-25, 15, 5), (-16, 200, 6)),
        evenly_binned(Chase, (-5, 5, 5), (-5, 5, 5), (-1.5, 1.5, 3), (-1.5, 1.5, 3)),
        replace(gym_game("CartPole-v1", learner="q-learning", steps=100_000), games=64),
        arena_game(BARROTH, replace(SIX_STATE, steps=100_000)),
    ]


@click.command(help=__doc__)
@click.option("--seeds", default=7, show_default=True, type=click.IntRange(1))
def main(seeds: int) -> None:
    click.echo(f"| Game | Steps | {' | '.join(LEARNERS)} |\n|---|--:|--:|--:|--:|")
    with private_server() as server:
        for game in games():
            entrants = [Entrant(name, settings.copy()) for name, settings in LEARNERS.items()]
            list(Comparison(game, entrants, points=1, episodes=50).run(range(seeds), server))
            scores = (f"{median(run[-1] for run in one.scores):,.1f}" for one in entrants)
            click.echo(f"| {game.name} | {game.steps:,} | {' | '.join(scores)} |")


if __name__ == "__main__":
    main()
