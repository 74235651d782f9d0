"""The hunter's hard-coded parts: turning facts into a view, and a move into an order."""

import math

import numpy as np
from numpy.typing import NDArray

from qport.hunt.facts import ACTIONS, HIGH_WALL, HUNTER_LIFE, HUNTER_WIDTH, LOW_WALL
from qport.hunt.geometry import clamp, heading, sword_reaches, wrap, yaw_toward
from qport.hunt.records import Record, Records
from qport.hunt.state import LONG_AGO
from qport.hunt.view import Tell
from qport_api.compiler import compiled, inlined

MOVES = len(ACTIONS)
# No move takes the hunter into the last block before the high walls.
LAST_STEP = HIGH_WALL - 1


@compiled
def perceive(
    views: Records, facts: Records, fresh: NDArray[np.bool_], width: float, legal: NDArray[np.bool_]
) -> None:
    """Bring each view up to date with its facts, forgetting the past where `fresh`."""
    for index in range(len(views)):
        view, now = views[index], facts[index]
        if fresh[index]:
            _forget(view, now)
        _remember(view, now)
        _locate(view, now, width)
        view.blocked = 0
        for action in range(MOVES):
            x, z = _step(view, action)
            legal[index, action] = _stays_inside(view.x, x) and _stays_inside(view.z, z)
            view.blocked += (not legal[index, action]) << action


@compiled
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
    if action >= 2:
        x, z = z, -x
    return (-x, -z) if action % 2 else (x, z)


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
    view.since_swing = view.since_hurt = view.since_weak = -LONG_AGO


@inlined
def _remember(view: Record, now: Record) -> None:
    monster = now.monster
    ticks = now.tick - view.tick
    dx, dz = monster.x - view.monster_x, monster.z - view.monster_z
    speed = math.sqrt(dx * dx + dz * dz) / (ticks if ticks > 0 else 1)
    turned = abs(wrap(monster.yaw - view.monster_yaw))
    staring = monster.pitch != 0
    tell = Tell.NONE
    if monster.y > 0.05:
        if view.height <= 0.05:
            tell = (
                Tell.HOP
                if dx * (view.x - view.monster_x) + dz * (view.z - view.monster_z) > 0
                else Tell.LEAP
            )
    elif now.rocks > view.rocks:
        tell = Tell.ROCKS
    elif speed > 0.1:
        if view.speed <= 0.1:
            tell = Tell.RUN
    elif staring and not view.staring:
        tell = Tell.STARE
    elif turned > 3 and view.turned <= 3:
        tell = Tell.STARE if staring else Tell.TURN
    elif view.staring and not staring:
        tell = Tell.TURN if turned > 3 else Tell.RELAX
    view.since_tell += ticks
    if tell != Tell.NONE:
        view.tell, view.since_tell = tell, 0
    view.speed, view.turned, view.staring, view.rocks = speed, turned, staring, now.rocks
    view.dealt = clamp(view.monster_life - monster.life, 0.0, view.monster_life)
    view.lost = clamp(view.life - now.hunter.life, 0.0, view.life)
    view.tick, view.life, view.monster_life = now.tick, now.hunter.life, monster.life
    view.total_dealt += view.dealt
    view.total_lost += view.lost
    view.since_swing += ticks
    view.since_hurt = 0 if view.lost > 0 else view.since_hurt + ticks
    view.since_weak = 0 if 0 < view.dealt < 1 and view.since_weak > 80 else view.since_weak + ticks


@inlined
def _locate(view: Record, now: Record, width: float) -> None:
    hunter, monster = now.hunter, now.monster
    view.x, view.z, view.monster_x, view.monster_z = hunter.x, hunter.z, monster.x, monster.z
    view.monster_yaw, view.height = monster.yaw, monster.y
    dx, dz = hunter.x - monster.x, hunter.z - monster.z
    around = yaw_toward(dx, dz)
    view.distance = math.sqrt(dx * dx + dz * dz)
    view.gap = max(abs(dx), abs(dz)) - (width + HUNTER_WIDTH) / 2
    view.in_reach = sword_reaches(dx, monster.y, dz, around, width)
    view.bearing, view.corner = wrap(around - monster.yaw), around % 90
    view.facing = abs(view.bearing) < 45
    x, z = heading(monster.yaw)
    view.ahead, view.aside = dx * x + dz * z, dz * x - dx * z
    view.runway = min(_room(monster.x, x, width), _room(monster.z, z, width))


@inlined
def _room(position: float, direction: float, width: float) -> float:
    space = HIGH_WALL - position if direction > 0 else position - LOW_WALL
    return (space - width / 2) / (abs(direction) + 1e-9)
