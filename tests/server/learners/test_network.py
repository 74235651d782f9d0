"""What the network learns, from any numbers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qport
from qport_api.v1 import learner_pb2 as pb
from qport_server.learners.base import LARGEST
from qport_server.learners.network.replay import REWARD
from qport_server.learners.transitions import Observations
from support.harness import refusal
from support.network import learn, network_table, values


def observed(table, seen):
    words = np.array(seen, float).view(np.uint64)
    return Observations(words, table.all_legal, np.ones(len(words), bool))


def test_real_features_get_the_network_and_it_learns_to_catch(server, table):
    def play(agent, episodes):
        random, caught = np.random.default_rng(episodes), 0
        for ball in random.uniform(100, 540, episodes):
            paddle = 320
            for height in range(480, 0, -60):
                move = agent.act({"paddle": paddle, "ball": ball, "height": height})
                paddle += {"left": -30, "stay": 0, "right": 30}[move]
            agent.end(reward=(hit := int(abs(paddle - ball) < 40)))
            caught += hit
        return caught / episodes

    shape = {
        "features": {"paddle": float, "ball": float, "height": float},
        "actions": ["left", "stay", "right"],
    }
    with qport.Agent(table, **shape, seed=1) as agent:
        play(agent, 250)
    assert server.summary(table).settings.algorithm == pb.ALGORITHM_NETWORK
    with qport.Agent(table, **shape, seed=1, evaluate=True) as agent:
        assert play(agent, 40) >= 0.9


@pytest.mark.parametrize(("usual", "rare"), [(1, -1_000), (-1, 1_000)])
def test_a_gamble_is_valued_by_its_mean(usual, rare):
    random, table = np.random.default_rng(1), network_table(1)
    actions = np.arange(4_000) % 2
    rewards = np.where(np.arange(4_000) % 200 == 101, rare, usual) * actions
    learn(table, random.random((4_000, 1)), actions, rewards)
    safe, gamble = values(table, random.random((500, 1))).mean(axis=0)
    assert abs(safe) < 1.5
    assert gamble == pytest.approx(0.99 * usual + 0.01 * rare, rel=0.3)


@pytest.mark.parametrize(
    ("size", "origin", "prize"), [(1e-30, 0, 1e90), (1e100, 0, 1e-90), (1e-3, 1e9, 1)]
)
def test_units_and_constants_do_not_matter(size, origin, prize):
    random, table = np.random.default_rng(2), network_table(3)
    side, actions = random.uniform(-1, 1, 600), random.integers(2, size=600)
    seen = np.column_stack([origin + size * side, np.full(600, 7.7), random.normal(0, 1e6, 600)])
    # A game's way of saying that there is nothing to measure.
    seen[100::200, 0] = 1e300
    learn(table, seen, actions, prize * (actions == (side > 0)))
    found = values(table, seen)
    assert (found.argmax(axis=1) == (side > 0)).mean() > 0.9
    assert np.median(found.max(axis=1)) == pytest.approx(prize, rel=0.2)


def test_a_counted_feature_needs_no_order_and_a_binned_one_is_read_raw():
    random, table = np.random.default_rng(3), network_table({"kind": 20, "x": [100.0]})
    kinds, x, actions = random.integers(20, size=1_500), random.normal(size=1_500), [0, 1] * 750
    best = np.where(kinds < 16, kinds % 2, x > 0)
    learn(table, np.column_stack([kinds, x]), actions, best == actions)
    assert (values(table, np.column_stack([kinds, x])).argmax(axis=1) == best).mean() > 0.95


@pytest.mark.long
def test_one_telling_feature_is_found_among_a_thousand():
    random, table = np.random.default_rng(4), network_table(1_024)
    seen, actions = (random.random((800, 1_024)) < 0.02).astype(float), [0, 1] * 300
    seen[:, 700] = random.integers(2, size=800)
    learn(table, seen[:600], actions, seen[:600, 700] == actions)
    assert (values(table, seen[600:]).argmax(axis=1) == seen[600:, 700]).mean() > 0.9


def test_the_future_is_the_best_legal_action_and_only_termination_drops_it():
    table = network_table({"room": 4}, actions=40, discount=0.5)
    # In room 3, action 39 earns 8 and action 0 earns 2. The others lead there.
    rooms, actions, rewards = [0, 1, 2, 3, 3], [0, 0, 0, 0, 39], [0, 0, 0, 2, 8]
    legal = np.zeros((5, 40), bool)
    legal[:, 0] = legal[0, 39] = True
    learn(
        table,
        rooms * 160,
        actions * 160,
        rewards * 160,
        [3] * 800,
        next_legal=np.tile(legal.ravel(), 160),
        terminated=[False, False, True, True, True] * 160,
        truncated=[True, False, False, False, False] * 160,
    )
    assert values(table, [[0], [1], [2]])[:, 0] == pytest.approx([4, 1, 0], abs=0.4)


def test_every_step_is_sampled_equally_whatever_its_place_in_its_episode():
    table, lengths = network_table(1), [1, 2, 5, 40, 1, 20]
    places = np.concatenate([np.arange(length) for length in lengths])
    last = np.append(places[1:] == 0, True)
    steps = places, [0] * len(places), np.arange(len(places)), places + 1
    learn(table, *steps, terminated=last, game_ids=[1] * len(places))
    replay = table.learner._replay
    rows, starts = replay.sample(0, replay.end, steps=200_000, seed=1)
    counts = np.bincount(rows[starts + 1, REWARD].astype(int))
    assert counts / counts.mean() == pytest.approx(np.ones(len(places)), abs=0.12)


def test_many_games_share_the_training_that_sixteen_would_earn():
    def rounds(games):
        table, ids = network_table(1), np.arange(1, games + 1)
        for request in range(12):
            earlier = table.learner.rounds
            learn(table, ids + request, [0] * games, [1] * games, ids + request + 1, game_ids=ids)
        return table.learner.rounds - earlier

    assert 0 < rounds(8) < rounds(16) == rounds(256)


def test_it_keeps_exploring_until_rewards_have_told_it_something():
    table, seen = network_table(1), np.arange(80)
    learn(table, seen, [0] * 80, [1] * 80, seen + 1)
    assert (table.learner.exploration(0.02), table.learner.exploration(0)) == (1, 0)
    learn(table, seen, [0] * 80, [1] * 80, seen + 1, terminated=seen < 4)
    assert table.learner.exploration(0.02) == 1 / 5
    learn(table, seen, [0] * 80, [1] * 80)
    assert table.learner.exploration(0.02) == 0.02


def test_where_steps_cost_it_explores_by_greed():
    table, seen = network_table(1), np.arange(80)
    learn(table, seen, [0] * 80, [-1] * 80, seen + 1)
    assert table.learner.exploration(0.02) == 0.02


def test_a_game_repeats_some_random_actions_for_long(server, table):
    with qport.Agent(table, features={"x": float}, actions=list("abcd"), seed=1) as agent:
        actions = "".join(agent.act({"x": step}) for step in range(300))
    assert set(actions) == set("abcd")
    assert any(action * 15 in actions for action in "abcd")


def test_only_numbers_far_outside_its_training_are_unfamiliar():
    table = network_table(2)
    assert table.learner.unfamiliar(observed(table, [[0, 0]])).all()
    learn(table, [[x, 5] for x in range(101)], [0] * 101, [1] * 101)
    seen = observed(table, [[50, 5], [110, 5], [200, 5], [-100, 5], [50, 6]])
    assert table.learner.unfamiliar(seen).tolist() == [False, False, True, True, True]


def test_a_state_dict_carries_on_exactly_and_an_impossible_one_is_refused():
    random, first, second = np.random.default_rng(5), network_table(2), network_table(2)
    earlier, later = ((random.random((80, 2)), [0, 1] * 40, random.random(80)) for _ in range(2))
    learn(first, *earlier)
    state = first.learner.state_dict()
    second.learner.load_state_dict(state)
    for table in first, second:
        learn(table, *later)
    assert (values(first, later[0]) == values(second, later[0])).all()
    faults = {
        "online": state["online"][1:],
        "average": state["average"] * 1e30,
        "adam.variance": -state["adam.variance"],
        "unit": np.zeros(1),
        "support": state["support"][::-1],
        "replay": state["replay"] * np.nan,
    }
    for name, column in faults.items():
        with pytest.raises(ValueError, match=name):
            network_table(2).learner.load_state_dict(state | {name: column})
    with pytest.raises(ValueError, match="feature outside"):
        network_table(2).learner.load_state_dict(state | {"inputs.feature": np.full(3, 9.0)})
    with pytest.raises(ValueError, match="impossible link"):
        network_table(2).learner.load_state_dict(state | {"replay": state["replay"] - 1})


NUMBER = st.sampled_from([0, 1, -3.5, 5e-324, 1.7e308, -1.7e308])
STEP = st.tuples(
    NUMBER, NUMBER, st.sampled_from([0, 1e100, -1e100, 5e-324, 1e-140, 1]), st.booleans()
)


@settings(max_examples=15)
@given(steps=st.lists(STEP, min_size=1, max_size=6))
@pytest.mark.filterwarnings("error")
def test_extreme_numbers_and_settings_leave_every_value_finite(steps):
    table = network_table(2, discount=1, learning_rate=1, trace_decay=1)
    for x, y, reward, ended in steps:
        seen, repeats = [[x, y], [y, 0]] * 20, np.ones(40, int)
        learn(table, seen, repeats, reward * repeats, seen[::-1], terminated=[ended] * 40)
    assert np.isfinite(values(table, [step[:2] for step in steps])).all()
    state = table.learner.state_dict()
    assert max(np.abs(column).max() for column in state.values()) <= LARGEST
    table.learner.load_state_dict(state)


def test_too_many_actions_are_refused(server, table):
    code, message = refusal(server.open, table, {"x": float}, list(map(str, range(257))))
    assert code == "RESOURCE_EXHAUSTED"
    assert "limit is 256" in message
