"""Measures learning: trains a scratch table, and scores its greedy policy along the way."""

import secrets
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

from gymnasium.vector import VectorWrapper

from qport.rpc.session import Session, SessionConfig
from qport.schema.settings import Settings
from qport.training.game import Game
from qport.training.loop import AnyVectorEnv, play
from qport.training.tally import Tally
from qport_api.v1.tables_pb2 import DeleteTableRequest


@contextmanager
def scratch_table(game: Game, settings: Settings, server: str | None) -> Iterator[Session]:
    """Open a new table for the game, and delete it afterwards."""
    config = SessionConfig(
        table=f"compare-{secrets.token_hex(8)}",
        features=game.features,
        actions=game.actions,
        settings=settings,
        defaults=game.defaults | game.learner_defaults.get(settings["learner"], Settings()),
        game=game.name,
        server=server,
    )
    with Session(config) as session:
        try:
            yield session
        finally:
            connection = session.connection
            connection.call(connection.tables.DeleteTable, DeleteTableRequest(table=config.table))


def side_by_side(game: Game, games: int) -> closing[AnyVectorEnv]:
    assert game.make_vector
    return closing(game.make_vector(games, game.max_steps))


def curve(
    env: AnyVectorEnv, session: Session, checkpoints: Sequence[int], score: Callable[[], float]
) -> list[float]:
    """Train up to the last checkpoint, and `score` the table at each. No episode is cut for it."""
    tally, waiting, scores = Tally(steps=checkpoints[-1]), deque(checkpoints), []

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
