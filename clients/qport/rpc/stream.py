"""A Play or Learn stream that outlives the server: each request is learned exactly once."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import Generic, TypeVar

import grpc

from qport.errors import QportError
from qport.rpc.connection import Outage
from qport.rpc.session import Session
from qport_api.v1 import learner_pb2 as pb

Reply = TypeVar("Reply", pb.PlayResponse, pb.LearnResponse)


class Stream(Generic[Reply]):
    """Requests are serialized messages without a stamp. Replies come in the same order.

    `opening` returns the fields that the server reads from a stream's first message. It is called
    again whenever the stream has to be reopened. `client_id` goes on with an earlier process's
    stamps, from their first.
    """

    def __init__(
        self, session: Session, reply: type[Reply], opening: Callable[[], bytes], client_id: int = 0
    ) -> None:
        self._session, self._opening = session, opening
        method = reply.__name__.removesuffix("Response")
        self._method: Callable[..., Iterator[Reply]] = session.connection.channel.stream_stream(
            f"/qport.v1.LearnerService/{method}", None, reply.FromString
        )
        self._stamped: pb.PlayRequest | pb.LearnRequest = (
            pb.PlayRequest() if reply is pb.PlayResponse else pb.LearnRequest()
        )
        self._stamp: pb.Stamp = self._stamped.stamp
        self._stamp.client_id = client_id or session.register()
        self._answered = 0
        self._unanswered: deque[bytes] = deque()
        # Requests numbered up to this went out on an earlier stream, and may have been learned.
        self._in_doubt = 0
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._replies: Iterator[Reply] | None = None

    @property
    def client_id(self) -> int:
        return self._stamp.client_id

    @property
    def unanswered(self) -> int:
        return len(self._unanswered)

    def send(self, request: bytes) -> None:
        self._unanswered.append(request)
        if self._replies is None:
            self._open()
        else:
            self._put(request, self._answered + len(self._unanswered))

    def receive(self) -> Reply:
        """Wait for the oldest request's reply. On an error, every unanswered one is dropped."""
        outage = None
        while True:
            try:
                reply = next(self._replies or self._open())
            except grpc.RpcError as error:
                outage = outage or Outage(self._session.connection)
                self._recover(error, outage)
            else:
                self._unanswered.popleft()
                self._answered += 1
                return reply

    def close(self) -> None:
        """End the stream, and wait until the server has recorded its unfinished episodes."""
        self._outbox.put(None)
        if self._replies is not None and not self._unanswered:
            with suppress(grpc.RpcError):
                next(self._replies, None)
        self._hang_up()

    def _put(self, request: bytes, sequence: int) -> None:
        self._stamp.sequence = sequence
        self._outbox.put(request + self._stamped.SerializeToString())

    def _open(self) -> Iterator[Reply]:
        self._outbox = SimpleQueue()
        opening = self._opening()
        for sequence, request in enumerate(self._unanswered, self._answered + 1):
            self._put(opening + request, sequence)
            opening = b""
        self._replies = self._method(iter(self._outbox.get, None))
        return self._replies

    def _recover(self, error: grpc.RpcError, outage: Outage) -> None:
        self._hang_up()
        forgotten = error.code() == grpc.StatusCode.FAILED_PRECONDITION
        try:
            if forgotten and self._answered >= self._in_doubt:
                self._stamp.client_id = self._session.register()
            else:
                self._in_doubt = self._answered + len(self._unanswered)
                outage.wait(error)
        except QportError:
            # Their numbers are never used again, or a new request could pass for a resend.
            self._answered += len(self._unanswered)
            self._unanswered.clear()
            raise

    def _hang_up(self) -> None:
        self._outbox.put(None)
        if self._replies is not None:
            self._replies.cancel()  # type: ignore[attr-defined]
        self._replies = None
