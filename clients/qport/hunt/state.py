"""Everything about a fight, hidden parts included, laid out for compiled code."""

import numpy as np

from qport.hunt.facts import (
    HUNTER_LIFE,
    HUNTER_START,
    HUNTER_START_YAW,
    HUNTER_WIDTH,
    MONSTER_START,
)
from qport.hunt.monsters import Monster, Move
from qport.hunt.records import Record, Records, layout
from qport_api.jit import inlined

HUNTER_HEIGHT = 1.8
# What a diamond chestplate with full Protection lets through.
DAMAGE_SHARE = 0.136
LONG_AGO = -1000
ROCKS = 3


def _floats(names: str) -> list[tuple[str, type]]:
    return [(name, float) for name in names.split()]


_MOTION = _floats("x y z vx vy vz")
_FIGHTER = np.dtype(
    # `blow` is the last hit taken, before armour, and `hit_at` its tick.
    [*_MOTION, *_floats("yaw life width height blow"), ("hit_at", int)],
    align=True,
)
_ROCK = np.dtype([*_MOTION, ("damage", float), ("flying", bool)], align=True)
_FIGHT = np.dtype(
    [
        ("hunter", _FIGHTER),
        ("monster", _FIGHTER),
        ("rocks", _ROCK, ROCKS),
        ("random", np.uint64),
        ("tick", int),
        ("swung_at", int),
        ("weak_until", int),
        ("damage_share", float),
        # The monster's move (-1 before its first), and the frame that the next tick plays.
        ("move", int),
        ("frame", int),
        ("head", float),
        # Where the hunter stood as the move began.
        *_floats("mark_x mark_z"),
        # How far this move has come, and whether it has had the hunter behind the head.
        ("travelled", float),
        ("passed", bool),
    ],
    align=True,
)


def opening(monster: Monster, damage_share: float = DAMAGE_SHARE) -> Records:
    """Give an array of one fight, about to begin."""
    fights = np.zeros(1, _FIGHT)
    for side, (x, z), yaw, life, width, height in (
        ("hunter", HUNTER_START, HUNTER_START_YAW, HUNTER_LIFE, HUNTER_WIDTH, HUNTER_HEIGHT),
        ("monster", MONSTER_START, 0.0, monster.life, monster.width, monster.height),
    ):
        fields = ["x", "z", "yaw", "life", "width", "height", "hit_at"]
        fights[side][fields] = (x, z, yaw, life, width, height, LONG_AGO)
    fights[["move", "swung_at", "damage_share"]] = (-1, LONG_AGO, damage_share)
    return fights


def move_table(monster: Monster) -> Records:
    """Give the monster's moves, each with its followers as one bit per move."""
    bits = {move.name: 1 << index for index, move in enumerate(monster.moves)}
    rows = []
    for index, move in enumerate(monster.moves):
        followers = sum(bits[name] for name in move.followers or bits)
        rows.append(tuple((move._asdict() | {"name": index, "followers": followers}).values()))
    return np.array(rows, layout(Move, name=int, followers=int))


@inlined
def draw(fight: Record) -> float:
    """Draw from [0, 1) with the fight's own generator (Knuth's MMIX), whatever runs beside it."""
    fight.random = fight.random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return float(fight.random >> np.uint64(11)) / 2.0**53
