"""A network is shipped as JSON or ONNX, and either answers as the server does."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import qport
from support.harness import open_request
from support.network import lesson

FEATURES = {"x": float, "goal": float, "mood": 3, "speed": [0.0]}
ACTIONS = ["left", "stay", "right"]


def observations(count, seed):
    random = np.random.default_rng(seed)
    seen = random.normal([500, 500, 0, 0], [100, 100, 0, 0.001], (count, 4))
    seen[:, 2] = random.integers(3, size=count)
    return seen


@pytest.fixture(scope="module")
def trained(shared_server):
    """Moving towards the goal pays, except in mood 2."""
    seen, actions = observations(1_500, seed=1), np.arange(1_500) % 3
    rewards = (actions - 1) * np.sign(seen[:, 1] - seen[:, 0]) * np.where(seen[:, 2] == 2, -40, 40)
    shared_server.learner.OpenTable(open_request("shipped", FEATURES, ACTIONS, seed=1))
    list(shared_server.learner.Learn(iter([lesson(seen, actions, rewards, table="shipped")])))
    return "shipped"


@pytest.mark.parametrize("form", [[], ["--policy"]])
def test_a_policy_answers_as_the_server_does(cli, server, trained, form):
    cli("export", trained, "-o", "policy.json", *form)
    policy = qport.Policy("policy.json")
    for seen in observations(20, seed=2).tolist():
        assert list(policy.values(seen).values()) == pytest.approx(server.values(trained, seen))
    assert [policy.act([400, 600, mood, 0]) for mood in (0, 2)] == ["right", "left"]
    assert policy.act([400, 600, 0, 0], legal=["left", "stay"]) == "stay"
    with pytest.raises(qport.QportError, match='"x" is nan'):
        policy.act([np.nan, 0, 0, 0])


def test_the_policy_is_small_has_true_samples_and_is_of_a_version_that_old_readers_refuse(
    cli, server, trained
):
    cli("export", trained, "--policy", "-o", "policy.json")
    file = json.loads(Path("policy.json").read_text())
    assert file["version"] == 2
    assert Path("policy.json").stat().st_size < 500_000
    assert len(file["samples"]) == 12
    assert file["tolerance"] < 0.5
    for sample in file["samples"]:
        values = server.values(trained, list(sample["observation"].values()))
        assert values == pytest.approx(sample["values"], abs=file["tolerance"])
        best = max(sample["legal"], key=lambda action: values[ACTIONS.index(action)])
        assert sample["probabilities"] == [action == best for action in ACTIONS]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda file: file.pop("network"), '"network" is missing'),
        (lambda file: file["network"].pop("unit"), "'unit' is missing"),
        (lambda file: file["network"]["layers"][0]["weights"].pop(), "layer 0 needs"),
        (lambda file: file["network"]["inputs"][0].update(feature=4), "outside 0 to 3"),
        (lambda file: file["network"].update(layers=7), '"network" is wrong'),
        (lambda file: file["actions"].pop(), "its actions need"),
        (lambda file: file.update(version=3), "reads versions 1 and 2"),
    ],
)
def test_a_damaged_network_is_refused_by_cause(cli, trained, damage, words):
    cli("export", trained, "--policy", "-o", "policy.json")
    damage(file := json.loads(Path("policy.json").read_text()))
    Path("policy.json").write_text(json.dumps(file))
    with pytest.raises(qport.QportError, match=words):
        qport.Policy("policy.json")


def test_onnx_gives_the_servers_values_in_opset_15(cli, server, trained):
    cli("export", trained, "-o", "policy.onnx")
    onnx.checker.check_model(model := onnx.load("policy.onnx"), full_check=True)
    assert [opset.version for opset in model.opset_import] == [15]
    assert json.loads({one.key: one.value for one in model.metadata_props}["actions"]) == ACTIONS
    seen = observations(50, seed=3).astype(np.float32)
    [values] = onnxruntime.InferenceSession("policy.onnx").run(["values"], {"observations": seen})
    expected = [server.values(trained, one) for one in seen.tolist()]
    np.testing.assert_allclose(values, expected, atol=0.01)
    assert np.ptp(values) > 40


@pytest.mark.parametrize(("start", "stride"), [(2e9, 1), (1e8, 1e3)], ids=["feature", "difference"])
def test_onnx_is_refused_for_numbers_that_32_bits_cannot_hold(cli, server, table, start, stride):
    server.open(table, {"time": float, "alarm": float})
    seen = start + stride * np.arange(256.0)[:, None] + [0, 1]
    list(server.learner.Learn(iter([lesson(seen, [0] * 256, [1] * 256, table=table)])))
    assert "32-bit floats" in cli("export", table, "-o", "t.onnx", fails=True).output
    assert not Path("t.onnx").exists()


def test_what_only_the_other_kind_of_table_can_do_is_refused_with_the_way_out(
    cli, server, trained, table
):
    server.open(table)
    assert "qport relearn" in cli("export", table, "-o", "t.onnx", fails=True).output
    assert "--steps" in cli("export", trained, "-o", "t.csv", fails=True).output
    assert "qport relearn" in cli("copy", table, "new", "--learner", "network", fails=True).output


def test_a_copy_and_an_import_play_alike_and_train_on_alike(cli, server, trained, table):
    cli("copy", trained, f"{table}-copy")
    cli("export", trained, "-o", "whole.json")
    cli("import", "whole.json", "--table", table)
    seen, probe = observations(64, seed=4), [450, 550, 1, 0]
    assert server.values(table, probe) == server.values(trained, probe)
    for name in table, f"{table}-copy":
        list(server.learner.Learn(iter([lesson(seen, [0] * 64, [0] * 64, table=name)])))
    assert server.values(table, probe) == server.values(f"{table}-copy", probe)
    assert server.values(table, probe) != server.values(trained, probe)
