"""What the raw hunter looks at, against any monster, and what it is paid for."""

from typing import NamedTuple

import numpy as np

from qport.hunt.cooling import Cooling
from qport.hunt.facts import HIGH_WALL, LOW_WALL
from qport.hunt.records import Records
from qport.hunt.view import Tell
from qport.schema.settings import Features
from qport_api.columns import Floats

# Fields of the view, each cut off at the size past which it no longer matters. A hunter that has
# wandered off would otherwise set the scale, and blur the few blocks that decide a hit.
_LIMITS = {
    "gap": 6,
    "lane": 5,
    "ahead": 8,
    "aside": 8,
    "distance": 40,
    "speed": 4,
    "turned": 45,
    "height": 9,
    "since_swing": 10,
    "since_tell": 90,
    "since_weak": 90,
    "dealt": 400,
    "lost": 25,
}
_WALL_LIMIT, _NEAR_LIMIT = 6, 11
# Angles go in as a cosine and a sine, which do not jump. Each has the degrees of its full circle.
_PERIODS = {"corner": 90, "inward": 360, "bearing": 360}
_COUNTS = {"staring": 2, "tell": len(Tell), "in_reach": 2}

FEATURES: Features = {
    **dict.fromkeys([*_LIMITS, "wall", "near"], float),
    **{f"{name}_{part}": float for name in _PERIODS for part in ("cos", "sin")},
    **_COUNTS,
}


def observe(views: Records) -> Floats:
    """Give fights x features."""
    columns = [views[name].clip(-limit, limit) for name, limit in _LIMITS.items()]
    x, z = views["x"], views["z"]
    walls = np.minimum(np.minimum(x, z) - LOW_WALL, HIGH_WALL - np.maximum(x, z))
    columns += [np.minimum(walls, _WALL_LIMIT), np.minimum(views["distance"], _NEAR_LIMIT)]
    for name, period in _PERIODS.items():
        angle = views[name] * (2 * np.pi / period)
        columns += [np.cos(angle), np.sin(angle)]
    columns += [views[name] for name in _COUNTS]
    return np.stack(columns, axis=1, dtype=float)


class Recipe(NamedTuple):
    """The reward against one monster, and how to train. 100 points of damage earn 1."""

    # What a decision costs, and a point of life.
    time_cost: float
    life_cost: float
    # What a decision costs for each block by which the hunter is in the monster's lane, or too
    # near its hitbox. Wounds are too rare to teach this within a few thousand steps.
    risk_cost: float
    discount: float
    cooling: Cooling
    steps: int

    def reward(self, views: Records) -> Floats:
        risk = np.maximum(1 - views["lane"], 0) + np.maximum(1 - views["gap"], 0)
        costs = self.time_cost + self.life_cost * views["lost"] + self.risk_cost * risk
        earned: Floats = views["dealt"] / 100 - costs
        return earned


# The costs about cancel what good play earns, so no value depends on how near the kill is.
RECIPES = {
    "barroth": Recipe(
        time_cost=1, life_cost=1, risk_cost=0.7, discount=0.95, cooling=Cooling(), steps=10_000
    ),
    "tigrex": Recipe(
        time_cost=0,
        life_cost=1,
        risk_cost=0,
        discount=0.99,
        # Its fights are mostly luck, which only small steps average out.
        cooling=Cooling(network_rate=(0.0015, 0.00002), share=1),
        steps=300_000,
    ),
}
