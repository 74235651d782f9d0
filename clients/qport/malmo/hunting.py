"""The hunt in Minecraft. It hands the arena's tracker the same facts that the arena does."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from qport.hunt.facts import ACTIONS, DECISION_TICKS, HUNTER_LIFE, MONSTER_START, Body, Facts
from qport.hunt.fight import THROWN_HEIGHT
from qport.hunt.hunters import Hunter
from qport.hunt.monsters import MONSTERS
from qport.hunt.tracker import Seen, Tracker
from qport.malmo import mission
from qport.malmo.env import MissionEnv, Start, Step
from qport.malmo.minecraft import Minecraft
from qport.malmo.session import Session
from qport.malmo.wire import Broken, Observation

MISSION = Path(__file__).with_name("hunt.xml")
FLOOR = 4
# A decision waits this long for a hunter that has been thrown into the air.
FLIGHT_TICKS = 100

_SWORD = "/replaceitem entity @p slot.weapon.mainhand diamond_sword"
_GEAR = (
    "/gamerule naturalRegeneration false",
    "/effect @p clear",
    "/effect @p health_boost 99999 30 true",
    "/effect @p instant_health 1 6 true",
)
_MONSTER_GEAR = (
    f"{_SWORD} 1 0 {{ench:[{{id:16,lvl:1000}}]}}",
    "/replaceitem entity @p slot.armor.chest diamond_chestplate 1 0 "
    "{ench:[{id:0,lvl:9000},{id:4,lvl:9000}],Unbreakable:1}",
)


class Quarry(NamedTuple):
    """What to summon, how wide it is, and what the hunter gets for the fight."""

    entity: str
    width: float
    gear: tuple[str, ...]


QUARRIES = {name: Quarry(f"mhfc:{name}", m.width, _MONSTER_GEAR) for name, m in MONSTERS.items()}
QUARRIES["zombie"] = Quarry("zombie", 0.6, (_SWORD,))


class HuntEnv(MissionEnv):
    """One fight an episode, on a ground that is drawn afresh for each."""

    def __init__(self, minecraft: Minecraft, monster: str, hunter: Hunter) -> None:
        super().__init__(minecraft, mission.load(MISSION), len(ACTIONS), len(hunter.features))
        self._monster = monster
        self._quarry = QUARRIES[monster]
        self._tracker = Tracker(hunter, monster_width=self._quarry.width)
        self._monster_id = ""

    def set_up(self, session: Session) -> Start:
        session.act([f"chat {line}" for line in _GEAR + self._quarry.gear], DECISION_TICKS)
        if not session.within_grace(lambda: _life(session.observation) >= HUNTER_LIFE):
            raise Broken("the hunter could not be equipped (does the world allow cheats?)")
        earlier = session.read(self._monsters)
        # Giving any tag keeps the game from making a zombie a baby, or arming it, at random.
        x, z = MONSTER_START
        tags = "{PersistenceRequired:1}"
        session.act([f"chat /summon {self._quarry.entity} {x:.1f} {FLOOR} {z:.1f} {tags}"], 0)
        if not session.within_grace(lambda: bool(self._listed(session) - earlier)):
            raise Broken(
                f"no {self._monster} appeared (without the Monster Hunter Frontier Craft mod, "
                "use --monster zombie)"
            )
        if session.ending:
            raise Broken(f"the mission ended before the fight, with {session.ending}")
        self._monster_id = min(self._listed(session) - earlier)
        seen = self._tracker.start(self._facts(session))
        return seen.observation, _info(seen)

    def play(self, session: Session, action: int) -> Step:
        order = self._tracker.act(action)
        commands = [f"tp {order.x:.4f} {FLOOR} {order.z:.4f}", f"setYaw {order.yaw:.3f}"]
        if order.swing:
            # The empty line holds the swing back until the teleport has arrived.
            commands += ["", "attack 1", "attack 0"]
        session.act(commands, DECISION_TICKS)
        facts = self._facts(session)
        landed_by = session.tick + FLIGHT_TICKS
        while facts.hunter.y >= THROWN_HEIGHT and session.tick < landed_by and not session.ending:
            session.next_tick()
            facts = self._facts(session)
        # The observations may have missed the death.
        if session.died:
            facts = facts._replace(hunter=facts.hunter._replace(life=0.0))
        elif session.ending:
            raise Broken(f"the mission ended in mid-fight, with {session.ending}")
        seen = self._tracker.see(facts)
        return seen.observation, seen.reward, seen.terminated, False, _info(seen)

    def _monsters(self, observation: Observation) -> set[str]:
        entities = observation["entities"]
        return {entity["id"] for entity in entities if entity["name"].lower() == self._monster}

    def _listed(self, session: Session) -> set[str]:
        return self._monsters({"entities": [], **session.observation})

    def _facts(self, session: Session) -> Facts:
        """A corpse stays listed, so a kill shows as no life. A monster that is gone is a fault."""

        def read(observation: Observation) -> Facts:
            entities = observation["entities"]
            hunter = _find(entities, "name", "hunter")
            monster = _find(entities, "id", self._monster_id)
            rocks = sum(entity["name"] == "TigrexBlock" for entity in entities)
            return Facts(session.tick, hunter, monster, rocks)

        return session.read(read)


def _life(observation: Observation) -> float:
    return float(observation.get("Life", 0))


def _find(entities: list[Observation], key: str, value: str) -> Body:
    for entity in entities:
        if entity[key] == value:
            body = Body(*(float(entity[field]) for field in Body._fields))
            if math.isfinite(sum(body)):
                return body._replace(y=body.y - FLOOR)
    raise KeyError(f"the entity with {key} {value}")


def _info(seen: Seen) -> dict[str, Any]:
    return {"action_mask": seen.legal, **seen.figures}
