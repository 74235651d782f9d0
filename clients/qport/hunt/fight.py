"""Drives fights: one tick by tick from outside, or many at once from decision to decision."""

import numpy as np
from numpy.typing import NDArray

from qport.hunt import engine, physics
from qport.hunt.facts import DECISION_TICKS, Body, Facts
from qport.hunt.monsters import MONSTERS, Monster
from qport.hunt.records import Records, layout
from qport.hunt.state import draw, move_table, opening
from qport_api.jit import in_place

# A decision is put off while the hunter is thrown this high.
THROWN_HEIGHT = 1.0


class Fight:
    """One fight, with the controls that Minecraft gives an agent."""

    def __init__(self, monster: str | Monster, seed: int = 0) -> None:
        monster = MONSTERS[monster] if isinstance(monster, str) else monster
        self._moves = move_table(monster)
        self._fights = opening(monster)
        self._fights["random"] = np.random.SeedSequence(seed).generate_state(1, np.uint64)
        self._facts = np.zeros(1, layout(Facts))
        # Everything, the monster's hidden move and frame included. See qport.hunt.state.
        self.state = self._fights[0]

    def teleport(self, x: float, z: float) -> None:
        _teleport(self._fights, float(x), float(z))

    def face(self, yaw: float) -> None:
        self.state["hunter"]["yaw"] = yaw

    def swing(self) -> None:
        _drive(self._fights, self._moves, self._facts, True, 0)

    def tick(self, ticks: int = 1) -> None:
        _drive(self._fights, self._moves, self._facts, False, ticks)

    def facts(self) -> Facts:
        self.tick(0)
        tick, hunter, monster, rocks = self._facts[0].item()
        return Facts(tick, Body(*hunter), Body(*monster), rocks)

    def rocks(self) -> list[Body]:
        flying = self.state["rocks"][self.state["rocks"]["flying"]]
        return [Body(x, y, z, 0.0, 0.0, 0.0) for x, y, z in flying[["x", "y", "z"]].tolist()]


@in_place
def _teleport(fights: Records, x: float, z: float) -> None:
    physics.teleport(fights[0].hunter, x, z)


@in_place
def _drive(fights: Records, moves: Records, facts: Records, swing: bool, ticks: int) -> None:
    if swing:
        physics.swing(fights[0])
    for _ in range(ticks):
        engine.tick(fights[0], moves)
    engine.show(fights[0], moves, facts[0])


@in_place
def advance(
    fights: Records,
    moves: Records,
    start: Records,
    fresh: NDArray[np.bool_],
    orders: Records,
    delay: int,
    facts: Records,
) -> None:
    """Obey each fight's order, or restart it where `fresh`, and play to its next decision.

    `facts` are taken `delay` ticks before that decision, but always after the order.
    """
    for index in range(len(fights)):
        fight, order = fights[index], orders[index]
        hunter, monster = fight.hunter, fight.monster
        wait = DECISION_TICKS - delay
        if fresh[index]:
            random = fight.random
            fights[index] = start[0]
            fight.random = random
            # The monster has a head start, as it does while Minecraft hands over control.
            wait += int(draw(fight) * DECISION_TICKS)
        else:
            physics.teleport(hunter, order.x, order.z)
            hunter.yaw = order.yaw
            if order.swing:
                physics.swing(fight)
        shown_at = -1
        first = fight.tick
        while hunter.life > 0 and monster.life > 0:
            engine.tick(fight, moves)
            if shown_at < 0 and fight.tick - first >= wait and hunter.y < THROWN_HEIGHT:
                engine.show(fight, moves, facts[index])
                shown_at = fight.tick
            if shown_at >= 0 and fight.tick >= shown_at + delay:
                break
        if hunter.life <= 0 or monster.life <= 0:
            engine.show(fight, moves, facts[index])
