"""Explains an environment that does not follow Gymnasium's interface.

Its wrappers usually fail first, in words of their own. So once a run has failed, the bare
environment is tried for one step, to see what it returns.
"""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from qport.errors import QportError


@contextmanager
def explaining_faults(env: Any) -> Iterator[None]:
    try:
        yield
    except (AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        fault = None
        with suppress(Exception):  # Then the first error is the one to show.
            fault = _find_fault(getattr(env, "unwrapped", env))
        if fault:
            raise QportError(f"{fault} The run failed with {error!r:.200}.") from None
        raise


def _find_fault(env: Any, *, in_vector: bool = False) -> str | None:
    if isinstance(env, VectorEnv) and hasattr(env, "env_fns"):
        with env.env_fns[0]() as one:
            return _find_fault(one.unwrapped, in_vector=True)
    try:
        inspect.signature(env.reset).bind(seed=None, options=None)
    except TypeError:
        return (
            "The environment's `reset` does not take a seed and options. Define it as "
            "`def reset(self, *, seed=None, options=None)`, and return (observation, info)."
        )
    first = env.reset()
    if not (isinstance(first, tuple) and len(first) == 2 and isinstance(first[1], dict)):
        return (
            f"The environment's `reset` returned {first!r:.80}, but must return (observation, "
            "info), where info is a dict. Return `observation, {}`."
        )
    step = env.step(env.action_space.sample())
    if not isinstance(step, tuple | list) or len(step) != 5 or not isinstance(step[4], dict):
        return (
            f"The environment's `step` returned {step!r:.120}, but must return five values: "
            "(observation, reward, terminated, truncated, info), where info is a dict. In place "
            "of the old Gym's `done`, return terminated for the game's end, and truncated for a "
            "time limit."
        )
    if in_vector and np.ndim(step[1]):
        return (
            f"The environment's `step` returned the reward {step[1]!r:.80}, but in a vector "
            "it must be one number. Return a float, such as `reward.item()`."
        )
    return None
