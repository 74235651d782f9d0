import json
import random

import pytest

import qport
from external.languages.cases.base import Cases
from external.languages.driver import choose, load
from qport_api.v1.learner_pb2 import Observation
from support.playing import ACTIONS, FEATURES, MASKS, observations, play

DRAWS = 200

HEAD = """{"format": "qport-policy", "table": "t", "actions": ["a", "b"], "softmax": false,
"features": [{"name": "x", "bins": {"edges": [0.5]}}, {"name": "c", "count": 2}], """
TABLE = HEAD + '"version": 1, "states": [{"state": [1, 1], "values": [3, 4]}]}'
NETWORK = (
    HEAD
    + """"version": 2, "network": {"support": [-1, 1], "unit": 1,
"inputs": [{"feature": 0, "offset": 0, "scale": 1}, {"feature": 1, "equals": 1}],
"layers": [{"weights": [[7, 2], [3, 4]], "biases": [0, 0]},
{"weights": [[1, 0, 0, 2, 0, 0], [1, 0, 0, 2, 0, 0]], "biases": [0, 0, 0, 0, 0, 0]}]}}"""
)
# Each is a file, a piece of it, and what may take that piece's place.
DAMAGE = [
    (TABLE, '["a", "b"]', ["[]", "null", '["a", null]']),
    (TABLE, "false", ['"false"']),
    (TABLE, '{"name": "c", "count": 2}', ['"c"', "null"]),
    (TABLE, "[0.5]", ["[null]"]),
    (TABLE, '"version": 1', ['"version": 2']),
    (TABLE, '"states"', ['"other"']),
    (TABLE, "[1, 1]", ["[1]", '"key"']),
    (TABLE, "[3, 4]", ["[3]", "[3, null]", "[3, 1e999]", "null"]),
    (NETWORK, '["a", "b"]', ['["a"]', '["a", "b", "c"]']),
    (NETWORK, '"feature": 0', ['"feature": 2', '"feature": 0, "minus": 2', '"other": 0']),
    (NETWORK, '"scale": 1', ['"other": 1', '"scale": null']),
    (NETWORK, '{"feature": 1, "equals": 1}', ["null"]),
    (NETWORK, '"layers"', ['"other"']),
    (NETWORK, "[7, 2], ", ["", "null, ", "[7], ", "[null, 2], ", '["x", 2], ', "[1e39, 2], "]),
    (NETWORK, "[-1, 1]", ["[]", "null"]),
    (NETWORK, '"unit": 1', ['"other": 1', '"unit": 0', '"unit": null', '"unit": 1e99999999999']),
]


class Policies(Cases):
    """For a client that plays an exported policy."""

    @pytest.fixture
    def player(self, connect):
        """A client with no server: nothing listens on port 0."""
        return connect("127.0.0.1:0")

    @pytest.fixture
    def export(self, cli, server, table, tmp_path):
        def exported(*flags):
            cli("export", table, *flags, "--output", tmp_path / "export.json", "--overwrite")
            return (tmp_path / "export.json").read_text("utf-8")

        return exported

    @pytest.mark.parametrize(
        ("features", "learner"),
        [(FEATURES, "q-learning"), ({}, "q-learning"), (FEATURES, "policy-gradient")],
    )
    def test_a_table_plays_as_the_server_does(
        self, player, export, server, table, features, learner
    ):
        play(table, features, learner=learner)
        policy = export("--policy")
        player.run(load(policy))
        for sample in json.loads(policy)["samples"]:
            check(player, sample["observation"], sample["legal"], sample["probabilities"])

        player.run(load(export()))
        for seen in observations(features):
            for legal in MASKS:
                check(player, seen, legal, server_policy(server, table, seen, legal))

    def test_a_network_passes_its_samples(self, player, export, table):
        features = {"lane": 3, "speed": [0], "x": float, "y": float}
        chance = random.Random(1)
        with qport.Agent(table, features=features, actions=ACTIONS, seed=1) as agent:
            for _ in range(200):
                lane, speed = chance.randrange(3), chance.uniform(-1, 1)
                x, y = chance.uniform(0, 800), chance.uniform(0, 600)
                action = agent.act([lane, speed, x, y])
                agent.end(float(action == ACTIONS[lane]) + speed * (x - y) / 800)
        policy = json.loads(text := export("--policy"))
        assert {"equals", "minus"} <= set().union(*policy["network"]["inputs"])
        assert any(sample["values"][0] for sample in policy["samples"])

        player.run(load(export()), load(text))
        for sample in policy["samples"]:
            answer = check(player, sample["observation"], sample["legal"], sample["probabilities"])
            assert answer["values"] == pytest.approx(sample["values"], abs=policy["tolerance"])

    def test_a_policy_refuses_what_the_server_would(self, player, export, table):
        play(table)
        player.run(load(export("--policy")))
        fine = {"lane": 0, "speed": 0}
        for question, named in [
            (choose(fine, legal=["left", "rihgt"]), "rihgt"),
            (choose(fine, legal=[]), "legal"),
            (choose(fine | {"lane": 3}), "lane"),
            (choose(fine | {"lane": 0.5}), "lane"),
            (choose({"lane": 0}), "speed"),
        ]:
            assert named in player.refusal(question).message

    def test_a_newer_version_or_another_file_is_refused(self, player, export, table):
        play(table)
        policy = json.loads(export("--policy"))
        assert "99" in player.refusal(load(json.dumps(policy | {"version": 99}))).message
        assert "qport export" in player.refusal(load('{"name": "my-game", "version": 1}')).message

    def test_a_damaged_file_is_refused_when_it_is_loaded(self, capfd, player):
        for whole, piece, replacements in DAMAGE:
            assert player.run(load(whole), choose({"x": 1, "c": 1}))["actions"] == ["b"]
            for replacement in replacements:
                player.send(load(whole.replace(piece, replacement)))
                [result] = player.results()
                assert "export" in result.get("error", "").lower(), (piece, replacement)
        # Godot prints a script's error, and carries on.
        assert "ERROR" not in capfd.readouterr().err

    def test_a_feature_with_no_name_is_refused(self, player):
        nameless = TABLE.replace('"name": "c", ', "")
        assert "export" in player.refusal(load(nameless)).message.lower()


def server_policy(server, table, seen, legal):
    allowed = [ACTIONS.index(action) for action in legal or []]
    named = {"key": seen} if isinstance(seen, str) else {"features": seen.values()}
    return server.select(table, Observation(**named, legal_actions=allowed)).probabilities


def check(player, seen, legal, probabilities):
    """The draws are unseeded, so ask of them only what fails less than once in 10^15 runs."""
    answer = player.run(choose(seen, DRAWS, **({"legal": legal} if legal else {})))
    assert answer["probabilities"] == pytest.approx(list(probabilities), abs=1e-9)
    for action, chance in zip(ACTIONS, probabilities, strict=True):
        share = answer["actions"].count(action) / DRAWS
        assert share == pytest.approx(chance, abs=0.3 if 0 < chance < 1 else 0)
    return answer
