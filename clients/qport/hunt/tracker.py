"""Stands between a fight and a table: facts become features and rewards, actions become orders."""

from typing import NamedTuple

import numpy as np

from qport.hunt import senses
from qport.hunt.facts import ACTIONS, Facts, Order
from qport.hunt.hunters import ATTACKS, Hunter
from qport.hunt.records import Records, layout
from qport.hunt.view import View
from qport_api.columns import Bools, Floats, Ints

# What is charted for each fight, with the name of its mean.
FIGURES = {
    "damage": "mean_damage",
    "life_lost": "mean_life_lost",
    "kill": "kill_rate",
    "flawless": "flawless_rate",
}


class Trackers:
    """One hunter's memories of many fights side by side."""

    def __init__(self, hunter: Hunter, monster_width: float, fights: int) -> None:
        self._hunter, self._width = hunter, float(monster_width)
        self.views = np.zeros(fights, layout(View))
        self._orders = np.zeros(fights, layout(Order))

    def act(self, actions: Ints) -> Records:
        within, wait = ATTACKS[self._hunter.attack]
        senses.aim(self.views, actions, self._width, within, wait, self._orders)
        return self._orders

    def see(self, facts: Records, fresh: Bools) -> tuple[Floats, Bools, Floats, Bools]:
        """Give observations (fights, features), legal moves (fights, 4), rewards and endings."""
        views = self.views
        legal = np.empty((len(views), len(ACTIONS)), bool)
        senses.perceive(views, facts, fresh, self._width, legal)
        over = (views["life"] <= 0) | (views["monster_life"] <= 0)
        rewards = np.where(fresh, 0.0, self._hunter.reward(views))
        return self._hunter.observe(views), legal, rewards, over

    def figures(self) -> dict[str, Floats]:
        kill, lost = (self.views["monster_life"] <= 0).astype(float), self.views["total_lost"]
        figures = self.views["total_dealt"].copy(), lost.copy(), kill, kill * (lost == 0)
        return dict(zip(FIGURES, figures, strict=True))


class Seen(NamedTuple):
    """What one decision goes by, and what the last one earned."""

    observation: Floats
    legal: Bools
    reward: float
    terminated: bool
    figures: dict[str, float]


class Tracker:
    """One hunter's memory of a single fight that is played elsewhere, as in Minecraft."""

    def __init__(self, hunter: Hunter, monster_width: float) -> None:
        self._trackers = Trackers(hunter, monster_width, 1)
        self._facts = np.zeros(1, layout(Facts))
        # Compiles now, rather than in the middle of a fight.
        views, legal = self._trackers.views, np.empty((1, len(ACTIONS)), bool)
        senses.perceive(views, self._facts, np.ones(1, bool), float(monster_width), legal)
        self.act(0)

    def start(self, facts: Facts) -> Seen:
        """Forget the last fight."""
        return self._see(facts, fresh=True)

    def act(self, action: int) -> Order:
        return Order(*self._trackers.act(np.array([action], np.int64))[0].item())

    def see(self, facts: Facts) -> Seen:
        """Call this once a decision, with facts that follow its order."""
        return self._see(facts, fresh=False)

    def _see(self, facts: Facts, fresh: bool) -> Seen:
        self._facts[0] = facts
        observations, legal, rewards, over = self._trackers.see(self._facts, np.array([fresh]))
        figures = {name: values.item() for name, values in self._trackers.figures().items()}
        return Seen(observations[0], legal[0], rewards.item(), over.item(), figures)
