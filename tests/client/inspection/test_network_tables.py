"""Looking inside a network, which has no list of states."""

import numpy as np
import pytest

import qport
from qport.inspection.inspector import Inspector
from qport.rpc.connection import Connection
from qport_api.v1 import learner_pb2 as pb
from qport_api.v1 import tables_pb2
from support.harness import refusal

FEATURES = {"noise": float, "x": float, "lane": 3, "fixed": float}
ACTIONS = ["left", "right", "jump"]


@pytest.fixture(scope="module")
def trained(shared_server):
    """It pays to go towards x = 0. Jumping is never legal."""
    table, steps, random = "looked-inside", 1_500, np.random.default_rng(1)
    shared_server.open(table, FEATURES, ACTIONS)
    x, actions = random.uniform(-400, 400, steps), random.integers(2, size=steps)
    columns = random.random(steps), x, random.integers(3, size=steps), np.full(steps, 7)
    seen = pb.Observations(features=np.column_stack(columns).ravel(), legal=[1, 1, 0] * steps)
    request = pb.LearnRequest(
        table=table,
        observations=seen,
        next_observations=seen,
        actions=actions,
        rewards=1.0 * (actions == (x < 0)),
        terminated=[True] * steps,
        game_ids=[1] * steps,
    )
    list(shared_server.learner.Learn(iter([request])))
    return table


def test_show_gives_the_td_error_and_which_features_matter(server, trained, cli):
    shown = cli("show", trained, "--json").json
    assert shown["features"]["x"] == "float" and shown["states"] is None
    assert 0 < shown["td_error"] < 0.5 and shown["findings"] == []
    assert next(iter(shown["importance"])) == "x" and shown["importance"]["x"] > 0.9
    assert shown["importance"]["fixed"] == 0
    said = cli("show", trained).output
    assert all(text in said for text in ["x (float)", "TD error", "sampled observations"])
    rows = [line.split()[:4] for line in cli("tables").output.splitlines()]
    assert [trained, "network", "1,500", "-"] in rows


def test_observations_are_filtered_and_sorted_with_the_values_that_games_get(server, trained, cli):
    flags = "--where", "x<-100 and lane=2", "--sort", "lowest", "--json"
    listed = cli("show", trained, *flags).json["listed"]
    assert len(listed) == 20
    assert all(one["features"]["x"] < -100 and one["features"]["lane"] == 2 for one in listed)
    assert all(one["best"] == ["right"] and one["valued"] == ACTIONS[:2] for one in listed)
    values = [one["values"]["right"] for one in listed]
    assert values == sorted(values)
    asked = server.values(trained, list(listed[0]["features"].values()))
    assert list(listed[0]["values"].values()) == pytest.approx(asked, abs=1e-4)


def test_map_cuts_a_real_feature_at_round_numbers(server, trained):
    with Connection() as connection:
        inspector = Inspector(connection)
        found = inspector.policy_map(trained, ["x", "lane"], [])
        narrowed = inspector.policy_map(trained, ["x", "fixed"], ["x=0..80"])
        assert inspector.policy_map(trained, ["x"], ["x>1000"])["visits"] == [[None]]
    assert found["labels"][0][:2] == ["< -350", "[-350, -300)"]
    assert all(row[:7] + row[9:] == [1] * 7 + [0] * 7 for row in found["actions"])
    assert narrowed["labels"][0][1] == "[5, 10)" and narrowed["labels"][1] == ["any"]


@pytest.mark.parametrize("span", [{"feature": 1, "stop": 3}, {"feature": 2, "lowest": 1}])
def test_span_of_the_wrong_kind_is_refused(server, trained, span):
    request = tables_pb2.ListStatesRequest(table=trained, spans=[span])
    assert "takes only" in refusal(server.tables.ListStates, request)[1]


def test_evaluation_counts_numbers_far_outside_the_training(server, trained):
    with qport.Agent(trained, features=FEATURES, actions=ACTIONS, evaluate=True) as agent:
        for x in 0, 450, 4_000:
            agent.act({"noise": 0.5, "x": x, "lane": 0, "fixed": 7})
        assert agent.unseen == 1


@pytest.mark.parametrize("numbers", [[], [-1e308, 1e308, *range(20)]])
def test_untrained_network_and_huge_numbers_can_be_shown(server, table, cli, numbers):
    server.open(table, {"x": float})
    for number in numbers:
        server.update(table, number, 0, 1)
    assert len(cli("show", table, "--limit", 99, "--json").json["listed"]) == len(numbers)
    with Connection() as connection:
        (visits,) = Inspector(connection).policy_map(table, ["x"], [])["visits"]
    assert any(visits) == bool(numbers)
