"""The messages of Malmo's classic protocol. Agents send lines, and the mod sends frames."""

import math
import re
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element, ParseError, SubElement, tostring

from defusedxml import ElementTree

NAMESPACE = "http://ProjectMalmo.microsoft.com"
MAX_FRAME = 16 * 2**20
# The mod lists the commands it has just run under this key.
ECHO = "CommandsSinceLastObservation"
# Lists of what has been said or shown since the last observation. Each message is sent only once.
MESSAGE_KEYS = ("Chat", "Title", "Subtitle")
# Ends the stand-in's answer to VERSION_REQUEST, which is otherwise the mod's.
STAND_IN_MARK = " [qport stand-in]"
# No mod has this version, so the request reserves nothing, and its refusal names the right one.
VERSION_REQUEST = "MALMO_REQUEST_CLIENT:0.0.0:0:"

Observation = dict[str, Any]


class Broken(Exception):
    """This mission is lost, though the next one may work."""


@dataclass(frozen=True)
class Ending:
    """What the mod says when a mission is over."""

    status: str
    text: str
    reward: float

    @property
    def died(self) -> bool:
        return self.status == "PLAYER_DIED"

    @property
    def failed(self) -> bool:
        """A mod that lost touch with its agent still reports ENDED, so the text counts too."""
        return self.status not in ("ENDED", "PLAYER_DIED") or "_NOT_RESPONDING" in self.text

    def __str__(self) -> str:
        return f"{self.status} {quoted(self.text)}" if self.text else self.status


def quoted(text: str) -> str:
    """Show text from outside on one short line, with no control characters."""
    return repr(text[:400])


def take_frames(buffer: bytearray) -> list[bytes]:
    """Remove the complete frames from the front of `buffer`."""
    frames = []
    while len(buffer) >= 4:
        size = int.from_bytes(buffer[:4], "big")
        if size > MAX_FRAME:
            raise Broken(f"it sent {bytes(buffer[:20])!r}, which does not start a Malmo message")
        if len(buffer) < 4 + size:
            break
        frames.append(bytes(buffer[4 : 4 + size]))
        del buffer[: 4 + size]
    return frames


def parse_xml(text: str | bytes) -> Element:
    """Parse XML, refusing entity definitions, and take the namespace off every tag."""
    root: Element = ElementTree.fromstring(text)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def xml_line(root: Element) -> str:
    """Write XML as one line of ASCII, which reads the same in every Java character set."""
    root.set("xmlns", NAMESPACE)
    text: str = tostring(root, "us-ascii").decode()
    return text.replace("\n", "&#10;").replace("\r", "&#13;")


def version_in(reply: str) -> str | None:
    """Read the mod's version from its answer to VERSION_REQUEST."""
    found = re.search(r"expected MALMO_REQUEST_CLIENT:([\w.-]{1,40}):", reply, re.ASCII)
    return found[1] if found else None


def mission_init(
    mission: Element, *, version: str, mod: tuple[str, int], host: str, ports: dict[str, int]
) -> str:
    """Ask for `mission`. `ports` holds the agent's MissionControl, Observations and Rewards."""
    root = Element("MissionInit", SchemaVersion="", PlatformVersion=version)
    root.append(mission)
    SubElement(root, "ExperimentUID").text = "qport"
    SubElement(root, "ClientRole").text = "0"
    connection = SubElement(root, "ClientAgentConnection")
    fields = {
        "ClientIPAddress": mod[0],
        "ClientMissionControlPort": mod[1],
        "ClientCommandsPort": 0,
        "AgentIPAddress": host,
    }
    streams = "MissionControl Video Depth Luminance Observations Rewards ColourMap"
    fields |= {f"Agent{stream}Port": ports.get(stream, 0) for stream in streams.split()}
    for name, value in fields.items():
        SubElement(connection, name).text = str(value)
    return xml_line(root)


def read_control(text: str) -> int | Ending | None:
    """Read a mission-control frame: the commands port at the start, the ending, or a ping."""
    try:
        root = parse_xml(text)
    except ParseError as error:
        raise ValueError(error) from error
    if root.tag == "MissionInit":
        port = int(root.findtext("ClientAgentConnection/ClientCommandsPort", ""))
        if not 0 < port < 2**16:
            raise ValueError(port)
        return port
    if root.tag == "MissionEnded":
        status = re.sub(r"\W", "", root.findtext("Status", ""))[:80]
        rewards = [value.get("value", "") for value in root.iterfind("Reward/Value")]
        return Ending(status, root.findtext("HumanReadableStatus", ""), _total(rewards))
    return None


def read_reward(text: str) -> float:
    """Sum a frame such as "0:-1.0,1:2.5" over its dimensions."""
    return _total([part.partition(":")[2] for part in text.split(",")])


def _total(numbers: list[str]) -> float:
    total = sum(map(float, numbers), 0.0)
    if not math.isfinite(total):
        raise ValueError(total)
    return total
