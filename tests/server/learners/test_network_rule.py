"""The network's equations, against paper and against finite differences."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qport_api.network import Network
from qport_server.learners.network import layers, rule
from support.network import learn, network_table

SUPPORT = np.array([-8.0, -1.0, 0.0, 1.0, 8.0])
THRESHOLD = 0.5


def returns_of(values, starts, actions, rewards, terminated, *, legal=None, gap=1e9):
    values, returns = np.array(values, float), np.empty(len(starts))
    legal = np.ones(values.shape, bool) if legal is None else np.array(legal)
    steps = np.array(starts), np.array(actions), np.array(rewards, float), np.array(terminated)
    rule.lambda_returns((values, legal), steps, (0.5, 0.25, gap), returns)
    return returns.tolist()


def test_a_return_mixes_the_best_legal_value_with_the_next_return():
    values, legal = [[0, 0], [8, 99], [4, 2]], [[True, True], [True, False], [True, True]]
    returns = returns_of(values, [0, 1], [1, 0], [1, 10], [False, False], legal=legal)
    assert returns == [1 + 0.5 * (0.75 * 8 + 0.25 * 12), 10 + 0.5 * 4]


def test_a_return_stops_at_a_termination_and_at_the_end_of_its_sequence():
    values = [[0, 0], [99, 99], [0, 0], [6, 2], [0, 0], [0, 0]]
    assert returns_of(values, [0, 2, 4], [0, 0, 0], [1, 2, 50], [True, False, True]) == [1, 5, 50]


def test_what_follows_a_clearly_worse_action_is_not_blamed_on_the_step_before():
    steps = [[0, 0], [8, -100], [0, 0]], [0, 1], [0, 1], [1, -100], [False, True]
    assert returns_of(*steps, gap=1.0) == [1 + 0.5 * 8, -100]


@given(st.floats(-1e6, 1e6))
def test_two_hot_keeps_the_mean_of_any_excess(excess):
    lower, upper, share = rule.two_hot(excess, SUPPORT)
    assert (1 - share) * SUPPORT[lower] + share * SUPPORT[upper] == pytest.approx(excess, abs=1e-9)


def huber(misses, threshold):
    sizes = np.abs(misses)
    return np.where(sizes < threshold, sizes**2 / (2 * threshold), sizes - threshold / 2).sum()


def test_the_gradient_matches_finite_differences():
    random, steps, head = np.random.default_rng(1), 24, (3, 1 + len(SUPPORT) + 2)
    sizes = 5, 8, 8, head[0] * head[1]
    parameters, gradient = layers.Parameters(sizes), layers.Parameters(sizes)
    parameters.flat[:] = random.normal(0, 0.4, len(parameters.flat))
    inputs = random.normal(size=(steps, 5)).astype(np.float32)
    actions, returns = random.integers(2, size=steps), random.normal(0, 2, steps)
    changes = random.normal(size=(steps, 2)).astype(np.float32)

    outputs, hidden = layers.forward(parameters, inputs)
    slopes, errors = np.zeros((steps, *head), np.float32), np.empty(steps)
    shaped = outputs.reshape(slopes.shape)
    rule.loss_gradient(
        shaped, (actions, returns, changes), (THRESHOLD, SUPPORT, 0.3), slopes, errors
    )
    layers.backward(parameters, inputs, hidden, slopes=slopes.reshape(steps, -1), gradient=gradient)

    # The excess is a target, so it stays as it was while the parameters move.
    excess = errors - errors.clip(-THRESHOLD, THRESHOLD)
    assert 0 < np.count_nonzero(excess) < steps
    observed = np.array([np.interp(excess, SUPPORT, one) for one in np.eye(len(SUPPORT))]).T

    def loss(flat):
        signal = inputs.astype(float)
        for size in sizes[1:]:
            block, flat = np.split(flat, [(signal.shape[1] + 1) * size])
            sums = np.column_stack([signal, np.ones(steps)]) @ block.reshape(-1, size)
            centred = sums - sums.mean(axis=1, keepdims=True)
            signal = np.maximum(centred, 0) / np.sqrt(sums.var(axis=1, keepdims=True) + 1e-5)
        groups = sums.reshape(steps, *head)
        taken = groups[:, 0] + groups[range(steps), 1 + actions]
        typical, logits, predicted = taken[:, 0], taken[:, 1:-2], taken[:, -2:]
        log_chances = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
        value_loss = huber(returns - typical, THRESHOLD) - (observed * log_chances).sum()
        return value_loss + 0.3 * huber(changes - predicted, 1)

    flat = parameters.flat.astype(float)
    nudges = 1e-6 * np.eye(len(flat))
    expected = [(loss(flat + nudge) - loss(flat - nudge)) / 2e-6 for nudge in nudges]
    assert gradient.flat == pytest.approx(expected, abs=1e-3)


@pytest.fixture(scope="module")
def trained(shared_server):
    random = np.random.default_rng(2)
    table = network_table({"x": float, "y": float, "kind": 3}, actions=3)
    seen = np.column_stack([random.normal(size=(400, 2)), random.integers(3, size=400)])
    learn(table, seen, random.integers(3, size=400), seen.sum(axis=1) ** 3)
    return table.learner, seen


def test_the_network_that_plays_has_the_values_of_the_one_that_trains(trained):
    learner, seen = trained
    network, trainer = learner.network(exploring=True), learner._trainer
    assert network.inputs.flag.any()
    assert (network.inputs.minus >= 0).any()
    inputs = network.inputs.encode(seen) * trainer.scaling.gains
    groups = layers.forward(trainer.online, inputs)[0].reshape(len(seen), 4, -1)
    outputs = groups[:, :1] + groups[:, 1:]
    odds = np.exp(outputs[..., 1 : 1 + len(network.support)])
    expected = outputs[..., 0] + odds @ network.support / odds.sum(axis=-1)
    assert network.values(seen) / network.unit == pytest.approx(expected, abs=1e-3)


def test_a_network_comes_back_whole_from_json_and_from_the_wire(trained):
    learner, seen = trained
    network = learner.network()
    from_file = Network.from_json(json.loads(json.dumps(network.to_json())))
    from_file.check(features=3, actions=3)
    for copy in from_file, Network.from_message(network.to_message()):
        assert (copy.values(seen) == network.values(seen)).all()
    with pytest.raises(ValueError, match="feature outside 0 to 1"):
        from_file.check(features=2, actions=3)
    with pytest.raises(ValueError, match="its actions need"):
        from_file.check(features=3, actions=2)
