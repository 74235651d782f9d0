"""Connect a game to a qport server, and it learns.

with qport.Agent("maze", features={"x": 5, "y": 5}, actions=["left", "right"]) as agent:
    action = agent.act({"x": 0, "y": 0})
    action = agent.act({"x": 1, "y": 0}, reward=-1)
    agent.end(reward=10)

Or hand over a Gymnasium environment: `qport.train(env, "taxi", steps=20_000)`.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qport.agent import Agent as Agent
    from qport.async_agent import AsyncAgent as AsyncAgent
    from qport.envs.api import evaluate as evaluate
    from qport.envs.api import train as train
    from qport.errors import QportError as QportError
    from qport.policy import Policy as Policy
    from qport.schema.settings import Schedule as Schedule
    from qport.schema.settings import Settings as Settings
    from qport.training.game import Game as Game
    from qport.training.tally import Summary as Summary

# Each name loads on first use, so that `import qport` and `qport --help` stay quick.
_MODULES = {
    "Agent": "agent",
    "AsyncAgent": "async_agent",
    "Game": "training.game",
    "Policy": "policy",
    "QportError": "errors",
    "Schedule": "schema.settings",
    "Settings": "schema.settings",
    "Summary": "training.tally",
    "evaluate": "envs.api",
    "train": "envs.api",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'qport' has no attribute {name!r}")
    return getattr(import_module(f"qport.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_MODULES)


class _FullPackageFinder:
    """Is asked last for a module, and explains why qport-client does not have it."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        package, _dot, part = name.partition(".")
        if package == "qport" and part in _FULL_PACKAGE:
            raise ModuleNotFoundError(
                f"{name} needs the full qport package, and this is qport-client. Use an "
                "environment with the whole repository installed: pip install /path/to/qport",
                name=name,
            )


_FULL_PACKAGE = {"__main__", "cli", "envs", "hunt", "inspection", "malmo", "training"}
if not find_spec("qport.cli"):
    sys.meta_path.append(_FullPackageFinder)
