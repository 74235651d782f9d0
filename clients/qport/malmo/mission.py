"""Reads a mission file as people write it, and adds what the bridge needs to play it."""

import codecs
import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, SubElement

from qport.errors import QportError
from qport.malmo import wire

# The mod refuses a line of ten million characters.
MAX_BYTES = 9_900_000
# Added to the description of each time limit, so that its ending can be told from a goal's.
TIME_UP = "qport_time_up"
HANDLERS = "AgentSection/AgentHandlers"

_LIMITS = ("ServerQuitFromTimeUp", "AgentQuitFromTimeUp", "AgentQuitFromReachingCommandQuota")
_VIDEO = ("VideoProducer", "DepthProducer", "LuminanceProducer", "ColourMapProducer")
_PLACEHOLDER = re.compile(
    r"""\{\{[^{}]{1,60}\}\}|\$?\{\s?[\w.\[\]]{0,60}(?::[\d.]{1,5}[df])?\s?\}"""
    r"""|\$\(\w{1,60}\)|\$[A-Za-z_]\w{1,60}|%(?:\(\w{1,60}\))?[\d.]{0,5}[sdfi]\b"""
    r"""|(?:'''|\"\"\") ?\+ ?[\w.()]{1,60}"""
)
# Observation keys, and the producer that each needs. The last two follow Malmo's tutorials.
_PRODUCERS = {
    "LineOfSight": "<ObservationFromRay/>",
    "cell": "<ObservationFromDiscreteCell/>",
    "|".join(wire.MESSAGE_KEYS): "<ObservationFromChat/>",
    r"Hotbar_\w+": "<ObservationFromHotBar/>",
    r"InventorySlot_\w+|currentItemIndex": "<ObservationFromFullInventory/>",
    "entities": """<ObservationFromNearbyEntities>
        <Range name="entities" xrange="20" yrange="4" zrange="20"/>
        </ObservationFromNearbyEntities>""",
    "floor3x3": """<ObservationFromGrid><Grid name="floor3x3">
        <min x="-1" y="-1" z="-1"/><max x="1" y="-1" z="1"/>
        </Grid></ObservationFromGrid>""",
}


def load(path: Path) -> Element:
    """Read a mission for one agent, or say why it cannot be played."""
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise QportError(f"{path} is over the {MAX_BYTES:,} bytes that Malmo accepts.")
    # XML forbids blank lines above its declaration, but text cut from a script often has them.
    data = data.removeprefix(codecs.BOM_UTF8)
    body = data.lstrip()
    try:
        mission = wire.parse_xml(body)
    except ParseError as error:
        line = error.position[0] + data[: len(data) - len(body)].count(b"\n")
        _refuse_template(path, data.decode(errors="replace").splitlines()[line - 1 : line])
        problem = str(error).partition(": line")[0]
        raise QportError(f"{path}, line {line}, is broken XML: {problem}.") from error
    except (ValueError, LookupError) as error:
        raise QportError(
            f"{path} defines entities or has an unknown encoding, and is not read: {error}."
        ) from error
    if mission.tag != "Mission":
        raise QportError(f"{path} is not a mission: it starts with <{mission.tag}>, not <Mission>.")
    _refuse_template(path, _settings_in(mission))
    agents = len(mission.findall("AgentSection"))
    if agents != 1:
        raise QportError(
            f"{path} has {agents} agents, and the bridge plays one. Keep one <AgentSection>."
        )
    for needed in ("ServerSection/ServerHandlers", HANDLERS):
        if mission.find(needed) is None:
            raise QportError(f"{path} lacks {needed}, which Malmo requires.")
    try:
        size = len(wire.xml_line(prepare(mission)))
    except RecursionError as error:
        raise QportError(f"{path} nests its elements too deeply to be a mission.") from error
    if size > MAX_BYTES:
        raise QportError(f"{path} is over the {MAX_BYTES:,} bytes that Malmo accepts.")
    return mission


