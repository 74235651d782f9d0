"""The sockets of one mission. They are read only while the bridge waits, so no thread is needed."""

import json
import selectors
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar, cast

from qport.malmo import wire
from qport.malmo.wire import Broken, Ending, Observation

Result = TypeVar("Result")

STREAMS = ("MissionControl", "Observations", "Rewards")
# Teleports and the player's statistics pass through the game's server, so they show this many
# ticks after the mod has run a command.
SETTLE_TICKS = 2
# A key, a command's echo or a decision is overdue after this many ticks and Timeouts.grace.
# Ticks alone would not do, since a mission may run a thousand of them a second.
GRACE_TICKS = 40
MAX_SOCKETS = 32


@dataclass(frozen=True)
class Timeouts:
    """The longest waits, in seconds."""

    reply: float = 15  # for an answer
    call_back: float = 15  # for the mod to connect, once it has accepted a mission
    start: float = 120  # for the world to be built
    silence: float = 30  # for the next observation
    grace: float = 2  # see GRACE_TICKS
    quit: float = 5  # for the mod to confirm the end of a mission
    away: float = 600  # for a Minecraft that is busy, failing or restarting


class Ignored(Broken):
    """The mod has no handler for a command."""


class Stopped(Exception):
    """Another thread closed the bridge."""


