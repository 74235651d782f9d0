"""For a Gymnasium environment, single or vector: hand it over, and qport runs the loop."""

from collections.abc import Collection, Sequence
from os import PathLike
from pathlib import Path
from typing import Unpack

from gymnasium.vector import VectorEnv

from qport.errors import QportError
from qport.rpc.connection import PATIENCE, Connection
from qport.rpc.session import Session, SessionConfig
from qport.schema.settings import Features, Settings, features_from_wire
from qport.training.loop import AnyEnv, AnyVectorEnv, play
from qport.training.spaces import actions_of, features_of
from qport.training.tally import Summary, Tally
from qport_api.v1.tables_pb2 import GetTableRequest


def train(
    env: AnyEnv | AnyVectorEnv,
    table: str,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    features: Features | None = None,
    actions: Sequence[str] | None = None,
    figures: Collection[str] = (),
    local: bool = False,
    record: str | PathLike[str] | None = None,
    server: str | None = None,
    patience: float = PATIENCE,
    **settings: Unpack[Settings],
) -> Summary:
    """Create or join the table, and train it for a number of `episodes` or `steps`.

    Features and actions come from the environment's spaces unless they are given. `figures` are
    keys of `info` to chart for each episode. The other arguments are those of `Agent`.
    """
    if episodes is None and steps is None:
        raise QportError("Say how long to train: pass episodes=... or steps=...")
    if features is None:
        features = features_of(
            env.single_observation_space if isinstance(env, VectorEnv) else env.observation_space
        )
    config = SessionConfig(
        table=table,
        features=features,
        actions=actions or _actions(env),
        settings=settings,
        game=_name(env),
        local=local,
        record=Path(record) if record else None,
        server=server,
        patience=patience,
    )
    return _play(env, config, Tally(episodes, steps), figures)


def evaluate(
    env: AnyEnv | AnyVectorEnv,
    table: str,
    *,
    episodes: int = 100,
    figures: Collection[str] = (),
    seed: int | None = None,
    server: str | None = None,
) -> Summary:
    """Play a trained table's policy, without exploring or learning."""
    with Connection(server) as connection:
        found = connection.call(connection.tables.GetTable, GetTableRequest(table=table)).table
    config = SessionConfig(
        table=table,
        features=features_from_wire(found.features),
        actions=list(found.actions),
        settings=Settings() if seed is None else Settings(seed=seed),
        game=_name(env),
        evaluate=True,
        server=server,
    )
    return _play(env, config, Tally(episodes), figures)


def _play(
    env: AnyEnv | AnyVectorEnv, config: SessionConfig, tally: Tally, figures: Collection[str]
) -> Summary:
    if len(config.actions) != len(_actions(env)):
        raise QportError(
            f"There are {len(config.actions)} actions ({', '.join(config.actions)}), but the "
            f"environment has {len(_actions(env))}. Give one name for each."
        )
    if config.local and isinstance(env, VectorEnv):
        raise QportError(
            "A vector environment cannot act locally, and is faster without: its games share each "
            "round trip. Leave out local=True."
        )
    with Session(config) as session:
        play([env], session, tally, figures)  # type: ignore[arg-type]
    return tally.summary()


def _actions(env: AnyEnv | AnyVectorEnv) -> list[str]:
    return actions_of(env.single_action_space if isinstance(env, VectorEnv) else env.action_space)


def _name(env: AnyEnv | AnyVectorEnv) -> str:
    return env.spec.id if env.spec else type(env.unwrapped).__name__
