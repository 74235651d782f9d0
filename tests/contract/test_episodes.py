import math

import numpy as np
import pytest

from qport_api.v1 import learner_pb2 as pb
from support.harness import eventually, refusal


def endings(run):
    columns = zip(run.terminated, run.abandoned, strict=True)
    return [
        "terminated" if won else "abandoned" if broke else "truncated" for won, broke in columns
    ]


def test_an_episode_keeps_its_score_steps_ending_figures_and_run(server, table):
    server.open(table)
    with server.play(table, run=pb.Run(id=7, game="arena")) as stream:
        stream.step(features=[0, 0, 0], rewards=[99, 99, 99])
        stream.step(features=[1, 1, 1], rewards=[1, 2, 3], terminated=[True, False, False])
        stream.step(
            features=[2, 2, 2],
            rewards=[99, 10, 99],
            truncated=[False, True, False],
            abandoned=[False, False, True],
            figures=[pb.Figure(name="damage", values=[math.nan, 40, math.nan])],
        )
    [run] = server.runs(table)
    assert (run.run.id, run.run.game, run.evaluation) == (7, "arena", False)
    assert endings(run) == ["terminated", "truncated", "abandoned", "abandoned"]
    assert (list(run.scores), list(run.steps)) == ([1, 12, 3, 0], [1, 2, 1, 0])
    [figure] = run.figures
    assert figure.name == "damage"
    np.testing.assert_array_equal(figure.values, [math.nan, 40, math.nan, math.nan])
    assert server.summary(table).episodes == 2


def test_an_ending_on_a_first_entry_makes_an_empty_episode(server, table):
    server.open(table)
    with server.play(table) as stream:
        stream.step(features=[0], rewards=[5], terminated=[True])
    [run] = server.runs(table)
    assert (list(run.scores), list(run.steps), server.summary(table).transitions) == ([0], [0], 0)


def test_updates_are_grouped_by_game_id_and_those_without_belong_to_no_episode(server, table):
    server.open(table)
    for game, reward, after in (1, 1, 0), (2, 10, 0), (0, 100, None), (1, 2, None), (2, 20, None):
        server.update(table, 0, 0, reward, after, game_id=game)
    [run] = server.runs(table)
    assert (list(run.scores), list(run.steps), list(run.transitions)) == ([3, 30], [2, 2], [4, 5])


def test_an_evaluation_is_kept_apart_and_counts_unseen_states(server, table):
    server.open(table)
    server.update(table, 0, 0, 1, 1)
    with server.play(table, evaluate=True) as stream:
        stream.send(features=[0, 1, 2])
        assert next(stream.replies).unseen == 2
        stream.step(features=[1, 1, 1], rewards=[1, 2, 3], terminated=[True] * 3)
    [run] = server.runs(table)
    assert (run.evaluation, list(run.scores), server.summary(table).episodes) == (
        True,
        [1, 2, 3],
        0,
    )


def test_a_client_that_dies_leaves_an_episode_that_is_neither_won_nor_lost(server, table):
    server.open(table)
    with server.play(table) as stream:
        stream.step(features=[0])
        stream.step(features=[1], rewards=[5])
        stream.replies.cancel()
    [run] = eventually(lambda: server.runs(table))
    assert (endings(run), server.summary(table).episodes) == (["abandoned"], 0)


@pytest.mark.parametrize("count", [999, 1_001, 2_000, 2_001, 2_512, 2_513, 30_000])
def test_a_long_run_keeps_its_first_and_last_thousand_whole_and_sums_the_rest(server, table, count):
    server.open(table)
    with server.play(table) as stream:
        for scores in np.array_split(np.arange(count), 7):
            games = {"features": [0] * len(scores), "game_ids": range(len(scores))}
            stream.step(**games)
            stream.step(**games, rewards=scores, terminated=[True] * len(scores))
    [run] = server.runs(table)
    assert len(run.scores) <= 2_512
    assert run.scores[:1000] == list(range(count))[:1000]
    assert run.scores[-1000:] == list(range(count))[-1000:]
    ends = np.cumsum(run.episodes)
    assert ends[-1] == count
    assert list(run.scores) == list((2 * ends - np.asarray(run.episodes) - 1) / 2)


def test_a_run_past_the_limit_on_figures_is_refused(server, table):
    server.open(table)
    for number in range(32):
        server.update(table, 0, 0, 1, game_id=1, figures=[pb.Figure(name=f"f{number}", values=[1])])
    extra = [pb.Figure(name="extra", values=[1])]
    code, message = refusal(server.update, table, 0, 0, 1, game_id=1, figures=extra)
    assert (code, server.summary(table).transitions) == ("RESOURCE_EXHAUSTED", 32)
    assert "33 figures" in message


def test_thousands_of_unfinished_games_leave_the_last_finished_episodes_whole(server, table):
    server.open(table)
    with server.play(table) as stream:
        stream.step(features=[0] * 3000, terminated=[True] * 3000)
        stream.step(features=[0] * 3000)
    [run] = server.runs(table)
    assert run.terminated[-1000:] == [1] * 900 + [0] * 100
    assert sum(run.abandoned) == 3000