def prepare(mission: Element) -> Element:
    """Change `mission` in place so that the bridge can play it, with its rules untouched."""
    mission.attrib.clear()
    for element in mission.iter():
        element.text = element.text and element.text.strip()
        element.tail = element.tail and element.tail.strip()
    handlers = agent_handlers(mission)
    for handler in list(handlers):
        # Video that nobody reads ends the mission, and `quit` must not be on a deny-list.
        if handler.tag in (*_VIDEO, "MissionQuitCommands"):
            handlers.remove(handler)
        # One agent has nobody to take turns with.
        if handler.tag == "TurnBasedCommands":
            handlers.remove(handler)
            for inner in handler:
                if inner.tag != "MissionQuitCommands" and handlers.find(inner.tag) is None:
                    handlers.append(inner)
    # The statistics make the mod send an observation on every tick.
    for tag in ("ObservationFromFullStats", "ObservationFromRecentCommands", "MissionQuitCommands"):
        require(mission, tag)
    for tag in _LIMITS:
        for limit in mission.iter(tag):
            for rule in limit.iter():
                codes = filter(None, [rule.get("description"), TIME_UP])
                rule.set("description", ";".join(codes))
    return mission


def agent_handlers(mission: Element) -> Element:
    handlers = mission.find(HANDLERS)
    assert handlers is not None
    return handlers


def require(mission: Element, tag: str) -> Element:
    """Find the agent's handler of this kind, adding it if the mission has none."""
    handlers = agent_handlers(mission)
    found = handlers.find(tag)
    return SubElement(handlers, tag) if found is None else found


def add_producers(mission: Element, keys: Iterable[str]) -> None:
    """Make the mission report `keys`, where their names show which producer they need."""
    for key in keys:
        named = {element.get("name") for element in agent_handlers(mission).iter()}
        for pattern, xml in _PRODUCERS.items():
            if key not in named and re.fullmatch(pattern, key):
                producer = wire.parse_xml(xml)
                require(mission, producer.tag).extend(producer)


def pays_rewards(mission: Element) -> bool:
    return any(handler.tag.startswith("RewardFor") for handler in agent_handlers(mission))


def tick_seconds(mission: Element) -> float:
    milliseconds = mission.findtext("ModSettings/MsPerTick", "").strip()
    return max(1, int(milliseconds) if re.fullmatch(r"[0-9]{1,9}", milliseconds) else 50) / 1000


def allows(handler: Element, verb: str) -> bool:
    """Whether the handler's allow-list or deny-list lets `verb` through."""
    modifiers = handler.find("ModifierList")
    if modifiers is None:
        return True
    listed = verb in [command.text for command in modifiers]
    return listed == (modifiers.get("type", "deny-list") == "allow-list")


def does_nothing(mission: Element, command: str) -> bool:
    """Whether `command` is a discrete move by zero, which the mod neither runs, pays nor echoes."""
    zero = re.fullmatch(r"(move|strafe) [+-]?(0+\.?0*|\.0+)", command.lower())
    if zero is None:
        return False
    handlers = agent_handlers(mission)
    takers = {handler.tag for handler in handlers if allows(handler, zero[1])}
    return "DiscreteMovementCommands" in takers and "ContinuousMovementCommands" not in takers


def _settings_in(mission: Element) -> Iterable[str]:
    """All the mission's text, but for prose, in which braces and percent signs mean nothing."""
    for element in mission.iter():
        if element.tag not in ("Summary", "Description", "DrawSign", "ChatMatch"):
            yield from (element.text or "", *element.attrib.values())
        yield element.tail or ""


def _refuse_template(path: Path, texts: Iterable[str]) -> None:
    for text in texts:
        if found := _PLACEHOLDER.search(text):
            raise QportError(
                f"{path} is a template: {wire.quoted(found[0])} has not been filled in. "
                "Put a value in its place, or save the XML that your script builds."
            )
