"""A change of mind keeps the play: `qport relearn`, and `qport export --steps`."""

import csv
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import qport
from qport_api.settings import ALGORITHMS
from qport_api.v1 import learner_pb2 as pb
from qport_api.v1 import tables_pb2
from support.harness import refusal
from support.network import lesson
from support.playing import FEATURES, play

SIDES = {"x": [0.0], "noise": 3}


def teach_sides(server, table, steps=600, **settings):
    """The right action pays 1 where x is above 5, and the left one below. The bins cut at 0."""
    random = np.random.default_rng(1)
    seen = np.column_stack([random.uniform(0, 10, steps), random.integers(3, size=steps)])
    actions = random.integers(2, size=steps)
    server.open(table, SIDES, **settings)
    request = lesson(seen, actions, 1.0 * (actions == (seen[:, 0] > 5)), table=table)
    list(server.learner.Learn(iter([request])))


def best(server, table, *seen):
    return server.select(table, list(seen)).action.name


@pytest.mark.parametrize("learner", ALGORITHMS)
def test_every_learner_learns_from_kept_steps_what_the_old_bins_hid(cli, server, table, learner):
    teach_sides(server, table, discount=0.5)
    flags = "--feature", "x=5.0", "--drop", "noise", "--learner", learner
    output = cli("relearn", table, new := f"{table}.new", *flags).stdout
    assert "all the 600 steps" in output
    assert "feature x: 0.0 -> 5.0" in output
    assert "feature noise: 3 -> dropped" in output
    for x, action in (1, 0), (9, 1):
        assert np.argmax(server.values(new, x)) == action
    made = server.summary(new)
    assert (made.transitions, made.kept_steps, made.settings.discount) == (600, 600, 0.5)
    assert server.summary(table).states == 3


def test_no_bins_makes_a_network_and_its_steps_teach_a_table_in_turn(cli, server, table):
    teach_sides(server, table)
    assert "q-learning -> network" in cli("relearn", table, f"{table}.2", "--no-bins").stdout
    assert [best(server, f"{table}.2", x, 0) for x in (2, 8)] == ["left", "right"]
    flags = "--feature", "x=5.0", "--learner", "planner"
    cli("relearn", f"{table}.2", f"{table}.3", *flags)
    assert server.values(f"{table}.3", [8, 0]) == pytest.approx([0, 1], abs=0.05)


@pytest.mark.parametrize("learner", ["q-learning", "double-q-learning", "expected-sarsa"])
def test_further_passes_carry_a_reward_back_and_count_no_step_twice(cli, server, table, learner):
    server.open(table, actions=["go"], discount=0.9, algorithm=ALGORITHMS[learner])
    for _ in range(8):
        for cell in range(5):
            server.update(table, cell, 0, cell == 4, cell + 1 if cell < 4 else None, game_id=1)
    assert server.values(table, 0)[0] < 0.1
    cli("relearn", table, new := f"{table}.new")
    assert server.values(new, 0) == pytest.approx([0.9**4], abs=0.01)
    states = server.tables.ListStates(tables_pb2.ListStatesRequest(table=new, limit=9))
    assert list(states.visits) == [8] * 5


def test_a_new_action_is_assumed_to_have_been_illegal(cli, server, table):
    server.open(table, actions=["pay"], discount=1)
    server.update(table, 0, 0, -1, 1)
    server.update(table, 1, 0, -2)
    cli("relearn", table, new := f"{table}.new", "--actions", "wait, pay")
    assert server.values(new, 0) == pytest.approx([0, -3], abs=0.01)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--feature", "y=float"], "never held a feature 'y'"),
        (["--drop", "x", "--drop", "noise"], "Keep at least one"),
        (["--feature", "noise=2"], 'In a kept step: Feature "noise" is 2'),
        (["--actions", "left"], 'some took the action "right"'),
        (["--no-bins", "--learner", "planner"], '"x" is real'),
    ],
)
def test_a_change_that_the_steps_cannot_teach_makes_no_table(cli, server, table, flags, words):
    teach_sides(server, table, steps=50)
    assert words in cli("relearn", table, f"{table}.new", *flags, fails=True).stderr
    assert refusal(server.summary, f"{table}.new")[0] == "NOT_FOUND"


def test_a_table_without_steps_and_a_taken_name_are_refused(cli, server, table):
    server.open(table)
    assert "has kept no steps" in cli("relearn", table, f"{table}.new", fails=True).stderr
    assert "exists" in cli("relearn", table, table, fails=True).stderr


def test_a_copy_has_the_steps_too(cli, server, table):
    teach_sides(server, table, steps=50)
    cli("copy", table, f"{table}.copy")
    assert server.summary(f"{table}.copy").kept_steps == 50


@pytest.mark.parametrize(
    "change",
    [
        {"features": {"x": [-1.5, 5], "noise": 3}},
        {"features": {"x": [5]}},
        {"features": {"noise": 4, "x": float}, "discount": 0.5},
        {"actions": ["right", "it's $HOME; `ls`", "left"]},
        {"actions": ["left", "right", "up, then down"]},
        {"learner": "expected-sarsa", "epsilon": qport.Schedule(1, 0.1, 99)},
        {"epsilon": 0.25},
    ],
)
def test_a_changed_game_is_given_the_command_that_keeps_its_play(cli, server, table, change):
    teach_sides(server, table, steps=50)
    server.open(f"{table}-2")
    game = {"features": SIDES, "actions": ["left", "right"]} | change
    with pytest.raises(qport.QportError, match="In Python") as refused:
        qport.Agent(table, **game)
    command, new = re.search(r'`qport (.*)`, and use table "(.*?)"', str(refused.value)).groups()
    cli(*shlex.split(command))
    qport.Agent(new, **game).close()
    assert (new, server.summary(new).transitions) == (f"{table}-3", 50)


def test_a_game_with_a_new_feature_is_told_why_its_play_cannot_be_kept(server, table):
    teach_sides(server, table, steps=50)
    assert 'never held a feature "y"' in refusal(server.open, table, SIDES | {"y": 2})[1]


@pytest.mark.parametrize("features", [FEATURES, {}])
def test_exported_steps_teach_the_same_table_again(cli, export, table, features):
    play(table, features)
    cli("export", table, "--steps")
    cli("learn", f"{table}.steps.csv", "--table", f"{table}.new", "--like", table)
    old, new = (
        {str(one["state"]): one for one in export(name)["states"] if any(one["visits"])}
        for name in (table, f"{table}.new")
    )
    assert len(old) > 3
    assert new == old


def test_a_reward_is_changed_in_a_script_and_learned_again(cli, server, table):
    server.open(table, learning_rate=1, discount=1)
    server.update(table, 5, 0, 0, 6, game_id=1)
    server.update(table, 1, 1, 7, 2, game_id=1, truncated=True)
    server.update(table, 0, 1, 1, pb.Observation(features=[1], legal_actions=[0]))
    assert "3 steps" in cli("export", table, "--steps", "-o", "steps.csv").stderr
    rows = list(csv.DictReader(Path("steps.csv").read_text().splitlines()))
    assert [(row["cell"], row["next_legal"]) for row in rows] == [
        ("5", ""),
        ("1", ""),
        ("0", "left"),
    ]
    with Path("changed.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"reward": -float(row["reward"])} for row in rows)
    cli("learn", "changed.csv", "--table", new := f"{table}.new", "--like", table)
    assert (server.values(new, 1), server.values(new, 0)) == ([0, -7], [0, -1])
