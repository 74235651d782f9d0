"""The mod's control port: it answers requests, and plays the missions that it accepts."""

import queue
import random
import socket
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from xml.etree.ElementTree import Element, ParseError

from qport.malmo import wire
from qport.malmo.stand_in.mobs import warm_up
from qport.malmo.stand_in.playing import Playing, frame

HOST = "127.0.0.1"
_TAIL = " - check your path for old versions of MalmoPython/MalmoJava/Malmo.lib etc)"
_MAX_LINE = 10_000_000


@dataclass
class Mod:
    """Listens on loopback only. Each of `faults` strikes a mission with chance `fault_rate`."""

    port: int = 0
    version: str = "0.37.0"
    fast: bool = False
    faults: Collection[str] = ()
    fault_rate: float = 0.1
    seed: int | None = None

    def __post_init__(self) -> None:
        self._rng = random.Random(self.seed)
        self._missions: queue.Queue[tuple[Element, str]] = queue.Queue()
        self._idle = True
        self._reservation = ("", 0.0)
        warm_up()
        self._listen()

    def serve(self) -> Iterator[str]:
        """Play missions for ever, and say how each went."""
        pause = 0.1 if self.fast else 3
        while True:
            request, agent = self._next_mission()
            faults = {fault for fault in self.faults if self._rng.random() < self.fault_rate}
            rng = random.Random(self._rng.getrandbits(64))
            summary = Playing(request, agent, rng, self.fast, faults, pause).play()
            yield summary + "".join(f" [{fault}]" for fault in sorted(faults))
            if "restart" in faults:
                self._listener.close()
                self._answering.join()
                self._listen(after=pause)
            if "busy" in faults:
                time.sleep(pause)
            self._idle = True

    def _next_mission(self) -> tuple[Element, str]:
        while True:
            # Windows does not deliver Ctrl-C to an endless wait.
            with suppress(queue.Empty):
                return self._missions.get(timeout=1)

    def _listen(self, after: float = 0) -> None:
        """Hold the port at once, but refuse connections for `after` seconds."""
        self._listener = socket.socket()
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._listener.bind((HOST, self.port))
        self.port = self._listener.getsockname()[1]
        time.sleep(after)
        self._listener.listen()
        self._listener.settimeout(0.05)
        self._answering = threading.Thread(target=self._answer_all, daemon=True)
        self._answering.start()

    def _answer_all(self) -> None:
        listener = self._listener
        while listener.fileno() >= 0:
            with suppress(OSError):
                connection, (agent, _) = listener.accept()
                connection.settimeout(5)
                with connection, connection.makefile("rb") as lines:
                    line = lines.readline(_MAX_LINE).decode(errors="replace").removesuffix("\n")
                    if reply := self._answer(line, agent):
                        connection.sendall(frame(reply))

    def _answer(self, line: str, agent: str) -> str | None:
        prefix = f"MALMO_REQUEST_CLIENT:{self.version}:"
        experiment, expiry = self._reservation
        reserved = time.monotonic() < expiry
        if line.startswith(prefix):
            milliseconds, _, experiment = line.removeprefix(prefix).partition(":")
            if reserved or not self._idle or not milliseconds.isdecimal():
                return "MALMOBUSY"
            self._reservation = (experiment, time.monotonic() + int(milliseconds[:9]) / 1000)
            return "MALMOOK"
        if line.startswith("MALMO_REQUEST_CLIENT:"):
            mismatch = "MALMOERRORVERSIONMISMATCH in reservation string"
            return f"{mismatch} (Got {line}, expected {prefix}{_TAIL}{wire.STAND_IN_MARK}"
        if line == "MALMO_CANCEL_REQUEST":
            self._reservation = ("", 0.0)
            never = "MALMOERRORAttempt to cancel a reservation that was never made."
            return "MALMOOK" if reserved else never
        try:
            request = wire.parse_xml(line)
        except (ParseError, ValueError, LookupError):
            return None
        if request.tag != "MissionInit":
            return None
        if problem := _schema_problem(request):
            return f"MALMOERROR{problem}"
        if (version := request.get("PlatformVersion", "null")) != self.version:
            return f"MALMOERRORVERSIONMISMATCH (Got {version}, expected {self.version}{_TAIL}"
        if not self._idle or (reserved and experiment != request.findtext("ExperimentUID")):
            return "MALMOBUSY"
        self._idle, self._reservation = False, ("", 0.0)
        self._missions.put((request, agent))
        return "MALMOOK"


def _schema_problem(request: Element) -> str | None:
    """The commonest of the mistakes that the mod's validator finds."""
    ports = ("ClientCommands", "AgentMissionControl", "AgentObservations", "AgentRewards")
    needed = ["About/Summary", "ServerSection/ServerHandlers", "AgentSection/AgentHandlers"]
    paths = [f"Mission/{path}" for path in needed]
    for path in paths + [f"ClientAgentConnection/{port}Port" for port in ports]:
        if request.find(path) is None:
            return f"The content is not complete: {path} is expected."
    handlers = [
        handler.tag for handler in request.iterfind("Mission/AgentSection[1]/AgentHandlers/*")
    ]
    if len(set(handlers)) < len(handlers):
        return "Invalid content was found: an agent handler appears twice."
    return None
