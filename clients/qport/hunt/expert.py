"""What the expert looks at, and is paid for, against each monster.

Every feature is a field of the view, with its count or its bin edges.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from qport.errors import QportError
from qport.hunt.cooling import Cooling
from qport.hunt.records import Records
from qport.hunt.view import Tell
from qport.schema.settings import Features
from qport_api.columns import Floats


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """An expert's features, in groups that can be left out, its reward and its training."""

    groups: Mapping[str, Features]
    # What a decision costs, and a point of life. A hundred points of damage earn 1.
    time_cost: float
    life_cost: float
    learner: str
    discount: float
    cooling: Cooling
    steps: int

    def features(self, without: Collection[str]) -> Features:
        if unknown := set(without) - set(self.groups):
            raise QportError(
                f'This expert has no group "{min(unknown)}". It has {", ".join(self.groups)}.'
            )
        features: dict[str, int | Sequence[float] | type[float]] = {"distance": [5, 15]}
        for name, group in self.groups.items():
            if name not in without:
                features.update(group)
        return features

    def reward(self, views: Records) -> Floats:
        earned: Floats = views["dealt"] / 100 - self.life_cost * views["lost"] - self.time_cost
        return earned


RECIPES = {
    "barroth": Recipe(
        groups={
            "distance": {
                "distance": [3, 4, 4.5, 5, 5.5, 6, 7, 8, 10, 14],
                "corner": [13, 26.57, 45, 63.43, 77],
            },
            "bearing": {"bearing": list(range(-150, 151, 30))},
            "movement": {"speed": [0.1]},
            "walls": {"blocked": 16},
        },
        time_cost=1,
        life_cost=25,
        learner="q-learning",
        discount=0.9,
        # Without a long greedy finish, runs settle on a path that is hit in one fight of fifteen.
        cooling=Cooling(learning_rate=(0.1, 0.02), epsilon=(0.3, 0), share=0.5),
        steps=500_000,
    ),
    "tigrex": Recipe(
        groups={
            "distance": {
                "distance": [1, 2, 3, 4, 4.5, 5, 5.5, 6, 6.5, 7, 8, 9, 10, 12, 15, 20],
                "corner": [26.57, 63.43],
            },
            "bearing": {"bearing": [-135, -90, -45, -15, 15, 45, 90, 135]},
            "tells": {"tell": len(Tell), "since_tell": list(range(5, 86, 5))},
            "sword": {"since_swing": [10], "since_weak": [70]},
            "walls": {"inward": [-45, 45]},
        },
        time_cost=0,
        life_cost=2.5,
        learner="expected-sarsa",
        discount=0.98,
        cooling=Cooling(),
        steps=32_000_000,
    ),
}
