"""The WebSocket door, for engines and browsers. web.proto says what travels through it."""

import asyncio
import logging
import socket
import ssl
import tempfile
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import picows
from picows import WSCloseCode, WSFrame, WSMsgType, WSTransport

from qport_api import limits
from qport_api.refusals import Refusal, past_limit, stopping
from qport_api.v1.learner_pb2 import REASON_STOPPING, Reason
from qport_server.doors.origins import Origins
from qport_server.doors.web_calls import WebCalls, refusal_reply
from qport_server.services.calls import Call, Services

PATH = "/v1"

# A connection is not read while this much waits to be answered, which is the backpressure.
_WAITING_BYTES, _WAITING_MESSAGES = 2**20, 1_024
# Godot drops what it has not read when a connection closes, so the client gets to close first.
_LINGER_SECONDS = 5
_TOKEN_SECONDS = 30
_CLOSE_REASON_BYTES = 123

# The library logs each bad handshake and frame, which are their senders' business.
logging.getLogger("picows.server").setLevel(logging.CRITICAL)


class WebDoor:
    """Listens for connections. It sends no pings, so a game may wait at a breakpoint."""

    def __init__(self, services: Services, allowed_origins: Iterable[str]) -> None:
        self._services, self._origins = services, Origins(allowed_origins)
        self._servers: list[asyncio.Server] = []
        self._connections: dict[_Connection, asyncio.Task[None]] = {}

    async def open(
        self, sockets: Iterable[socket.socket], key_and_certificate: tuple[bytes, bytes] | None
    ) -> None:
        tls = _tls(b"".join(key_and_certificate)) if key_and_certificate else None
        # A little over, so that a message just past the limit gets the usual refusal.
        most = limits.MESSAGE_BYTES + 2**20
        for bound in sockets:
            server = picows.ws_create_server(
                self._admit, sock=bound, ssl=tls, backlog=4_096, max_frame_size=most
            )
            self._servers.append(await server)

    async def shut(self) -> None:
        for server in self._servers:
            server.close()
        for connection in self._connections:
            connection.end(stopping())
        await asyncio.gather(*self._connections.values())

    def _admit(
        self, request: picows.WSUpgradeRequest
    ) -> picows.WSListener | picows.WSUpgradeResponseWithListener:
        if objection := self._origins.objection(request.headers.get("Origin")):
            return _turn_away(HTTPStatus.FORBIDDEN, objection)
        if request.path.partition(b"?")[0] != PATH.encode() or "Upgrade" not in request.headers:
            return _turn_away(HTTPStatus.NOT_FOUND, f"Open a WebSocket to the path {PATH}.")
        return _Connection(self._services, self._connections)