class Session:
    """Listens for one mission's streams, and sends its commands."""

    def __init__(self, timeouts: Timeouts, stop: threading.Event) -> None:
        self.tick = 0  # The mod sends one observation a tick, so counting them is the clock.
        self.observation: Observation = {}
        self.ending: Ending | None = None
        self._timeouts = timeouts
        self._stop = stop
        self._selector = selectors.DefaultSelector()
        self._buffers: dict[socket.socket, bytearray] = {}
        self._commands: socket.socket | None = None
        self._commands_port = 0
        self._called_back = False
        self._unconfirmed = 0
        self._settled_at = 0
        self._decided = self._now()
        self._last_read: Observation = {}
        self._reward = 0.0
        self._messages: dict[str, list[str]] = {}  # Those of this step, by key.
        self._died_at: tuple[int, float] | None = None

    @property
    def died(self) -> bool:
        """A time limit can end the mission as the player dies, so its status may not say so."""
        return bool(self._died_at or (self.ending and self.ending.died))

    def listen(self, host: str, first_port: int) -> dict[str, int]:
        """Open the three listeners, on free ports if `first_port` is 0."""
        ports = {}
        for offset, stream in enumerate(STREAMS):
            port = first_port and first_port + offset
            try:
                listener = socket.create_server((host, port))
            except OSError as error:
                raise Broken(f"the bridge cannot listen on port {port} (is it taken?)") from error
            listener.setblocking(False)
            self._selector.register(listener, selectors.EVENT_READ, stream)
            ports[stream] = listener.getsockname()[1]
        return ports

    def begin(self, mod_host: str) -> None:
        """Wait for the mission that the mod has accepted, up to its first observation."""
        self._wait(
            lambda: self._called_back,
            self._timeouts.call_back,
            "it accepted the mission, but cannot connect back to this machine (NAT, published "
            "Docker ports, tunnels and firewalls do that: see --callback-port)",
        )
        self._wait(
            lambda: bool(self._commands_port or self.ending),
            self._timeouts.start,
            "it accepted the mission, but did not start it",
        )
        if self.ending:
            raise Broken(f"the mission ended before it began, with {self.ending}")
        # The host is the one that was dialled, whatever address the mod's message holds.
        address = (mod_host, self._commands_port)
        self._commands = socket.create_connection(address, self._timeouts.reply)
        self._commands.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._buffers[self._commands] = bytearray()
        self._selector.register(self._commands, selectors.EVENT_READ, "Commands")
        self._wait(
            lambda: bool(self.tick or self.ending),
            self._timeouts.start,
            "it started the mission, but sent no observation",
        )
        self._decided = self._now()

    def act(self, commands: Sequence[str], ticks: int) -> None:
        """Send `commands`, and wait until their effect shows and the step has taken `ticks`.

        An empty command makes the mod put off the rest until its next tick.
        """
        self._messages = {}
        self._read(0)
        if self._overdue(self._decided):
            raise Broken("the game ran on for seconds while a decision was awaited")
        self._settled_at = self.tick + 1
        if commands and not (self.ending or self.died):
            self._unconfirmed = sum(map(bool, commands))
            self._send(commands)
            if not self.within_grace(lambda: self._unconfirmed <= 0):
                raise Ignored(f"it ignored a command in {list(commands)}")
        while self.tick < max(self._settled_at, self._decided[0] + ticks) and not self.ending:
            self.next_tick()

    def read(self, reader: Callable[[Observation], Result]) -> Result:
        """Apply `reader` to the observation, waiting for more while it raises KeyError."""
        results: list[Result] = []
        missing: list[KeyError] = []

        def attempt() -> bool:
            if self.ending:  # No more will come, so the last decision's values fill any gaps.
                self.observation = self._last_read | self.observation
            try:
                results.append(reader(self.observation | self._messages))
            except KeyError as error:
                missing.append(error)
            return bool(results)

        self.within_grace(attempt)
        if not results:
            keys = wire.quoted(", ".join(sorted(self.observation.keys() - {wire.ECHO})))
            raise Broken(f"its observations lack {missing[-1]}; they have {keys}")
        self._decided, self._last_read = self._now(), self.observation
        return results[0]

    def within_grace(self, done: Callable[[], bool]) -> bool:
        """Let ticks pass until `done()` or the mission's end. False if neither comes."""
        began = self._now()
        while not done() and not self.ending:
            if self._overdue(began):
                return False
            self.next_tick()
        return True

    def next_tick(self) -> None:
        """Wait for a newer observation of a living player, or for the mission's end.

        The mod ends a mission some 20 ticks after a death, and only then pays for it. Those
        ticks belong to the fatal step.
        """
        self._await_observation()
        while self._died_at and not self.ending:
            if self._overdue(self._died_at):
                raise Broken("the player died, but the mission went on")
            self._await_observation()

    def take_reward(self) -> float:
        """The mission's rewards since the last call."""
        reward, self._reward = self._reward, 0.0
        return reward

    def close(self) -> None:
        """End the mission. If `quit` does not get through, the closed sockets end it."""
        try:
            with suppress(Broken, OSError):
                if self._commands and not self.ending:
                    self._send(["quit"])
                    deadline = time.monotonic() + self._timeouts.quit
                    while not self.ending and time.monotonic() < deadline:
                        self._read(0.1)
        finally:
            for key in list(self._selector.get_map().values()):
                cast(socket.socket, key.fileobj).close()
            self._selector.close()

    def _await_observation(self) -> None:
        seen = self.tick
        self._wait(
            lambda: self.tick > seen or self.ending is not None,
            self._timeouts.silence,
            "it stopped sending observations (is the game paused?)",
        )

    def _now(self) -> tuple[int, float]:
        return self.tick, time.monotonic()

    def _overdue(self, since: tuple[int, float]) -> bool:
        ticks, seconds = self.tick - since[0], time.monotonic() - since[1]
        return ticks > GRACE_TICKS and seconds > self._timeouts.grace

    def _send(self, commands: Sequence[str]) -> None:
        assert self._commands is not None
        self._commands.sendall("".join(f"{command}\n" for command in commands).encode())

    def _wait(self, done: Callable[[], bool], seconds: float, problem: str) -> None:
        deadline = time.monotonic() + seconds
        while not done():
            if self._stop.is_set():
                raise Stopped
            overdue = time.monotonic() > deadline
            self._read(0.1)
            if overdue and not done():
                raise Broken(f"{problem}; waited {seconds:g} s")

    def _read(self, seconds: float) -> None:
        """Take in everything that has arrived, waiting up to `seconds` for the first of it."""
        deadline = time.monotonic() + self._timeouts.start
        while ready := self._selector.select(seconds):
            for key, _ in ready:
                self._receive(cast(socket.socket, key.fileobj), key.data)
            if time.monotonic() > deadline:
                raise Broken("it sends faster than the bridge can read")
            # The ending can overtake the last rewards, which have a socket of their own.
            streaming = self.ending and self._is_open("Observations", "Rewards")
            seconds = self._timeouts.quit if streaming else 0
        if self.ending and self.ending.failed:
            raise Broken(f"the mission failed with {self.ending}")
        connected = self._is_open("Commands", "MissionControl")
        if self._called_back and not (connected or self.ending):
            raise Broken("it closed the connection")

    def _is_open(self, *streams: str) -> bool:
        return any(self._selector.get_key(sock).data in streams for sock in self._buffers)

    def _receive(self, sock: socket.socket, stream: str) -> None:
        if sock not in self._buffers:
            self._accept(sock, stream)
            return
        try:
            data = sock.recv(2**16)
        except ConnectionError:
            data = b""
        if not data:
            self._selector.unregister(sock)
            del self._buffers[sock]
            sock.close()
            return
        self._buffers[sock] += data
        for frame in wire.take_frames(self._buffers[sock]):
            text = frame.decode(errors="replace")
            try:
                self._handle(stream, text)
            except (ValueError, TypeError, RecursionError) as error:
                raise Broken(f"it sent an unreadable message, {wire.quoted(text)}") from error

    def _accept(self, listener: socket.socket, stream: str) -> None:
        if len(self._buffers) >= MAX_SOCKETS:
            raise Broken(f"more than {MAX_SOCKETS} connections came in")
        connection, _ = listener.accept()
        self._buffers[connection] = bytearray()
        self._selector.register(connection, selectors.EVENT_READ, stream)
        self._called_back = True

    def _handle(self, stream: str, text: str) -> None:
        if stream == "Observations":
            self._observe({**json.loads(text)})
        elif stream == "Rewards":
            self._reward += wire.read_reward(text)
        elif isinstance(message := wire.read_control(text), Ending):
            self.ending = message
            self._reward += message.reward
        elif message:
            self._commands_port = message

    def _observe(self, observation: Observation) -> None:
        self.tick += 1
        if observation.get("Life", 1) <= 0 and not self._died_at:
            self._died_at = self._now()
        for key in observation.keys() & wire.MESSAGE_KEYS:
            self._messages[key] = self._messages.get(key, []) + observation.pop(key)
        if echoed := len(observation.get(wire.ECHO, ())):
            self._unconfirmed -= echoed
            self._settled_at = self.tick + SETTLE_TICKS
        # Some keys come only every few ticks, so those that follow the action are gathered.
        if self.tick > self._settled_at:
            self.observation = self.observation | observation
        else:
            self.observation = observation
