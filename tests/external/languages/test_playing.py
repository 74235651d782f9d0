"""What each client promises while the server is up."""

import math
import random

import pytest

import qport
from external.languages.driver import CLOSE, WAIT, abandon, act, corridor, end, open_table, truncate
from qport_api.v1 import learner_pb2 as pb

LEFT, RIGHT = ["left"], ["right"]


def test_opening_creates_a_table_as_described_and_then_joins_it(client, server, table):
    features = {"lane": 5, "speed": [0.5, 2]}
    described = open_table(table, features, learner="q-learning", discount=0.5)
    assert client.run(described) == {"created": True, "transitions": 0}
    client.run(act({"lane": 4, "speed": 0.5}, legal=RIGHT), WAIT, end(10), CLOSE)

    assert client.run(open_table(table, features)) == {"created": False, "transitions": 1}
    settings = server.summary(table).settings
    assert (settings.algorithm, settings.discount) == (pb.ALGORITHM_Q_LEARNING, 0.5)
    assert server.values(table, [4, 1.9]) == [0, 1]
    assert server.values(table, [4, 0.4]) == [0, 0]


def test_a_table_that_cannot_be_opened_says_why(client, server, table):
    server.open(table)
    assert client.refusal(open_table(table, {"cell": 3}))[0] == "FAILED_PRECONDITION"
    assert client.refusal(open_table(table + "-other", evaluate=True))[0] == "NOT_FOUND"
    code, message = client.refusal(open_table(table, learner="deep"))
    assert code == "INVALID_ARGUMENT"
    assert 'learner "deep" is not one of q-learning, planner' in message


def test_each_ending_teaches_what_it_should(client, server, table):
    server.open(table, learning_rate=1, discount=0.5)
    server.update(table, 8, 0, 100)
    server.update(table, 8, 1, 10)
    client.run(open_table(table), *(act(game, legal=RIGHT, game=game) for game in range(5)), WAIT)
    client.run(
        end(1, game=0),
        truncate(8, 1, game=1),
        truncate(8, 1, legal=RIGHT, game=2),
        abandon(game=3),
        abandon(game=99),
        CLOSE,
    )

    assert [server.values(table, cell)[1] for cell in range(5)] == [1, 51, 6, 0, 0]
    played = server.runs(table)[-1]
    assert list(played.terminated) == [1, 0, 0, 0, 0]
    assert list(played.abandoned) == [0, 0, 0, 1, 1]


def test_legal_actions_bind_only_the_game_that_gave_them(client, table):
    client.run(open_table(table, {}, ["a", "b", "ç"], seed=1))
    frame = [
        act("état", game=game, **({"legal": ["ç"]} if game % 2 else {})) for game in range(200)
    ]
    actions = client.run(*frame, WAIT)["actions"]
    assert set(actions[1::2]) == {"ç"}
    assert set(actions[0::2]) == {"a", "b", "ç"}


def test_figures_stay_with_the_episode_that_gave_them(client, server, table):
    client.run(open_table(table, label="dungeon"), *(act(0, game=game) for game in range(4)), WAIT)
    client.run(
        end(game=0, figures={"damage": 3, "gold": 1}),
        act(1, game=3),
        truncate(1, game=1, figures={"gold": 2, "damage": 4}),
        end(game=2),
        end(game=3, figures={"gold": 5}),
        CLOSE,
    )

    [played] = server.runs(table)
    assert played.run.game == "dungeon"
    figures = {figure.name: list(figure.values) for figure in played.figures}
    assert figures["damage"] == pytest.approx([3, 4, math.nan, math.nan], nan_ok=True)
    assert figures["gold"] == pytest.approx([1, 2, math.nan, 5], nan_ok=True)


def test_a_game_may_die_while_it_waits_and_respawn_in_the_same_frame(client, server, table):
    client.run(open_table(table), act(0), end(-1), act(1), end(2), end(7), CLOSE)
    [played] = server.runs(table)
    assert (list(played.scores), list(played.steps)) == ([-1, 2, 0], [1, 1, 0])


