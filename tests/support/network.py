"""A network table without the socket, and small games for it."""

import numpy as np

from qport_api.v1 import learner_pb2 as pb
from qport_server.capacity import Capacity
from qport_server.steps.learn import teach
from qport_server.table import specs
from qport_server.table.history import RunLabel
from qport_server.table.table import Table
from support.harness import open_request


def network_table(features, actions=2, capacity=None, **settings):
    """`features` is how many real ones, or a dict as for `open_request`."""
    if isinstance(features, int):
        features = {f"x{place}": float for place in range(features)}
    names = [str(action) for action in range(actions)]
    settings.setdefault("seed", 1)
    request = open_request("t", features, names, algorithm=pb.ALGORITHM_NETWORK, **settings)
    return Table.new(specs.new_spec(request), capacity or Capacity())


def lesson(seen, actions, rewards, after=None, **fields):
    """`seen` and `after` are steps x features. With no `after`, every step ends its episode."""
    following = pb.Observations(
        features=np.ravel(seen if after is None else after), legal=fields.pop("next_legal", None)
    )
    fields.setdefault("terminated", [after is None] * len(actions))
    return pb.LearnRequest(
        observations=pb.Observations(features=np.ravel(seen)),
        actions=actions,
        rewards=rewards,
        next_observations=following,
        **fields,
    )


def learn(table, *steps, **fields):
    teach(table, lesson(*steps, **fields), RunLabel(0, "", False))
    table.catch_up()


def values(table, seen):
    return table.learner.network().values(np.array(seen, float))
