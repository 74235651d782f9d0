"""A broken Play stream that is resumed leaves the table as an unbroken one does."""

import numpy as np
import pytest

from qport_api.v1 import checkpoints_pb2
from qport_api.v1 import learner_pb2 as pb
from support.harness import eventually, open_request, refusal
from support.web import through


def register(server, table, **settings):
    request = open_request(table, {"cell": 9}, ["left", "right"], seed=1, **settings)
    request.register_client = True
    client = server.learner.OpenTable(request).client_id
    return lambda sequence: pb.Stamp(client_id=client, sequence=sequence)


def standing(cells, actions, score=0, steps=0):
    return pb.RunningGames(
        game_ids=range(len(cells)),
        observations=pb.Observations(features=cells),
        actions=actions,
        scores=[score] * len(cells),
        steps=[steps] * len(cells),
    )


def tally(server, table):
    runs = server.runs(table)
    return sum(sum(run.terminated) for run in runs), sum(sum(run.abandoned) for run in runs)


@pytest.mark.parametrize("games", [1, 500])
@pytest.mark.parametrize("meanwhile", [0, 1_500, 5_000])
def test_a_resumed_episode_is_counted_once(server, table, games, meanwhile):
    stamp = register(server, table)
    with server.play(table) as others:
        ended = {"features": [0] * meanwhile, "terminated": [True] * meanwhile}
        others.step(**ended)
        with server.play(table) as broken:
            actions = broken.step(features=[0] * games, stamp=stamp(1))
            broken.replies.cancel()
        eventually(lambda: tally(server, table) == (meanwhile, games))
        others.step(**ended)
    with server.play(table, resume=standing([0] * games, actions)) as resumed:
        resumed.step(
            features=[1] * games, rewards=[3] * games, terminated=[True] * games, stamp=stamp(2)
        )
    [run] = server.runs(table)
    assert tally(server, table) == (2 * meanwhile + games, 0)
    assert sum(run.episodes) == 2 * meanwhile + games
    assert np.dot(run.episodes, run.scores) == 3 * games
    assert set(run.transitions) <= {0, games}


def test_a_stream_that_is_seen_to_break_only_after_its_successor_began_abandons_nothing(
    server, table
):
    stamp = register(server, table)
    with server.play(table) as stale:
        actions = stale.step(features=[0], stamp=stamp(1))
        with server.play(table, resume=standing([0], actions)) as resumed:
            resumed.step(features=[1], terminated=[True], stamp=stamp(2))
    assert tally(server, table) == (1, 0)


def test_a_new_stream_that_resumes_nothing_leaves_the_old_episode_abandoned(server, table):
    stamp = register(server, table)
    for sequence in 1, 2:
        with server.play(table) as stream:
            stream.step(features=[0], stamp=stamp(sequence))
    assert tally(server, table) == (0, 2)


@pytest.mark.parametrize("door", ["grpc"])
def test_a_superseded_stream_stays_so_after_a_rollback(server, cli, table):
    stamp = register(server, table)
    cli("checkpoint", table, "--name", "start")
    with server.play(table) as stale:
        actions = stale.step(features=[0], stamp=stamp(1))
        with server.play(table, resume=standing([0], actions)) as resumed:
            resumed.step(features=[1], stamp=stamp(2))
            cli("rollback", table, "start", "--yes")
            stale.close()
            resumed.step(features=[2], terminated=[True], stamp=stamp(3))
    assert tally(server, table) == (1, 0)


@pytest.mark.parametrize("door", ["grpc"])
def test_a_history_that_is_mostly_retracted_can_be_copied(server, cli, table):
    stamp, games = register(server, table), [0] * 200
    for turn in range(30):
        with server.play(table, resume=standing(games, games) if turn else None) as stream:
            stream.step(
                features=games, terminated=[True] * 5 + [False] * 195, stamp=stamp(turn + 1)
            )
    cli("copy", table, f"{table}.2")
    assert tally(server, table) == (150, 195)
    assert server.runs(f"{table}.2") == server.runs(table)


@pytest.mark.parametrize("door", ["grpc"])
def test_kept_steps_do_not_join_an_abandoned_episode_to_the_next(server, table):
    stamp = register(server, table)
    for first in 1, 3:
        with server.play(table) as stream:
            for sequence in first, first + 1:
                stream.step(features=[sequence], stamp=stamp(sequence))
    [kept] = server.checkpoints.ReadSteps(checkpoints_pb2.ReadStepsRequest(table=table))
    assert len(set(kept.steps.game_ids)) == 2


def test_a_refused_request_that_carries_resume_changes_nothing(server, table):
    server.open(table)
    with server.play(table, resume=standing([3, 4], [0, 1])) as stream:
        assert refusal(stream.step, features=[0, 9])[0] == "INVALID_ARGUMENT"
    assert (server.summary(table).states, server.runs(table)) == (0, [])


def test_traces_outlast_a_kill_in_mid_episode(start_server):
    server, learners = start_server(), [pb.ALGORITHM_EXPECTED_SARSA, pb.ALGORITHM_POLICY_GRADIENT]
    tables = {f"{kind}-{learner}": learner for learner in learners for kind in ("whole", "killed")}
    resumes, stamps = {}, {}

    def step(stream, table, cell):
        fields = {"rewards": [cell], "terminated": [cell == 6], "stamp": stamps[table](cell + 1)}
        return stream.step(features=[cell], **fields)

    for table, learner in tables.items():
        stamps[table] = register(server, table, algorithm=learner)
        stream = server.play(table, seed=1)
        chosen = [step(stream, table, cell) for cell in range(7 if "whole" in table else 5)]
        # The last reply is lost, so its request is sent again.
        resumes[table] = standing([3], chosen[3], score=6, steps=3), stream
    server.crash_and_restart()
    for learner in learners:
        killed, whole = f"killed-{learner}", f"whole-{learner}"
        with through("binary", server).play(killed, seed=1, resume=resumes[killed][0]) as stream:
            for cell in 4, 5, 6:
                step(stream, killed, cell)
        assert any(server.values(whole, 0))
        assert [server.values(killed, c) for c in range(7)] == [
            server.values(whole, c) for c in range(7)
        ]
        assert server.runs(killed) == server.runs(whole)
    for _, stream in resumes.values():
        stream.close()
