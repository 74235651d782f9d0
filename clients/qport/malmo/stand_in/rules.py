"""A mission's handlers: the commands they accept, and the observations, rewards and endings."""

import math
import random
from collections import deque
from collections.abc import Callable
from functools import partial
from xml.etree.ElementTree import Element

from qport.malmo.mission import allows
from qport.malmo.stand_in.grid import Grid, number
from qport.malmo.stand_in.mobs import Mobs
from qport.malmo.wire import ECHO, Observation

DIED = "MALMO_AGENT_DIED"
# The mod notices a death only when the game's animation of it is over.
DYING_TICKS = 20
_DIRECTIONS = ("north", "south", "east", "west")
_VERBS = {
    "ContinuousMovementCommands": "move strafe turn pitch jump crouch attack use",
    "DiscreteMovementCommands": "move strafe turn look jump attack use jumpmove jumpstrafe jumpuse "
    + " ".join(f"move{side} jump{side}" for side in _DIRECTIONS),
    "AbsoluteMovementCommands": "tp tpx tpy tpz setyaw setpitch",
    "ChatCommands": "chat",
    "MissionQuitCommands": "quit",
    "SimpleCraftCommands": "craft",
    "InventoryCommands": " ".join(f"hotbar.{slot}" for slot in range(1, 10)),
}
_POSE = {"tp": "x y z", "tpx": "x", "tpy": "y", "tpz": "z", "setyaw": "yaw", "setpitch": "pitch"}
_MODELLED = {
    *_VERBS,
    *(f"ObservationFrom{name}" for name in ("FullStats", "RecentCommands", "Grid", "DiscreteCell")),
    *(f"RewardFor{name}" for name in ("SendingCommand", "TouchingBlockType", "MissionEnd")),
    *(f"AgentQuitFrom{name}" for name in ("TouchingBlockType", "ReachingPosition", "TimeUp")),
    "ObservationFromNearbyEntities",
    "ObservationFromChat",
    "RewardForReachingPosition",
    "AgentQuitFromReachingCommandQuota",
    "FlatWorldGenerator",
    "DrawingDecorator",
    "DrawBlock",
    "DrawCuboid",
    "ServerQuitFromTimeUp",
    "ServerQuitWhenAnyAgentFinishes",
}


