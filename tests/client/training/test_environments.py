"""Environments as people write them."""

import threading
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import qport
from qport.cli.options import GameOptions
from qport.cli.run import run_game
from qport.envs.corridor import CORRIDOR, Corridor, Corridors

GRID = spaces.Box(0, 2, (2,), int)
both_forms = pytest.mark.parametrize("vector", [False, True], ids=["single", "vector"])


class OneStep(gymnasium.Env):
    """Shows a random observation, and pays for one action in the way that `reward` says."""

    def __init__(self, observations=None, actions=None, reward=None, masks=None):
        self.observation_space = spaces.Discrete(1) if observations is None else observations
        self.action_space = spaces.Discrete(3) if actions is None else actions
        self.reward, self.masks = reward or (lambda seen, action: 0), masks or {}

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        self.seen = self.observation_space.sample()
        if "observed" in self.masks:
            self.seen["action_mask"] = np.array(self.masks["observed"], np.int8)
        return self.seen, {"action_mask": self.masks["info"]} if "info" in self.masks else {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.seen, self.reward(self.seen, action), True, False, {}


def made(make, vector):
    return SyncVectorEnv([make] * 3) if vector else make()


def registered(table, make):
    gymnasium.register(f"{table}-v0", lambda: make())
    return f"{table}-v0"


@both_forms
@pytest.mark.parametrize(
    ("space", "answer"),
    [
        (spaces.Dict(agent=GRID, target=GRID), lambda seen: seen["target"][0]),
        (spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1)]), lambda seen: seen[0]),
        (spaces.Dict(a=spaces.Tuple([GRID, spaces.MultiBinary(1)])), lambda seen: seen["a"][0][1]),
        (spaces.Box(-1, 1), lambda seen: int(seen[0] >= 0)),
    ],
)
@pytest.mark.long
def test_train_takes_the_observations_that_gym_takes(server, cli, table, space, answer, vector):
    make = partial(OneStep, space, reward=lambda seen, action: action == answer(seen))
    qport.train(made(make, vector), table, steps=900, epsilon=1, seed=1)
    assert qport.evaluate(made(make, vector), table, episodes=30, seed=1).mean_score > 0.85
    flags = "--table", table, "--evaluate", "--episodes", 30, "--seed", 1, "--json"
    assert cli("gym", registered(table, make), *flags).json["mean_score"] > 0.85


@both_forms
def test_features_are_found_in_a_dict_by_name_or_in_order(server, table, vector):
    space = spaces.Dict(a=spaces.Box(1, 1, (1,), int), b=spaces.Box(2, 2, (2,), int))
    env = made(partial(OneStep, space, spaces.Discrete(1), lambda *_: 1), vector)
    qport.train(env, table, steps=1, features={"b1": 3, "a": 2})
    assert server.values(table, [2, 1]) == [0.1]
    qport.train(env, f"{table}.2", steps=1, features={"u": 2, "v": 3, "w": 3})
    assert server.values(f"{table}.2", [1, 2, 2]) == [0.1]
    with pytest.raises(qport.QportError, match="the observations hold a0, b0, b1"):
        qport.train(env, f"{table}.3", steps=1, features={"a": 2, "b": 3})


def test_train_takes_an_id_a_game_and_bins(server, table):
    assert qport.train("CartPole-v1", table, steps=20).steps == 20
    qport.train(gymnasium.make("CartPole-v1"), f"{table}.2", steps=1)
    assert server.summary(f"{table}.2").features == server.summary(table).features
    qport.train(gymnasium.make("MountainCar-v0"), f"{table}.3", steps=1, bins="3,-1:1:2")
    assert list(server.summary(f"{table}.3").features[1].bins.edges) == [0]
    game = qport.Game(
        name="walk", features={"cell": 9}, actions=["left", "right"], make=Corridor, episodes=60
    )
    assert qport.train(game, f"{table}.4", seed=1).episodes == 60
    assert qport.evaluate(game, f"{table}.4", episodes=2, seed=1).median_steps == 8


class MaskedByMethod(OneStep):
    def action_masks(self):
        return [False, True, False]


@both_forms
@pytest.mark.parametrize("seen", [spaces.Discrete(2), GRID, spaces.Text(1, charset="ab"), None])
def test_a_mask_in_the_observation_or_from_a_method_binds(server, table, seen, vector):
    pays = {"reward": lambda seen, action: action == 1}
    make = partial(MaskedByMethod, **pays)
    if seen is not None:
        space = spaces.Dict(observation=seen, action_mask=spaces.MultiBinary(3))
        make = partial(OneStep, space, masks={"observed": [0, 1, 0]}, **pays)
    assert qport.train(made(make, vector), table, steps=30, epsilon=1, seed=1).mean_score == 1
    assert not any("mask" in feature.name for feature in server.summary(table).features)


@both_forms
@pytest.mark.parametrize(
    ("space", "count", "best"),
    [
        (spaces.MultiDiscrete([3, 2]), 6, [2, 0]),
        (spaces.MultiDiscrete([3, 2], start=[-1, 5]), 6, [-1, 6]),
        (spaces.MultiBinary(3), 8, [1, 0, 1]),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2, start=1)]), 4, [0, 2]),
    ],
)
def test_several_choices_make_an_action_of_each_combination(
    server, table, space, count, best, vector
):
    env = made(partial(OneStep, None, space, lambda _, action: list(action) == best), vector)
    qport.train(env, table, steps=60, epsilon=1, seed=1)
    names = list(server.summary(table).actions)
    assert len(names) == count
    assert names[np.argmax(server.values(table, 0))] == " ".join(map(str, best))


