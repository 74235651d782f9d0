"""A hunter is features, a reward, an attack rule, and the training that suits them."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from qport.errors import QportError
from qport.hunt import expert, raw
from qport.hunt.cooling import Cooling
from qport.hunt.custom import CustomRules
from qport.hunt.records import Records
from qport.schema.settings import Features, has_real
from qport_api.columns import Floats

BUILT_IN = ("six-state", "expert", "raw")
# The most games to play side by side. With more, a network would train less on each step.
_TABLE_GAMES, _NETWORK_GAMES = 2048, 16


class Attack(NamedTuple):
    """Swing if the sword will reach, from under `within` blocks, `wait` ticks after the last."""

    within: float
    wait: int


ATTACKS = {
    "close": Attack(within=5.0, wait=0),
    "always": Attack(within=math.inf, wait=0),
    # A monster is invulnerable for 10 ticks, by when the sword has 84% of its force back.
    "charged": Attack(within=math.inf, wait=10),
}


@dataclass(frozen=True, kw_only=True)
class Hunter:
    """What a table sees of a fight and is paid for, when the sword swings, and how to train."""

    # Tells this hunter's tables from any other's.
    label: str
    features: Features
    # Each is given many views, and returns a row for each.
    observe: Callable[[Records], Floats]
    reward: Callable[[Records], Floats]
    attack: str
    # How long it trains in the arena.
    steps: int
    discount: float
    learner: str = "q-learning"
    cooling: Cooling = field(default_factory=Cooling)

    def title(self, monster: str) -> str:
        """Names its fights with this monster, wherever they are played."""
        return f"{monster}-{self.label}"

    def with_attack(self, attack: str | None) -> "Hunter":
        if attack is None or attack == self.attack:
            return self
        return replace(self, attack=attack, label=f"{self.label}-{attack}")

    @property
    def games(self) -> int:
        """How many to play side by side. Each needs steps enough to finish many fights."""
        most = _NETWORK_GAMES if self.learner == "network" else _TABLE_GAMES
        return min(max(self.steps // 1000, 1), most)


def load_hunter(
    name: str, monster: str = "barroth", attack: str | None = None, without: Collection[str] = ()
) -> Hunter:
    """Give a built-in hunter (the expert less any groups of features), or that in a file."""
    if without and name != "expert":
        raise QportError("Only the expert has groups of features to leave out.")
    if name == "six-state":
        # Against Tigrex, a longer horizon can teach it to keep away until it dies.
        hunter = replace(SIX_STATE, discount=0.95) if monster == "tigrex" else SIX_STATE
    elif name == "expert":
        hunter = _expert(monster, without)
    elif name == "raw":
        hunter = _raw(monster)
    elif is_file(name):
        hunter = _custom(name)
    else:
        raise QportError(f'There is no hunter "{name}". Use {", ".join(BUILT_IN)}, or a FILE.py.')
    hunter = hunter.with_attack(attack)
    if hunter.attack not in list(ATTACKS):
        raise QportError(f"There is no attack {hunter.attack!r}. Use one of {', '.join(ATTACKS)}.")
    return hunter


def is_file(hunter: str) -> bool:
    return hunter.lower().endswith(".py")


def learner_for(features: Features, tabular: str) -> str:
    return "network" if has_real(features) else tabular


def _fields(names: Collection[str], views: Records) -> Floats:
    observations = np.empty((len(views), len(names)))
    for column, name in enumerate(names):
        observations[:, column] = views[name]
    return observations


def _six_state_reward(views: Records) -> Floats:
    blows: Floats = 150.0 * (views["dealt"] > 0) - 100.0 * (views["lost"] > 0)
    endings: Floats = 1500.0 * (views["monster_life"] <= 0) - 1000.0 * (views["life"] <= 0)
    return blows + endings - 1


SIX_STATE = Hunter(
    label="six-state",
    features={"distance": [5, 15], "facing": 2},
    observe=partial(_fields, ("distance", "facing")),
    reward=_six_state_reward,
    attack="close",
    steps=500_000,
    discount=0.99,
)


def _expert(monster: str, without: Collection[str]) -> Hunter:
    recipe = expert.RECIPES.get(monster, expert.RECIPES["barroth"])
    features = recipe.features(without)
    return Hunter(
        label="-without-".join(["expert", *sorted(set(without))]),
        features=features,
        observe=partial(_fields, tuple(features)),
        reward=recipe.reward,
        attack="charged",
        steps=recipe.steps,
        discount=recipe.discount,
        cooling=recipe.cooling,
        learner=recipe.learner,
    )


def _raw(monster: str) -> Hunter:
    recipe = raw.RECIPES.get(monster, raw.RECIPES["barroth"])
    return Hunter(
        label="raw",
        features=raw.FEATURES,
        observe=raw.observe,
        reward=recipe.reward,
        attack="charged",
        steps=recipe.steps,
        discount=recipe.discount,
        cooling=recipe.cooling,
        learner="network",
    )


def _custom(path: str) -> Hunter:
    rules = CustomRules(path)
    learner = learner_for(rules.features, "q-learning")
    return Hunter(
        label=rules.file.label,
        features=rules.features,
        observe=rules.observe,
        reward=rules.reward,
        attack=getattr(rules.file.module, "ATTACK", "charged"),
        steps=50_000 if learner == "network" else 1_000_000,
        discount=0.95,
        learner=learner,
    )
