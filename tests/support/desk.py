"""The server's table without the socket, for tests that take many steps or look inside."""

import numpy as np

from qport_api.v1 import learner_pb2 as pb
from qport_server.capacity import Capacity
from qport_server.steps.learn import teach
from qport_server.table import specs
from qport_server.table.history import RunLabel
from qport_server.table.table import Table
from support.harness import open_request


def new_table(algorithm, actions=2, **settings):
    names = [str(action) for action in range(actions)]
    request = open_request("t", {"cell": 10**6}, names, algorithm=algorithm, seed=1, **settings)
    return Table.new(specs.new_spec(request), Capacity())


def batch(steps, **fields):
    """Each step is a state, an action, a reward, and a next state or None."""
    states, actions, rewards, next_states = zip(*steps, strict=True)
    return pb.LearnRequest(
        observations=pb.Observations(features=states),
        actions=actions,
        rewards=rewards,
        next_observations=pb.Observations(
            features=[state or 0 for state in next_states], legal=fields.pop("next_legal", None)
        ),
        terminated=[state is None for state in next_states],
        **fields,
    )


def learn(table, steps, **fields):
    teach(table, batch(steps, **fields), RunLabel(0, "", False))


def values(table):
    """Return each state's values, by its cell."""
    learner = table.learner
    cells = learner.codec.bins(learner.states.names(np.arange(1, learner.cells.size))).ravel()
    return dict(zip(cells.tolist(), learner.cells.used[1:, 0].tolist(), strict=True))


def random_steps(seed, count, states=12, actions=2):
    random = np.random.default_rng(seed)
    steps, state = [], 0
    for _ in range(count):
        following = None if random.random() < 0.1 else int(random.integers(states))
        steps.append((state, int(random.integers(actions)), random.normal(), following))
        state = following or 0
    return steps
