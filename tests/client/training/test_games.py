"""The loop that plays Gymnasium environments, from Python and from the command line."""

import signal
import statistics
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit
from hypothesis import given
from hypothesis import strategies as st

import qport
from qport.envs.corridor import Corridor, Corridors
from qport.training.tally import Tally
from support.harness import eventually


def test_the_corridor_passes_gymnasiums_checker():
    check_env(Corridor(), skip_render_check=True)


def test_many_corridors_step_as_single_ones_do():
    many, singles = Corridors(8, 12), SyncVectorEnv([lambda: TimeLimit(Corridor(), 12)] * 8)
    np.testing.assert_array_equal(many.reset()[0], singles.reset()[0])
    for actions in (np.random.default_rng(1).random((100, 8)) < 0.8).astype(int):
        np.testing.assert_array_equal(many.step(actions)[:4], singles.step(actions)[:4])


def test_the_corridor_is_walked_in_eight_steps_with_the_values_of_the_closed_form(
    server, table, cli
):
    output = cli("corridor", "--table", table, "--seed", 1, "--games", 20).output
    assert "reaches the goal in 8 steps: 0 > 1 > 2 > 3 > 4 > 5 > 6 > 7 > 8" in output
    assert server.summary(table).episodes == 2_000
    for cell in range(8):
        delay = 0.99 ** (7 - cell)
        assert server.values(table, cell)[1] == pytest.approx(delay - (1 - delay), abs=1e-9)


@pytest.mark.parametrize(("games", "budget"), [(1, 30), (7, 30), (50, 30), (2_048, 5_000)])
@pytest.mark.parametrize("unit", ["episodes", "steps"])
def test_a_budget_is_an_exact_total_and_the_server_agrees(server, table, cli, games, budget, unit):
    flags = ["--table", table, "--games", games, f"--{unit}", budget, "--max-steps", 20]
    result = cli("corridor", *flags, "--json").json
    summary = server.summary(table)
    assert result[unit] == budget
    assert (summary.transitions, summary.episodes) == (result["steps"], result["episodes"])
    if unit == "episodes":
        [run] = server.runs(table)
        assert sum(run.abandoned) == 0
        assert max(run.steps) <= 20
        assert result["mean_score"] == pytest.approx(np.average(run.scores, weights=run.episodes))


def test_default_names_fresh_tables_and_evaluations(start_server, cli):
    start_server()

    def run(*flags):
        result = cli("corridor", "--episodes", 30, "--seed", 1, "--json", *flags)
        return result.json["table"], result.stderr.splitlines()[0].split('" ')[1]

    assert "none yet" in cli("corridor", "--evaluate", fails=True).output
    assert run() == ("corridor-q-learning", "is new.")
    assert run()[1].startswith("continues from ")
    assert "--fresh" in cli("corridor", "--epsilon", 0.5, fails=True).output
    assert run("--fresh", "--epsilon", "1:0:99") == ("corridor-q-learning.2", "is new.")
    cli("corridor", "--fresh", "--record", "no/such/folder.csv", fails=True)
    assert run()[0] == "corridor-q-learning.2"
    assert run("--table", "corridor-q-learning", "--evaluate")[0] == "corridor-q-learning"
    missing = cli("corridor", "--evaluate", "--table", "typo", fails=True).output
    assert "corridor-q-learning, corridor-q-learning.2" in missing


def test_the_same_seed_gives_the_same_table_and_another_does_not(server, table):
    def values(name, seed):
        qport.train(gymnasium.make("CliffWalkingSlippery-v1"), name, steps=150, seed=seed)
        return [server.values(name, state) for state in (24, 25, 36)]

    assert values(table, 1) == values(f"{table}-b", 1) != values(f"{table}-c", 2)


@pytest.mark.parametrize("vector", [False, True])
def test_action_masks_and_tuple_observations_are_read(server, table, vector):
    def make(name):
        return gymnasium.make_vec(name, 4, "sync") if vector else gymnasium.make(name)

    # Taxi charges 10 for an illegal pick-up or drop-off, and 1 for any other step.
    summary = qport.train(make("Taxi-v4"), table, episodes=2, seed=1, epsilon=1)
    assert summary.mean_score >= -200
    assert qport.train(make("Blackjack-v1"), f"{table}-b", episodes=9).episodes == 9
    assert (
        qport.evaluate(make("Blackjack-v1"), f"{table}-b", episodes=50, seed=1).unseen_share > 0.3
    )


class Breaking(Corridor):
    """Breaks on every fifth step, and otherwise ends on the second."""

    calls = 0

    def step(self, action):
        self.calls += 1
        self._cell += 1
        info = {"abandoned": self.calls % 5 == 0, "damage": 3.0}
        return self._cell, 1.0, self._cell == 2, info["abandoned"], info


@pytest.mark.parametrize("make", [Breaking, lambda: SyncVectorEnv([Breaking] * 2)])
def test_a_broken_episode_is_abandoned_and_another_is_played_in_its_place(server, table, make):
    summary = qport.train(make(), table, episodes=10, figures=["damage"])
    assert (summary.episodes, summary.mean_score, summary.figures) == (10, 2, {"damage": 3})
    assert server.summary(table).transitions == summary.steps == 20
    assert sum(server.runs(table)[0].abandoned) == 4


class Informing(gymnasium.Wrapper):
    """A corridor whose info depends on the cell."""

    def __init__(self, info):
        super().__init__(TimeLimit(Corridor(), 20))
        self._info = info

    def step(self, action):
        *step, _ = self.env.step(action)
        return *step, self._info(step[0])


def informing(*infos):
    return SyncVectorEnv([lambda info=info: Informing(info) for info in infos])


def test_a_vector_game_that_gives_no_mask_may_take_any_action(server, table):
    env = informing(lambda cell: {"action_mask": [0, 1]} if cell else {}, lambda cell: {})
    qport.train(env, table, episodes=2, epsilon=1, seed=1)
    [run] = server.runs(table)
    assert run.steps[0] < 12 < run.steps[1]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: informing(lambda cell: {"abandoned": True}), "truncated=True"),
        (lambda: informing(lambda cell: {}, lambda cell: {"hits": 1}), 'no "hits"'),
        (lambda: SyncVectorEnv([Corridor], autoreset_mode=AutoresetMode.SAME_STEP), "NEXT_STEP"),
    ],
)
def test_an_environment_that_cannot_work_is_explained(server, table, make, words):
    with pytest.raises(qport.QportError, match=words):
        qport.train(make(), table, episodes=4, figures=["hits"], seed=1)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send this signal.")
def test_ctrl_c_ends_with_the_summary_so_far(server, table):
    server.open(table)
    command = [sys.executable, "-m", "qport", "corridor", "--table", table, "--steps", "10000000"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as run:
        eventually(lambda: server.summary(table).episodes > 1)
        run.send_signal(signal.SIGINT)
        output = run.communicate()[0]
    assert "the run so far" in output
    assert "mean score" in output
    assert "Traceback" not in output


@given(st.lists(st.integers(0, 9), min_size=1), st.integers(0, 5))
def test_the_tally_finds_the_median(lengths, alone):
    tally = Tally()
    for length in lengths[:alone]:
        tally.finish(0, length, None)
    tally.finish_many(np.zeros(len(lengths[alone:])), np.array(lengths[alone:], int), {})
    assert tally.summary().median_steps == statistics.median(lengths)
