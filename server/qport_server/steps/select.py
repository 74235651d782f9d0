"""SelectAction: one choice, with the values behind it."""

import numpy as np

from qport_api.endings import ABANDONED
from qport_api.policy import probabilities
from qport_api.v1 import learner_pb2 as pb
from qport_server.learners.base import VALUES
from qport_server.steps import decode
from qport_server.table.table import Table


def select_action(table: Table, request: pb.SelectActionRequest) -> pb.SelectActionResponse:
    endings = np.zeros(1, np.uint8)
    columns = decode.as_columns(table, request.observation)
    seen = decode.read_observations(table, columns, endings, ABANDONED)
    states = table.find_states(seen.names, endings, ABANDONED, add=False)
    action = table.choose(states, seen.legal, endings, greedy=request.greedy).item()
    values = table.cells.rows[states[0], VALUES].tolist()
    return pb.SelectActionResponse(
        action=pb.ChosenAction(index=action, name=table.spec.actions[action]),
        values=values,
        probabilities=probabilities(values, seen.legal[0].tolist(), table.learner.softmax),
    )
