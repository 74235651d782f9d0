"""Carries a game's steps to the server and the policy back, and keeps the game from running away.

A game may be a few steps ahead of what the server has learned: its lead, which grows with the
table's experience. Past that it is slowed to a pace that a real-time game stays under anyway, so
such a game waits only when the queue is full.
"""

import threading
import time
from typing import Any

from qport.errors import QportError
from qport.local.batches import FIELDS, requests, step_bytes
from qport.local.replica import Replica
from qport.session import Session
from qport.stream import Stream
from qport_api.v1 import learner_pb2 as pb

SHORTEST_LEAD, LONGEST_LEAD, LEAD_SHARE = 128, 16_384, 1 / 32
STEPS_A_SECOND, BURST = 10_000, 2_500
QUEUE_STEPS, QUEUE_BYTES = 500_000, 256 * 2**20
_BATCH_BYTES = 4 * 2**20
# The courier wakes by itself, because waking a thread would cost a game more than its choice does.
_ROUND_SECONDS = 0.01


class Courier:
    """The game's thread adds to `queue`, but first calls `make_room` if it is `room` items long."""

    def __init__(self, session: Session, replica: Replica) -> None:
        # Steps stay here until the server has stored them.
        self.queue: list[Any] = []
        self.room = 0
        self._session, self._replica = session, replica
        self._capacity = min(QUEUE_STEPS, QUEUE_BYTES // step_bytes(session.reader))
        self._batch = min(LONGEST_LEAD, _BATCH_BYTES // step_bytes(session.reader))
        self._lead = SHORTEST_LEAD
        # The steps that the game may take beyond its lead, and when it was last given some.
        self._allowed, self._allowed_at = 0, 0.0
        self._change = threading.Condition()
        self._closing = self._more = self._reported = False
        self._failure: Exception | None = None
        plan = session.plan
        opening = pb.LearnRequest(
            table=plan.table, run=session.run, follow=True, evaluate=plan.evaluate
        )
        self._stream = Stream(session, pb.LearnResponse, opening.SerializeToString)
        self._exchange([])
        while self._more:
            self._exchange([])
        self._thread = threading.Thread(target=self._run, name="qport-courier", daemon=True)
        self._thread.start()

    def make_room(self) -> None:
        """Wait until the game may go on."""
        with self._change:
            self._allowed_at = self._allowed_at or time.monotonic()
            while True:
                self._check()
                waiting, now = len(self.queue) // FIELDS, time.monotonic()
                saved = min(BURST, int((now - self._allowed_at) * STEPS_A_SECOND))
                limit = self._lead
                if waiting >= limit and saved >= SHORTEST_LEAD:
                    limit, self._allowed_at = waiting + saved, now
                self.room = FIELDS * min(limit, self._capacity)
                if self.room > len(self.queue):
                    return
                self._change.notify()
                self._change.wait(_ROUND_SECONDS)

    def close(self) -> None:
        """Wait until the whole queue is stored."""
        with self._change:
            self._closing = True
            self._change.notify()
        self._thread.join()
        if not self._reported:
            self._check()

    def _check(self) -> None:
        if isinstance(failure := self._failure, QportError):
            lost = (
                f"Up to {len(self.queue) // FIELDS:,} of this game's last steps were not learned."
            )
            failure = QportError(f"{failure} {lost}", failure.code)
        if failure:
            self._reported = True
            raise failure

    def _run(self) -> None:
        try:
            while self.queue or not self._closing:
                if self.queue or self._more:
                    self._exchange(self.queue[: FIELDS * self._batch])
                with self._change:
                    self._change.notify()
                    if len(self.queue) < FIELDS * self._lead and not (self._closing or self._more):
                        self._change.wait(_ROUND_SECONDS)
        except Exception as error:
            with self._change:
                self._failure, self.room = error, 0
                self._change.notify()
        finally:
            self._stream.close()

    def _exchange(self, steps: list[Any]) -> None:
        for request in requests(steps, len(self._session.plan.actions)):
            self._stream.send(request)
        while self._stream.unanswered:
            reply = self._stream.receive()
            self._replica.apply(reply.policy)
        self._more = reply.policy.more
        lead = LONGEST_LEAD if self._session.plan.evaluate else reply.transitions * LEAD_SHARE
        with self._change:
            del self.queue[: len(steps)]
            self._lead = int(min(max(SHORTEST_LEAD, lead), LONGEST_LEAD))
            self.room = 0
