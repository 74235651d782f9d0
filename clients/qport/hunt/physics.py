"""Minecraft 1.11's rules: motion, walls, invulnerability, knock-back, the sword, and rocks."""

import math

from qport.hunt.facts import HIGH_WALL, LOW_WALL
from qport.hunt.geometry import EYE_HEIGHT, clamp, line_meets_square, sword_reaches
from qport.hunt.records import Record
from qport_api.jit import inlined

CEILING = 14.0
GROUND_DRAG = 0.546
AIR_DRAG = 0.91
# Minecraft spares a mob for 10 ticks after a blow. Malmo cuts that to 1 for the player as each
# mission starts, so contact hurts the hunter, and throws it, on every tick.
MONSTER_INVULNERABLE_TICKS = 10
HUNTER_INVULNERABLE_TICKS = 1
KNOCK_BACK = 0.4
ROCK_BLAST = 2.5
ROCK_MARGIN = 0.3


@inlined
def place(body: Record, x: float, z: float) -> None:
    """Put a body as near to (x, z) as the walls allow. A wall stops only the axis it blocks."""
    low, high = LOW_WALL + body.width / 2, HIGH_WALL - body.width / 2
    body.x, body.z = clamp(x, low, high), clamp(z, low, high)
    if body.x != x:
        body.vx = 0.0
    if body.z != z:
        body.vz = 0.0


@inlined
def fall_and_slide(body: Record) -> None:
    drag = GROUND_DRAG if body.y == 0 else AIR_DRAG
    place(body, body.x + body.vx, body.z + body.vz)
    # Minecraft drops such small speeds, so a body does come to rest.
    body.vx = body.vx * drag if abs(body.vx * drag) >= 0.003 else 0.0
    body.vz = body.vz * drag if abs(body.vz * drag) >= 0.003 else 0.0
    y = body.y + body.vy
    body.y = clamp(y, 0.0, CEILING - body.height)
    body.vy = ((body.vy if body.y == y else 0.0) - 0.08) * 0.98


@inlined
def teleport(hunter: Record, x: float, z: float) -> None:
    place(hunter, x, z)
    hunter.y = hunter.vx = hunter.vy = hunter.vz = 0.0


@inlined
def distance(one: Record, other: Record) -> float:
    dx, dy, dz = one.x - other.x, one.y - other.y, one.z - other.z
    return math.sqrt(dx * dx + dy * dy + dz * dz)


@inlined
def _take_blow(body: Record, blow: float, tick: int, invulnerable_ticks: int) -> float:
    """Give the part of a blow that counts: soon after another, only what it has in excess."""
    if tick - body.hit_at >= invulnerable_ticks:
        body.hit_at, body.blow = tick, 0.0
    excess: float = blow - body.blow
    if excess <= 0:
        return 0.0
    body.blow = blow
    return excess


@inlined
def hurt_hunter(fight: Record, damage: float) -> bool:
    """Land a blow on the hunter, and say whether it threw the hunter too."""
    hunter, monster = fight.hunter, fight.monster
    thrown: bool = fight.tick - hunter.hit_at >= HUNTER_INVULNERABLE_TICKS
    lost = _take_blow(hunter, damage, fight.tick, HUNTER_INVULNERABLE_TICKS) * fight.damage_share
    hunter.life = clamp(hunter.life - lost, 0.0, hunter.life)
    if thrown:
        dx, dz = hunter.x - monster.x, hunter.z - monster.z
        push = KNOCK_BACK / (math.sqrt(dx * dx + dz * dz) + 1e-9)
        hunter.vx, hunter.vz = hunter.vx / 2 + dx * push, hunter.vz / 2 + dz * push
        if hunter.y == 0:
            hunter.vy = KNOCK_BACK
    return thrown


@inlined
def swing(fight: Record) -> None:
    """Swing a diamond sword with Sharpness 1000. Even a miss spends its charge."""
    hunter, monster = fight.hunter, fight.monster
    charge = clamp((fight.tick - fight.swung_at + 0.5) / 12.5, 0.0, 1.0)
    if fight.tick < fight.weak_until:
        charge = 0.0
    fight.swung_at = fight.tick
    dx, dy, dz = monster.x - hunter.x, monster.y - hunter.y, monster.z - hunter.z
    if dy + monster.height >= EYE_HEIGHT and sword_reaches(dx, dy, dz, hunter.yaw, monster.width):
        force = 7 * (0.2 + 0.8 * charge * charge) + 500.5 * charge
        blow = _take_blow(monster, force, fight.tick, MONSTER_INVULNERABLE_TICKS)
        kept_out = clamp(30 - blow / 7, 6.0, 20.0) / 25
        monster.life = clamp(monster.life - blow * (1 - kept_out), 0.0, monster.life)


@inlined
def fly(fight: Record, rock: Record) -> None:
    """Move a rock by one tick. It hurts whoever is in its path, or near where it comes down."""
    hunter = fight.hunter
    half = hunter.width / 2 + ROCK_MARGIN
    dx, dz = hunter.x - rock.x, hunter.z - rock.z
    # Its height as it passes the hunter, or at the nearer end of this tick's path.
    share = clamp((dx * rock.vx + dz * rock.vz) / (rock.vx**2 + rock.vz**2), 0.0, 1.0)
    above_feet = rock.y + share * rock.vy - hunter.y
    struck = -ROCK_MARGIN <= above_feet <= hunter.height + ROCK_MARGIN and line_meets_square(
        dx, dz, half, rock.vx, rock.vz
    )
    y = rock.y + rock.vy
    flown = 1.0 if y >= 0 else rock.y / -rock.vy
    x, z = rock.x + flown * rock.vx, rock.z + flown * rock.vz
    rock.x, rock.z = clamp(x, LOW_WALL, HIGH_WALL), clamp(z, LOW_WALL, HIGH_WALL)
    rock.y = clamp(y, 0.0, CEILING)
    rock.flying = rock.x == x and rock.y == y and rock.z == z
    rock.vx, rock.vy, rock.vz = rock.vx * 0.99, rock.vy * 0.99 - 0.15, rock.vz * 0.99
    if struck or (not rock.flying and distance(rock, hunter) <= ROCK_BLAST):
        hurt_hunter(fight, rock.damage)