class Rules:
    """One mission in play. Each tick: `advance`, `outcome`, `observe`, `reward`, then `run`."""

    def __init__(self, mission: Element, rng: random.Random) -> None:
        self._mission = mission
        self._rng = rng
        self._name = mission.findtext("AgentSection/Name", "")
        self._handlers = {h.tag: h for h in mission.iterfind("AgentSection/AgentHandlers/*")}
        self._grid = Grid(mission)
        self.mobs = Mobs(self._grid, rng)
        self.ticks = 0
        self.commands = 0
        self._echo: list[str] = []
        self._chat: list[str] = []
        self._dead_ticks = 0
        self._unpaid_commands = 0
        self._paid: set[object] = set()
        self._quit = False
        self._due: deque[tuple[int, Callable[[], None]]] = deque()
        self._server_stats: Observation = {}

    def unmodelled(self) -> list[str]:
        server = [handler.tag for handler in self._mission.iterfind(".//ServerHandlers/*")]
        shapes = [shape.tag for shape in self._mission.iterfind(".//DrawingDecorator/*")]
        return sorted({*server, *shapes, *self._handlers} - _MODELLED)

    def advance(self) -> None:
        self.ticks += 1
        while self._due and self._due[0][0] <= self.ticks:
            self._due.popleft()[1]()
        self._grid.tick()
        self.mobs.tick()
        self._dead_ticks += self._grid.life <= 0

    def outcome(self) -> str | None:
        """The descriptions of the quit handlers that fire, or None while the mission goes on."""
        touching = self._grid.touching()
        fired = [
            *(
                block
                for block in self._all("AgentQuitFromTouchingBlockType/Block")
                if touching & set(block.get("type", "").split())
            ),
            *filter(self._reached, self._all("AgentQuitFromReachingPosition/Marker")),
            *(
                quota
                for quota in self._all("AgentQuitFromReachingCommandQuota")
                if self.commands >= number(quota, "total", math.inf)
            ),
            *(
                limit
                for limit in self._all("*[@timeLimitMs]")
                if self.ticks * 50 >= number(limit, "timeLimitMs")
            ),
        ]
        if fired or self._quit:
            return ";".join(filter(None, (rule.get("description") for rule in fired)))
        return DIED if self._dead_ticks > DYING_TICKS else None

    def observe(self) -> Observation:
        # The game's server answers for statistics and grids: late, and not at all at first.
        seen, self._server_stats = self._server_stats, self._stats() if self.ticks > 2 else {}
        if "ObservationFromDiscreteCell" in self._handlers:
            seen["cell"] = f"({math.floor(self._grid.x)},{math.floor(self._grid.z)})"
        for area in self._all("ObservationFromNearbyEntities/Range"):
            if self.ticks % number(area, "update_frequency", 1) == 0:
                seen[area.get("name", "")] = self.mobs.entities(self._name)
        if self._echo and "ObservationFromRecentCommands" in self._handlers:
            seen[ECHO] = self._echo
        if self._chat and "ObservationFromChat" in self._handlers:
            seen["Chat"] = self._chat
        self._echo, self._chat = [], []
        return seen

    def reward(self, outcome: str | None = None) -> float | None:
        """What the handlers pay on this tick, or None if none fires."""
        paid = [number(rule, "reward") for rule in self._all("RewardForSendingCommand")]
        paid, self._unpaid_commands = paid * self._unpaid_commands, 0
        place = (math.floor(self._grid.x), math.floor(self._grid.z))
        for rule in self._all("RewardForTouchingBlockType/Block"):
            if self._grid.touching() & set(rule.get("type", "").split()):
                behaviour = rule.get("behaviour", "oncePerBlock")
                scope = {"onceOnly": None, "constant": self.ticks}.get(behaviour, place)
                paid += self._pay_once(rule, scope)
        for rule in filter(self._reached, self._all("RewardForReachingPosition/Marker")):
            paid += self._pay_once(rule, None if rule.get("oneshot") == "true" else self.ticks)
        for rule in self._all("RewardForMissionEnd/Reward") if outcome else ():
            if rule.get("description", "").lower() in str(outcome).lower().split(";"):
                paid.append(number(rule, "reward"))
        if outcome == DIED:
            paid += [number(rule, "rewardForDeath") for rule in self._all("RewardForMissionEnd")]
        return sum(paid) if paid else None

    def run(self, command: str) -> None:
        """Give `command` to the first handler that takes it. Others are ignored in silence."""
        verb, _, argument = command.partition(" ")
        verb = verb.lower()
        for tag, handler in self._handlers.items():
            if verb in _VERBS.get(tag, "").split() and allows(handler, verb):
                try:
                    if _declines(tag, verb, argument):
                        continue
                    self._apply(tag, verb, argument)
                except ValueError:
                    return
                self._echo.append(f"{verb} {argument}")
                self.commands += 1
                self._unpaid_commands += 1
                return

    def _apply(self, tag: str, verb: str, argument: str) -> None:
        if verb == "quit":
            self._quit = True
        elif self._dead_ticks:
            return  # A corpse's commands are accepted, and do nothing.
        elif tag == "DiscreteMovementCommands":
            self._grid.discrete(verb, argument)
        elif verb == "attack":
            if argument == "1":
                self._later(1, self.mobs.swing)
        elif tag == "ContinuousMovementCommands":
            self._grid.continuous(verb, argument)
        elif verb in _POSE:
            pose = dict(zip(_POSE[verb].split(), map(float, argument.split(" ")), strict=True))
            if not all(map(math.isfinite, pose.values())):
                raise ValueError(argument)
            # The trip through the game's server takes a tick, and sometimes two.
            ticks = self._rng.choice((1, 1, 2)) if verb.startswith("tp") else 1
            self._later(ticks, partial(self.mobs.place_player, pose))
        elif verb == "chat" and argument.startswith("/"):
            self._later(3, partial(self.mobs.cheat, argument))
        elif verb == "chat":
            self._later(2, lambda: self._chat.append(f"<{self._name}> {argument}"))

    def _later(self, ticks: int, effect: Callable[[], None]) -> None:
        self._due.append((self.ticks + ticks, effect))

    def _stats(self) -> Observation:
        grid, stats = self._grid, {}
        if "ObservationFromFullStats" in self._handlers:
            stats = {
                "XPos": grid.x,
                "YPos": float(grid.y),
                "ZPos": grid.z,
                "Name": self._name,
                "Yaw": grid.yaw,
                "Pitch": grid.pitch,
                "Life": grid.life,
                "Food": 20,
                "Air": 300,
                "IsAlive": True,
                "TimeAlive": self.ticks,
                "TotalTime": self.ticks,
            }
        for area in self._all("ObservationFromGrid/Grid"):
            low, high = area.find("min"), area.find("max")
            xs, ys, zs = (range(int(number(low, a)), int(number(high, a)) + 1) for a in "xyz")
            stats[area.get("name", "")] = [grid.block(x, y, z) for y in ys for z in zs for x in xs]
        return stats

    def _all(self, path: str) -> list[Element]:
        return self._mission.findall(f"./*/*/{path}")

    def _reached(self, marker: Element) -> bool:
        goal = [number(marker, axis) for axis in "xyz"]
        here = [self._grid.x, self._grid.y, self._grid.z]
        return math.dist(goal, here) <= number(marker, "tolerance", 1)

    def _pay_once(self, rule: Element, scope: object) -> list[float]:
        if (rule, scope) in self._paid:
            return []
        self._paid.add((rule, scope))
        return [number(rule, "reward")]


def _declines(tag: str, verb: str, argument: str) -> bool:
    """The discrete handler passes on a move by zero, as if it did not know the verb."""
    return tag == "DiscreteMovementCommands" and verb in ("move", "strafe") and float(argument) == 0
