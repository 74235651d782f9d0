"""The mobs that a mission can summon: the arena's monsters, and a plain zombie."""

import math
import random
from collections import deque

from qport.hunt.facts import HUNTER_LIFE, MONSTER_START, Body, Facts
from qport.hunt.fight import Fight
from qport.hunt.monsters import MONSTERS
from qport.malmo.stand_in.grid import FULL_LIFE, Grid
from qport.malmo.wire import Observation

# A client sees a mob where the game's server had it this many ticks ago.
LAG_TICKS = 2


def warm_up() -> None:
    """Compile the arena now, rather than in the middle of a fight."""
    fight = Fight("barroth")
    fight.teleport(*MONSTER_START)
    fight.tick()


class Zombie:
    """Walks at the player and strikes once a second. It offers what the arena's Fight does."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._body = Body(MONSTER_START[0], 0, MONSTER_START[1], 0, 0, FULL_LIFE)
        self._life = grid.life
        self._ticks = 0

    def teleport(self, x: float, z: float) -> None:
        """The grid already knows."""

    def face(self, yaw: float) -> None:
        """The grid already knows."""

    def swing(self) -> None:
        if self._distance() < 3.3:
            self._body = self._body._replace(life=max(0, self._body.life - 7))

    def tick(self) -> None:
        self._ticks += 1
        body = self._body
        angle = math.atan2(self._grid.x - body.x, self._grid.z - body.z)
        if body.life and self._distance() > 1.4:
            x, z = body.x + 0.12 * math.sin(angle), body.z + 0.12 * math.cos(angle)
            self._body = body._replace(x=x, z=z, yaw=-math.degrees(angle))
        elif body.life and self._ticks % 20 == 0:
            self._life = max(0, self._life - 3)

    def facts(self) -> Facts:
        grid = self._grid
        return Facts(self._ticks, Body(grid.x, 0, grid.z, grid.yaw, 0, self._life), self._body)

    def rocks(self) -> list[Body]:
        return []

    def _distance(self) -> float:
        return math.hypot(self._grid.x - self._body.x, self._grid.z - self._body.z)


class Mobs:
    """Holds the summoned mob. While there is one, its fight decides where the player is."""

    def __init__(self, grid: Grid, rng: random.Random) -> None:
        self._grid = grid
        self._rng = rng
        self._max_life = FULL_LIFE
        self._name = ""
        self._fight: Fight | Zombie | None = None
        self._recent: deque[Body] = deque(maxlen=LAG_TICKS + 1)
        self._height = 0.0

    @property
    def killed(self) -> bool:
        return self._fight is not None and self._fight.facts().monster.life <= 0

    def cheat(self, text: str) -> None:
        """Obey the chat commands that change what a hunter sees. Equipment is taken as given."""
        match text.lower().split():
            case ["/effect", _, "health_boost", *_]:
                self._max_life = HUNTER_LIFE
            case ["/effect", _, "instant_health", *_]:
                self._grid.life = self._max_life
            case ["/summon", "zombie", *_]:
                self._name, self._fight = "Zombie", Zombie(self._grid)
            case ["/summon", name, *_] if name in [f"mhfc:{monster}" for monster in MONSTERS]:
                self._name = name.removeprefix("mhfc:")
                self._fight = Fight(self._name, seed=self._rng.getrandbits(31))

    def place_player(self, pose: dict[str, float]) -> None:
        self._grid.place(**pose)
        if self._fight and pose.keys() & {"x", "z"}:
            self._fight.teleport(self._grid.x, self._grid.z)
        if self._fight and "yaw" in pose:
            self._fight.face(self._grid.yaw)

    def swing(self) -> None:
        if self._fight:
            self._fight.swing()

    def tick(self) -> None:
        if self._fight:
            self._fight.tick()
            _, hunter, monster, _ = self._fight.facts()
            self._grid.place(x=hunter.x, z=hunter.z, life=hunter.life)
            self._height = hunter.y
            self._recent.append(monster)

    def entities(self, player: str) -> list[Observation]:
        """Everything in the world, the player included, in no particular order."""
        grid = self._grid
        bodies = [(player, Body(grid.x, self._height, grid.z, grid.yaw, grid.pitch, grid.life))]
        if self._fight:
            bodies.append((self._name, self._recent[0]))
            bodies += [("TigrexBlock", rock) for rock in self._fight.rocks()]
        listed = [
            {**body._asdict(), "y": grid.y + body.y, "name": name, "id": f"{name}-{index}"}
            for index, (name, body) in enumerate(bodies)
        ]
        self._rng.shuffle(listed)
        return listed
