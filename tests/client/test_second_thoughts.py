"""Checkpoints and rollback, as the command line and games meet them."""

import json

import numpy as np
import pytest

import qport
from qport.players.local.vector_replica import VectorReplica
from qport_api.features import StateSpace
from qport_api.settings import ALGORITHMS
from qport_api.v1 import learner_pb2 as pb
from support.harness import eventually, open_request, refusal

DOORS = {"features": {"room": 3}, "actions": ["left", "right"]}
# A table that believes its last reward, and never explores.
CREDULOUS = {**DOORS, "learning_rate": 1, "epsilon": 0}


def play(table, paying, episodes=40, rooms=(0,), **options):
    """Play episodes of one step, in which one door pays 1. Return how often it was taken."""
    taken = 0
    with qport.Agent(table, **DOORS, seed=1, **options) as agent:
        for episode in range(episodes):
            reward = agent.act([rooms[episode % len(rooms)]]) == paying
            agent.end(float(reward))
            taken += reward
    return taken


def prefer(server, table, action, room=0):
    server.update(table, room, action, 1)
    server.update(table, room, 1 - action, 0)


def values(server, table):
    return [server.values(table, room) for room in range(3)]


@pytest.mark.parametrize("learner", ALGORITHMS)
def test_every_learner_is_rolled_back_exactly_and_forward_again(server, table, cli, learner):
    play(table, "left", learner=learner)
    good, summary = values(server, table), server.summary(table)
    assert "checkpoint 1" in cli("checkpoint", table, "--name", "Good").output
    play(table, "right", rooms=(0, 1))
    bad = values(server, table)
    assert bad != good
    with qport.Agent(table, **DOORS, evaluate=True, checkpoint="good") as agent:
        assert (list(agent.values([0]).values()), agent.transitions) == (good[0], 40)

    cli("rollback", table, "good", input="n\n", fails=True)
    assert values(server, table) == bad
    assert "from 80 steps to checkpoint 1" in cli("rollback", table, "good", input="y\n").output
    assert (values(server, table), server.summary(table)) == (good, summary)
    cli("rollback", table, "undo", "--yes")
    assert (values(server, table), server.summary(table).kept_steps) == (bad, 80)

    # The same play teaches it the same again, so nothing of the steps between is left in it.
    cli("rollback", table, "1", "--yes")
    play(table, "right", rooms=(0, 1))
    assert values(server, table) == bad


def test_a_new_run_leaves_a_checkpoint_of_the_table_before_it(server, table, cli):
    for _ in range(3):
        play(table, "left", episodes=5)
    listed = cli("checkpoints", table, "--json").json["checkpoints"]
    assert [(one["kind"], one["steps"]) for one in listed] == [
        ("before run", 5),
        ("before run", 10),
    ]


@pytest.mark.parametrize("local", [False, True])
def test_the_best_evaluated_one_is_kept_and_can_be_played_and_shipped(
    server, table, cli, tmp_path, monkeypatch, local
):
    server.open(table, **CREDULOUS)
    prefer(server, table, 0)
    assert play(table, "left", evaluate=True, local=local) == 40
    prefer(server, table, 1)
    cli("checkpoint", table, "--name", "worse")
    assert play(table, "left", evaluate=True, local=local) == 0
    assert play(table, "left", evaluate=True, local=local, checkpoint="best") == 40

    report = cli("checkpoints", table, "--json").json
    scores = [one["evaluations"][report["game"]] for one in report["checkpoints"]]
    assert scores == [{"episodes": 80, "mean_score": 1}, {"episodes": 40, "mean_score": 0}]
    assert report["best"] == 1
    assert "1 in 80" in cli("checkpoints", table).output
    monkeypatch.chdir(tmp_path)
    for name, action in ("best", "left"), ("worse", "right"):
        cli("export", table, "--checkpoint", name, "--policy")
        assert qport.Policy(f"{table}.{name}.policy.json").act([0]) == action


def test_an_evaluation_during_training_scores_no_checkpoint(server, table, cli):
    server.open(table, **CREDULOUS)
    prefer(server, table, 0)
    cli("checkpoint", table)
    with qport.Agent(table, **DOORS, evaluate=True) as agent:
        agent.act([0])
        prefer(server, table, 1)
        agent.end(5)
    assert cli("checkpoints", table, "--json").json["best"] is None


