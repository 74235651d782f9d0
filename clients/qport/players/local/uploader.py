"""Carries a game's steps to the server and the policy back, and keeps the game from running away.

A game may be a few steps ahead of what the server has learned: its lead, which grows with the
table's experience. Time earns it further steps, faster than a real-time game takes them. So a
game that runs flat out waits for the server, and a real-time game only when the queue is full.
"""

import secrets
import threading
from collections import deque
from collections.abc import Callable, Iterable
from time import monotonic
from typing import Any, Protocol

from qport.errors import QportError
from qport.rpc.session import Session
from qport.rpc.stream import Stream
from qport_api import limits
from qport_api.v1 import learner_pb2 as pb

SHORTEST_LEAD, LONGEST_LEAD, LEAD_SHARE = 128, 16_384, 1 / 16
# A vector of games may be this many of its own steps ahead, if that is more.
LONGEST_VECTOR_LEAD = 256
# How much of the lead is lost, until the next reply, each time that the game goes in a circle.
_CIRCLE_STEPS = 32
# The steps that a second earns: for each game that shares the player, and for all of them.
PACE, TOTAL_PACE = 2_000, 50_000
QUEUE_STEPS, QUEUE_BYTES = 500_000, 256 * 2**20
_SAVED_SECONDS = 0.064
_BATCH_BYTES = 4 * 2**20
# The uploader wakes by itself, because waking a thread would cost a game more than its choice does.
_ROUND_SECONDS = 0.01


class Follower(Protocol):
    """A copy of the policy."""

    def apply(self, changes: pb.PolicyChanges) -> bool:
        """Take the changes in. Return whether they were all to states that are new here."""


def random_game_id() -> int:
    """Return where a client's ids start, since all who send transitions to a table share them."""
    return 1 + secrets.randbits(63)


