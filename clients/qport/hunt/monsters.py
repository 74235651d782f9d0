"""The monsters, as data. The figures are those of Monster Hunter Frontier Craft 1.4.7.

Frames count from 0 at the start of a move, one a tick. A range of frames includes both ends.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

ANYWHERE = 1000.0
TO_THE_END = 1000


class Shape(IntEnum):
    """Where a hit lands."""

    NOWHERE = 0
    CONTACT = 1  # wherever the two hitboxes overlap
    ARC = 2  # within `reach` of the monster, and `angle` either side of its facing
    ROAR = 3  # within `reach` on both axes; it weakens the sword and does no damage


class Turn(NamedTuple):
    """Turns the body toward the hunter if `live`, or else to where it stood as the move began."""

    rate: float = 0.0
    live: bool = False
    first: int = 0
    last: int = TO_THE_END


class Hit(NamedTuple):
    """Hurts the hunter by `damage`, before armour, and throws it away from the monster."""

    shape: int = Shape.NOWHERE
    damage: float = 0.0
    first: int = 0
    last: int = TO_THE_END
    reach: float = 0.0
    angle: float = 180.0
    throw: float = 1.0
    # From frame `shove_from`, velocity added to the throw: `shove` on +x and +z, and `lift`.
    shove: float = 0.0
    lift: float = 0.0
    shove_from: int = 0


class Run(NamedTuple):
    """Pushes the monster the way its head points."""

    thrust: float = 0.0
    first: int = 0
    last: int = TO_THE_END
    # If set, the move may end this often, and does once the hunter has been behind the head
    # or the monster has come `limit` blocks.
    stride: float = 0.0
    limit: float = ANYWHERE
    dead_stop: bool = False


class Leap(NamedTuple):
    """Launches the monster along its head's line, at `speed` + `per_block` x the distance."""

    frame: int = -1
    up: float = 0.0
    speed: float = 0.0
    per_block: float = 0.0


class Hurl(NamedTuple):
    """Throws three rocks, each for a damage drawn between `least` and `most`."""

    frame: int = -1
    least: float = 0.0
    most: float = 0.0
    spread: float = 0.0
    speed: float = 0.0
    elevation: float = 0.0


class Move(NamedTuple):
    """One action of a monster. When it ends, the next is drawn by weight from those allowed."""

    name: str
    ticks: int
    # Weight 0 marks a later phase of another move: it keeps that move's aim, and is never drawn.
    weight: float = 0.0
    # The weight is drawn afresh at each choice, from 0 up to `weight`.
    fickle: bool = False
    within: float = ANYWHERE
    # Empty allows any move.
    followers: tuple[str, ...] = ()
    idle_ticks: int = 0
    # The head follows the hunter, rather than the body.
    look: bool = False
    turn: Turn = Turn()
    later_turn: Turn = Turn()
    hit: Hit = Hit()
    run: Run = Run()
    leap: Leap = Leap()
    hurl: Hurl = Hurl()


@dataclass(frozen=True)
class Monster:
    """A monster's hitbox is an upright square prism that never rotates and is not solid."""

    name: str
    life: float
    width: float
    height: float
    moves: tuple[Move, ...]


BARROTH = Monster(
    "barroth",
    life=3572,
    width=5.3,
    height=4.3,
    moves=(
        Move(
            "ram run",
            ticks=131,
            weight=15,
            followers=("ram", "stomp", "roar"),
            turn=Turn(0.1, live=True),
            hit=Hit(Shape.CONTACT, 60, shove=1, lift=1.5, shove_from=86),
            run=Run(0.35, first=21, last=79),
        ),
        Move(
            "stomp",
            ticks=86,
            weight=10,
            within=15,
            idle_ticks=1,
            turn=Turn(30, live=True),
            hit=Hit(Shape.CONTACT, 65),
        ),
        Move(
            "head slam",
            ticks=61,
            weight=8,
            within=15,
            idle_ticks=1,
            turn=Turn(50, first=25, last=25),
        ),
        Move(
            "ram",
            ticks=76,
            weight=5,
            within=15,
            followers=("ram run", "stomp", "roar"),
            look=True,
            turn=Turn(50),
            hit=Hit(Shape.CONTACT, 66, shove=0.5),
        ),
        Move(
            "roar",
            ticks=106,
            weight=5,
            fickle=True,
            followers=("ram run", "ram"),
            turn=Turn(30, live=True, first=18, last=22),
        ),
        Move("breathe", ticks=61, weight=2, idle_ticks=1),
    ),
)

TIGREX = Monster(
    "tigrex",
    life=5000,
    width=4.6,
    height=3.6,
    moves=(
        Move(
            "back off",
            ticks=26,
            weight=12,
            within=11,
            look=True,
            turn=Turn(2, live=True),
            hit=Hit(Shape.CONTACT, 80, first=6),
            leap=Leap(5, up=1.2, speed=-3.5),
        ),
        Move(
            "bite",
            ticks=86,
            weight=10,
            within=10,
            look=True,
            turn=Turn(50),
            hit=Hit(Shape.ARC, 70, first=12, last=12, reach=6),
        ),
        Move(
            "claw swipe",
            ticks=42,
            weight=10,
            within=10,
            turn=Turn(50),
            hit=Hit(Shape.ARC, 80, first=5, last=5, reach=7, angle=60, throw=2),
        ),
        Move(
            "tail swipe",
            ticks=61,
            weight=10,
            within=10,
            turn=Turn(50),
            hit=Hit(Shape.ARC, 82, first=12, last=12, reach=9, angle=90),
        ),
        Move(
            "ground hurl",
            ticks=61,
            weight=7,
            turn=Turn(50, live=True, last=13),
            hurl=Hurl(21, least=80, most=96, spread=7.1, speed=2.3, elevation=26.6),
        ),
        Move(
            "jump",
            ticks=51,
            weight=5,
            look=True,
            turn=Turn(14, live=True, last=20),
            later_turn=Turn(50, first=21),
            hit=Hit(Shape.CONTACT, 90),
            leap=Leap(20, up=0.48, per_block=0.203),
        ),
        Move("charge", ticks=11, weight=4, followers=("charge run",), turn=Turn(30.5)),
        Move(
            "charge run",
            ticks=200,
            followers=("charge brake",),
            look=True,
            turn=Turn(8),
            hit=Hit(Shape.CONTACT, 85),
            run=Run(0.56, stride=19.5, limit=50),
        ),
        Move(
            "charge brake",
            ticks=27,
            look=True,
            turn=Turn(8),
            hit=Hit(Shape.CONTACT, 85),
            run=Run(0.28, dead_stop=True),
        ),
        Move(
            "roar",
            ticks=71,
            weight=5,
            fickle=True,
            turn=Turn(6, last=10),
            hit=Hit(Shape.ROAR, last=10, reach=10.6),
        ),
        Move("breathe", ticks=61, weight=2),
    ),
)

MONSTERS = {monster.name: monster for monster in (BARROTH, TIGREX)}