def test_two_games_that_evaluate_in_one_run_at_once_score_no_checkpoint(server, table, cli):
    server.open(table, **CREDULOUS)
    streams = [server.play(table, evaluate=True, run=pb.Run(game=game)) for game in "ab"]
    for reward, stream in enumerate(streams):
        stream.step(features=[0])
        stream.step(features=[0], rewards=[reward], terminated=[True])
    for stream in streams:
        stream.close()
    assert cli("checkpoints", table, "--json").json["best"] is None


def test_a_games_command_evaluates_a_checkpoint(server, table, cli):
    cli("corridor", "--table", table, "--episodes", 1, "--seed", 1)
    cli("checkpoint", table, "--name", "early")
    cli("corridor", "--table", table, "--episodes", 30, "--seed", 1)
    evaluating = (
        "corridor",
        "--table",
        table,
        "--evaluate",
        "--max-steps",
        9,
        "--episodes",
        10,
        "--seed",
        1,
        "--json",
    )
    late = cli(*evaluating).json
    assert cli(*evaluating, "--checkpoint", "early").json["mean_score"] < late["mean_score"]
    assert (
        "only be evaluated"
        in cli("corridor", "--table", table, "--checkpoint", 1, fails=True).output
    )


@pytest.mark.parametrize("local", [False, True])
def test_a_connected_game_carries_on_from_the_restored_policy(server, table, cli, local):
    def walk(room):
        """Take a step that teaches nothing new."""
        action = agent.act([room])
        agent.end(agent.values([room])[action])
        return action

    server.open(table, **CREDULOUS)
    prefer(server, table, 0)
    cli("checkpoint", table, "--name", "left")
    prefer(server, table, 1)
    prefer(server, table, 1, room=1)
    with qport.Agent(table, **DOORS, local=local, seed=1, patience=0) as agent:
        assert [walk(0), walk(1)] == ["right", "right"]
        agent.act([2], game="unfinished")
        # A local game's steps that arrived after the rollback would be learned as new ones.
        eventually(lambda: server.summary(table).transitions == 8)
        cli("rollback", table, "left", "--yes")
        eventually(lambda: walk(0) == "left")
        # The checkpoint never met this room, so either door will do again.
        assert {walk(1) for _ in range(30)} == {"left", "right"}
        agent.end(7, game="unfinished")
    assert sorted(server.values(table, 2)) == [0, 7]


def test_a_vector_of_local_games_forgets_the_states_of_an_earlier_generation():
    replica = VectorReplica(StateSpace([pb.Feature(name="room", count=3)]), 2)
    replica.apply(pb.PolicyChanges(bins=[0, 1], values=[0, 1, 0, 1], visits=[1] * 4))
    replica.apply(pb.PolicyChanges(bins=[0], values=[1, 0], visits=[1] * 2, generation=5))
    rows = replica.rows_of(np.array([[0], [1]] * 30))
    actions = replica.choose(rows, None, np.random.default_rng(1))
    assert (set(actions[::2]), set(actions[1::2])) == ({0}, {0, 1})


def test_a_resend_from_after_the_checkpoint_is_not_learned_again(server, table, cli):
    request = open_request(table, **CREDULOUS)
    request.register_client = True
    server.learner.OpenTable(request)
    cli("checkpoint", table, "--name", "blank")
    stamp = pb.Stamp(client_id=server.learner.OpenTable(request).client_id, sequence=1)
    server.update(table, 0, 0, 5, stamp=stamp)
    cli("rollback", table, "blank", "--yes")
    assert server.update(table, 0, 0, 5, stamp=stamp).resent
    assert server.values(table, 0) == [0, 0]


def test_wrong_names_are_refused_with_the_way_out(server, table, cli):
    server.open(table)
    assert "none yet" in cli("checkpoints", table).output
    cli("checkpoint", table, "--name", "easy")
    for arguments, words in [
        (["checkpoint", table, "--name", "EASY"], "--delete"),
        (["checkpoint", table, "--name", "best"], "cannot be named"),
        (["checkpoint", table, "--name", "12"], "cannot be named"),
        (["checkpoint", table, "--name", "../x"], "cannot be named"),
        (["rollback", table, "hard", "--yes"], 'It has "easy"'),
        (["rollback", table, "best", "--yes"], "Evaluate it"),
        (["rollback", table, "undo", "--yes"], "not been rolled back"),
        (["export", table, "--checkpoint", "7"], "no checkpoint"),
    ]:
        assert words in cli(*arguments, fails=True).output
    assert (
        refusal(server.play(table, checkpoint="easy").step, features=[0])[0] == "INVALID_ARGUMENT"
    )
    cli("checkpoint", table, "--delete", "easy")
    assert json.loads(cli("checkpoints", table, "--json").output)["checkpoints"] == []