class Uploader:
    """The game's thread adds to `queue`, but first calls `make_room` if it is `room` items long.

    It adds `stride` items at a time, which hold up to `width` steps. `serialize` makes
    LearnRequests of a run of items. Every count here is of items.
    """

    def __init__(
        self,
        session: Session,
        replica: Follower,
        serialize: Callable[[list[Any]], Iterable[bytes]],
        *,
        width: int = 1,
        stride: int = 1,
    ) -> None:
        # Items stay here until the server has stored them.
        self.queue: list[Any] = []
        self.room = 0
        self.failure: Exception | None = None
        self._replica, self._serialize = replica, serialize
        self._width, self._stride = width, stride
        self._evaluating = session.config.evaluate
        step_bytes = session.reader.step_bytes
        self._capacity = self._items(min(QUEUE_STEPS, QUEUE_BYTES // step_bytes))
        self._shortest_lead = self._lead = self._items(SHORTEST_LEAD)
        longest_lead = self._items(max(LONGEST_LEAD, LONGEST_VECTOR_LEAD * width))
        self._longest_lead = min(longest_lead, self._capacity)
        batch_steps = min(limits.ENTRIES, _BATCH_BYTES // step_bytes)
        self._batch = min(self._items(batch_steps), self._longest_lead)
        # The batches that are sent and not yet answered: how many items, and in how many requests.
        self._in_flight: deque[tuple[int, int]] = deque()
        self._circles = 0
        self._saved, self._counted_at = 0.0, monotonic()
        self._change = threading.Condition()
        # While the game waits: how short the queue must get.
        self._awaited: int | None = None
        self._closing = self._closed = self._more = self._reported = False
        opening = session.opening(pb.LearnRequest, follow=True)
        self._stream = Stream(session, pb.LearnResponse, lambda: opening)
        try:
            # The states come first, then changes to them, which need never end if others play too.
            while self._exchange() and self._more:
                pass
        except BaseException:
            self._stream.close()
            raise
        threading.Thread(target=self._run, name="qport-uploader", daemon=True).start()

    def make_room(self, games: int) -> None:
        """Wait until the player, who has this many games at once, may go on."""
        with self._change:
            now, ahead = monotonic(), len(self.queue)
            pace = min(PACE * games, TOTAL_PACE) / self._width
            earned = pace * (now - self._counted_at)
            self._saved = min(self._saved + earned, max(1.0, pace * _SAVED_SECONDS))
            limit, self._counted_at = self._lead - self._items(_CIRCLE_STEPS) * self._circles, now
            if limit <= ahead < self._capacity and self._saved >= 1:
                self._saved -= 1
                limit = ahead + self._stride
            elif limit <= ahead:
                # For enough room that the game need not wait again soon.
                self._wait_for_queue(max(0, self._lead - self._shortest_lead) * 3 // 4)
                limit = self._lead
            self._check()
            self.room = limit

    def hurry(self) -> None:
        """The game is going in circles for want of news, so let it run less far."""
        self._circles += 1
        self.room = 0

    def flush(self) -> None:
        """Wait until the queue is stored, or cannot be."""
        with self._change:
            self._wait_for_queue(0)

    def close(self) -> None:
        """Wait until the queue is stored, and raise a failure that the game has not heard of."""
        with self._change:
            self._closing = True
            self._wait_until(lambda: self._closed)
        if not self._reported:
            self._check()

    def _items(self, steps: float) -> int:
        return self._stride * max(1, int(steps // self._width))

    def _wait_for_queue(self, length: int) -> None:
        self._awaited = length
        try:
            self._wait_until(lambda: len(self.queue) <= length or self._closed)
        finally:
            self._awaited = None

    def _wait_until(self, done: Callable[[], bool]) -> None:
        self._change.notify_all()
        # With a timeout, because Ctrl-C cannot end a wait without one on Windows.
        while not done():
            self._change.wait(0.1)

    def _check(self) -> None:
        if not (failure := self.failure):
            return
        self._reported = True
        steps = len(self.queue) // self._stride * self._width
        lost = f"Up to {steps:,} of this game's last steps were not learned."
        if isinstance(failure, QportError):
            raise QportError(f"{failure.message} {lost}", failure.code, failure.reason)
        raise QportError(f"Sending failed: {failure!r}. {lost}") from failure

    def _run(self) -> None:
        try:
            while not self._closing or self.queue:
                if self.queue or self._more:
                    self._exchange()
                with self._change:
                    awaited = self._awaited is not None and len(self.queue) > self._awaited
                    urgent = awaited or self._closing or self._more or len(self.queue) >= self._lead
                    if not (urgent or self._in_flight):
                        self._change.wait(_ROUND_SECONDS)
        except Exception as error:
            with self._change:
                self.failure, self.room = error, 0
        finally:
            self._stream.close()
            with self._change:
                self._closed = True
                self._change.notify_all()

    def _send(self, items: list[Any]) -> None:
        before = self._stream.unanswered
        for request in self._serialize(items) if items else [b""]:
            self._stream.send(request)
        self._in_flight.append((len(items), self._stream.unanswered - before))

    def _exchange(self) -> bool:
        """Have the oldest batch stored. Return whether its last reply brought only new states."""
        if not self._in_flight:
            self._send(self.queue[: self._batch])
        items, requests = self._in_flight[0]
        # If the server is the slower side, it should never wait for a batch to be packed.
        if len(self.queue) >= items + self._batch:
            self._send(self.queue[items : items + self._batch])
        for _ in range(requests):
            reply = self._stream.receive()
            only_new = self._replica.apply(reply.policy)
        self._in_flight.popleft()
        self._more = reply.policy.more
        share = self._items(reply.transitions * LEAD_SHARE)
        lead = self._longest_lead if self._evaluating else max(self._shortest_lead, share)
        with self._change:
            del self.queue[:items]
            self.room = self._lead = min(lead, self._longest_lead)
            self._circles = 0
            if self._awaited is not None and len(self.queue) <= self._awaited:
                self._change.notify_all()
        return only_new
