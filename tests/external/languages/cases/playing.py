import math
import random

import pytest

import qport
from external.languages.cases.base import Cases
from external.languages.driver import CLOSE, WAIT, abandon, act, corridor, end, open_table, truncate
from qport_api.v1 import learner_pb2 as pb

LEFT, RIGHT = ["left"], ["right"]


class Playing(Cases):
    """What a client promises while the server is up."""

    def test_opening_creates_a_table_as_described_and_then_joins_it(self, client, server, table):
        features = {"lane": 5, "speed": [0.5, 2]}
        described = open_table(table, features, learner="q-learning", discount=0.5)
        assert client.run(described) == {"created": True, "transitions": 0}
        client.run(act({"lane": 4, "speed": 0.5}, legal=RIGHT), WAIT, end(10), CLOSE)

        assert client.run(open_table(table, features)) == {"created": False, "transitions": 1}
        settings = server.summary(table).settings
        assert (settings.algorithm, settings.discount) == (pb.ALGORITHM_Q_LEARNING, 0.5)
        assert server.values(table, [4, 1.9]) == [0, 1]
        assert server.values(table, [4, 0.4]) == [0, 0]

    def test_real_features_are_learned_by_a_network(self, client, server, table):
        features, seen = {"lane": 3, "speed": "real"}, {"lane": 2, "speed": -1234.5678}
        client.run(open_table(table, features, learner="network"), act(seen), WAIT, end(1), CLOSE)

        summary = server.summary(table)
        assert (summary.settings.algorithm, summary.transitions) == (pb.ALGORITHM_NETWORK, 1)
        assert [feature.real for feature in summary.features] == [False, True]

    def test_a_table_that_cannot_be_opened_says_why(self, client, server, table):
        server.open(table, discount=0.5)
        for opening, code, reason in [
            (open_table(table, {"cell": 3}), "FAILED_PRECONDITION", "REASON_TABLE_DIFFERS"),
            (open_table(table, discount=0.9), "FAILED_PRECONDITION", "REASON_SETTING_DIFFERS"),
            (open_table(table + "-other", evaluate=True), "NOT_FOUND", "REASON_NO_TABLE"),
        ]:
            failure = client.refusal(opening)
            assert (failure.code, failure.reason) == (code, reason)
            assert table in failure.message
        failure = client.refusal(open_table(table, learner="deep"))
        assert failure.code == "INVALID_ARGUMENT"
        assert "deep" in failure.message

    def test_each_ending_teaches_what_it_should(self, client, server, table):
        server.open(table, learning_rate=1, discount=0.5)
        server.update(table, 8, 0, 100)
        server.update(table, 8, 1, 10)
        client.run(open_table(table), *(act(n, legal=RIGHT, game=n) for n in range(5)), WAIT)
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

    def test_legal_actions_bind_only_the_game_that_gave_them(self, client, table):
        client.run(open_table(table, {}, ["a", "b", "ç"], seed=1))
        frame = [act("état", game=n, **({"legal": ["ç"]} if n % 2 else {})) for n in range(200)]
        actions = client.run(*frame, WAIT)["actions"]
        assert set(actions[1::2]) == {"ç"}
        assert set(actions[0::2]) == {"a", "b", "ç"}

    def test_figures_stay_with_the_episode_that_gave_them(self, client, server, table):
        client.run(open_table(table, label="dungeon"), *(act(0, game=n) for n in range(4)), WAIT)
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

    def test_a_game_may_die_and_respawn_in_the_same_frame(self, client, server, table):
        client.run(open_table(table), act(0), end(-1), act(1), end(2), end(7), CLOSE)
        [played] = server.runs(table)
        assert (list(played.scores), list(played.steps)) == ([-1, 2, 0], [1, 1, 0])

    def test_evaluation_follows_the_policy_and_learns_nothing(self, client, server, table):
        server.open(table, epsilon=1)
        server.update(table, 0, 1, 5)
        client.run(open_table(table, evaluate=True))
        reply = client.run(*(act(0, game=game) for game in range(50)), act(7, game=50), WAIT)
        client.run(end(-100), CLOSE)

        assert (reply["actions"][:50], reply["unseen"]) == (RIGHT * 50, 1)
        assert server.summary(table).transitions == 1
        assert server.runs(table)[-1].evaluation

    def test_a_bad_step_fails_alone_and_its_game_goes_on(self, client, server, table):
        client.run(open_table(table, {"cell": 9, "speed": [1]}))
        fine = {"cell": 0, "speed": 0}
        client.run(act(fine), act(fine, game=1), WAIT)
        mistakes = [
            (act(fine | {"cell": 9}, 50), "REASON_BAD_OBSERVATION", "from 0 to 8"),
            (act(fine | {"cell": 0.5}, 50), "REASON_BAD_OBSERVATION", "0.5"),
            (act({"cell": 0, "sped": 0}, 50), "REASON_BAD_OBSERVATION", "speed"),
            (act(fine, 50, legal=["jump"]), "REASON_BAD_ACTION", "jump"),
            (act(fine, 50, legal=[]), "REASON_NO_LEGAL_ACTION", "legal"),
            (act(fine, 1e101), "REASON_BAD_REWARD", "reward"),
        ]
        for mistake, reason, named in mistakes:
            failure = client.refusal(act(fine, 1, game=1), mistake, WAIT)
            assert (failure.code, failure.reason) == ("INVALID_ARGUMENT", reason)
            assert named in failure.message
        client.run(end(3), end(1, game=1), CLOSE)

        [played] = server.runs(table)
        assert (list(played.scores), list(played.steps)) == ([3, 7], [1, 7])
        assert "closed" in client.refusal(act(fine), WAIT).message

    @pytest.mark.parametrize(
        ("ending", "reason"),
        [
            (end(1e101), "REASON_BAD_REWARD"),
            (truncate(9), "REASON_BAD_OBSERVATION"),
            (end(figures={"damage": -1e101}), "REASON_BAD_FIGURE"),
            (end(figures={"": 1}), "REASON_BAD_FIGURE"),
        ],
    )
    def test_a_bad_ending_is_reported_by_closing_at_the_latest(
        self, client, server, table, ending, reason
    ):
        client.run(open_table(table), act(0), act(0, game=1), WAIT)
        assert client.refusal(end(2, game=1), ending, CLOSE).reason == reason
        [played] = server.runs(table)
        assert (list(played.scores), list(played.abandoned)) == ([2, 0], [False, True])

    def test_a_key_is_measured_in_bytes(self, client, table):
        client.run(open_table(table, {}))
        assert client.refusal(act(""), WAIT).reason == "REASON_BAD_OBSERVATION"
        assert client.refusal(act("é" * 513), WAIT).reason == "REASON_PAST_LIMIT"
        client.run(act("é" * 512), WAIT)

    def test_deleting_the_table_fails_every_later_call(self, client, table, cli):
        client.run(open_table(table), act(0), WAIT)
        cli("delete", table, "--yes")
        for frame in [(act(1), WAIT), (act(0, game=1), WAIT)]:
            assert client.refusal(*frame)[:2] == ("NOT_FOUND", "REASON_NO_TABLE")

    def test_a_client_that_the_table_has_forgotten_gets_a_new_id(self, client, server, table, cli):
        client.run(open_table(table))
        cli("delete", table, "--yes")
        server.open(table)
        client.run(corridor(games=3, steps=10), CLOSE)
        assert server.summary(table).transitions == 30

    @pytest.mark.parametrize("learner", ["q-learning", "double-q-learning"])
    def test_one_seeded_game_learns_exactly_as_it_does_in_python(
        self, client, server, table, learner
    ):
        options = {"features": {"cell": 9}, "actions": LEFT + RIGHT, "learner": learner, "seed": 7}
        client.run(open_table(table, **options))
        with qport.Agent(table + "-py", **options) as python:
            script = random.Random(0)
            for _ in range(150):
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
