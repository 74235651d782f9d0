"""Starts missions on one Minecraft, however busy, slow or recently restarted it is."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar
from xml.etree.ElementTree import Element

from qport.errors import QportError
from qport.malmo import wire
from qport.malmo.session import Session, Stopped, Timeouts
from qport.malmo.wire import Broken

Result = TypeVar("Result")

log = logging.getLogger(__name__)

# A mission that has never started is probably wrong, rather than unlucky.
FIRST_TRIES = 3
ADVICE = (
    'Start Minecraft with "launchClient.sh -port 10000" and give --minecraft the port that its '
    'window shows after "MCP:". "MCP: 0" means that it was started with -env, which turns this '
    'protocol off. To try the bridge without Minecraft, run "qport stand-in".'
)


class Busy(Broken):
    """The mod is loading, closing its last mission, or serving another agent."""


class Greeting(NamedTuple):
    """Who answered, the interface that reaches it, and its address."""

    version: str
    stand_in: bool
    own_host: str
    mod_host: str


@dataclass
class Minecraft:
    """One running game. `callback_port` is the first of the three that the bridge listens on."""

    host: str
    port: int
    timeouts: Timeouts = field(default_factory=Timeouts)
    callback_port: int = 0
    stop: threading.Event = field(default_factory=threading.Event)
    _has_started: bool = False
    _first_greeting: Greeting | None = None

    def __str__(self) -> str:
        return f"Minecraft at {self.host}:{self.port}"

    def greet(self) -> Greeting:
        """Check that the mod answers, and ask what it is."""
        try:
            return self._greet()
        except (Broken, OSError) as error:
            raise QportError(f"Cannot use {self}: {reason(error)}. {ADVICE}") from error

    def start(self, mission: Element, set_up: Callable[[Session], Result]) -> Result:
        """Run `set_up` on a new mission, trying again until it returns. It keeps the session."""
        deadline = time.monotonic() + self.timeouts.away
        failures, pause, last_problem = 0, 0.02, ""
        while True:
            try:
                return self._try(mission, set_up)
            except (Broken, OSError) as error:
                problem, busy = reason(error), isinstance(error, Busy)
                failures += not busy
            if failures >= FIRST_TRIES and not self._has_started:
                raise QportError(f"{self} failed {failures} times to start: {problem}.")
            if time.monotonic() > deadline:
                raise QportError(
                    f"{self} started no mission in {self.timeouts.away:g} s: {problem}. What was "
                    "learned is kept. Restart Minecraft and run again, or raise --wait."
                )
            # A short busy spell follows every mission, and is no news.
            if problem != last_problem and not (busy and pause < 2):
                log.warning("%s: %s. Trying again.", self, problem)
                last_problem = problem
            if self.stop.wait(min(pause, 0.25 if busy else 2)):
                raise Stopped
            pause = min(pause * 1.2, 2)

    def _try(self, mission: Element, set_up: Callable[[Session], Result]) -> Result:
        version, _, own_host, mod_host = self._greet()
        session = Session(self.timeouts, self.stop)
        try:
            ports = session.listen(own_host, self.callback_port)
            mod = (mod_host, self.port)
            request = wire.mission_init(
                mission, version=version, mod=mod, host=own_host, ports=ports
            )
            reply = self._ask(request)[0]
            if reply == "MALMOBUSY":
                raise Busy("it is busy, still loading or with another agent")
            if reply != "MALMOOK":
                problem = wire.quoted(reply.removeprefix("MALMOERROR"))
                raise QportError(f"{self} (Malmo {version}) refused the mission: {problem}.")
            session.begin(mod_host)
            result = set_up(session)
        except BaseException:
            session.close()
            raise
        self._has_started = True
        return result

    def _greet(self) -> Greeting:
        reply, own_host, mod_host = self._ask(wire.VERSION_REQUEST)
        version = wire.version_in(reply)
        if version is None:
            raise Broken(f"it answered {wire.quoted(reply)}, which is not what Malmo says")
        greeting = Greeting(version, reply.endswith(wire.STAND_IN_MARK), own_host, mod_host)
        self._first_greeting = self._first_greeting or greeting
        if greeting.stand_in != self._first_greeting.stand_in:
            raise QportError(
                f"{self} has changed between the stand-in and the real game, which teach "
                "different tables. What was learned is kept. Run again to go on."
            )
        return greeting

    def _ask(self, line: str) -> tuple[str, str, str]:
        """Send one request. Returns the reply, and the hosts at this end and at the mod's."""
        deadline = time.monotonic() + self.timeouts.reply
        # IPv4 only: the mod calls back by host name, and Java reads "localhost" as 127.0.0.1.
        with socket.socket(socket.AF_INET) as sock:
            sock.settimeout(self.timeouts.reply)
            sock.connect((self.host, self.port))
            hosts = sock.getsockname()[0], sock.getpeername()[0]
            sock.sendall(f"{line}\n".encode())
            buffer = bytearray()
            while time.monotonic() < deadline and (data := sock.recv(2**16)):
                buffer += data
                if frames := wire.take_frames(buffer):
                    return frames[0].decode(errors="replace"), *hosts
        raise Broken("it gave no answer")


def reason(error: Broken | OSError) -> str:
    """Word a failure for the middle of a sentence."""
    return str(error) if isinstance(error, Broken) else (error.strerror or str(error)).lower()
