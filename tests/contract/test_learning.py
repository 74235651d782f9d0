"""The rules of the contract, one to a test, through a real server."""

import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from qport_api.v1 import learner_pb2 as pb
from support.harness import open_request, refusal

SETTINGS = {"learning_rate": 0.3, "discount": 0.9, "epsilon": 0.5}
COPYING = {"learning_rate": 1, "discount": 1}


class Formula:
    def __init__(self):
        self.q = defaultdict(lambda: [0.0, 0.0, 0.0])

    def learn(self, state, action, reward, next_state, legal, terminated):
        future = 0 if terminated else max(self.q[next_state][a] for a in legal)
        self.q[state][action] += 0.3 * (reward + 0.9 * future - self.q[state][action])
        return self.q[state][action]

    def check(self, server, table):
        assert len(self.q) > 5
        for state, values in self.q.items():
            assert server.values(table, state) == pytest.approx(values, abs=1e-9)


def some_actions(rng):
    return sorted(rng.sample(range(3), rng.randint(1, 3)))


def test_updates_give_the_table_that_the_formula_gives(server, table):
    server.open(table, {"x": 4, "y": 3}, "abc", **SETTINGS)
    rng, formula = random.Random(1), Formula()
    for _ in range(300):
        state, after = [(rng.randrange(4), rng.randrange(3)) for _ in range(2)]
        action, reward, legal = rng.randrange(3), rng.gauss(0, 5), some_actions(rng)
        terminated, truncated = rng.random() < 0.2, rng.random() < 0.2
        seen = None if terminated else pb.Observation(features=after, legal_actions=legal)
        reply = server.update(table, state, action, reward, seen, truncated=truncated)
        expected = formula.learn(state, action, reward, after, legal, terminated)
        assert reply.value == pytest.approx(expected, abs=1e-9)
    formula.check(server, table)


@pytest.mark.parametrize("keyed", [False, True])
def test_games_that_come_and_go_give_the_table_that_the_formula_gives(server, table, keyed):
    server.open(table, {} if keyed else {"x": 9}, "abc", **SETTINGS)
    rng, formula, last, learned = random.Random(2), Formula(), {}, 0
    with server.play(table) as stream:
        for _ in range(150):
            games = rng.sample([0, 1, 2, 3, 4, 2**64 - 1], rng.randint(0, 6))
            states = [rng.randrange(9) for _ in games]
            states = ["é" * (state + 1) + "\0" * state for state in states] if keyed else states
            rewards, legal = [rng.gauss(0, 5) for _ in games], [some_actions(rng) for _ in games]
            terminated, truncated, abandoned = ([rng.random() < 0.1 for _ in games] for _ in "123")
            actions = stream.step(
                **{"keys" if keyed else "features": states},
                game_ids=games,
                rewards=rewards,
                legal=[action in allowed for allowed in legal for action in range(3)],
                terminated=terminated,
                truncated=truncated,
                abandoned=abandoned,
            )
            for i, game in enumerate(games):
                if (before := last.pop(game, None)) and not abandoned[i]:
                    formula.learn(*before, rewards[i], states[i], legal[i], terminated[i])
                    learned += 1
                if not (terminated[i] or truncated[i] or abandoned[i]):
                    assert actions[i] in legal[i]
                    last[game] = states[i], actions[i]
    formula.check(server, table)
    assert server.summary(table).transitions == learned


def test_a_batch_is_learned_in_order_as_its_transitions_are_one_by_one(server, table):
    rng = np.random.default_rng(3)
    states, after, actions = (
        rng.integers(9, size=200),
        rng.integers(9, size=200),
        rng.integers(2, size=200),
    )
    rewards, schedule = rng.normal(size=200), pb.Schedule(end=0.01, steps=150)
    for name in table, f"{table}-single":
        server.open(name, learning_rate=0.9, learning_rate_schedule=schedule)
    batch = pb.LearnRequest(
        table=table,
        observations=pb.Observations(features=states),
        actions=actions,
        rewards=rewards,
        next_observations=pb.Observations(features=after),
    )
    assert [reply.transitions for reply in server.learner.Learn(iter([batch]))] == [200]
    for transition in zip(states, actions, rewards, after, strict=True):
        server.update(f"{table}-single", *transition)
    for state in range(9):
        assert server.values(table, state) == server.values(f"{table}-single", state)


def test_a_value_on_an_edge_belongs_to_the_bin_above(server, table):
    server.open(table, {"distance": [5, 15]}, **COPYING)
    for distance, reward in (-1e300, 1), (5, 2), (15, 3):
        server.update(table, distance, 0, reward)
    probes = [np.nextafter(5, 0), 5, np.nextafter(15, 0), 15, 1e300]
    assert [server.values(table, distance)[0] for distance in probes] == [1, 2, 2, 3, 3]


def test_states_stay_apart_when_the_features_multiply_past_64_bits(server, table):
    server.open(table, {f"f{i}": 2**32 - 1 for i in range(5)}, **COPYING)
    states = [[0] * 5, *((2**32 - 2) * np.eye(5)).tolist()]
    for reward, state in enumerate(states, 1):
        server.update(table, state, 0, reward)
    assert [server.values(table, state)[0] for state in states] == [1, 2, 3, 4, 5, 6]


def test_truncated_episode_bootstraps_from_its_last_state_and_terminated_wins(server, table):
    server.open(table, actions=["go"], **COPYING)
    server.update(table, 1, 0, 10)
    with server.play(table) as stream:
        stream.step(features=[2, 3])
        stream.step(features=[1, 1], rewards=[1, 1], truncated=[True] * 2, terminated=[False, True])
    assert [server.values(table, state) for state in (2, 3)] == [[11], [1]]


