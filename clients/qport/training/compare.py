"""Measures learning: trains a scratch table, and scores its greedy policy along the way."""

import secrets
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import VectorWrapper

from qport.rpc.session import Session, SessionConfig
from qport.schema.settings import Settings
from qport.training.game import Game
from qport.training.loop import play
from qport.training.spaces import AnyVectorEnv
from qport.training.tally import Tally
from qport_api.v1.tables_pb2 import DeleteTableRequest

_EVALUATING_GAMES = 64


@dataclass
class Entrant:
    """A learner with its settings, and what it scored."""

    label: str
    settings: Settings
    # For each seed, the greedy score at each checkpoint.
    scores: list[list[float]] = field(default_factory=list)


class Comparison:
    """Entrants train on one game with the same seeds, and are scored at `points` along the way."""

    def __init__(self, game: Game, entrants: list[Entrant], *, points: int, episodes: int) -> None:
        self._game, self.entrants, self._episodes = game, entrants, episodes
        spread = np.linspace(0, game.steps or 0, points + 1)[1:]
        self.scored_at = sorted({int(steps) for steps in np.ceil(spread)})

    def run(self, seeds: range, server: str) -> Generator[Entrant]:
        """Yield an entrant whenever it has finished a seed. Its settings become the table's."""
        game, asked = self._game, [entrant.settings for entrant in self.entrants]
        # Opening every table first finds a refused setting before any time is spent.
        for entrant in self.entrants:
            with scratch_table(game, entrant.settings, server) as session:
                entrant.settings = session.settings
                del entrant.settings["seed"]
        with (
            closing(game.side_by_side(game.games)) as training,
            closing(game.side_by_side(min(self._episodes, _EVALUATING_GAMES))) as judging,
        ):
            for seed in seeds:
                for entrant, settings in zip(self.entrants, asked, strict=True):
                    with scratch_table(game, settings | Settings(seed=seed), server) as session:
                        score = partial(greedy_score, judging, session, self._episodes)
                        entrant.scores.append(curve(training, session, self.scored_at, score))
                    yield entrant


@contextmanager
def scratch_table(game: Game, settings: Settings, server: str | None) -> Iterator[Session]:
    """Open a new table for the game, and delete it afterwards."""
    config = SessionConfig(
        table=f"compare-{secrets.token_hex(8)}",
        features=game.features,
        actions=game.actions,
        settings=settings,
        defaults=game.defaults_for(settings["learner"]),
        game=game.name,
        server=server,
    )
    with Session(config) as session:
        try:
            yield session
        finally:
            connection = session.connection
            connection.call(connection.tables.DeleteTable, DeleteTableRequest(table=config.table))


def curve(
    env: AnyVectorEnv, session: Session, scored_at: Sequence[int], score: Callable[[], float]
) -> list[float]:
    """Train, and `score` the table after each of those step counts. No episode is cut for it."""
    tally, waiting, scores = Tally(steps=scored_at[-1]), deque(scored_at), []

    class Watched(VectorWrapper[Any, Any, Any]):
        def step(self, actions: Any) -> Any:
            # The table has now learned every step in the tally.
            while waiting and tally.steps >= waiting[0]:
                waiting.popleft()
                scores.append(score())
            return super().step(actions)

    play([Watched(env)], session, tally)
    return scores


def greedy_score(env: AnyVectorEnv, training: Session, episodes: int) -> float:
    """Return the policy's mean score. With a seed, it meets the same episodes each time."""
    tally = Tally(episodes)
    with Session(replace(training.config, evaluate=True)) as session:
        play([env], session, tally)
    return tally.summary().mean_score or 0.0
