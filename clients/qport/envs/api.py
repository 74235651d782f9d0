"""Hand over a Gymnasium environment, its id or a Game, and qport runs the loop."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Unpack

from gymnasium.vector import VectorEnv

from qport.envs.by_id import gym_features, gym_game, preset_of, to_rejoin
from qport.errors import QportError
from qport.rpc.connection import PATIENCE, Connection
from qport.rpc.session import Session, SessionConfig
from qport.schema.settings import Features, Settings, features_from_wire
from qport.training.game import Game
from qport.training.loop import play
from qport.training.spaces import Actions, AnyEnv, AnyVectorEnv
from qport.training.tally import Summary, Tally


def train(
    env: AnyEnv | AnyVectorEnv | Game | str,
    table: str,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    max_steps: int | None = None,
    features: Features | None = None,
    bins: str | int | None = None,
    actions: Sequence[str] | None = None,
    figures: Collection[str] = (),
    local: bool = False,
    record: str | PathLike[str] | None = None,
    server: str | None = None,
    patience: float = PATIENCE,
    **settings: Unpack[Settings],
) -> Summary:
    """Create or join the table, and train it for a number of `episodes` or `steps`.

    Features and actions are those that `qport gym` would give the environment, with `bins` for
    its --bins, unless they are given. `max_steps` truncates an episode, and `figures` are keys of
    `info` to chart for each. The other arguments are those of `Agent`.
    """
    rules, learner = None if bins is None else str(bins), settings.get("learner")
    if rules and (features is not None or isinstance(env, Game)):
        raise QportError("The features are given, and bins would make others. Leave out `bins`.")
    episodes, steps, existing = _count("episodes", episodes), _count("steps", steps), None
    if features is None and not rules and not isinstance(env, Game):
        learner, existing = to_rejoin(str(table), learner, server, patience)
    if isinstance(env, str):
        env = gym_game(
            env, bins=rules, features=features, learner=learner, steps=steps, existing=existing
        )
    if isinstance(env, Game):
        if episodes is None and steps is None:
            episodes, steps = env.episodes, env.steps
        features = env.features if features is None else features
        actions, defaults = actions or env.actions, env.defaults_for(learner)
    else:
        actions, defaults = actions or Actions(env).names, Settings()
        features = gym_features(env, rules, learner, existing) if features is None else features
    if episodes is None and steps is None:
        raise QportError("Say how long to train: pass episodes=... or steps=...")
    config = SessionConfig(
        table=table,
        features=features,
        actions=actions,
        settings=settings,
        defaults=defaults,
        game=_name(env),
        local=local,
        record=Path(record) if record else None,
        server=server,
        patience=patience,
    )
    return _play(env, config, Tally(episodes, steps), figures, max_steps)


def evaluate(
    env: AnyEnv | AnyVectorEnv | Game | str,
    table: str,
    *,
    episodes: int = 100,
    max_steps: int | None = None,
    checkpoint: str | int | None = None,
    figures: Collection[str] = (),
    seed: int | None = None,
    local: bool = False,
    server: str | None = None,
) -> Summary:
    """Play a trained table's policy, or one of its checkpoints, without exploring or learning."""
    with Connection(server) as connection:
        found = connection.table(table)
    features = features_from_wire(found.features)
    if isinstance(env, str):
        env = gym_game(env, features=features)
    config = SessionConfig(
        table=table,
        features=features,
        actions=list(found.actions),
        settings=Settings() if seed is None else Settings(seed=seed),
        game=_name(env),
        evaluate=True,
        checkpoint="" if checkpoint is None else str(checkpoint),
        local=local,
        server=server,
    )
    return _play(env, config, Tally(_count("episodes", episodes)), figures, max_steps)


def _play(
    env: AnyEnv | AnyVectorEnv | Game,
    config: SessionConfig,
    tally: Tally,
    figures: Collection[str],
    max_steps: int | None,
) -> Summary:
    figures = [figures] if isinstance(figures, str) else figures
    max_steps = _count("max_steps", max_steps)
    if isinstance(env, Game):
        charted = {name: name for name in figures} | dict(env.figures)
        games, max_steps = 1 if config.local else env.games, max_steps or env.max_steps
        replace(env, figures=charted, games=games, max_steps=max_steps).play(config, tally)
        return tally.summary()
    if max_steps and isinstance(env, VectorEnv):
        raise QportError(
            "A vector environment resets its own games, so max_steps cannot cut them short. Give "
            "it the limit, as in gymnasium.make_vec(..., max_episode_steps=200)."
        )
    # A greedy policy can walk in circles for ever on the cliffs, which have no limit of their own.
    if config.evaluate and env.spec and not env.spec.max_episode_steps:
        max_steps = max_steps or getattr(preset_of(env), "max_steps", None)
    Actions(env).check_names(config.actions)
    with Session(config) as session:
        play([env], session, tally, figures, max_steps)  # type: ignore[arg-type]
    return tally.summary()


def _count(name: str, value: object) -> int | None:
    """Take a whole number however it is written, such as 1e5. Infinity is no limit."""
    if value is None:
        return None
    if not (isinstance(value, Real) and (number := float(value)) >= 0 and not number % 1 > 0):
        raise QportError(f"{name} is {value!r:.80}, but must be a whole number from 0 up.")
    return int(min(number, 2**62))


def _name(env: AnyEnv | AnyVectorEnv | Game) -> str:
    if isinstance(env, Game):
        return env.name
    return env.spec.id if env.spec else type(env.unwrapped).__name__
