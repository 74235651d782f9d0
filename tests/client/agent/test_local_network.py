"""Games act locally from a copy of a network, one at a time or side by side."""

import gymnasium
import numpy as np
import pytest

import qport
from qport.players.local.network_replica import NetworkReplica
from qport_api.v1 import learner_pb2 as pb
from support.network import network_table


class Signs(gymnasium.Env):
    """Name the sign of each of five numbers. The third action pays best, but is never legal."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gymnasium.spaces.Discrete(3)

    def __init__(self, size=1):
        self._size = size

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._left = 5
        return self._show()

    def step(self, action):
        assert action != 2
        reward, self._left = float(action == (self._number > 0)), self._left - 1
        seen, info = self._show()
        return seen, reward, not self._left, False, info

    def _show(self):
        self._number = self._size * self.np_random.choice([-1, 1]) * self.np_random.uniform(1, 2)
        return np.array([self._number]), {"action_mask": np.int8([1, 1, 0])}


@pytest.mark.parametrize("games", [1, 8])
def test_a_local_game_teaches_a_network_and_plays_by_it(server, table, games):
    def make(size=1):
        vector = gymnasium.vector.SyncVectorEnv([lambda: Signs(size)] * games)
        return Signs(size) if games == 1 else vector

    settings = {"local": True, "seed": 1}
    trained = qport.train(make(), table, steps=800, learner="network", discount=0, **settings)
    assert server.summary(table).transitions == trained.steps
    near = qport.evaluate(make(), table, episodes=16, **settings)
    assert (near.mean_score, near.unseen_share) == (5, 0)
    assert qport.evaluate(make(size=100), table, episodes=16, **settings).unseen_share == 1


def test_one_game_and_many_hold_their_random_actions_alike():
    replica, random = NetworkReplica(), np.random.default_rng(1)
    network = network_table(1, actions=50).learner.network().to_message()
    replica.apply(pb.PolicyChanges(epsilon=1, network=network, familiar=[0, 0]))
    hold, holds = [0, 0], np.zeros((1, 2), np.int64)
    seen, legal = np.zeros((1, 1)), [True] * 50
    alone = [replica.choose(seen, legal, hold, random.random) for _ in range(2_000)]
    together = [replica.choose_many(seen, None, holds, random)[0] for _ in range(2_000)]
    for actions in alone, together:
        assert 0.6 < np.mean(np.diff(actions) == 0) < 0.9
