"""One mission, from the mod's side: its sockets, its clock, and the faults that strike it."""

import json
import random
import select
import socket
import time
from collections import deque
from contextlib import ExitStack, suppress
from xml.etree.ElementTree import Element, SubElement

from qport.hunt.facts import DECISION_TICKS
from qport.malmo import wire
from qport.malmo.mission import tick_seconds
from qport.malmo.stand_in.rules import DIED, Rules

_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>'
_NOT_RESPONDING = "MALMO_AGENT_NOT_RESPONDING"
_WRITE_SECONDS = 30


def frame(text: str) -> bytes:
    payload = text.encode()
    return len(payload).to_bytes(4, "big") + payload


class Playing:
    """`agent` is where the request came from. Like the mod, this ignores AgentIPAddress."""

    def __init__(
        self,
        request: Element,
        agent: str,
        rng: random.Random,
        fast: bool,
        faults: set[str],
        pause: float,
    ) -> None:
        self._request = request
        self._agent = agent
        self._rng = rng
        self._fast = fast
        self._faults = faults
        self._pause = pause
        self._sockets = ExitStack()
        self._lines: deque[str] = deque()
        self._partial = b""
        self._commands: socket.socket | None = None
        self._hurry_until = 0
        # The tick on which a mission that is due to fail or crash does so. 0 is before the start.
        doomed = faults & {"failed-mission", "restart"}
        self._doom = rng.choice((0, rng.randint(1, 10), rng.randint(1, 60))) if doomed else -1

    def play(self) -> str:
        """Play to the end, and say how it went."""
        with self._sockets:
            try:
                self._control = self._call_back("MissionControl")
                self._send(self._control, f"{_DECLARATION}<ping/>")
                if "slow-start" in self._faults:
                    time.sleep(self._pause)
                if self._doom == 0:
                    return self._fail("MOD_FAILED_TO_CREATE_WORLD", "Unable to create world")
                return self._start()
            except OSError:
                return "lost the agent"
            except (ValueError, OverflowError, ZeroDivisionError) as error:
                with suppress(AttributeError, OSError):
                    self._end("MOD_FAILED_TO_INSTANTIATE_HANDLERS", str(error), None)
                return f"cannot run the mission: {error}"

    def _start(self) -> str:
        mission = self._request[0]
        rules = Rules(mission, self._rng)
        self._listener = self._sockets.enter_context(socket.create_server(("127.0.0.1", 0)))
        for port in self._request.iterfind("ClientAgentConnection/ClientCommandsPort"):
            port.text = str(self._listener.getsockname()[1])
        self._send(self._control, _DECLARATION + wire.xml_line(self._request))
        with self._call_back("Observations") as observations, self._call_back("Rewards") as rewards:
            outcome = self._run(rules, tick_seconds(mission), observations, rewards)
        if outcome is None:
            aborted = ("MOD_SERVER_ABORTED_MISSION", "Mission was aborted by server")
            return self._fail(*self._rng.choice([aborted, ("ENDED", _NOT_RESPONDING)]))
        self._end("PLAYER_DIED" if outcome == DIED else "ENDED", outcome, rules.reward(outcome))
        result = "kill" if rules.mobs.killed else "death" if outcome == DIED else "ended"
        summary = f"{result} after {rules.ticks} ticks and {rules.commands} commands"
        if outcome and outcome != DIED:
            summary += f", {wire.quoted(outcome)}"
        if unmodelled := rules.unmodelled():
            summary += f" (not modelled: {', '.join(unmodelled)})"
        return summary

    def _run(
        self, rules: Rules, seconds: float, observations: socket.socket, rewards: socket.socket
    ) -> str | None:
        """Tick in the mod's order until the mission ends. None means that a fault ended it."""
        last_ping = time.monotonic()
        while True:
            self._await_tick(rules.ticks, seconds)
            rules.advance()
            if rules.ticks == self._doom:
                return None
            if (outcome := rules.outcome()) is not None:
                return outcome
            if time.monotonic() > last_ping + 1:
                last_ping = time.monotonic()
                self._send(self._control, f"{_DECLARATION}<ping/>")
            seen = rules.observe()
            if "missing-keys" in self._faults and len(seen) > 1:
                kept = [wire.ECHO, "Name", *(key for key in seen if self._rng.random() < 0.6)]
                seen = {key: seen[key] for key in kept if key in seen}
            if seen:
                self._send(observations, json.dumps(seen))
            if (reward := rules.reward()) is not None:
                self._send(rewards, f"0:{reward}")
            # An empty line puts the rest off until the next tick.
            while self._lines and (command := self._lines.popleft()):
                rules.run(command)

    def _await_tick(self, ticks: int, seconds: float) -> None:
        """Collect commands until the next tick is due.

        When fast, a command brings the next few ticks at once. The agent still has one whole
        tick in which to answer the last of them, so only idle time is cut.
        """
        deadline = time.monotonic() + seconds
        while True:
            hurry = self._fast and ticks < self._hurry_until
            remaining = 0 if hurry else max(0, deadline - time.monotonic())
            if not select.select([self._commands or self._listener], [], [], remaining)[0]:
                return
            if self._commands is None:
                self._commands = self._sockets.enter_context(self._listener.accept()[0])
                self._hurry_until = ticks + DECISION_TICKS
            elif data := self._commands.recv(2**16):
                *lines, self._partial = (self._partial + data).split(b"\n")
                self._lines += [line.decode(errors="replace") for line in lines]
                self._hurry_until = ticks + DECISION_TICKS
            else:
                self._commands = None

    def _fail(self, status: str, text: str) -> str:
        if "restart" in self._faults:
            return "crashed"
        self._end(status, text, None)
        return f"failed with {status}"

    def _end(self, status: str, text: str, reward: float | None) -> None:
        ended = Element("MissionEnded")
        SubElement(ended, "Status").text = status
        SubElement(ended, "HumanReadableStatus").text = text
        if reward is not None:
            SubElement(SubElement(ended, "Reward"), "Value", dimension="0", value=f"{reward:f}")
        SubElement(ended, "MissionDiagnostics")
        self._send(self._control, _DECLARATION + wire.xml_line(ended))

    def _call_back(self, stream: str) -> socket.socket:
        port = int(self._request.findtext(f"ClientAgentConnection/Agent{stream}Port", ""))
        sock = socket.create_connection((self._agent, port), _WRITE_SECONDS)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self._sockets.enter_context(sock)

    def _send(self, sock: socket.socket, text: str) -> None:
        data = frame(text)
        if "split-frames" in self._faults:
            cut = self._rng.choice((2, len(data) // 2))
            sock.sendall(data[:cut])
            time.sleep(0.001)
            data = data[cut:]
        sock.sendall(data)
