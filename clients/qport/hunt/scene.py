"""A fight as a spectator sees it, who unlike the hunter is shown where the next blow will land."""

from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qport.hunt.engine import ROCK_START
from qport.hunt.facts import DECISION_TICKS, HIGH_WALL, HUNTER_WIDTH, LOW_WALL, Facts
from qport.hunt.fight import THROWN_HEIGHT, Fight
from qport.hunt.geometry import heading
from qport.hunt.hunters import Hunter
from qport.hunt.monsters import Monster, Move, Shape
from qport.hunt.physics import GROUND_DRAG, ROCK_BLAST
from qport.hunt.records import Record
from qport.hunt.tracker import Seen, Tracker
from qport_api.columns import Bools, Floats


class Spot(IntEnum):
    """What is drawn at a place. Each covers those before it."""

    FLOOR = 0
    THREAT = 1
    DANGER = 2
    MONSTER = 3
    HEAD = 4
    ROCK = 5
    HUNTER = 6


class Scene(NamedTuple):
    """One tick of a fight. `state` is all of it, as qport.hunt.state lays it out."""

    monster: Monster
    facts: Facts
    state: Record
    decisions: int

    @property
    def move(self) -> Move:
        return self.monster.moves[int(self.state["move"])]

    def ground(self, columns: int, rows: int) -> NDArray[np.uint8]:
        """Give the spots from above, with +x to the right and +z downward."""
        side = HIGH_WALL - LOW_WALL
        z, x = (np.indices((rows, columns)) + 0.5) * [[[side / rows]], [[side / columns]]]
        monster, half = self.facts.monster, self.monster.width / 2
        dx, dz = x + LOW_WALL - monster.x, z + LOW_WALL - monster.z
        spots = np.zeros((rows, columns), np.uint8)
        for spot, zone in sorted(self._zones(dx, dz), key=lambda pair: pair[0]):
            spots[zone] = spot
        spots[_square(dx, dz, half)] = Spot.MONSTER
        hunter, (head_x, head_z) = self.facts.hunter, heading(self.state["head"])
        dots = [
            (Spot.HEAD, monster.x + 0.7 * half * head_x, monster.z + 0.7 * half * head_z, 0.7),
            *((Spot.ROCK, r["x"], r["z"], 0.5) for r in self.state["rocks"] if r["flying"]),
            (Spot.HUNTER, hunter.x, hunter.z, 0.45),
        ]
        for spot, dot_x, dot_z, radius in dots:
            away = np.hypot(x + LOW_WALL - dot_x, z + LOW_WALL - dot_z)
            spots[away <= radius] = spots.flat[away.argmin()] = spot
        return spots

    def _zones(self, dx: Floats, dz: Floats) -> Iterator[tuple[Spot, Bools]]:
        """Where this move hurts now, and where it is about to."""
        move, frame = self.move, self.state["frame"] - 1
        if self.facts.monster.life <= 0:
            return
        touch, away = (self.monster.width + HUNTER_WIDTH) / 2, np.hypot(dx, dz)
        x, z = heading(self.facts.monster.yaw)
        ahead, aside = dx * x + dz * z, np.abs(dz * x - dx * z)
        hit, run = move.hit, move.run
        # A blow that lasts one frame is held for a few, so that it can be seen.
        if frame <= hit.last + 2:
            when = Spot.DANGER if frame >= hit.first else Spot.THREAT
            if hit.shape == Shape.CONTACT:
                yield when, _square(dx, dz, touch)
            elif hit.shape == Shape.ARC:
                yield (
                    when,
                    (away <= hit.reach) & (np.degrees(np.arctan2(aside, ahead)) <= hit.angle),
                )
            elif hit.shape == Shape.ROAR:
                yield Spot.THREAT, _square(dx, dz, hit.reach)
        path = 0.0
        if run.thrust:
            frames = min(run.last, move.ticks) - max(frame, run.first)
            path = frames * run.thrust / (1 - GROUND_DRAG)
        elif move.leap.per_block and frame < move.leap.frame:
            hunter, monster = self.facts.hunter, self.facts.monster
            path = np.hypot(hunter.x - monster.x, hunter.z - monster.z) + touch
        yield Spot.THREAT, (ahead > 0) & (ahead < path) & (aside < touch * (abs(x) + abs(z)))
        if frame <= move.hurl.frame:
            yield Spot.THREAT, np.hypot(ahead - ROCK_START, aside) < ROCK_BLAST
            yield Spot.THREAT, (ahead > ROCK_START) & (ahead < 7) & (aside < 1.2)


def _square(dx: Floats, dz: Floats, half: float) -> Bools:
    return np.maximum(np.abs(dx), np.abs(dz)) < half


def scenes(
    monster: Monster, hunter: Hunter, choose: Callable[[Seen], int], seed: int, max_decisions: int
) -> Iterator[Scene]:
    """Play one fight, and yield every tick of it."""
    fight, tracker = Fight(monster, seed), Tracker(hunter, monster.width)
    decisions, due = 0, DECISION_TICKS
    while True:
        fight.tick()
        facts = fight.facts()
        yield Scene(monster, facts, fight.state.copy(), decisions)
        if facts.hunter.life <= 0 or facts.monster.life <= 0:
            return
        if facts.tick >= due and facts.hunter.y < THROWN_HEIGHT:
            if decisions == max_decisions:
                return
            order = tracker.act(choose(tracker.see(facts) if decisions else tracker.start(facts)))
            fight.teleport(order.x, order.z)
            fight.face(order.yaw)
            if order.swing:
                fight.swing()
            decisions, due = decisions + 1, facts.tick + DECISION_TICKS
