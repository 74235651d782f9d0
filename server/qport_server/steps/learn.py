"""Transitions whose actions the client chose: a batch from Learn, or a batch of one from Update."""

import numpy as np

from qport_api.endings import ABANDONED, TERMINATED
from qport_api.v1 import learner_pb2 as pb
from qport_server.learners.base import VALUES
from qport_server.learners.batch import Batch
from qport_server.steps import decode
from qport_server.table.history import RunLabel
from qport_server.table.table import Table


def teach(table: Table, request: pb.LearnRequest, run: RunLabel) -> tuple[Batch, bool]:
    """Learn the request. Return its batch, and whether it was a resend."""
    entries = decode.count_entries(table, request.observations)
    decode.count_entries(table, request.next_observations)
    endings = decode.read_endings(request, entries)
    before = decode.read_observations(table, request.observations, endings, ABANDONED)
    after = decode.read_observations(table, request.next_observations, endings, TERMINATED)
    actions = decode.read_actions(table, request.actions, before.legal, endings)
    rewards = decode.read_rewards(request.rewards, actions, endings)
    ids = decode.column("game_ids", request.game_ids, entries, np.uint64)
    if figures := decode.read_figures(request.figures, endings):
        table.history.check_room(run, figures)
    resent = table.stamps.is_resend(request.stamp)

    # Both columns are numbered together, so that a refusal for too many states adds none.
    names = np.zeros((entries, 2, max(before.names.shape[1], after.names.shape[1])), np.uint64)
    names[:, 0, : before.names.shape[1]] = before.names
    names[:, 1, : after.names.shape[1]] = after.names
    unread = np.empty((entries, 2), np.uint8)
    unread[:, 0], unread[:, 1] = endings >= ABANDONED, endings >= TERMINATED
    add = not resent and not run.evaluation
    found = table.find_states(names.reshape(-1, names.shape[2]), unread.ravel(), 1, add=add)
    states, next_states = found[::2].copy(), found[1::2].copy()

    # These games are stored, so a resend finds them moved along already.
    games = table.games.numbers(ids, ((ids == 0) | resent).view(np.uint8))
    batch = Batch(games, states, before.legal, actions, rewards, next_states, after.legal, endings)
    table.absorb(batch, table.games, run, figures, request.stamp, resent)
    if table.games.crowded:
        table.record(table.games.tidy(table.games.limit), RunLabel(0, "", False), {})
    return batch, resent


def update(table: Table, request: pb.UpdateRequest) -> pb.UpdateResponse:
    step = request.transition
    observations = decode.as_columns(table, step.observation)
    batch_of_one = pb.LearnRequest(
        stamp=request.stamp,
        observations=observations,
        actions=[step.action],
        rewards=[step.reward],
        next_observations=(
            observations if step.terminated else decode.as_columns(table, step.next_observation)
        ),
        terminated=[True] if step.terminated else None,
        truncated=[True] if step.truncated else None,
        game_ids=[request.game_id],
        figures=request.figures,
    )
    batch, resent = teach(table, batch_of_one, decode.read_run(request.run, evaluation=False))
    value = table.cells.rows[batch.states[0], VALUES, step.action]
    return pb.UpdateResponse(value=value, resent=resent)
