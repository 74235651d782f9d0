"""Transitions whose actions the client chose: many from Learn, or one from Update."""

import numpy as np

from qport_api.columns import pack
from qport_api.endings import ABANDONED, TERMINATED
from qport_api.v1 import learner_pb2 as pb
from qport_server.learners.transitions import Transitions
from qport_server.steps.decode import Decoder, as_columns, count_entries, read_run
from qport_server.steps.follow import follow
from qport_server.table.history import RunLabel
from qport_server.table.table import Table


class LearnStream:
    """Makes the replies of a Learn stream. An evaluation of a `checkpoint` follows that."""

    def __init__(self, table: Table, first: pb.LearnRequest, checkpoint: Table | None) -> None:
        self.table, self._checkpoint, self._greedy = table, checkpoint, first.evaluate
        self._follower = follow(checkpoint or table, self._greedy) if first.follow else None

    def reply(self) -> bytes:
        """Return a serialized LearnResponse."""
        reply = pb.LearnResponse(transitions=self.table.transitions).SerializeToString()
        if self._follower is None:
            return reply
        generation = (self._checkpoint or self.table).generation.rows.item(0)
        policy = pb.PolicyChanges(generation=generation).SerializeToString()
        return reply + pack(pb.LearnResponse, policy=policy + self._follower.changes())

    def move_to(self, table: Table) -> None:
        """Carry on with the table that a rollback has put in this one's place."""
        self.table = table
        if self._follower and not self._checkpoint:
            self._follower.close()
            self._follower = follow(table, self._greedy)

    def close(self) -> None:
        if self._follower:
            self._follower.close()


def teach(table: Table, request: pb.LearnRequest, run: RunLabel) -> tuple[Transitions, bool]:
    """Apply the request. Return its transitions, and whether they were new."""
    decoder = Decoder(table, request.observations)
    count_entries(table, request.next_observations)
    endings = decoder.endings(request)
    before = decoder.observations(request.observations, present=endings < ABANDONED)
    transitions = Transitions(
        games=decoder.column("game_ids", request.game_ids, np.uint64),
        observations=before,
        next_observations=decoder.observations(request.next_observations, endings < TERMINATED),
        actions=decoder.actions(request.actions, before),
        rewards=decoder.rewards(request.rewards, acted=before.present),
        endings=endings,
    )
    figures = decoder.figures(request.figures, endings, run)
    return transitions, table.apply(transitions, run=run, stamp=request.stamp, figures=figures)


def update(table: Table, request: pb.UpdateRequest) -> pb.UpdateResponse:
    step = request.transition
    before = as_columns(table, step.observation)
    batch_of_one = pb.LearnRequest(
        stamp=request.stamp,
        observations=before,
        actions=[step.action],
        rewards=[step.reward],
        next_observations=before if step.terminated else as_columns(table, step.next_observation),
        terminated=[True] if step.terminated else None,
        truncated=[True] if step.truncated else None,
        game_ids=[request.game_id],
        figures=request.figures,
    )
    transitions, new = teach(table, batch_of_one, read_run(request.run, evaluation=False))
    value = table.learner.values(transitions.observations).item(0, step.action)
    return pb.UpdateResponse(value=value, resent=not new)