def test_what_the_contract_calls_unread_may_hold_anything(server, table):
    nan = float("nan")
    server.open(table, actions=["go"], **COPYING)
    with server.play(table) as stream:
        stream.step(features=[0, 1], rewards=[nan, nan])
        flags = {"terminated": [True, False], "abandoned": [False, True], "legal": [False, False]}
        stream.step(features=[nan, 99], rewards=[4, nan], **flags)
    assert [server.values(table, state) for state in (0, 1)] == [[4], [0]]


def test_legal_actions_bind_exploring_and_the_greedy_choice(server, table):
    server.open(table, actions="abcd", epsilon=1, learning_rate=1)
    for action, reward in enumerate([9, -1, -2, -1]):
        server.update(table, 0, action, reward)
    reply = server.select(table, pb.Observation(features=[0], legal_actions=[1, 2, 3]))
    assert list(reply.probabilities) == [0, 0.5, 0, 0.5]
    assert reply.action.name in "bd"
    for evaluate, allowed in (False, [1, 2, 3]), (True, [1, 3]):
        with server.play(table, evaluate=evaluate, seed=1) as stream:
            counts = Counter(
                stream.step(features=[0] * 6000, legal=[False, True, True, True] * 6000)
            )
        assert sorted(counts) == allowed
        assert min(counts.values()) > 0.92 * 6000 / len(allowed)


def test_epsilon_follows_its_schedule_and_then_stays(server, table):
    server.open(table, epsilon=1, epsilon_schedule=pb.Schedule(end=0.2, steps=4), seed=1)
    for learned in range(1, 7):
        server.update(table, 0, 1, 1)
        with server.play(table) as stream:
            explored = 2 * stream.step(features=[0] * 10_000).count(0) / 10_000
        assert explored == pytest.approx(max(0.2, 1 - 0.2 * learned), abs=0.04)


def test_greedy_ties_are_broken_afresh_on_every_call(server, table):
    server.open(table, seed=1)
    assert {server.select(table, 0).action.index for _ in range(30)} == {0, 1}
    assert server.summary(table).states == 0


@pytest.mark.parametrize("stream_seed", [None, 7])
def test_same_seeds_give_the_same_choices_with_or_without_evaluations(server, table, stream_seed):
    def train(name, table_seed, evaluating):
        server.open(
            name, epsilon=0.5, epsilon_schedule=pb.Schedule(end=0, steps=99), seed=table_seed
        )
        chosen = []
        with server.play(name, seed=stream_seed) as stream:
            for step in range(20):
                chosen += stream.step(features=[step % 3] * 4, rewards=[step % 2, 0, 1, -1])
                if evaluating:
                    server.select(name, 0)
                    with server.play(name, evaluate=True) as evaluation:
                        evaluation.step(features=[0, 8])
                        evaluation.step(features=[1, 7], rewards=[5, 5], truncated=[True, True])
        summary = server.summary(name)
        return chosen, server.values(name, 0), summary.transitions, summary.states, summary.episodes

    plain = train(table, 1, evaluating=False)
    assert train(f"{table}-b", 1, evaluating=True) == plain
    assert (train(f"{table}-c", 2, evaluating=False) == plain) == (stream_seed is not None)


def test_pipelined_requests_are_answered_in_order(server, table):
    server.open(table, actions="abc")
    with server.play(table) as stream:
        for game in range(60):
            stream.send(features=[0], game_ids=[game], legal=[a == game % 3 for a in range(3)])
        assert [next(stream.replies).actions[0] for _ in range(60)] == [0, 1, 2] * 20


def test_an_unset_setting_takes_its_default_and_on_joining_the_tables_own(server, table):
    created = server.open(table, epsilon=0, seed=5)
    expected = pb.Settings(algorithm=1, learning_rate=0.1, discount=0.99, epsilon=0, seed=5)
    assert (created.created, created.settings) == (True, expected)
    server.update(table, 0, 0, 1)
    joined = server.open(table, seed=6)
    assert (joined.created, joined.transitions, joined.settings) == (False, 1, expected)


def test_a_games_defaults_yield_to_the_user_and_never_conflict(server, table):
    request = open_request(table, {"cell": 9}, "ab", epsilon=0.3)
    schedule = pb.Schedule(end=0.1, steps=9)
    request.defaults.MergeFrom(
        pb.Settings(epsilon=1, epsilon_schedule=schedule, discount=0.5, trace_decay=0.5, seed=1)
    )
    expected = pb.Settings(algorithm=1, learning_rate=0.1, discount=0.5, epsilon=0.3, seed=1)
    assert server.learner.OpenTable(request).settings == expected
    request.defaults.discount = 0.7
    assert server.learner.OpenTable(request).settings == expected


def test_a_fault_stays_in_its_stream(server, table):
    server.open(table, actions=["go"], **COPYING)
    with server.play(table) as good, server.play(table) as bad:
        good.step(features=[0])
        assert refusal(bad.step, features=[99])[0] == "INVALID_ARGUMENT"
        good.step(features=[0], rewards=[3], terminated=[True])
    assert server.values(table, 0) == [3]


def test_the_largest_rewards_leave_values_finite(server, table):
    server.open(table, actions=["go"], **COPYING)
    with server.play(table) as stream:
        for _ in range(3):
            stream.step(features=[0] * 10_000, rewards=[1e100] * 10_000)
    assert server.values(table, 0) == pytest.approx([2e104])
