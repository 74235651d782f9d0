"""The results in Sutton and Barto (2018) come out."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pytest import approx

import qport
from qport.envs import aliased
from qport_api.v1 import learner_pb2 as pb
from qport_server.steps.play import PlayStream
from support.desk import new_table


@pytest.mark.long
def test_q_learning_walks_the_cliffs_edge_and_expected_sarsa_keeps_away(server, table):
    """Example 6.6. The walk along the edge takes 13 steps."""
    walks, training = {}, {}
    for learner, more in (("q-learning", {}), ("expected-sarsa", {"trace_decay": 0})):
        name, cliffs = f"{table}-{learner}", gymnasium.make_vec("CliffWalking-v1", 16)
        settings = {"learner": learner, "learning_rate": 0.5, "discount": 1, "seed": 1, **more}
        training[learner] = qport.train(cliffs, name, steps=12_000, **settings).recent_score
        cliff = gymnasium.make("CliffWalking-v1", max_episode_steps=50)
        walks[learner] = qport.evaluate(cliff, name, episodes=1).steps
    assert walks["q-learning"] == 13
    assert walks["expected-sarsa"] in (15, 17)
    assert training["expected-sarsa"] > training["q-learning"] + 10


def share_of_lefts(algorithm, runs=200, episodes=50):
    """Example 6.7. Right ends the game; left leads to ten actions that each pay -0.1 on average.

    Each run has two states of its own in one table.
    """
    stream = PlayStream(new_table(algorithm, 10, discount=1), pb.PlayRequest(seed=1))
    random, ids, lefts = np.random.default_rng(1), np.arange(runs), []

    def step(games, cells, **fields):
        request = pb.PlayRequest(game_ids=games, features=cells, **fields)
        return np.array(pb.PlayResponse.FromString(stream.step(request)).actions)

    for _ in range(episodes):
        left = step(ids, 2 * ids, legal=([True] * 2 + [False] * 8) * runs) == 0
        step(ids, 2 * ids + 1, terminated=(~left).tolist())
        rewards = random.normal(-0.1, 1, left.sum())
        step(ids[left], ids[left], rewards=rewards, terminated=[True] * len(rewards))
        lefts.append(left.mean())
    return np.mean(lefts[episodes // 2 :])


def test_double_q_learning_avoids_the_maximisation_bias():
    assert share_of_lefts(pb.ALGORITHM_Q_LEARNING) > 0.7
    assert share_of_lefts(pb.ALGORITHM_DOUBLE_Q_LEARNING) < 0.4


def test_policy_gradient_beats_every_deterministic_policy_where_states_look_alike(server, table):
    """Example 13.1. The best policy goes right with chance 0.59, and scores -11.7."""
    game = gymnasium.make(aliased.ID)
    check_env(game.unwrapped)
    for action in (0, 1):
        game.reset()
        assert not any(game.step(action)[2] for _ in range(100))
    games = gymnasium.make_vec(aliased.ID, 16)
    qport.train(games, table, steps=5_000, learner="policy-gradient", seed=1)
    assert server.select(table, 0).probabilities[1] == approx(0.59, abs=0.08)
    assert qport.evaluate(games, table, episodes=300, seed=1).mean_score > -13.5
