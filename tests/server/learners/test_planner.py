import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TransformReward
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import qport
from qport_api.v1 import learner_pb2 as pb
from qport_server.steps.play import PlayStream
from support.desk import learn, new_table, random_steps, values

PLANNER = pb.ALGORITHM_PLANNER


def explore(table, rules, steps):
    """Play a game whose `rules` take a cell and an action, and give a reward and a cell or None."""
    stream, cell, reward = PlayStream(table, pb.PlayRequest(seed=1)), 0, 0
    for _ in range(steps):
        request = pb.PlayRequest(features=[cell or 0], rewards=[reward], terminated=[cell is None])
        (action,) = pb.PlayResponse.FromString(stream.step(request)).actions
        reward, cell = (0, 0) if cell is None else rules(cell, action)


@settings(max_examples=20)
@given(seed=st.integers(0, 10**6), planning_steps=st.sampled_from([1, 7, 500]))
def test_its_values_settle_on_value_iteration_over_the_counted_model(seed, planning_steps):
    table = new_table(PLANNER, discount=0.8, planning_steps=planning_steps)
    # Only endings pay, so that no cycle is an income.
    steps = [
        (state, action, reward if following is None else -abs(reward), following)
        for state, action, reward, following in random_steps(seed, 300, states=6)
    ]
    learn(table, steps)
    learn(table, [(99, 0, 0, None)] * (30_000 // planning_steps))  # Time to think.
    moves, rewards = np.zeros((6, 2, 7)), np.zeros((6, 2))
    for state, action, reward, following in steps:
        moves[state, action, 6 if following is None else following] += 1
        rewards[state, action] += reward
    exact = np.zeros((6, 2))
    for _ in range(100):
        exact = (rewards + 0.8 * moves[:, :, :6] @ exact.max(axis=1)) / moves.sum(axis=2)
    assert np.array([values(table)[state] for state in range(6)]) == approx(exact, abs=0.005)


def test_it_solves_taxi_in_a_few_thousand_steps(server, table):
    qport.train(gymnasium.make_vec("Taxi-v4", 8), table, steps=3_000, learner="planner", seed=1)
    assert qport.evaluate(gymnasium.make_vec("Taxi-v4", 8), table, seed=1).mean_score > 7


@pytest.mark.long
def test_it_plays_the_very_same_way_at_any_scale_of_reward(server, table):
    played = []
    for power in (-40, 0, 40):
        lake = TransformReward(gymnasium.make("FrozenLake-v1"), lambda r, p=power: r * 2.0**p)
        summary = qport.train(lake, f"{table}{power}", steps=700, learner="planner", seed=2)
        played.append((summary.episodes, summary.mean_score / 2.0**power))
    assert played[0] == played[1] == played[2]
    assert played[0][1] > 0


@pytest.mark.parametrize("near_reward", [1, -3])
def test_a_near_exit_does_not_stop_it_from_finding_a_far_prize(near_reward):
    def rules(cell, action):
        if action:
            return (100, None) if cell == 30 else (-0.1, cell + 1)
        return (-0.1, cell - 1) if cell else (near_reward, None)

    table = new_table(PLANNER, epsilon=0)
    explore(table, rules, 300)
    assert np.argmax(values(table)[0]) == 1


@pytest.mark.parametrize(
    "steps",
    [
        [(0, 1, 1, 0)],
        [(0, 1, 1, 0)] * 3,
        [(0, 1, 1, 1), (1, 0, 0, 0)],
        [(0, 1, 0, 1), *[(1, 0, 1, 0)] * 500],
        [(0, 1, 1, 1), *((cell, 0, 1, (cell + 1) % 9) for cell in range(1, 9))],
    ],
    ids=["in one state", "three times", "in two states", "into a sure reward", "in nine states"],
)
def test_a_lucky_step_is_not_an_endless_income(steps):
    table = new_table(PLANNER)
    learn(table, [(0, 0, 10, None)] * 1_000 + steps)
    sure, lucky = values(table)[0]
    assert lucky < sure == 10


def test_an_income_that_keeps_coming_gets_its_full_value():
    table = new_table(PLANNER)
    learn(table, [(0, 0, 10, None)] + [(0, 1, 1, 0)] * 2_000)
    assert values(table)[0] == approx([10, 100], rel=0.01)


def test_a_reward_that_cannot_be_collected_again_counts_in_full():
    table = new_table(PLANNER, discount=0.5)
    learn(table, [(0, 0, 4, 1), (1, 1, 0, 1), (1, 0, 8, None)])
    assert values(table)[0][0] == 4 + 0.5 * 8


@pytest.mark.parametrize(
    ("size", "free", "slip"), [(6, 0, 0), (12, 0, 0), (6, 1e-4, 0), (6, -1e-4, 0), (6, 0, 0.2)]
)
def test_it_explores_past_small_costs(size, free, slip):
    """The deep sea of Osband and others (2019): only paying every toll wins the prize."""
    random = np.random.default_rng(1)

    def rules(cell, pays):
        row, column = divmod(cell, size)
        reward = -0.01 if pays else free
        if row == size - 1:
            return reward + (pays and column == row), None
        column = column + 1 if pays and random.random() >= slip else max(column - 1, 0)
        return reward, (row + 1) * size + column

    table = new_table(PLANNER, epsilon=0)
    explore(table, rules, 100 * (size + 1))
    assert all(np.argmax(values(table)[row * size + row]) == 1 for row in range(size))


def test_a_huge_penalty_leaves_no_rounding_error_in_other_values():
    random = np.random.default_rng(1)

    def rules(cell, action):
        if action == 2:
            return -sys.maxsize, None
        cell += 1 if action == (random.random() < 0.8) else -1
        return (10, None) if cell == 8 else (0, max(cell, 0))

    table = new_table(PLANNER, 3)
    explore(table, rules, 3_000)
    for left, right, _ in values(table).values():
        assert 8 < left < right <= 10


def test_with_no_discount_it_still_prefers_arriving_to_walking_in_circles():
    def rules(cell, action):
        return (1, None) if cell + action == 9 else (0, cell + 1 if action else max(cell - 1, 0))

    table = new_table(PLANNER, discount=1)
    explore(table, rules, 500)
    assert all(right > left for left, right in values(table).values())


def test_its_greedy_policy_does_not_prefer_an_untried_action():
    table = new_table(PLANNER, 3)
    learn(table, [(0, 0, -5, None), (0, 1, -2, None)])
    assert values(table)[0] == [-5, -2, -5]


def test_news_of_a_state_with_many_ways_in_is_spread_over_many_steps():
    table = new_table(PLANNER, discount=0.5, planning_steps=50)
    learn(table, [(cell, 0, 0, 0) for cell in range(1, 1_001)])
    told = []
    for _ in range(40):
        learn(table, [(0, 0, 8, None)])
        told.append(sum(first == 4 for first, _ in values(table).values()))
    assert max(np.diff(told, prepend=0)) <= 50
    assert told[-1] == 1_000


def test_its_memory_follows_the_different_transitions_not_the_steps():
    table = new_table(PLANNER)
    learn(table, [(0, 0, 0, cell) for cell in range(500)] * 10)
    assert table.learner.state_dict()["outcomes.count"].tolist() == [10] * 500


@pytest.mark.parametrize(
    ("column", "number", "reason"),
    [
        ("outcomes.next_state", 99, "next_state' has 99"),
        ("outcomes.action", 0.5, "action' has 0.5"),
        ("outcomes.count", 1_000, "add up"),
        ("totals.surveyed", -1, "surveyed' has -1"),
        ("states.value", np.nan, "not between"),
        ("states.mood", 1, "unknown"),
    ],
)
def test_an_edited_model_is_refused_with_the_reason(column, number, reason):
    table = new_table(PLANNER)
    learn(table, random_steps(1, 50))
    dump = table.learner.state_dict()
    dump.setdefault(column, np.zeros(1))[0] = number
    with pytest.raises(ValueError, match=reason):
        table.learner.load_state_dict(dump)


@settings(max_examples=150)
@given(data=st.data(), number=st.sampled_from([-1e150, -1, 0, 5e-324, 0.5, 1, 3, 40, 1e150]))
def test_an_edited_model_that_is_accepted_goes_on_learning(data, number):
    table = new_table(PLANNER, planning_steps=5)
    learn(table, random_steps(1, 50))
    dump = table.learner.state_dict()
    layers = [
        table.learner.cells.used[1:, layer, 0] for layer in range(len(table.learner.layer_names))
    ]
    column = data.draw(st.sampled_from([*dump.values(), *layers]))
    column[data.draw(st.integers(0, len(column) - 1))] = number
    try:
        table.learner.load_state_dict(dump)
    except ValueError:
        return
    learn(table, random_steps(2, 200))
    assert np.isfinite(table.learner.cells.used).all()
    assert not table.learner.cells.used[0].any()
