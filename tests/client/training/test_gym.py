import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from qport.envs.by_id import gym_game
from qport.envs.presets import PRESETS

OWN_GAME = """
import gymnasium
from gymnasium import spaces

class Coin(gymnasium.Env):
    action_space = spaces.Discrete(2, start=5)
    observation_space = spaces.Dict(
        coin=spaces.MultiBinary(1),
        noise=spaces.Tuple([spaces.Box(0, 1), spaces.Discrete(2, start=-1)]),
    )

    def reset(self, seed=None, options=None):
        self.observation_space.seed(seed) if seed else None
        self.seen = self.observation_space.sample()
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action - 5 == self.seen["coin"][0]), True, False, {}

gymnasium.register("Coin-v0", Coin)
"""


@pytest.mark.parametrize("env_id", sorted(set(PRESETS) - {"CartPole-v0"}))
def test_a_well_known_environment_plays_with_no_flags(server, cli, table, env_id):
    result = cli("gym", env_id, "--table", table, "--steps", 60, "--json").json
    assert result["steps"] == server.summary(table).transitions == 60
    assert result["settings"]["learner"] == ("network" if PRESETS[env_id].bins else "q-learning")
    assert list(server.summary(table).actions) == list(PRESETS[env_id].actions)


@pytest.mark.long
def test_the_planners_own_budget_solves_the_cliff(server, cli, table):
    flags = ("gym", "CliffWalking-v1", "--table", table, "--seed", 1, "--json")
    assert cli(*flags, "--learner", "planner").json["settings"]["epsilon"] == 0.01
    judged = cli(*flags, "--evaluate").json
    assert judged["mean_score"] == -13


@pytest.mark.long
def test_cart_pole_learns_to_balance_with_its_preset_bins(server, cli, table):
    flags = ("gym", "CartPole-v1", "--table", table, "--games", 16, "--seed", 1, "--json")
    cli(*flags, "--steps", 30_000, "--learner", "q-learning")
    assert cli(*flags, "--evaluate", "--episodes", 16).json["mean_score"] > 100


def test_ones_own_environment_learns_and_each_version_has_its_own_table(
    server, cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")  # So that the path is put back.
    (tmp_path / "coin_game.py").write_text(OWN_GAME)
    flags = ("gym", "coin_game:Coin-v0", "--bins", 2, "--learner", "planner", "--json")
    first = cli(*flags, "--steps", 200, "--seed", 1).json["table"]
    names = [feature.name for feature in server.summary(first).features]
    assert names == ["coin0", "noise00", "noise1"]
    assert cli(*flags, "--evaluate", "--games", 4).json["mean_score"] == 1
    (tmp_path / "coin_game.py").write_text(OWN_GAME + "# Changed.")
    assert cli(*flags, "--steps", 1).json["table"] != first


def test_arguments_reach_the_environment_and_name_the_table(server, cli):
    flags = ("gym", "FrozenLake-v1", "--learner", "planner", "--json", "--set", "map_name=8x8")
    flags += ("--set", "is_slippery=FALSE", "--seed", 1)
    assert cli(*flags, "--steps", 800).json["table"].startswith("FrozenLake-v1-")
    assert cli(*flags, "--evaluate", "--episodes", 3).json["median_steps"] == 14


def test_max_steps_can_lengthen_the_environments_own_limit(server, cli, table):
    flags = ("--table", table, "--episodes", 2, "--max-steps", 230, "--bins", 1, "--json")
    assert cli("gym", "MountainCar-v0", *flags).json["median_steps"] == 230


def test_bins_are_even_within_the_bounds_given_or_the_spaces_own():
    features = gym_game("MountainCar-v0", bins="3,-1:1:4").features
    assert features["position"] == pytest.approx([-0.6, 0], abs=1e-6)
    assert features["speed"] == [-0.5, 0, 0.5]
    binned = gym_game("Acrobot-v1", learner="planner").features
    assert [len(edges) for edges in binned.values()] == [3] * 6


def test_real_numbers_go_to_the_network_as_they_are_unless_bins_are_asked_for(server, cli):
    env_id = register("Many-v0", spaces.Box(-np.inf, np.inf, (20,)))
    assert list(gym_game(env_id).features.values()) == [float] * 20
    flags = "gym", "Acrobot-v1", "--steps", 1, "--json"
    assert cli(*flags).json["table"] == "Acrobot-v1-network"
    assert cli(*flags, "--bins", 2).json["settings"]["learner"] == "q-learning"


def test_the_network_is_compared_with_a_table_on_one_game(cli, server, tmp_path):
    flags = "--steps", 100, "--seeds", 1, "--points", 1, "--episodes", 2, "--json"
    chart = "--output", tmp_path / "chart.png"
    learners = cli("compare", "CartPole-v1", "network", "planner", *flags, *chart).json["learners"]
    assert [one["settings"]["learner"] for one in learners] == ["network", "planner"]
    assert all(one["scores"][0][0] >= 8 for one in learners)


def register(name, observations):
    fields = {"observation_space": observations, "action_space": spaces.Discrete(2)}
    gymnasium.register(name, type("Odd", (gymnasium.Env,), fields))
    return name


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["Taxy-v4"], "Did you mean"),
        (["Taxi-v3"], "Taxi-v4"),
        (["nowhere:Game-v0"], "No module named"),
        (["Pendulum-v1"], "Discrete"),
        (["Taxi-v4", "--bins", "4"], "Leave out --bins"),
        (["Taxi-v4", "--set", "colour=red"], "colour"),
        (["Taxi-v4", "--set", "colour"], "NAME=VALUE"),
        (["CartPole-v1", "--bins", "4"], "--bins=-2:2:6,-2:2:6,-2:2:6,-2:2:6"),
        (["CartPole-v1", "--bins", "4,4"], "4 real numbers"),
        (["CartPole-v1", "--bins", "1:-1:4"], "LOW below HIGH"),
        (["CartPole-v1", "--bins", "nan:1:4"], "LOW below HIGH"),
        ([register("Screen-v0", spaces.Box(0, 255, (84, 84), "uint8"))], "picture"),
        (
            [register("Sensors-v0", spaces.Box(0, 1, (20,))), "--learner", "planner"],
            "too many to bin",
        ),
        ([register("List-v0", spaces.Sequence(spaces.Discrete(2)))], "fixed set of numbers"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*out of date")
def test_what_cannot_work_says_why_and_what_to_pass(cli, arguments, advice):
    assert advice in cli("gym", *arguments, fails=True).output
