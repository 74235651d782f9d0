"""A run of stamped requests that outlives the server: each is learned exactly once."""

from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import grpc

from qport.errors import CLOSED, QportError
from qport.rpc.calls import Call, StreamCall, UnaryCalls
from qport.rpc.connection import Wait
from qport.rpc.session import Session
from qport_api.v1 import learner_pb2 as pb

Reply = TypeVar("Reply", pb.PlayResponse, pb.LearnResponse, pb.UpdateResponse)

# By its reply: each method's name, its request, and whether it streams.
_METHODS: dict[type, tuple[str, Any, bool]] = {
    pb.PlayResponse: ("Play", pb.PlayRequest, True),
    pb.LearnResponse: ("Learn", pb.LearnRequest, True),
    pb.UpdateResponse: ("Update", pb.UpdateRequest, False),
}


class Stream(Generic[Reply]):
    """Requests are serialized messages without a stamp. Replies come in the same order.

    `opening` returns the fields that the server reads from a stream's first message. It is called
    again whenever the stream has to be reopened. `client_id` goes on with an earlier process's
    stamps, from their first.
    """

    def __init__(
        self,
        session: Session,
        reply: type[Reply],
        opening: Callable[[], bytes] = bytes,
        client_id: int = 0,
    ) -> None:
        self._session, self._opening = session, opening
        name, request, self._streaming = _METHODS[reply]
        channel = session.connection.channel
        method: Any = channel.stream_stream if self._streaming else channel.unary_unary
        self._method = method(f"/qport.v1.LearnerService/{name}", None, reply.FromString)
        self._stamped = request()
        self._stamp: pb.Stamp = self._stamped.stamp
        self._stamp.client_id = client_id or session.register()
        self._answered = 0
        self._unanswered: deque[bytes] = deque()
        # Requests numbered up to this went out on an earlier call, and may have been learned.
        self._in_doubt = 0
        self._call: Call | None = None
        self._closed = False

    @property
    def client_id(self) -> int:
        return self._stamp.client_id

    @property
    def unanswered(self) -> int:
        return len(self._unanswered)

    def send(self, request: bytes) -> None:
        self._unanswered.append(request)
        if self._call is None:
            self._open()
        else:
            self._call.put(self._with_stamp(request, self._answered + len(self._unanswered)))

    def receive(self) -> Reply:
        """Wait for the oldest request's reply. On an error, every unanswered one is dropped."""
        wait = Wait(self._session.connection)
        while True:
            try:
                reply: Reply = (self._call or self._open()).get(wait.seconds)
            except grpc.RpcError as error:
                self._recover(error, wait)
            else:
                self._unanswered.popleft()
                self._answered += 1
                return reply

    def drop_unanswered(self) -> None:
        """Stop waiting for replies. Their requests may or may not be learned."""
        self._hang_up()
        # Their numbers are never used again, or a new request could pass for a resend.
        self._answered += len(self._unanswered)
        self._unanswered.clear()

    def close(self) -> None:
        """End the stream, and wait until the server has recorded its unfinished episodes."""
        self._closed = True
        self._hang_up(0.0 if self._unanswered else Wait(self._session.connection).seconds)

    def _with_stamp(self, request: bytes, sequence: int) -> bytes:
        self._stamp.sequence = sequence
        stamp: bytes = self._stamped.SerializeToString()
        return request + stamp

    def _open(self) -> Call:
        if self._closed:  # By a signal handler, while a reply was awaited.
            raise QportError(CLOSED)
        opening = self._opening()
        self._call = StreamCall(self._method) if self._streaming else UnaryCalls(self._method)
        for sequence, request in enumerate(self._unanswered, self._answered + 1):
            self._call.put(self._with_stamp(opening + request, sequence))
            opening = b""
        return self._call

    def _recover(self, error: grpc.RpcError, wait: Wait) -> None:
        self._hang_up()
        forgotten = error.code() == grpc.StatusCode.FAILED_PRECONDITION
        try:
            if forgotten and self._answered >= self._in_doubt:
                self._stamp.client_id = self._session.register()
            else:
                self._in_doubt = self._answered + len(self._unanswered)
                wait.pause_after(error)
        except QportError:
            self.drop_unanswered()
            raise

    def _hang_up(self, seconds: float = 0.0) -> None:
        call, self._call = self._call, None
        if call:
            call.end(seconds)
