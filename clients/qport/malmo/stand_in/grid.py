"""A small block world with one player: what missions draw, and how commands move through it."""

import math
import re
from functools import cache
from xml.etree.ElementTree import Element

FULL_LIFE = 20.0
_OPEN = ("air", "lava", "flowing_lava", "water", "flowing_water")
_COMPASS = {"south": 0, "west": 90, "north": 180, "east": 270}
_BLOCKS_A_TICK = 0.216
_DEGREES_A_TICK = 9.0
_LAVA_DAMAGE = 4.0


def number(element: Element | None, name: str, default: float = 0.0) -> float:
    return default if element is None else float(element.get(name, default))


class Grid:
    """The player is a point. What a mission does not draw is flat stone."""

    def __init__(self, mission: Element) -> None:
        start = mission.find("AgentSection/AgentStart/Placement")
        self.x, self.z = number(start, "x", 0.5), number(start, "z", 0.5)
        self.y = math.floor(number(start, "y", 4))
        self.yaw, self.pitch = number(start, "yaw"), number(start, "pitch")
        self.life = FULL_LIFE
        self._held = {"move": 0.0, "strafe": 0.0, "turn": 0.0, "pitch": 0.0}
        self._boxes = [
            (_corners(shape), shape.get("type", "air"))
            for shape in mission.iterfind("ServerSection/ServerHandlers/DrawingDecorator/*")
            if shape.tag in ("DrawBlock", "DrawCuboid")
        ]
        self._drawn = cache(self._last_drawn)
        self._ground = _flat_height(mission) or self.y
        # A start inside the ground belongs to a maze or a room that is not modelled here.
        if self.block(0, 0, 0) not in _OPEN:
            self._ground = min(self._ground, self.y)

    def block(self, dx: float, dy: float, dz: float) -> str:
        """The block at an offset from the player's feet."""
        x, y, z = math.floor(self.x + dx), math.floor(self.y + dy), math.floor(self.z + dz)
        return self._drawn(x, y, z) or ("stone" if 0 <= y < self._ground else "air")

    def touching(self) -> set[str]:
        return {self.block(0, dy, 0) for dy in (-1, 0, 1)}

    def tick(self) -> None:
        if self.life <= 0:
            return
        self.yaw += self._held["turn"] * _DEGREES_A_TICK
        self.pitch = max(-90, min(90, self.pitch + self._held["pitch"] * _DEGREES_A_TICK))
        self._walk(self.yaw, self._held["move"] * _BLOCKS_A_TICK)
        self._walk(self.yaw + 90, self._held["strafe"] * _BLOCKS_A_TICK)
        if "lava" in self.block(0, 0, 0) or self.y < 0:
            self.life = max(0, self.life - _LAVA_DAMAGE)
        elif self.block(0, -1, 0) in _OPEN:
            self.y -= 1

    def continuous(self, verb: str, argument: str) -> None:
        if verb in self._held:
            self._held[verb] = max(-1, min(1, float(argument)))

    def discrete(self, verb: str, argument: str) -> None:
        facing = round(self.yaw / 90) * 90
        if verb.startswith("jump") and self.block(0, 2, 0) in _OPEN:
            self.y += 1
        direction = verb.removeprefix("jump").removeprefix("move")
        if direction in _COMPASS:
            self._walk(_COMPASS[direction], 1)
        elif verb in ("move", "jumpmove", "strafe", "jumpstrafe"):
            self._walk(facing + 90 * verb.endswith("strafe"), _sign(argument))
        elif verb == "turn":
            self.yaw = (facing + 90 * _sign(argument)) % 360
        elif verb == "look":
            self.pitch = max(-90, min(90, self.pitch + 45 * _sign(argument)))

    def place(self, **pose: float) -> None:
        """Set any of x, y, z, yaw and pitch."""
        for name, value in pose.items():
            setattr(self, name, math.floor(value) if name == "y" else value)

    def _last_drawn(self, x: int, y: int, z: int) -> str | None:
        for ((x1, x2), (y1, y2), (z1, z2)), kind in reversed(self._boxes):
            if x1 <= x <= x2 and y1 <= y <= y2 and z1 <= z <= z2:
                return kind
        return None

    def _walk(self, yaw: float, blocks: float) -> None:
        dx = round(-math.sin(math.radians(yaw)) * blocks, 9)
        dz = round(math.cos(math.radians(yaw)) * blocks, 9)
        if blocks and self.block(dx, 0, dz) in _OPEN and self.block(dx, 1, dz) in _OPEN:
            self.x, self.z = self.x + dx, self.z + dz


def _sign(argument: str) -> int:
    return (float(argument) > 0) - (float(argument) < 0)


def _corners(shape: Element) -> list[list[float]]:
    ends = ("", "") if shape.tag == "DrawBlock" else ("1", "2")
    return [sorted(number(shape, axis + end) for end in ends) for axis in "xyz"]


def _flat_height(mission: Element) -> int:
    """Count the layers of a generator string such as "3;7,220*1,5*3,2;3;"."""
    generator = mission.find("ServerSection/ServerHandlers/FlatWorldGenerator")
    parts = ("" if generator is None else generator.get("generatorString", "")).split(";")
    layers = parts[1].split(",") if len(parts) > 1 else []
    return sum(int(m[1]) if (m := re.match(r"(\d+)[*x]", layer)) else 1 for layer in layers)