class _Connection(picows.WSListener):
    """Answers one client's messages in order."""

    def __init__(self, services: Services, tasks: dict["_Connection", asyncio.Task[None]]) -> None:
        self._services, self._tasks = services, tasks
        # Whole messages, each with whether it is text, and the fragments of the next.
        self._waiting: deque[tuple[bytes, bool]] = deque()
        self._waiting_bytes = 0
        self._fragments = bytearray()
        self._text = False
        self._refusal: Refusal | None = None
        self._reading = self._writable = self._client_open = True
        self._news = asyncio.Event()

    def end(self, refusal: Refusal) -> None:
        self._refusal = refusal if refusal.reason == REASON_STOPPING else self._refusal or refusal
        self._news.set()

    def on_ws_connected(self, transport: WSTransport) -> None:
        self._transport = transport
        self._tasks[self] = asyncio.create_task(self._serve())

    def on_ws_frame(self, transport: WSTransport, frame: WSFrame) -> None:
        kind = frame.msg_type
        if kind == WSMsgType.CLOSE:
            self._client_open = False
        elif self._refusal or kind == WSMsgType.PONG:
            return
        elif (size := len(self._fragments) + frame.payload_size) > limits.MESSAGE_BYTES:
            rule = f"the limit is {limits.MESSAGE_BYTES}. Split it into several."
            self.end(past_limit(f"The message takes at least {size} bytes, and {rule}"))
        else:
            if kind != WSMsgType.CONTINUATION:
                self._text = kind == WSMsgType.TEXT
            self._take(frame)
        self._news.set()

    def on_ws_disconnected(self, transport: WSTransport) -> None:
        self._client_open = False
        self.resume_writing()

    def pause_writing(self) -> None:
        self._writable = False

    def resume_writing(self) -> None:
        self._writable = True
        self._news.set()

    def _take(self, frame: WSFrame) -> None:
        data = frame.get_payload_as_bytes()
        if self._fragments or not frame.fin:
            self._fragments += data
            if not frame.fin:
                return
            data, self._fragments = bytes(self._fragments), bytearray()
        self._waiting.append((data, self._text))
        self._waiting_bytes += len(data)
        if self._waiting_bytes > _WAITING_BYTES or len(self._waiting) > _WAITING_MESSAGES:
            self._set_reading(False)

    def _set_reading(self, reading: bool) -> None:
        if reading != self._reading and not self._transport.is_disconnected:
            stream, self._reading = self._transport.underlying_transport, reading
            (stream.resume_reading if reading else stream.pause_reading)()

    async def _serve(self) -> None:
        calls = WebCalls(self._services, Call(self._peer, self.end))
        try:
            try:
                await self._answer(calls)
            except Refusal as refusal:
                self.end(refusal)
            finally:
                await calls.close()
            await self._say_goodbye()
        finally:
            self._transport.disconnect(graceful=self._writable)
            del self._tasks[self]

    async def _answer(self, calls: WebCalls) -> None:
        if self._services.needs_token:
            # Strangers may not hold a connection for ever.
            await self._wait_for(lambda: bool(self._waiting or self._refusal), _TOKEN_SECONDS)
            if not self._waiting:
                return
        while not self._refusal and (self._waiting or self._client_open):
            if self._waiting and self._writable:
                data, text = self._waiting.popleft()
                self._waiting_bytes -= len(data)
                self._send(await calls.answer(data, text), text)
                if self._waiting:
                    await asyncio.sleep(0)  # Other clients get their turn.
            else:
                self._set_reading(not self._waiting)
                self._news.clear()
                await self._news.wait()

    async def _say_goodbye(self) -> None:
        if not (refusal := self._refusal):
            self._transport.send_close(WSCloseCode.OK)
            return
        self._send(refusal_reply(refusal, self._text), self._text)
        self._set_reading(True)
        await self._wait_for(lambda: self._stopping, _LINGER_SECONDS)
        reason = f"{Reason.Name(refusal.reason)}: {refusal}".encode("ascii", "replace")
        code = WSCloseCode.GOING_AWAY if self._stopping else WSCloseCode.POLICY_VIOLATION
        self._transport.send_close(code, reason[:_CLOSE_REASON_BYTES])

    @property
    def _stopping(self) -> bool:
        return self._refusal is not None and self._refusal.reason == REASON_STOPPING

    async def _wait_for(self, condition: Callable[[], bool], seconds: float) -> None:
        """Also give up when the client closes."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._client_open and not condition():
                    self._news.clear()
                    await self._news.wait()

    def _send(self, reply: bytes, text: bool) -> None:
        if not self._transport.is_disconnected:
            self._transport.send(WSMsgType.TEXT if text else WSMsgType.BINARY, reply)

    def _peer(self) -> str:
        host, port, *_ = self._transport.underlying_transport.get_extra_info("peername") or ("", 0)
        return f"ws:[{host}]:{port}" if ":" in host else f"ws:{host}:{port}"


def _turn_away(status: HTTPStatus, why: str) -> picows.WSUpgradeResponseWithListener:
    headers = {"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}
    response = picows.WSUpgradeResponse.create_error_response(status, why.encode(), headers)
    return picows.WSUpgradeResponseWithListener(response, None)


def _tls(pem: bytes) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    # The ssl module reads a key only from a file.
    with tempfile.TemporaryDirectory() as private:
        (path := Path(private, "server.pem")).write_bytes(pem)
        context.load_cert_chain(path)
    return context
