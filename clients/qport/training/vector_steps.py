"""Reads one step of a Gymnasium vector environment as columns.

A vector's `info` holds one array for each key, and under "_key" which games gave it.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from qport.errors import QportError
from qport.players.vector import Entries
from qport.rpc.session import SessionConfig
from qport_api.columns import Bools, Floats

Step = tuple[Any, Any, Any, Any, dict[str, Any]]


def read_step(step: Step, config: SessionConfig, figures: Collection[str]) -> Entries:
    observations, rewards, terminated, truncated, info = step
    terminated, truncated = np.asarray(terminated, bool), np.asarray(truncated, bool)
    abandoned = np.asarray(info["abandoned"], bool) if "abandoned" in info else None
    if abandoned is not None and (abandoned & ~terminated & ~truncated).any():
        raise QportError(
            'A game is "abandoned" but not truncated, so its vector environment would not reset '
            "it. Return truncated=True on the same step."
        )
    named = {}
    if figures:
        finished = terminated | truncated
        if abandoned is not None:
            finished &= ~abandoned
        if finished.any():
            named = {name: _figure(name, info, finished) for name in figures if name in info}
    states = _states(observations, config, len(rewards))
    legal = _legal(info, len(config.actions)) if "action_mask" in info else None
    return Entries(
        states, np.asarray(rewards, float), terminated, truncated, abandoned, legal, named
    )


def _states(observations: Any, config: SessionConfig, games: int) -> Any:
    if not config.features:
        return np.array(observations, object)
    if isinstance(observations, dict):
        observations = tuple(observations[name] for name in config.features)
    if isinstance(observations, tuple):
        observations = np.column_stack(observations)
    return np.array(observations, float).reshape(games, -1)


def _legal(info: dict[str, Any], actions: int) -> Bools:
    masks = np.asarray(info["action_mask"])
    given = info.get("_action_mask", slice(None))
    rows = masks[given]
    if rows.dtype == object:
        rows = np.array(rows.tolist())
    if rows.shape[1:] != (actions,):
        raise QportError(
            f"An action_mask has the shape {rows.shape[1:]}, but must have one flag for each of "
            f"the {actions} actions."
        )
    legal = np.ones((len(masks), actions), bool)
    legal[given] = rows
    return legal


def _figure(name: str, info: dict[str, Any], finished: Bools) -> Floats:
    if f"_{name}" in info and not info[f"_{name}"][finished].all():
        raise QportError(
            f'An episode ended with no "{name}" in its info, though another game gave one. '
            "In a vector environment, give each figure on every episode's last step."
        )
    return np.asarray(info[name], float)
