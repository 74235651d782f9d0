"""A channel to the server, with bounded waits and errors in plain words."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any, TypeVar

import grpc

from qport.errors import QportError
from qport.rpc.channel import handshake_fault, hung_up, open_channel
from qport_api import wire
from qport_api.refusals import REASON_KEY
from qport_api.v1.learner_pb2_grpc import LearnerServiceStub
from qport_api.v1.tables_pb2 import GetTableRequest, TableSummary
from qport_api.v1.tables_pb2_grpc import TableServiceStub

Reply = TypeVar("Reply")

PATIENCE = 60.0
# Seconds that a reply may take however short the patience, and however long: gRPC has no infinity.
_SHORTEST_WAIT, _LONGEST_WAIT = 1.0, 1e8
# A stopping server cancels the calls that it has not answered.
_AWAY = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)


def server_address(server: str | None) -> str:
    return str(server or os.environ.get("QPORT_SERVER") or wire.DEFAULT_ADDRESS)


class Connection:
    """`patience` is how many seconds to wait for a server that is silent, or has gone away.

    A server that was never there is reported at once.
    """

    def __init__(self, server: str | None = None, patience: float = PATIENCE) -> None:
        if not (isinstance(patience, float | Real) and patience >= 0):
            raise QportError(
                f"patience is {patience!r}, but must be a number of seconds from 0 up."
            )
        self.address = server_address(server)
        self.patience = float(patience)
        self.channel = open_channel(self.address)
        self.learner = LearnerServiceStub(self.channel)
        self.tables = TableServiceStub(self.channel)
        self.answered = False
        self._process = os.getpid()

    def call(self, method: Callable[..., Reply], request: object) -> Reply:
        """Make a call that is safe to repeat, such as `call(self.tables.ListRuns, request)`."""
        wait = Wait(self)
        while True:
            try:
                reply = method(request, timeout=wait.seconds)
            except grpc.RpcError as error:
                wait.pause_after(error)
            else:
                self.answered = True
                return reply

    def table(self, name: str) -> TableSummary:
        return self.call(self.tables.GetTable, GetTableRequest(table=name)).table

    def find_table(self, name: str) -> TableSummary | None:
        try:
            return self.table(name)
        except QportError as error:
            if error.code != "NOT_FOUND":
                raise
            return None

    @contextmanager
    def once(self) -> Iterator[None]:
        """Explain the failure of calls that are not retried."""
        try:
            yield
        except grpc.RpcError as error:
            raise self.explain(error) from None

    def explain(self, error: grpc.RpcError) -> QportError:
        code, details, reason = error.code(), error.details() or "", _reason(error)
        if code == grpc.StatusCode.DEADLINE_EXCEEDED:
            message = (
                f"The qport server at {self.address} has not answered for "
                f"{max(self.patience, _SHORTEST_WAIT):g} s. Every step that it acknowledged is "
                "stored. See whether it is frozen, or allow it more patience."
            )
        elif reason or not _is_outage(error):
            return QportError(details, code.name, reason)
        elif fault := handshake_fault(self.address, details):
            message = fault
        elif self.answered:
            message = (
                f"The qport server at {self.address} went away ({details}). Every step that it "
                "acknowledged is stored. Start it again on the same --data, then run this again."
            )
        else:
            message = hung_up(self.address, details) or (
                f"No qport server answers at {self.address}. Start one with `qport-server`, or "
                "point to yours with --server HOST:PORT or QPORT_SERVER."
            )
        return QportError(message, "UNAVAILABLE")

    def close(self) -> None:
        # A forked child shares its parent's socket, but has none of the threads that serve it.
        if os.getpid() == self._process:
            self.channel.close()

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Wait:
    """Keeps all the tries of one request within the connection's patience."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._deadline = time.monotonic() + connection.patience
        self._pause = 0.02

    @property
    def seconds(self) -> float:
        """How long the next try may take."""
        return min(max(self._deadline - time.monotonic(), _SHORTEST_WAIT), _LONGEST_WAIT)

    def pause_after(self, error: grpc.RpcError) -> None:
        """Pause before the next try, or raise if there is to be none."""
        connection = self._connection
        hopeful = _is_outage(error) and connection.answered
        mistrusted = handshake_fault(connection.address, error.details() or "")
        if not hopeful or mistrusted or time.monotonic() >= self._deadline:
            raise connection.explain(error) from None
        time.sleep(self._pause)
        self._pause = min(2 * self._pause, 0.5)


def _reason(error: grpc.RpcError) -> str | None:
    metadata: Any = error.trailing_metadata()
    reason: str | None = dict(metadata or ()).get(REASON_KEY)
    return reason


def _is_outage(error: grpc.RpcError) -> bool:
    # The server gives a reason for its own faults. One without is a stream reset on the way.
    return error.code() in _AWAY or (
        error.code() == grpc.StatusCode.INTERNAL and not _reason(error)
    )
