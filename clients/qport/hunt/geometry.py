"""Minecraft's angles and the sword's reach, which the arena and the hunter both go by."""

import math

from qport_api.jit import inlined

SWORD_REACH = 3.0  # from the eyes to the hitbox
SWORD_RANGE = 6.0  # from feet to feet
EYE_HEIGHT = 1.62


@inlined
def wrap(angle: float) -> float:
    """Bring an angle into [-180, 180)."""
    return angle - 360.0 * math.floor((angle + 180.0) / 360.0)


@inlined
def yaw_toward(dx: float, dz: float) -> float:
    return -math.degrees(math.atan2(dx, dz))


@inlined
def heading(yaw: float) -> tuple[float, float]:
    """Give the x and z of one block's travel along `yaw`."""
    return -math.sin(math.radians(yaw)), math.cos(math.radians(yaw))


@inlined
def clamp(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


@inlined
def line_meets_square(x: float, z: float, half: float, along_x: float, along_z: float) -> bool:
    """Does the line from the origin to (along_x, along_z) touch the square centred on (x, z)?"""
    # They touch unless one of three axes separates them: x, z, or the line's normal.
    return (
        abs(x - along_x / 2) <= half + abs(along_x) / 2
        and abs(z - along_z / 2) <= half + abs(along_z) / 2
        and abs(x * along_z - z * along_x) <= half * (abs(along_x) + abs(along_z))
    )


@inlined
def sword_reaches(dx: float, dy: float, dz: float, yaw: float, width: float) -> bool:
    """Does a level swing along `yaw` hit a monster whose feet are at this offset?"""
    if dy > EYE_HEIGHT or dx * dx + dy * dy + dz * dz >= SWORD_RANGE**2:
        return False
    x, z = heading(yaw)
    return line_meets_square(dx, dz, width / 2, SWORD_REACH * x, SWORD_REACH * z)
