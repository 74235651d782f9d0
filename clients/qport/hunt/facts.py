"""What Minecraft shows of a fight, and what a hunter answers. Units: blocks, ticks, degrees."""

from typing import NamedTuple

ACTIONS = ("front", "back", "left", "right")
FRONT, BACK, LEFT, RIGHT = range(len(ACTIONS))
DECISION_TICKS = 5
MAX_DECISIONS = 3000

# The inside of the walls, on both axes.
LOW_WALL = 1.0
HIGH_WALL = 40.0

HUNTER_LIFE = 144.0
HUNTER_WIDTH = 0.6
HUNTER_START = (24.0, 30.0)
HUNTER_START_YAW = 90.0
MONSTER_START = (20.5, 30.0)


class Body(NamedTuple):
    """One entity. `y` is its height above the floor. Yaw 0 faces +z and yaw 90 faces -x."""

    x: float
    y: float
    z: float
    yaw: float
    pitch: float
    life: float


class Facts(NamedTuple):
    """One observation. Only differences between ticks matter, so any clock will do."""

    tick: int
    hunter: Body
    monster: Body
    rocks: int = 0


class Order(NamedTuple):
    """Teleport to (x, z) on the floor, turn to `yaw`, and then swing if told to."""

    x: float
    z: float
    yaw: float
    swing: bool
