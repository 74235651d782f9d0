"""Turns the id of a Gymnasium environment into a game."""

import hashlib
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium

from qport.envs.presets import PRESETS, Preset
from qport.errors import QportError
from qport.rpc.connection import Connection
from qport.schema.settings import Features, Schedule, Settings, features_from_wire, has_real
from qport.training.bins import cut, uncut
from qport.training.game import Game
from qport.training.spaces import Actions, AnyEnv, AnyVectorEnv, observation_space, state_numbers
from qport_api.settings import learner_name

# A shorter run plays one game, which wastes no steps on unfinished episodes.
_LONG_RUN = 50_000


def gym_game(
    env_id: str,
    arguments: Mapping[str, Any] | None = None,
    bins: str | None = None,
    *,
    features: Features | None = None,
    learner: str | None = None,
    steps: int | None = None,
    existing: Features | None = None,
) -> Game:
    """`arguments` go to the environment. The game's schedules are fitted to `steps`.

    `existing` are a table's features, which it keeps if they differ only in their bins.
    """
    arguments = dict(arguments or {})
    with _try_out(env_id, arguments) as env:
        assert env.spec
        preset = PRESETS.get(env.spec.id, Preset())
        try:
            actions = Actions(env).names
        except QportError as error:
            raise QportError(f"{error} Register the result, and pass MODULE:ID.") from None
        chosen = _features(env, preset, bins, learner, existing) if features is None else features
        name = env.spec.id + _fingerprint(env_id, env, arguments, bins)
        max_steps = env.spec.max_episode_steps or preset.max_steps
    usual = Settings(learner="network") if has_real(chosen) else Settings()
    budgets = {"planner": preset.planner_steps, "network": preset.network_steps}
    steps = steps or budgets.get(learner or usual.get("learner", ""), preset.steps)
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
        features=chosen,
        actions=preset.actions if len(preset.actions) == len(actions) else actions,
        make=partial(_make, env_id, arguments),
        defaults=usual,
        learner_defaults={
            "q-learning": schedules,
            "double-q-learning": schedules,
            "expected-sarsa": on_policy,
        },
        steps=steps,
        games=preset.games if steps > _LONG_RUN else 1,
        max_steps=max_steps,
    )


def gym_features(
    env: AnyEnv | AnyVectorEnv, bins: str | None, learner: str | None, existing: Features | None
) -> Features:
    """Return the features of an environment that is already made."""
    preset = preset_of(env) or Preset()
    # Whole numbers keep their spaces' names, as the environment's actions do.
    return _features(env, preset if preset.bins else Preset(), bins, learner, existing)


def preset_of(env: AnyEnv | AnyVectorEnv) -> Preset | None:
    spec = getattr(env, "spec", None)
    return PRESETS.get(spec.id if spec else "")


def to_rejoin(
    name: str, learner: str | None, server: str | None, patience: float
) -> tuple[str | None, Features | None]:
    """Return the table's learner and features, unless it is new or another learner is wanted."""
    with Connection(server, patience) as connection:
        table = connection.find_table(name)
    if table and learner in (None, own := learner_name(table.settings.algorithm)):
        return own, features_from_wire(table.features)
    return learner, None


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


def _make(env_id: str, arguments: Mapping[str, Any]) -> AnyEnv:
    """The game's `max_steps` takes the place of the environment's own time limit."""
    unlimited = {**arguments, "max_episode_steps": -1}
    return gymnasium.make(env_id, disable_env_checker=True, **unlimited)


def _features(
    env: AnyEnv | AnyVectorEnv,
    preset: Preset,
    bins: str | None,
    learner: str | None,
    existing: Features | None = None,
) -> Features:
    if existing and _unbinned(existing) == _unbinned(_features(env, preset, None, None)):
        return existing
    numbers = state_numbers(observation_space(env))
    raw = bins is None and learner in (None, "network")
    # A wrapper or an argument may have changed the observations that the preset is for.
    if len(preset.features) == len(numbers):
        numbers = [n._replace(name=name) for n, name in zip(numbers, preset.features, strict=True)]
        if bins is None and not any(n.whole for n in numbers):
            bins = preset.bins
    if raw:
        return {number.name: uncut(number) for number in numbers}
    return dict(zip((number.name for number in numbers), cut(numbers, bins), strict=True))


def _unbinned(features: Features) -> list[tuple[str, object]]:
    return [(name, kind if isinstance(kind, int) else float) for name, kind in features.items()]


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
