"""Turns the id of a Gymnasium environment into a game."""

import hashlib
import sys
from collections.abc import Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import TransformObservation

from qport.envs.bins import cut
from qport.envs.presets import PRESETS, Preset
from qport.errors import QportError
from qport.schema.settings import Features, Schedule, Settings
from qport.training.game import Game
from qport.training.loop import AnyEnv, AnyVectorEnv
from qport.training.spaces import actions_of, flatten, is_flat, numbers_in
from qport_api import limits

# A shorter run plays one game, which wastes no steps on unfinished episodes.
_LONG_RUN = 50_000


def gym_game(
    env_id: str,
    arguments: Mapping[str, Any] | None = None,
    bins: str | None = None,
    *,
    learner: str | None = None,
    steps: int | None = None,
) -> Game:
    """`arguments` go to the environment. The game's schedules are fitted to `steps`."""
    arguments = dict(arguments or {})
    with _try_out(env_id, arguments) as env:
        assert env.spec
        preset = PRESETS.get(env.spec.id, Preset())
        try:
            actions = actions_of(env.action_space)
        except QportError as error:
            raise QportError(f"{error} Register the result, and pass MODULE:ID.") from None
        features = _features(env.observation_space, preset, preset.bins if bins is None else bins)
        name = env.spec.id + _fingerprint(env_id, env, arguments, bins)
        max_steps = env.spec.max_episode_steps or preset.max_steps
    steps = steps or (preset.planner_steps if learner == "planner" else preset.steps)
    schedules = Settings(
        learning_rate=Schedule(*preset.learning_rate, steps),
        epsilon=Schedule(*preset.epsilon, max(1, steps * 3 // 5)),
    )
    # Expected SARSA values the policy that it follows, so much exploring would mislead it.
    on_policy = Settings(
        learning_rate=Schedule(min(0.2, preset.learning_rate[0]), preset.learning_rate[1], steps),
        epsilon=Schedule(min(0.2, preset.epsilon[0]), 0.01, steps),
    )
    return Game(
        name=name,
        features=features,
        actions=preset.actions if len(preset.actions) == len(actions) else actions,
        make=partial(_make, env_id, arguments),
        make_vector=partial(_make_vector, env_id, arguments),
        learner_defaults={
            "q-learning": schedules,
            "double-q-learning": schedules,
            "expected-sarsa": on_policy,
        },
        steps=steps,
        games=preset.games if steps > _LONG_RUN else 1,
        max_steps=max_steps,
    )


def _try_out(env_id: str, arguments: Mapping[str, Any]) -> AnyEnv:
    if ":" in env_id and "" not in sys.path:
        sys.path.insert(0, "")  # For a module of the user's, in the current folder.
    try:
        return gymnasium.make(env_id, disable_env_checker=True, **arguments)
    except gymnasium.error.UnregisteredEnv as error:
        way_out = (
            f"Try one of {', '.join(PRESETS)}. For your own, pass MODULE:ID, where importing "
            "MODULE registers ID."
        )
        cause: Exception = error
    except Exception as error:  # An environment's own code can raise anything.
        way_out = "Check what was given to --set." if arguments else ""
        cause = error
    said = str(cause).rstrip(". ") if isinstance(cause, gymnasium.error.Error) else repr(cause)
    raise QportError(f"Gymnasium cannot make {env_id}: {said}. {way_out}".strip())


def _make(env_id: str, arguments: Mapping[str, Any], max_steps: int | None = None) -> AnyEnv:
    """The game's `max_steps` takes the place of the environment's own time limit."""
    limited = {**arguments, "max_episode_steps": max_steps or -1}
    env = gymnasium.make(env_id, disable_env_checker=True, **limited)
    space = env.observation_space
    if is_flat(space):
        return env
    numbers = spaces.Box(-np.inf, np.inf, (len(list(numbers_in(space))),), np.float64)
    return TransformObservation(env, partial(flatten, space), numbers)


def _make_vector(
    env_id: str, arguments: Mapping[str, Any], games: int, max_steps: int | None
) -> AnyVectorEnv:
    return SyncVectorEnv([partial(_make, env_id, arguments, max_steps)] * games, copy=False)


def _features(space: spaces.Space[Any], preset: Preset, bins: str | None) -> Features:
    numbers = [] if isinstance(space, spaces.Text) else numbers_in(space)
    numbers = list(islice(numbers, limits.FEATURES + 1))
    if len(numbers) > limits.FEATURES:
        raise QportError(
            f"The observations hold over {limits.FEATURES:,} numbers, as a picture does, so no "
            "state would ever come twice. Wrap the environment to give the few that matter, "
            "register that, and pass MODULE:ID."
        )
    if len(preset.features) == len(numbers):
        numbers = [n._replace(name=name) for n, name in zip(numbers, preset.features, strict=True)]
    return dict(zip((number.name for number in numbers), cut(numbers, bins), strict=True))


def _fingerprint(env_id: str, env: AnyEnv, arguments: Mapping[str, Any], bins: str | None) -> str:
    """Tell the tables of a game's variants, and of versions of the user's code, apart."""
    if not (arguments or bins or ":" in env_id):
        return ""
    digest = hashlib.sha256(repr((sorted(arguments.items()), bins)).encode())
    if ":" in env_id:
        for module in (env_id.split(":")[0], type(env.unwrapped).__module__):
            if file := getattr(sys.modules.get(module), "__file__", None):
                digest.update(Path(file).read_bytes())
    return f"-{digest.hexdigest()[:6]}"
