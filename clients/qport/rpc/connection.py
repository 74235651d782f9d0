"""A channel to the server, with bounded retries and errors in plain words."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import grpc

from qport.errors import QportError
from qport.rpc.channel import handshake_fault, hung_up, open_channel
from qport_api import wire
from qport_api.v1.learner_pb2_grpc import LearnerServiceStub
from qport_api.v1.tables_pb2_grpc import TableServiceStub

Reply = TypeVar("Reply")

PATIENCE = 60.0
# A stopping server cancels the calls that it has not answered.
_TEMPORARY = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)


def server_address(server: str | None) -> str:
    return server or os.environ.get("QPORT_SERVER") or wire.DEFAULT_ADDRESS


class Connection:
    """`patience` is how many seconds to wait for a server that answered before and is now away."""

    def __init__(self, server: str | None = None, patience: float = PATIENCE) -> None:
        self.address = server_address(server)
        self.patience = patience
        self.channel = open_channel(self.address)
        self.learner = LearnerServiceStub(self.channel)
        self.tables = TableServiceStub(self.channel)
        self._answered = False

    def call(self, method: Callable[[Any], Reply], request: object) -> Reply:
        """Make a call that is safe to repeat, such as `call(self.tables.GetTable, request)`."""
        outage = Outage(self)
        while True:
            try:
                reply = method(request)
            except grpc.RpcError as error:
                outage.wait(error)
            else:
                self._answered = True
                return reply

    @contextmanager
    def once(self) -> Iterator[None]:
        """Explain the failure of calls that are not retried."""
        try:
            yield
        except grpc.RpcError as error:
            raise self.explain(error) from None

    def explain(self, error: grpc.RpcError) -> QportError:
        code, details = error.code(), error.details() or ""
        if code not in _TEMPORARY or details.startswith("The server"):
            return QportError(details, code.name)
        if fault := handshake_fault(self.address, details):
            return QportError(fault, code.name)
        if self._answered:
            return QportError(
                f"The qport server at {self.address} went away ({details}). Every step that it "
                "acknowledged is stored. Start it again on the same --data, then run this again.",
                code.name,
            )
        return QportError(
            hung_up(self.address, details)
            or f"No qport server answers at {self.address}. Start one with `qport-server`, or "
            "point to yours with --server HOST:PORT or QPORT_SERVER.",
            code.name,
        )

    def close(self) -> None:
        self.channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Outage:
    """Paces the retries of one request."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._deadline: float | None = None
        self._pause = 0.02

    def wait(self, error: grpc.RpcError) -> None:
        """Pause before the next try, or raise if there is to be none."""
        connection = self._connection
        self._deadline = self._deadline or time.monotonic() + connection.patience
        hopeful = error.code() in _TEMPORARY and connection._answered
        mistrusted = handshake_fault(connection.address, error.details() or "")
        if not hopeful or mistrusted or time.monotonic() >= self._deadline:
            raise connection.explain(error) from None
        time.sleep(self._pause)
        self._pause = min(2 * self._pause, 0.5)
