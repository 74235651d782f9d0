import copy
import json
import uuid
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import qport
from qport.cli import main
from qport_api.v1 import tables_pb2
from support.harness import refusal
from support.playing import play

MISSING = object()


@pytest.fixture(scope="module")
def original(shared_server, tmp_path_factory):
    table, path = uuid.uuid4().hex, tmp_path_factory.mktemp("export") / "table.json"
    play(table, learner="planner", server=shared_server.address)
    CliRunner().invoke(main, ["export", table, "-o", str(path), "--server", shared_server.address])
    return json.loads(path.read_text())


def write_edited(document, place, value):
    document = holder = copy.deepcopy(document)
    for key in place[:-1]:
        holder = holder[key]
    if value is MISSING:
        del holder[place[-1]]
    else:
        holder[place[-1]] = value
    Path("edited.json").write_text(json.dumps(document))


@pytest.mark.parametrize(
    "save",
    [
        lambda document: json.dumps(document, indent=4, sort_keys=True).replace("\n", "\r\n"),
        lambda document: "\ufeff" + json.dumps(dict(reversed(document.items()))),
        lambda document: json.dumps({"note": {"states": '\\"[{' * 5_000}} | document),
    ],
    ids=["sorted and indented", "reversed with a byte-order mark", "with a note"],
)
def test_export_that_another_tool_saved_gives_the_same_table(cli, export, original, table, save):
    Path("saved.json").write_bytes(save(original).encode())
    cli("import", "saved.json", "--table", table)
    assert export(table) == original | {"table": None}


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (["format"], "other", "is not from `qport export`"),
        (["format"], "qport-policy", "holds only a policy"),
        (["version"], 3, "has version 3"),
        (["actions"], MISSING, '"actions" is missing'),
        (["states"], {}, '"states" must be a list'),
        (["features", 1, "bins", "edges", 0], 7, "each above the last"),
        (["settings", "discount"], "NaN", "discount is nan"),
        (["settings", "algorithm"], "ALGORITHM_POLICY_GRADIENT", "does not use"),
        (["softmax"], True, "To change the learner"),
        (["counters", "transitions"], -1, "counter transitions is -1"),
        (["states", 2, "values", 0], float("nan"), "NaN"),
        (["states", 2, "values", 1], 1e300, 'values of state 3, the number for "right" is 1e+300'),
        (["states", 2, "values", 0], "1", 'in state 3, "values" must be a list with one number'),
        (["states", 2, "values", 0], MISSING, 'in state 3, "values" must be a list'),
        (["states", 2, "visits", 0], 0.5, "must be a whole number"),
        (["states", 2, "state", 0], 3, 'State 3 has 3 for the feature "lane"'),
        (["states", 2, "state", 0], -1, "whole numbers from 0 up"),
        (["states", 2, "state"], [2**32 - 1] * 2, "numbered from 0 to 2"),
        (["model", 0], MISSING, "model does not fit"),
        (["model", 0, "values"], "text", "must have a name and values"),
        (["runs", 0, "episodes", 0], 2, "do not add up"),
        (["runs", 0, "scores", 0], "Infinity", "scores of run"),
        (["runs", 0, "steps", 0], MISSING, "steps of run"),
    ],
)
def test_bad_edit_is_named_and_makes_no_table(cli, original, server, table, place, value, message):
    write_edited(original, place, value)
    assert message in cli("import", "edited.json", "--table", table, fails=True).stderr
    assert refusal(server.summary, table)[0] == "NOT_FOUND"


def test_state_listed_twice_is_refused(cli, original, table):
    write_edited(original, ["states", 4], original["states"][1])
    failure = cli("import", "edited.json", "--table", table, fails=True)
    assert "State 5 is the same as state 2" in failure.stderr


def test_cut_or_endlessly_nested_file_is_refused(cli, original, server, table):
    for text in (json.dumps(original)[:-40], '{"note": ' + "[" * 1_000_000):
        Path("bad.json").write_text(text)
        assert "not whole JSON" in cli("import", "bad.json", "--table", table, fails=True).stderr
        with pytest.raises(qport.QportError, match="not whole JSON"):
            qport.Policy("bad.json")
    assert refusal(server.summary, table)[0] == "NOT_FOUND"


@pytest.mark.filterwarnings("ignore:Bool value")
@settings(max_examples=60)
@given(
    data=st.data(),
    value=st.sampled_from(
        [MISSING, None, True, -1, 0, 0.5, 9, 1e15, 1e140, "", "NaN", [], [[]], {}]
    ),
)
def test_any_edit_is_refused_in_words_or_gives_a_table_that_trains(original, server, data, value):
    place, holder = [], original
    while (
        isinstance(holder, dict | list) and holder and (not place or data.draw(st.integers(0, 9)))
    ):
        keys = sorted(holder) if isinstance(holder, dict) else range(len(holder))
        place.append(data.draw(st.sampled_from(keys)))
        holder = holder[place[-1]]
    write_edited(original, place, value)
    table = uuid.uuid4().hex
    arguments = ["import", "edited.json", "--table", table]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    if result.exit_code:
        assert result.stderr.endswith(("Nothing was changed.\n", "again.\n", "JSON file.\n"))
    else:
        state = [0] * len(server.summary(table).features) or "key"
        assert abs(server.update(table, state, 0, 1, state).value) < 1e200
        server.tables.DeleteTable(tables_pb2.DeleteTableRequest(table=table))
