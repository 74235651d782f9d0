"""What a hunter knows at a decision: the facts that Minecraft shows, and a short memory."""

from enum import IntEnum
from typing import NamedTuple


class Tell(IntEnum):
    """A visible sign of what the monster has begun."""

    NONE = 0
    TURN = 1  # it turned
    STARE = 2  # its pitch left zero: the head is following the hunter
    RUN = 3  # it set off along the ground
    JUMP = 4  # it left the ground toward the hunter
    RETREAT = 5  # it left the ground backward
    ROCKS = 6  # it threw rocks
    RELAX = 7  # its pitch came back to zero, with no turn


class View(NamedTuple):
    """Everything that features and rewards are made from. Units: blocks, ticks, degrees."""

    tick: int
    # The hunter's position, and the monster's.
    x: float
    z: float
    monster_x: float
    monster_z: float
    monster_yaw: float
    # Along the ground, centre to centre.
    distance: float
    # Between the two hitboxes. Below 0 they touch.
    gap: float
    in_reach: bool
    # Where the hunter stands, from the monster's facing: 0 in front, 90 on its right.
    bearing: float
    # The bearing is within 45.
    facing: bool
    # The same in blocks: how far in front of the monster, and how far to its right.
    ahead: float
    aside: float
    # How far the hunter is from the lane that the monster would sweep by running straight ahead.
    # Below 0 it is in the lane. Behind the monster, this is the gap.
    lane: float
    # Where the hunter stands around the square hitbox: 0 and 90 on a face, 45 at a corner.
    corner: float
    # Where it stands, from the monster's line to the middle: at 0, walls are behind the monster.
    inward: float
    # The moves that walls rule out: 1 for front, 2 for back, 4 for left and 8 for right, summed.
    blocked: int
    # The monster: blocks a tick, and degrees, since the last decision.
    speed: float
    turned: float
    height: float
    staring: bool
    rocks: int
    # The last tell, and the ticks since it was seen.
    tell: int
    since_tell: int
    life: float
    monster_life: float
    # Life that the monster lost, and that the hunter lost, since the last decision.
    dealt: float
    lost: float
    # The same, since the fight began.
    total_dealt: float
    total_lost: float
    # Ticks since the hunter's last swing, and since a hit showed that a roar had weakened it.
    since_swing: int
    since_weak: int
    # The index of the last move.
    last_action: int
