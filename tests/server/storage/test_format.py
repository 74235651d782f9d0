"""Tables stored in format 1 keep opening, whole. The fixture is never written again."""

import json
import shutil
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToDict

from qport_api.v1 import learner_pb2 as pb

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
            numbers = name in ("values", "values after", "last scores")
            assert seen[name] == (pytest.approx(expected, rel=1e-12) if numbers else expected)
