"""Carries a game's steps to the server and the policy back, and keeps the game from running away.

A game may be a few steps ahead of what the server has learned: its lead, which grows with the
table's experience. Time earns it further steps, faster than a real-time game takes them. So a
game that runs flat out waits for the server, and a real-time game only when the queue is full.
"""

import threading
import time
from typing import Any

from qport.errors import QportError
from qport.players.local.replica import Replica
from qport.rpc.requests import FIELDS, requests
from qport.rpc.session import Session
from qport.rpc.stream import Stream
from qport_api.v1 import learner_pb2 as pb

SHORTEST_LEAD, LONGEST_LEAD, LEAD_SHARE = 128, 16_384, 1 / 16
# How much of the lead is lost, until the next reply, each time that the game goes in a circle.
_CIRCLE_STEPS = 32
# The steps that a second earns: for each game that shares the player, and for all of them.
PACE, TOTAL_PACE = 2_000, 50_000
QUEUE_STEPS, QUEUE_BYTES = 500_000, 256 * 2**20
_SAVED_SECONDS = 0.064
_BATCH_BYTES = 4 * 2**20
# The uploader wakes by itself, because waking a thread would cost a game more than its choice does.
_ROUND_SECONDS = 0.01


class Uploader:
    """The game's thread adds to `queue`, but first calls `make_room` if it is `room` items long."""

    def __init__(self, session: Session, replica: Replica) -> None:
        # Steps stay here until the server has stored them.
        self.queue: list[Any] = []
        self.room = 0
        self._session, self._replica = session, replica
        self._capacity = min(QUEUE_STEPS, QUEUE_BYTES // session.reader.step_bytes)
        self._batch = min(LONGEST_LEAD, _BATCH_BYTES // session.reader.step_bytes)
        self._lead, self._circles = SHORTEST_LEAD, 0
        self._saved, self._counted_at = 0.0, time.monotonic()
        self._change = threading.Condition()
        self._closing = self._held = self._more = self._reported = False
        self._failure: Exception | None = None
        config = session.config
        opening = pb.LearnRequest(
            table=config.table, run=session.run, follow=True, evaluate=config.evaluate
        )
        self._stream = Stream(session, pb.LearnResponse, opening.SerializeToString)
        self._exchange([])
        # The states come first, then changes to them, which need never end if others play too.
        while self._more and replica.received == len(replica.rows):
            self._exchange([])
        self._thread = threading.Thread(target=self._run, name="qport-uploader", daemon=True)
        self._thread.start()

    def make_room(self, games: int) -> None:
        """Wait until the player, who has this many games at once, may go on."""
        with self._change:
            now, ahead = time.monotonic(), len(self.queue) // FIELDS
            pace = min(PACE * games, TOTAL_PACE)
            earned = pace * (now - self._counted_at)
            self._saved = min(self._saved + earned, pace * _SAVED_SECONDS)
            limit, self._counted_at = self._lead - _CIRCLE_STEPS * self._circles, now
            if limit <= ahead < self._capacity and self._saved >= 1:
                self._saved -= 1
                limit = ahead + 1
            elif limit <= ahead:
                self._hold()
                limit = self._lead
            self._check()
            self.room = FIELDS * limit

    def hurry(self) -> None:
        """The game is going in circles for want of news, so let it run less far."""
        self._circles += 1
        self.room = 0

    def close(self) -> None:
        """Wait until the whole queue is stored."""
        with self._change:
            self._closing = True
            self._change.notify()
        self._thread.join()
        if not self._reported:
            self._check()

    def _hold(self) -> None:
        """Wait for enough room that the game need not wait again soon."""
        self._held = True
        self._change.notify()
        # With a timeout, because Ctrl-C cannot end a wait without one on Windows.
        while self._held and not self._failure:
            self._change.wait(0.1)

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
            while not self._closing or self.queue:
                if self.queue or self._more:
                    self._exchange(self.queue[: FIELDS * self._batch])
                with self._change:
                    ahead = len(self.queue) // FIELDS
                    if self._held and ahead <= (self._lead - SHORTEST_LEAD) * 3 // 4:
                        self._held, self._circles = False, 0
                        self._change.notify()
                    if ahead < self._lead and not (self._held or self._closing or self._more):
                        self._change.wait(_ROUND_SECONDS)
        except Exception as error:
            with self._change:
                self._failure, self.room = error, 0
                self._change.notify()
        finally:
            self._stream.close()

    def _exchange(self, steps: list[Any]) -> None:
        for request in requests(steps, len(self._session.config.actions)):
            self._stream.send(request)
        while self._stream.unanswered:
            reply = self._stream.receive()
            self._replica.apply(reply.policy)
        self._more = reply.policy.more
        lead = LONGEST_LEAD if self._session.config.evaluate else reply.transitions * LEAD_SHARE
        with self._change:
            del self.queue[: len(steps)]
            self._lead = int(min(max(SHORTEST_LEAD, lead), LONGEST_LEAD, self._capacity))
            self.room, self._circles = FIELDS * self._lead, 0
