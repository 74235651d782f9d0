"""SelectAction: one choice, with the values behind it."""

import numpy as np

from qport_api.policy import probabilities
from qport_api.v1 import learner_pb2 as pb
from qport_server.steps.decode import Decoder, as_columns
from qport_server.table.table import Table


def select_action(table: Table, request: pb.SelectActionRequest) -> pb.SelectActionResponse:
    columns = as_columns(table, request.observation)
    seen = Decoder(table, columns).observations(columns, present=np.ones(1, bool))
    action = table.choose(seen, games=np.zeros(1, np.uint64), greedy=request.greedy).item()
    values = table.learner.values(seen)[0].tolist()
    return pb.SelectActionResponse(
        action=pb.ChosenAction(index=action, name=table.spec.actions[action]),
        values=values,
        probabilities=probabilities(values, seen.legal[0].tolist(), table.learner.softmax),
    )
