"""Features, reward and figures for cliff.xml, computed in Python.

    qport malmo examples/cliff.xml --hunter examples/cliff_hunter.py

`now` and `before` are Malmo's observations at this decision and at the last one.
"""

import math
from typing import Any

Observation = dict[str, Any]

GOAL = (0.5, 5.5)
FEATURES = {"x": [0, 1, 2, 3], "z": [0, 1, 2, 3, 4, 5, 6]}
ACTIONS = ["movenorth 1", "movesouth 1", "moveeast 1", "movewest 1"]
START = ["chat /time set day"]


def features(now: Observation, before: Observation) -> dict[str, float]:
    return {"x": now["XPos"], "z": now["ZPos"]}


def progress(now: Observation, before: Observation) -> float:
    """How much nearer the goal the last step came."""
    was, has_come = (math.dist(GOAL, (seen["XPos"], seen["ZPos"])) for seen in (before, now))
    return was - has_come


def reward(now: Observation, before: Observation) -> float:
    return float(now["MissionReward"]) + progress(now, before) / 2


FIGURES = {"progress": progress}
