import json
from collections import Counter
from pathlib import Path

import pytest

import qport
from qport.rpc.session import Session, SessionConfig
from support.playing import ACTIONS, FEATURES, MASKS, observations, play


@pytest.mark.parametrize("form", [[], ["--policy"]])
@pytest.mark.parametrize(
    ("features", "learner"),
    [(FEATURES, "q-learning"), ({}, "planner"), (FEATURES, "policy-gradient")],
)
def test_policy_answers_as_the_server_does(cli, table, features, learner, form):
    play(table, features, learner=learner)
    cli("export", table, "-o", "policy.json", *form)
    policy = qport.Policy("policy.json")
    samples = json.loads(Path("policy.json").read_text("utf-8")).get("samples", [])
    assert len(samples) == (8 if form else 0)
    with Session(SessionConfig(table=table, features=features, actions=ACTIONS)) as session:
        for place, seen in enumerate(observations(features)):
            legal = MASKS[place % 4 % 3]
            answer = session.best(seen, legal)
            chances = policy.probabilities(seen, legal=legal)
            assert list(policy.values(seen).values()) == list(answer.values)
            assert list(chances.values()) == list(answer.probabilities)
            assert chances[policy.act(seen, legal=legal)] > 0
        for sample in samples:
            answer = session.best(sample["observation"], sample["legal"])
            assert sample["probabilities"] == list(answer.probabilities)


def test_ties_break_at_random_and_a_seed_repeats_them(cli, server, table):
    server.open(table)
    cli("export", table, "--policy")
    first, second = (qport.Policy(f"{table}.policy.json", seed=1) for _ in range(2))
    moves = [first.act(0) for _ in range(200)]
    assert moves == [second.act(0) for _ in range(200)]
    assert 70 < Counter(moves)["left"] < 130


def test_policy_refuses_what_the_server_would(cli, server, table):
    server.open(table)
    cli("export", table, "--policy")
    policy = qport.Policy(f"{table}.policy.json")
    with pytest.raises(qport.QportError, match="whole number from 0 to 8"):
        policy.act(9)
    with pytest.raises(qport.QportError, match="No action is legal"):
        policy.act(0, legal=[])
    with pytest.raises(qport.QportError, match="Cannot read"):
        qport.Policy("missing.json")


def test_policy_is_read_with_a_byte_order_mark(cli, server, table):
    server.open(table)
    server.update(table, 0, 1, 1)
    cli("export", table, "--policy", "-o", "policy.json")
    Path("marked.json").write_text(Path("policy.json").read_text("utf-8"), "utf-8-sig")
    assert qport.Policy("marked.json").values(0) == {"left": 0, "right": 0.1}
