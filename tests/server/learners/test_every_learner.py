"""What holds for all learners."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qport
from qport.envs.corridor import Corridors
from qport_api.settings import ALGORITHMS, learner_name
from qport_api.v1 import learner_pb2 as pb
from qport_server.learners import LEARNERS
from support.desk import batch, learn, new_table, random_steps
from support.harness import open_request, refusal

TUNING = {"learning_rate": 0.25, "epsilon": 0.25, "trace_decay": 0.25, "planning_steps": 25}


def uses(algorithm, name):
    return LEARNERS[algorithm].defaults.HasField(name)


def all_values(server, table):
    return [server.values(table, state) for state in range(12)]


def teach(server, table, steps):
    request = batch(steps, table=table, game_ids=[1] * len(steps))
    list(server.learner.Learn(iter([request])))


@pytest.mark.long
def test_many_clients_playing_at_once_learn_the_corridor(server, table, algorithm):
    def train(seed):
        learner = learner_name(algorithm)
        qport.train(Corridors(16, 100), table, steps=2_000, learner=learner, seed=seed)

    with ThreadPoolExecutor() as clients:
        list(clients.map(train, range(4)))
    assert server.summary(table).transitions == 8_000
    assert qport.evaluate(Corridors(50, 100), table, seed=0).mean_score > 0.85


def test_keyed_states_learn_the_best_legal_action_and_take_no_other(server, table, tabular):
    rewards, legal = {"win": 1, "lose": -1}, ["lose", "win"]
    learner = learner_name(tabular)
    with qport.Agent(table, actions=["cheat", *legal], learner=learner, seed=1) as agent:
        for _ in range(100):
            agent.end(reward=rewards[agent.act("start", legal=legal)])
    reply = server.select(table, pb.Observation(key="start", legal_actions=[1, 2]))
    assert reply.probabilities[0] == 0
    assert reply.probabilities[2] > 0.8


def test_a_barred_action_adds_nothing_to_the_step_before_it(server, table, tabular):
    server.open(table, algorithm=tabular)
    for _ in range(10):
        server.update(table, 1, 1, 100)
    barred = server.update(table, 0, 0, 0, pb.Observation(features=[1], legal_actions=[0])).value
    assert server.update(table, 2, 0, 0, 1).value > 0
    # A critic values the state as it was played, and has no best action to bar.
    assert barred == 0 or tabular == pb.ALGORITHM_POLICY_GRADIENT


def test_play_update_and_one_batch_give_the_same_table(server, table, tabular):
    played, updated, batched = (f"{table}-{way}" for way in "pub")
    for name in (played, updated, batched):
        server.open(name, {"cell": 12}, algorithm=tabular, seed=1)
    steps = []
    with server.play(played) as stream:
        (action,) = stream.step(features=[0])
        for state, _, reward, following in random_steps(1, 80):
            steps.append((state, action, reward, following))
            ended = following is None
            (action,) = stream.step(features=[following or 0], rewards=[reward], terminated=[ended])
            if ended:
                (action,) = stream.step(features=[0])
    for step in steps:
        server.update(updated, *step, game_id=1)
    teach(server, batched, steps)
    assert all_values(server, played) == all_values(server, updated) == all_values(server, batched)
    assert np.any(all_values(server, played))


def test_evaluating_changes_nothing_that_is_learned_later(server, table, algorithm):
    steps = random_steps(2, 200)
    for name in (table, f"{table}-left-alone"):
        server.open(name, {"cell": 12}, algorithm=algorithm, seed=1)
        teach(server, name, steps[:100])
        if name == table:
            qport.evaluate(Corridors(4, 20), table, episodes=8)
        teach(server, name, steps[100:])
    assert all_values(server, table) == all_values(server, f"{table}-left-alone")


def test_a_crash_in_mid_episode_and_mid_plan_changes_nothing(start_server):
    server, steps = start_server(), random_steps(3, 400)
    for name, algorithm in ALGORITHMS.items():
        hurried = {"planning_steps": 3} if uses(algorithm, "planning_steps") else {}
        for table in (name, f"{name}-unbroken"):
            server.open(table, {"cell": 12}, algorithm=algorithm, seed=1, **hurried)
        for table in (name, f"{name}-unbroken"):
            for first in range(0, 200, 5):
                teach(server, table, steps[first : first + 5])
        teach(server, f"{name}-unbroken", steps[200:])
    server.crash_and_restart()
    for name in ALGORITHMS:
        teach(server, name, steps[200:])
        assert all_values(server, name) == all_values(server, f"{name}-unbroken"), name


def test_every_row_that_changes_is_marked_for_storing(algorithm):
    table, random = new_table(algorithm, 3), np.random.default_rng(4)
    stored, room = {}, np.empty(2**20, np.uint32)
    for step in random_steps(4, 300, states=40, actions=3):
        learn(table, [step], game_ids=[1], next_legal=[True, *(random.random(2) < 0.7)])
        for name, array in table.arrays.changed():
            change = room[: array.take_change(room, 0)]
            stored.setdefault(name, type(array)((1,), np.uint32)).apply(change)
        for name, copy in stored.items():
            assert copy.used.tobytes() == table.arrays.by_name[name].used.tobytes(), name


def test_a_restored_dump_carries_on_exactly(tabular):
    steps, first, second = random_steps(5, 300), new_table(tabular), new_table(tabular)
    learn(first, steps[:150])
    learn(second, [(state, action, 0, following) for state, action, _, following in steps[:150]])
    second.learner.cells.used[:] = first.learner.cells.used
    second.learner.load_state_dict(first.learner.state_dict())
    for table in (first, second):
        learn(table, steps[150:])
    assert (first.learner.cells.used == second.learner.cells.used).all()


@pytest.mark.parametrize("name", TUNING)
def test_a_setting_is_used_or_refused_but_a_games_default_is_passed_over(
    server, table, algorithm, name
):
    given = {name: TUNING[name]}
    if uses(algorithm, name):
        opened = server.open(table, algorithm=algorithm, **given)
        assert getattr(opened.settings, name) == TUNING[name]
    else:
        code, message = refusal(server.open, table, algorithm=algorithm, **given)
        assert code == "INVALID_ARGUMENT"
        assert f"does not use {name}" in message
        request = open_request(table, {"cell": 2}, ["a"], algorithm=algorithm)
        request.defaults.MergeFrom(pb.Settings(**given))
        assert not server.learner.OpenTable(request).settings.HasField(name)


STEP = st.tuples(
    st.integers(0, 3),
    st.integers(0, 1),
    st.sampled_from([0, 1e100, -1e100, 5e-324, 1]),
    st.none() | st.integers(0, 3),
)


@settings(max_examples=25)
@given(steps=st.lists(STEP, min_size=1, max_size=12))
def test_extreme_rewards_and_settings_leave_every_number_finite(tabular, steps):
    extreme = {name: 1 for name in ("learning_rate", "trace_decay") if uses(tabular, name)}
    table = new_table(tabular, discount=1, **extreme)
    learn(table, steps * 200, game_ids=[1] * 200 * len(steps))
    assert np.isfinite(table.learner.cells.used).all()
    assert not table.learner.cells.used[0].any()
    table.learner.load_state_dict(table.learner.state_dict())