def test_evaluation_follows_the_policy_and_learns_nothing(client, server, table):
    server.open(table, epsilon=1)
    server.update(table, 0, 1, 5)
    client.run(open_table(table, evaluate=True))
    reply = client.run(*(act(0, game=game) for game in range(50)), act(7, game=50), WAIT)
    client.run(end(-100), CLOSE)

    assert (reply["actions"][:50], reply["unseen"]) == (RIGHT * 50, 1)
    assert server.summary(table).transitions == 1
    assert server.runs(table)[-1].evaluation


def test_a_mistake_is_named_at_once_and_costs_no_other_game(client, server, table):
    client.run(open_table(table, {"cell": 9, "speed": [1]}))
    fine = {"cell": 0, "speed": 0}
    client.run(act(fine), WAIT)
    for mistake, words in [
        (act(fine | {"cell": 9}), 'feature "cell" must be a whole number from 0 to 8, not 9'),
        (act(fine | {"cell": -1}), "not -1"),
        (truncate(fine | {"cell": 0.5}), "not 0.5"),
        (act({"cell": 0, "sped": 0}), 'feature "speed"'),
        (act(fine, legal=["jump"]), 'action "jump" is not one of left, right'),
        (act(fine, legal=[]), "no action is legal"),
        (act(fine, 1e101), "a reward must be a number from -1e100 to 1e100"),
        (end(figures={"damage": -1e101}), 'figure "damage" must be a number'),
    ]:
        code, message = client.refusal(mistake)
        assert code == "INVALID_ARGUMENT"
        assert words in message
    client.run(end(3), CLOSE)

    assert list(server.runs(table)[0].scores) == [3]
    assert "closed" in client.refusal(act(fine))[1]


@pytest.mark.parametrize("language", ["typescript"])
def test_plain_javascript_cannot_lose_a_reward_or_a_setting_to_a_slip(client, table):
    assert 'option "epsilon" is not one of' in client.refusal(open_table(table, epsilon=1))[1]
    client.run(open_table(table))
    assert 'option "rewrad" is not one of reward' in client.refusal(act(0, rewrad=1))[1]
    assert "such as { reward }, not 5" in client.refusal(act(0, step=5))[1]


def test_a_key_is_measured_in_bytes(client, table):
    client.run(open_table(table, {}))
    for key in ["", "é" * 513]:
        assert "a key of 1 to 1,024 bytes" in client.refusal(act(key))[1]
    client.run(act("é" * 512), WAIT)


def test_games_that_never_end_are_bounded(client, server, table):
    client.run(open_table(table), *(act(0, game=game) for game in range(65_536)), WAIT)
    code, message = client.refusal(act(0, game=65_536))
    assert code == "RESOURCE_EXHAUSTED"
    assert "End or abandon" in message
    client.run(end(game=0), act(0, game=65_536), WAIT)


def test_deleting_the_table_fails_every_later_call(client, table, cli):
    client.run(open_table(table), act(0), WAIT)
    cli("delete", table, "--yes")
    assert client.refusal(act(1), WAIT)[0] == "NOT_FOUND"
    assert client.refusal(act(0, game=1))[0] == "NOT_FOUND"
    assert client.refusal(CLOSE)[0] == "NOT_FOUND"


def test_a_client_that_the_table_has_forgotten_gets_a_new_id(client, server, table, cli):
    client.run(open_table(table))
    cli("delete", table, "--yes")
    server.open(table)
    client.run(corridor(games=3, steps=10), CLOSE)
    assert server.summary(table).transitions == 30


def test_one_seeded_game_learns_exactly_as_it_does_in_python(client, server, table):
    client.run(open_table(table, seed=7))
    with qport.Agent(table + "-py", features={"cell": 9}, actions=LEFT + RIGHT, seed=7) as python:
        script = random.Random(0)
        for _ in range(300):
            cell, reward = script.randrange(9), script.uniform(-1, 1)
            legal = script.choice([LEFT, LEFT + RIGHT, LEFT + RIGHT])
            if (luck := script.random()) < 0.1:
                python.end(reward)
                client.run(end(reward))
            elif luck < 0.2:
                python.truncate([cell], reward, legal=legal)
                client.run(truncate(cell, reward, legal=legal))
            else:
                actions = client.run(act(cell, reward, legal=legal), WAIT)["actions"]
                assert actions == [python.act([cell], reward, legal=legal)]
    client.run(CLOSE)

    for cell in range(9):
        assert server.values(table, cell) == server.values(table + "-py", cell) != [0, 0]
