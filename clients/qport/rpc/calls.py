"""The two ways in which a run of requests travels: on one gRPC stream, or in a call each."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Protocol

import grpc

_TICK_SECONDS = 0.1


class Call(Protocol):
    def put(self, request: bytes) -> None: ...

    def get(self, seconds: float) -> Any:
        """Return the oldest request's reply, or raise grpc.RpcError."""

    def end(self, seconds: float = 0.0) -> None:
        """Hang up, after waiting this long for the server to do so."""


class UnaryCalls:
    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method
        self._requests: deque[bytes] = deque()

    def put(self, request: bytes) -> None:
        self._requests.append(request)

    def get(self, seconds: float) -> Any:
        return self._method(self._requests.popleft(), timeout=seconds)

    def end(self, seconds: float = 0.0) -> None:
        self._requests.clear()


class StreamCall:
    """gRPC has a deadline only for a whole stream, so a thread watches the wait for each reply."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._replies = method(iter(self._outbox.get, None))
        # While a reply is awaited, the ticks that it has left. Time that this process spends
        # asleep or at a breakpoint takes no ticks, and so is not held against the server.
        self._ticks: Iterator[int] | None = None
        self._silent = False
        self._ended = threading.Event()
        threading.Thread(target=self._watch, name="qport-watchdog", daemon=True).start()

    def put(self, request: bytes) -> None:
        self._outbox.put(request)

    def get(self, seconds: float) -> Any:
        self._ticks = iter(range(math.ceil(seconds / _TICK_SECONDS)))
        try:
            return next(self._replies)
        except grpc.RpcError:
            if self._silent:
                raise _Silence from None
            raise
        finally:
            self._ticks = None

    def end(self, seconds: float = 0.0) -> None:
        self._outbox.put(None)
        try:
            if seconds:
                with suppress(grpc.RpcError, StopIteration):
                    self.get(seconds)
        finally:
            self._replies.cancel()
            self._ended.set()

    def _watch(self) -> None:
        while not self._ended.wait(_TICK_SECONDS):
            if (ticks := self._ticks) and next(ticks, None) is None:
                self._silent = True
                self._replies.cancel()


class _Silence(grpc.RpcError):
    """What a unary call raises when its time is up."""

    def code(self) -> grpc.StatusCode:
        return grpc.StatusCode.DEADLINE_EXCEEDED

    def details(self) -> str:
        return "Deadline Exceeded"

    def trailing_metadata(self) -> tuple[()]:
        return ()
