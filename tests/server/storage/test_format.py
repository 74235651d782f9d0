"""Tables stored in each format keep opening, whole. The fixtures are never written again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from google.protobuf.json_format import MessageToDict

from qport_api.v1 import checkpoints_pb2
from qport_api.v1 import learner_pb2 as pb
from qport_server.learners.planner import format_1
from qport_server.storage.table_file import Pin
from support.harness import observation

FIXTURE = Path(__file__).parents[2] / "fixtures" / "format-1"


def observe(server, table, states, client):
    """Read the table, then train it on, which brings its learner's own state to light."""
    summary = server.summary(table)
    seen = {
        "settings": MessageToDict(summary.settings),
        "counts": [summary.transitions, summary.states, summary.episodes],
        "values": [value for state in states for value in server.values(table, state)],
    }
    stamp = pb.Stamp(client_id=client, sequence=1)
    seen["resent"] = server.update(table, states[0], 0, 1, stamp=stamp).resent
    server.update(table, states[1], 1, 3, game_id=77)
    seen["values after"] = [value for state in states for value in server.values(table, state)]
    seen["runs"] = [
        [run.run.game, sum(run.episodes), len(run.scores), *(figure.name for figure in run.figures)]
        for run in server.runs(table)
    ]
    seen["last scores"] = [run.scores[-1] for run in server.runs(table)]
    return seen


def test_every_learners_table_opens_and_trains_on(start_server, tmp_path):
    shutil.copytree(FIXTURE, tmp_path / "data")
    server = start_server()
    tables = json.loads((FIXTURE / "expected.json").read_text())
    assert len(tables) == 5
    for table, stored in tables.items():
        seen = observe(server, table, stored["states"], stored["client"])
        for name, expected in stored["expected"].items():
            if table == "planner" and name.startswith("values"):
                continue  # They are planned again, which the next test checks.
            numbers = name in ("values", "values after", "last scores")
            assert seen[name] == (pytest.approx(expected, rel=1e-12) if numbers else expected)


def contents(server, table):
    """What a table of format 2 holds: its values, steps, episodes and checkpoint."""
    steps = server.checkpoints.ReadSteps(checkpoints_pb2.ReadStepsRequest(table=table))
    early = pb.SelectActionRequest(
        table=table, observation=observation(3), greedy=True, checkpoint="early"
    )
    return [
        *(value for cell in (0, 3, 8) for value in server.values(table, cell)),
        *server.learner.SelectAction(early).values,
        sum(sum(part.steps.rewards) for part in steps),
        server.summary(table).transitions,
        server.summary(table).episodes,
    ]


def test_every_learners_table_of_format_2_opens_and_trains_on(start_server, tmp_path):
    shutil.copytree(FIXTURE.with_name("format-2"), tmp_path / "data")
    server = start_server()
    tables = json.loads((tmp_path / "data" / "expected.json").read_text())
    assert len(tables) == 6
    for table, expected in tables.items():
        assert contents(server, table) == pytest.approx(expected, abs=1e-4)
        for _ in range(8):
            server.update(table, 3, 0, 50)
        assert server.values(table, 3)[0] != pytest.approx(expected[2], abs=1e-4)


def test_a_stored_planner_has_the_values_of_a_new_one_with_its_counts(start_server, tmp_path):
    shutil.copytree(FIXTURE, tmp_path / "data")
    server = start_server()
    server.open("new", {}, list(server.summary("planner").actions), algorithm=pb.ALGORITHM_PLANNER)
    states = ["start", "hall", "é"]
    file = Pin(next(shutil.copytree(FIXTURE, tmp_path / "old").glob("*-planner.sqlite3")))
    cells, columns = format_1.take_stored(file.read(), 2)
    outcomes = [columns[f"outcomes.{name}"] for name in ("state", "action", "next_state", "count")]
    for state, action, next_state, count in np.column_stack(outcomes).astype(int).tolist():
        reward = cells[state, format_1.LAYERS.index("reward"), action]
        for _ in range(count):
            server.update("new", states[state - 1], action, reward, [None, *states][next_state])
    # Sorted, because the file numbers its states in an order of its own.
    stored, new = (
        sorted(server.values(name, key) for key in states) for name in ("planner", "new")
    )
    assert np.array(stored) == pytest.approx(np.array(new), rel=0.01)


def test_a_planners_version_1_export_opens_with_its_values_put_right(cli, server, table):
    """One step paid 1 and came back, and was stored as worth nearly 100."""
    export = FIXTURE.parent / "planner-export-1.json"
    assert json.loads(export.read_text())["states"][0]["values"][1] > 90
    cli("import", export, "--table", table)
    assert server.values(table, 0) == pytest.approx([10, (1 + 0.99 * 10) / 2])
    assert server.summary(table).transitions == 26
    assert server.update(table, 0, 1, 0).value < 10