@both_forms
@pytest.mark.parametrize("mask", [([0, 0, 1], [1, 0]), [0, 0, 1, 1, 0], [0, 0, 0, 0, 1, 0]])
def test_a_mask_of_several_choices_binds_in_each_usual_form(server, table, mask, vector):
    space = spaces.MultiDiscrete([3, 2])
    make = partial(OneStep, None, space, lambda _, action: list(action) == [2, 0], {"info": mask})
    assert qport.train(made(make, vector), table, steps=20, epsilon=1, seed=1).mean_score == 1


@pytest.mark.parametrize("games", [1, 2])
@pytest.mark.parametrize("reward", [np.array([2.0]), np.array([[2]]), np.float32(2), [2]])
def test_a_reward_may_be_an_array_of_one_number(server, cli, table, reward, games):
    name = registered(table, partial(OneStep, reward=lambda *_: reward))
    assert cli("gym", name, "--steps", 4, "--games", games, "--json").json["mean_score"] == 2


class FourValues(OneStep):
    def step(self, action):
        return 0, 0.0, True, {}


class BareReset(OneStep):
    def reset(self, *, seed=None, options=None):
        return 0


class UnseededReset(OneStep):
    def reset(self):
        return 0, {}


@both_forms
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (FourValues, "must return five values"),
        (BareReset, "Return `observation, {}`"),
        (UnseededReset, "seed=None"),
        (partial(OneStep, reward=lambda *_: np.ones(2)), "one number"),
    ],
)
def test_an_old_or_broken_interface_is_told_what_to_change(
    server, cli, table, make, advice, vector
):
    name = registered(table, make)
    assert advice in cli("gym", name, "--games", 1 + vector, fails=True).output
    with pytest.raises(qport.QportError, match=advice):
        qport.train(made(partial(gymnasium.make, name), vector), table, steps=5)


def test_an_error_of_the_environments_own_is_left_as_it_is(server, table):
    with pytest.raises(KeyError, match="bonus"):
        qport.train(OneStep(reward=lambda *_: {}["bonus"]), table, steps=1)


def test_slow_environments_together_take_exactly_the_steps_asked(server, table):
    together = threading.Barrier(4, timeout=60)

    class Slow(Corridor):
        """Its first step lasts until all four are in one."""

        waited = False

        def step(self, action):
            if not self.waited:
                self.waited = True
                together.wait()
            return super().step(action)

    run_game(CORRIDOR, GameOptions(table=table, steps=4), [Slow() for _ in range(4)])
    assert server.summary(table).transitions == 4


def test_an_evaluation_that_walks_in_circles_ends(server, table):
    cliff = partial(gymnasium.make, "CliffWalking-v1")
    server.open(table, {"cell": 48}, ["up", "right", "down", "left"])
    for cell in 36, 24, 12, 0:
        server.update(table, cell, 0, 1)
    assert qport.evaluate(cliff(), table, episodes=1).steps == 200
    assert qport.evaluate(cliff(), table, episodes=2, max_steps=7).steps == 14


def test_a_vector_that_writes_into_its_actions_teaches_those_that_were_chosen(server, table):
    class Clearing(Corridors):
        def step(self, actions):
            result = super().step(actions)
            actions[:] = 0
            return result

    qport.train(Clearing(64, 50), table, steps=20_000, local=True, epsilon=1)
    left, right = server.values(table, 7)
    assert left < right == pytest.approx(1, abs=0.01)


@both_forms
def test_a_game_that_is_always_broken_stops_with_the_cause(server, table, vector, monkeypatch):
    class Broken(OneStep):
        def step(self, action):
            return self.seen, 0, False, True, {"abandoned": True}

    monkeypatch.setattr("qport.training.tally._MOST_BROKEN_IN_A_ROW", 20)
    with pytest.raises(qport.QportError, match='"abandoned" 20 times'):
        qport.train(made(Broken, vector), table, steps=5)


@pytest.mark.parametrize("budget", [{"steps": "10"}, {"episodes": -1}, {"steps": 2.5}])
def test_a_budget_that_is_no_count_is_named(budget):
    with pytest.raises(qport.QportError, match=f"{min(budget)} is .* whole number"):
        qport.train("Taxi-v4", "t", **budget)


def test_arguments_are_taken_as_people_write_them(server, table):
    edges = {"position": np.linspace(-1, 0.5, 5), "speed": np.linspace(-0.05, 0.05, 5)}
    assert qport.train("MountainCar-v0", table, steps=1e1, features=edges).steps == 10

    class Hurting(OneStep):
        def step(self, action):
            return *super().step(action)[:4], {"damage": 3}

    summary = qport.train(Hurting(), f"{table}2", episodes=1, figures="damage")
    assert summary.figures == {"damage": 3}


@pytest.mark.parametrize("make", [str, gymnasium.make])
def test_training_again_keeps_the_tables_bins_and_learner(server, table, make):
    qport.train(make("CartPole-v1"), table, steps=5, learner="q-learning")
    qport.train(make("CartPole-v1"), table, steps=5)
    assert server.summary(table).transitions == 10
