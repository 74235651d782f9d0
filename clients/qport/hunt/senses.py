"""The hunter's hard-coded parts: turning facts into a view, and a move into an order."""

import math

import numpy as np
from numpy.typing import NDArray

from qport.hunt.engine import WEAK_TICKS
from qport.hunt.facts import (
    ACTIONS,
    BACK,
    HIGH_WALL,
    HUNTER_LIFE,
    HUNTER_WIDTH,
    LEFT,
    LOW_WALL,
    RIGHT,
)
from qport.hunt.geometry import clamp, heading, sword_reaches, wrap, yaw_toward
from qport.hunt.records import Record, Records
from qport.hunt.state import LONG_AGO
from qport.hunt.view import Tell
from qport_api.jit import in_place, inlined

MOVES = len(ACTIONS)
# No move takes the hunter into the last block before the high walls.
LAST_STEP = HIGH_WALL - 1
MIDDLE = (LOW_WALL + HIGH_WALL) / 2
# Below these, a change is taken for Minecraft's rounding and smoothing.
AIRBORNE, MOVING, TURNING = 0.05, 0.1, 3.0


@in_place
def perceive(
    views: Records, facts: Records, fresh: NDArray[np.bool_], width: float, legal: NDArray[np.bool_]
) -> None:
    """Bring each view up to date with its facts, forgetting the past where `fresh`."""
    for index in range(len(views)):
        view, now = views[index], facts[index]
        if fresh[index]:
            _forget(view, now)
        _remember(view, now)
        _count_blows(view, now)
        _locate(view, now, width)
        view.tick = now.tick
        view.blocked = 0
        for action in range(MOVES):
            x, z = _step(view, action)
            legal[index, action] = _stays_inside(view.x, x) and _stays_inside(view.z, z)
            view.blocked += (not legal[index, action]) << action


@in_place
def aim(
    views: Records,
    actions: NDArray[np.int64],
    width: float,
    within: float,
    charge_ticks: int,
    orders: Records,
) -> None:
    """Take the step, face the monster, and swing if the sword is in reach and charged enough."""
    for index in range(len(views)):
        view, order = views[index], orders[index]
        x, z = _step(view, actions[index])
        if not (_stays_inside(view.x, x) and _stays_inside(view.z, z)):
            x = z = 0.0
        order.x, order.z = view.x + x, view.z + z
        dx, dz = view.monster_x - order.x, view.monster_z - order.z
        order.yaw = yaw_toward(dx, dz)
        order.swing = (
            view.since_swing >= charge_ticks
            and dx * dx + dz * dz < within * within
            and sword_reaches(dx, view.height, dz, order.yaw, width)
        )
        view.last_action = actions[index]
        if order.swing:
            view.since_swing = 0


@inlined
def _step(view: Record, action: int) -> tuple[float, float]:
    """Give a move's offset. "Front" is the nearest of eight directions to the monster."""
    dx, dz = view.monster_x - view.x, view.monster_z - view.z
    x = 0.0 if 2 * abs(dx) <= abs(dz) else math.copysign(1.0, dx)
    z = 0.0 if 2 * abs(dz) < abs(dx) else math.copysign(1.0, dz)
    if action in (LEFT, RIGHT):
        x, z = z, -x
    return (-x, -z) if action in (BACK, RIGHT) else (x, z)


@inlined
def _stays_inside(position: float, step: float) -> bool:
    """A hunter that was thrown against a wall may still move along it."""
    return position + step < LAST_STEP if step > 0 else position + step > LOW_WALL


@inlined
def _forget(view: Record, now: Record) -> None:
    view.tick, view.life, view.monster_life = now.tick, HUNTER_LIFE, now.monster.life
    view.total_dealt = view.total_lost = 0.0
    # A summoned monster has yaw 0, so a turn that it has already made is still a tell.
    view.monster_x, view.monster_z, view.monster_yaw = now.monster.x, now.monster.z, 0.0
    view.speed = view.turned = view.height = 0.0
    view.staring, view.rocks, view.last_action = False, 0, 0
    view.tell, view.since_tell = Tell.NONE, 0
    view.since_swing = view.since_weak = -LONG_AGO


@inlined
def _remember(view: Record, now: Record) -> None:
    monster, ticks = now.monster, now.tick - view.tick
    dx, dz = monster.x - view.monster_x, monster.z - view.monster_z
    speed = math.sqrt(dx * dx + dz * dz) / (ticks if ticks > 0 else 1)
    turned, staring = abs(wrap(monster.yaw - view.monster_yaw)), monster.pitch != 0
    airborne, moving, turning = monster.y > AIRBORNE, speed > MOVING, turned > TURNING
    began_staring = staring and not view.staring
    tell = Tell.NONE
    if airborne and view.height <= AIRBORNE:
        toward = dx * (view.x - view.monster_x) + dz * (view.z - view.monster_z) > 0
        tell = Tell.JUMP if toward else Tell.RETREAT
    elif now.rocks > view.rocks:
        tell = Tell.ROCKS
    elif moving and not airborne and (view.speed <= MOVING or began_staring):
        tell = Tell.RUN
    elif began_staring or (turning and view.turned <= TURNING and not moving):
        tell = Tell.STARE if staring else Tell.TURN
    elif view.staring and not staring:
        tell = Tell.TURN if turning and not airborne else Tell.RELAX
    view.since_tell += ticks
    if tell != Tell.NONE:
        view.tell, view.since_tell = tell, 0
    view.speed, view.turned, view.staring, view.rocks = speed, turned, staring, now.rocks


@inlined
def _count_blows(view: Record, now: Record) -> None:
    view.dealt = clamp(view.monster_life - now.monster.life, 0.0, view.monster_life)
    view.lost = clamp(view.life - now.hunter.life, 0.0, view.life)
    view.life, view.monster_life = now.hunter.life, now.monster.life
    view.total_dealt += view.dealt
    view.total_lost += view.lost
    view.since_swing += now.tick - view.tick
    view.since_weak += now.tick - view.tick
    if 0 < view.dealt < 1 and view.since_weak > WEAK_TICKS:
        view.since_weak = 0


@inlined
def _locate(view: Record, now: Record, width: float) -> None:
    hunter, monster = now.hunter, now.monster
    view.x, view.z, view.monster_x, view.monster_z = hunter.x, hunter.z, monster.x, monster.z
    view.monster_yaw, view.height = monster.yaw, monster.y
    dx, dz = hunter.x - monster.x, hunter.z - monster.z
    around = yaw_toward(dx, dz)
    view.distance = math.sqrt(dx * dx + dz * dz)
    touch = (width + HUNTER_WIDTH) / 2
    view.gap = max(abs(dx), abs(dz)) - touch
    view.in_reach = sword_reaches(dx, monster.y, dz, around, width)
    view.bearing, view.corner = wrap(around - monster.yaw), around % 90
    view.facing = abs(view.bearing) < 45
    x, z = heading(monster.yaw)
    view.ahead, view.aside = dx * x + dz * z, dz * x - dx * z
    view.lane = abs(view.aside) - touch * (abs(x) + abs(z)) if view.ahead > 0 else view.gap
    view.inward = wrap(around - yaw_toward(MIDDLE - monster.x, MIDDLE - monster.z))
