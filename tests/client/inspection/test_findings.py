"""The findings that come from a table's scores and kept steps."""

import re
import shlex

import numpy as np
import pytest

from qport_api.v1 import learner_pb2 as pb

STEPS = 24_000


@pytest.fixture
def teach(server, table):
    """Teach one-step episodes with random actions. `pay` takes the first feature and the action."""
    random = np.random.default_rng(1)

    def teach(features, pay, steps=STEPS, run=1, **settings):
        server.open(table, features, **settings)
        columns = [
            random.integers(kind, size=steps)
            if isinstance(kind, int)
            else random.uniform(-9, 9, steps)
            for kind in features.values()
        ]
        actions = random.integers(2, size=steps)
        rewards, seen = pay(columns[0], actions), np.column_stack(columns)
        requests = [
            pb.LearnRequest(
                table=table,
                run=pb.Run(id=run, game="game"),
                observations=pb.Observations(features=seen[part].ravel()),
                next_observations=pb.Observations(features=seen[part].ravel()),
                actions=actions[part],
                rewards=rewards[part],
                terminated=[True] * len(part),
                game_ids=[1] * len(part),
            )
            for part in np.array_split(np.arange(steps), 20)
        ]
        list(server.learner.Learn(iter(requests)))

    return teach


@pytest.fixture
def found(cli, table):
    return lambda: {one["kind"]: one for one in cli("show", table, "--json").json["findings"]}


def follow(cli, finding, new=""):
    """Run the command that the fix names."""
    command = shlex.split(re.search(r"`qport (.*?)`", finding["fix"])[1])
    cli(*(new if word == "NEW" else word for word in command), input="y\n")


def towards_two(x, actions):
    return 1.0 * (actions == (x < 2))


def noise(x, actions):
    return np.random.default_rng(2).normal(size=len(x))


def test_it_says_when_it_cannot_judge_yet_and_when_all_is_well(teach, cli, table):
    for steps, words in [
        (900, "too little play to judge"),
        (4_000, "too early for some checks, which need 20,000 kept steps."),
        (STEPS, "The checks found nothing wrong."),
    ]:
        teach({"x": [-4, 2, 5]}, towards_two, steps)
        assert words in cli("show", table).output
        shown = cli("show", table, "--json").json
        assert shown["findings"] == [] and (shown["unjudged"] is None) == (steps == STEPS)


def test_bin_that_hides_the_best_action_is_named_with_an_edge(teach, found, cli, table):
    teach({"x": [-4, 8], "y": [0]}, towards_two)
    finding = found()["coarse-bins"]
    assert 'The bins of "x"' in finding["evidence"] and "[-4, 8)" in finding["evidence"]
    low, edge, high = map(float, re.search(r"--feature x=(\S+)`", finding["fix"])[1].split(","))
    assert (low, high) == (-4, 8) and edge == pytest.approx(2, abs=0.3)
    follow(cli, finding, new := f"{table}-finer")
    best = [one["best"] for one in cli("show", new, "--where", "y>0", "--json").json["listed"]]
    assert best == [["right"], ["right"], ["left"], ["left"]]


def test_feature_that_makes_no_difference_is_named(teach, found):
    teach({"x": 4, "hat": 3}, lambda x, actions: towards_two(x, actions) + 0.2 * noise(x, actions))
    [finding] = found().values()
    assert 'Feature "hat"' in finding["evidence"] and "--drop hat" in finding["fix"]


def test_changed_reward_is_dated_and_its_fix_undoes_it(teach, found, cli, table):
    teach({"x": 4}, towards_two, 4_000)
    teach({"x": 4}, lambda x, actions: 5 * towards_two(x, actions), 1_000, run=2)
    [finding] = found().values()
    assert finding["kind"] == "reward-changed" and "paid 1, and now pays 5" in finding["evidence"]
    assert re.search(r"since about step 4,0[01]\d", finding["evidence"])
    follow(cli, finding)
    assert found() == {} and cli("show", table, "--json").json["steps"] == 4_000


def test_fallen_score_names_a_checkpoint_from_its_best_days(teach, found, cli, table):
    for run, level in enumerate([0, 3, 3, 1], 1):
        teach({"x": 4}, lambda *step, level=level: level + noise(*step), 1_000, run=run)
        assert list(found()) == (["score-fell"] if run == 4 else [])
    follow(cli, found()["score-fell"])
    assert cli("show", table, "--json").json["recent_score"] == pytest.approx(3, abs=0.4)


def test_fallen_evaluation_is_named_though_the_training_is_steady(teach, record, found, table):
    for run, level in enumerate([5, 3], 1):
        teach({"cell": 9}, noise, 1_000, run=run)
        record(table, [level - 1, level + 1] * 15, run=10 + run, evaluate=True)
    evidence = found()["score-fell"]["evidence"]
    assert "evaluated score has fallen to 3 in the last 30 episodes, from 5" in evidence


def test_score_that_never_rose_is_named_if_no_action_is_better(teach, found):
    teach({"x": 4}, noise, learning_rate=0.01)
    assert "flat-score" in found()


def test_level_score_is_healthy_if_choices_matter_as_in_self_play(teach, found):
    teach({"x": 4}, lambda *step: towards_two(*step) + noise(*step))
    assert found() == {}


def test_rewards_that_drift_within_a_bin_are_no_change_of_the_game(teach, found):
    for run, spread in enumerate([9, 3], 1):
        teach({"x": [0]}, lambda x, _, spread=spread: -np.abs(x) % spread, 4_000, run=run)
    assert "reward-changed" not in found()


def test_values_far_from_the_returns_are_named(teach, found):
    teach({"x": 4}, lambda x, actions: 10 + towards_two(x, actions), learning_rate=0.00001)
    assert re.search(
        r"about 0\.3\d* went on to earn 1[01]", found()["values-miss-returns"]["evidence"]
    )
