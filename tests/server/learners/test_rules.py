"""Each update rule, with numbers that can be checked on paper."""

import math

import pytest
from pytest import approx

from qport_api.v1 import learner_pb2 as pb


def only(state, *legal):
    return pb.Observation(features=[state], legal_actions=legal)


def open_sarsa(server, table, **settings):
    actions = ("a", "b", "c")
    settings = {
        "learning_rate": 0.5,
        "discount": 0.5,
        "epsilon": 0.3,
        "trace_decay": 0.5,
    } | settings
    server.open(table, None, actions, algorithm=pb.ALGORITHM_EXPECTED_SARSA, **settings)


def test_expected_sarsa_aims_at_the_epsilon_greedy_mean_of_the_legal_actions(server, table):
    open_sarsa(server, table)
    for action, reward in enumerate([20, -8, 200]):
        server.update(table, 1, action, reward)
    # The next values are 10, -4 and a barred 100: 0.7 * 10 + 0.3 * (10 - 4) / 2 = 7.9.
    assert server.update(table, 0, 0, 1, only(1, 0, 1)).value == approx(0.5 * (1 + 0.5 * 7.9))


def test_an_error_reaches_back_through_its_own_episode_only(server, table):
    open_sarsa(server, table)
    server.update(table, 0, 0, 0, 1, game_id=7)
    server.update(table, 5, 0, 0, 6, game_id=8)
    server.update(table, 1, 1, 0, 2, game_id=7)
    server.update(table, 2, 2, 32, game_id=7)
    # The step is 0.5 * 32, and shrinks by discount * lambda = 1/4 for each step back.
    assert [server.values(table, state) for state in (2, 1, 0, 5)] == [
        [0, 0, 16],
        [0, 4, 0],
        [1, 0, 0],
        [0, 0, 0],
    ]


def test_traces_end_with_the_episode_and_need_a_game_id(server, table):
    open_sarsa(server, table)
    server.update(table, 0, 0, 0, 1, game_id=7, truncated=True)
    server.update(table, 2, 0, 8, game_id=7)
    server.update(table, 3, 0, 0, 4)
    server.update(table, 4, 0, 8)
    assert [server.values(table, state)[0] for state in (0, 2, 3, 4)] == [0, 4, 0, 4]


def test_a_repeated_step_replaces_its_trace(server, table):
    open_sarsa(server, table)
    server.update(table, 0, 0, 0, 0, game_id=7)
    assert server.update(table, 0, 0, 8, game_id=7).value == 4


def test_double_q_learning_values_one_estimates_choice_by_the_other(server, table):
    outcomes = set()
    for seed in range(24):
        name = f"{table}-{seed}"
        settings = {"learning_rate": 1, "discount": 0.5, "seed": seed}
        server.open(name, algorithm=pb.ALGORITHM_DOUBLE_Q_LEARNING, **settings)
        assert server.update(name, 1, 0, 16).value == 8  # One estimate is 16, the other 0.
        outcomes.add(server.update(name, 0, 0, 2, 1).value)
    # The one that holds 16 picks it, and the other values it at 0: (2 + 0) / 2.
    # Or the other picks, ties, and the first values the two at (16 + 0) / 2: (2 + 0.5 * 8) / 2.
    assert outcomes == {1, 3}


def test_policy_gradient_climbs_the_softmax_of_the_legal_actions(server, table):
    settings = {"learning_rate": 0.5, "discount": 1, "trace_decay": 0.6}
    server.open(table, None, "abc", algorithm=pb.ALGORITHM_POLICY_GRADIENT, **settings)
    server.update(table, only(0, 0, 1), 0, 0, 1, game_id=7)
    server.update(table, 1, 2, 10, game_id=7)
    # The errors are 0 and 10, whose root mean square is 10 / sqrt(2). sqrt(1 - 0.6^2) is 0.8.
    step = 0.5 * math.sqrt(2) * 0.8
    assert server.values(table, 1) == approx([-step / 3, -step / 3, step * 2 / 3])
    assert server.values(table, 0) == approx([0.6 * step / 2, -0.6 * step / 2, 0])


def test_policy_gradient_weighs_a_reward_against_its_critic(server, table):
    server.open(table, algorithm=pb.ALGORITHM_POLICY_GRADIENT, learning_rate=0.5, trace_decay=0)
    server.update(table, 0, 0, 10)
    server.update(table, 0, 1, 5)  # Just what the critic expects by now.
    assert server.values(table, 0) == [0.25, -0.25]
    assert server.select(table, 0).probabilities[0] == approx(1 / (1 + math.exp(-0.5)))


def test_the_planner_weighs_outcomes_by_their_counts_and_plans_backwards(server, table):
    server.open(table, algorithm=pb.ALGORITHM_PLANNER, discount=0.5)
    server.update(table, 0, 0, 1, 1)
    for reward, next_state in [(2, 2), (2, 2), (2, 2), (6, 3)]:
        server.update(table, 1, 1, reward, next_state)
    server.update(table, 2, 0, 16)
    server.update(table, 3, 0, -8)
    # 3 + 0.5 * (3/4 * 16 - 1/4 * 8) = 8, with no bonus, and one step earlier 1 + 0.5 * 8.
    assert server.values(table, 1) == approx([0, 8])
    assert server.values(table, 0) == approx([5, 0])


def test_the_planner_counts_on_an_action_as_often_as_it_has_been_legal(server, table):
    server.open(table, algorithm=pb.ALGORITHM_PLANNER, discount=0.5)
    server.update(table, 1, 0, 4)
    server.update(table, 1, 1, 20)
    for legal in [(0,), (0,), (0,), (0, 1)]:
        value = server.update(table, 0, 0, 0, only(1, *legal)).value
    assert value == approx(0.5 * (3 / 4 * 4 + 1 / 4 * 20))


def test_policy_gradient_shares_one_step_among_games_that_chose_together(server, table):
    server.open(table, algorithm=pb.ALGORITHM_POLICY_GRADIENT, learning_rate=1, trace_decay=0)
    with server.play(table) as stream:
        _, action = stream.step(features=[0, 0])
        stream.step(features=[0, 0], rewards=[0, 10], terminated=[True, True])
    # The errors are 0 and 10 again, and the second game moves by half of sqrt(2) * (1 - 1/2).
    assert server.values(table, 0)[action] == approx(math.sqrt(2) / 4)


@pytest.mark.long
def test_expected_sarsa_stays_within_the_possible_returns_when_thousands_share_a_state(
    server, table, cli
):
    flags = ["--learner", "expected-sarsa", "--trace-decay", 1, "--learning-rate", 1]
    cli("corridor", "--table", table, *flags, "--games", 2000, "--steps", 400_000, "--seed", 1)
    for cell in range(8):
        left, right = server.values(table, cell)
        assert 0.5 < left < right < 1.01
