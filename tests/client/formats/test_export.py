import csv
import json
from pathlib import Path

import numpy as np
import pytest

import qport
from qport.formats.atomic import whole_file
from qport_api.settings import ALGORITHMS
from qport_api.v1 import learner_pb2 as pb
from qport_api.v1 import snapshots_pb2, snapshots_pb2_grpc
from qport_server.learners import counters
from qport_server.snapshots.export import COUNTERS
from support.harness import refusal
from support.playing import ACTIONS, FEATURES, KEYS, play


def teach_endings(server, table, cells, **columns):
    """Teach one terminated step in each cell."""
    seen = pb.Observations(features=cells)
    columns = {"rewards": [1] * len(cells), "terminated": [True] * len(cells)} | columns
    request = pb.LearnRequest(
        table=table, observations=seen, next_observations=seen, actions=[0] * len(cells), **columns
    )
    list(server.learner.Learn(iter([request])))


# An export holds only the latest of the steps that a network draws from, so it has its own test.
@pytest.mark.parametrize("learner", [name for name in ALGORITHMS if name != "network"])
def test_imported_table_goes_on_learning_as_the_original_does(cli, export, table, learner):
    rate = {} if learner == "policy-gradient" else {"epsilon": qport.Schedule(1, 0.1, 100)}
    play(table, learner=learner, seed=2**64 - 1, **rate)
    cli("export", table)
    cli("import", f"{table}.json", "--table", f"{table}.2")
    before = export(table)
    assert export(f"{table}.2") == before

    play(table)
    play(f"{table}.2")
    original, imported = export(table), export(f"{table}.2")
    assert original["states"] != before["states"]
    for part in ("states", "model", "counters"):
        assert imported[part] == original[part]


def test_every_counter_is_exported():
    assert sorted(COUNTERS.values()) == list(range(counters.COUNTERS))


def test_keys_come_back_exactly(cli, export, table):
    play(table, features={})
    cli("export", table)
    cli("import", f"{table}.json", "--table", f"{table}.2")
    assert export(f"{table}.2") == export(table)
    assert {state["state"] for state in export(table)["states"]} == set(KEYS) - {"[[[{"}


def test_untrained_table_comes_back(cli, export, server, table):
    server.open(table)
    cli("export", table)
    cli("import", f"{table}.json", "--table", f"{table}.2")
    assert export(f"{table}.2") == export(table)


@pytest.mark.parametrize("episodes", [1_000, 1_001, 2_001, 2_513, 5_000])
def test_long_run_comes_back_and_goes_on(cli, server, table, episodes):
    def add(name, count):
        numbers = np.arange(count)
        teach_endings(
            server,
            name,
            numbers,
            rewards=numbers,
            game_ids=[1] * count,
            abandoned=(numbers % 7 == 0).tolist(),
            figures=[pb.Figure(name="damage", values=numbers / 2)],
        )

    server.open(table, {"cell": 5_000})
    add(table, episodes)
    cli("export", table)
    cli("import", f"{table}.json", "--table", f"{table}.2")
    add(table, 700)
    add(f"{table}.2", 700)
    [original], [imported] = server.runs(table), server.runs(f"{table}.2")
    assert imported.SerializeToString() == original.SerializeToString()
    assert sum(imported.episodes) == episodes + 700


def test_imported_table_survives_a_crash(cli, export, start_server, table):
    play(table, learner="planner")
    cli("export", table)
    exported = export(table)
    other = start_server()
    cli("import", f"{table}.json")
    other.crash_and_restart()
    assert export(table) == exported


def test_snapshot_leaves_out_what_is_learned_while_it_streams(server, table):
    # Wide enough that most of it is still on the server when the table changes.
    server.open(table, {"cell": 3_000}, actions=[str(action) for action in range(300)])
    teach_endings(server, table, range(2_000))
    stub = snapshots_pb2_grpc.SnapshotServiceStub(server.channel)
    replies = stub.ExportTable(snapshots_pb2.ExportTableRequest(table=table))
    assert next(replies).part.head.counters["transitions"] == 2_000
    teach_endings(server, table, range(3_000))
    cells = np.concatenate([reply.part.states.cells for reply in replies]).reshape(-1, 2, 300)
    assert cells[:, :, 0].tolist() == [[0.1, 1]] * 2_000


def test_import_that_stops_halfway_leaves_no_table(server, table):
    server.open(table)
    stub = snapshots_pb2_grpc.SnapshotServiceStub(server.channel)
    [reply] = stub.ExportTable(snapshots_pb2.ExportTableRequest(table=table))
    reply.part.head.table = f"{table}.2"
    requests = iter([snapshots_pb2.ImportTableRequest(part=reply.part)])
    assert refusal(stub.ImportTable, requests)[0] == "INVALID_ARGUMENT"
    assert refusal(server.summary, f"{table}.2")[0] == "NOT_FOUND"


def test_import_and_copy_never_replace_a_table(cli, export, server, table):
    play(table)
    server.open(f"{table}.2")
    cli("export", table)
    untouched = export(f"{table}.2")
    for command in (["import", f"{table}.json", "--table"], ["copy", table]):
        assert "exists, and was left" in cli(*command, f"{table}.2", fails=True).stderr
    assert export(f"{table}.2") == untouched


def test_export_replaces_a_file_only_when_asked(cli, server, table):
    server.open(table)
    path = Path("mine.json")
    path.write_text("precious")
    assert "--overwrite" in cli("export", table, "-o", path, fails=True).stderr
    cli("export", "no-such-table", "-o", path, "--overwrite", fails=True)
    assert path.read_text() == "precious"
    cli("export", table, "-o", path, "--overwrite")
    assert json.loads(path.read_text())["table"] == table
    assert "Cannot write" in cli("export", table, "-o", "no/folder.json", fails=True).stderr


def test_failed_write_leaves_the_old_file_and_no_draft():
    path = Path("mine.json")
    path.write_text("precious")
    with pytest.raises(KeyboardInterrupt), whole_file(path, overwrite=True) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in Path().iterdir()] == [(path.name, "precious")]


def test_csv_shows_ranges_and_keeps_names_as_text(cli, server, table):
    server.open(table, {"=lane": 3, "speed": [-1, 2.5]}, actions=["+go", "stay, please"])
    server.update(table, [2, -1], 0, 5, [0, 9])
    cli("export", table, "-o", "table.CSV")
    assert list(csv.reader(Path("table.CSV").read_text("utf-8-sig").splitlines())) == [
        ["'=lane", "speed", "best action", "value of +go", "value of stay, please",
         "visits of +go", "visits of stay, please"],
        ["2", "[-1, 2.5)", "'+go", "0.5", "0.0", "1", "0"],
        ["0", ">= 2.5", "", "0.0", "0.0", "0", "0"],
    ]  # fmt: skip


def test_csv_keeps_keys_as_text(cli, table):
    play(table, features={})
    cli("export", table, "-o", "table.csv")
    with Path("table.csv").open(encoding="utf-8-sig", newline="") as file:
        keys = {row["key"] for row in csv.DictReader(file)}
    assert keys == {" X O ", "'=1+1", "''=quoted", "'007", KEYS[4], KEYS[5], "__proto__"}


def test_copy_keeps_the_values_and_changes_only_the_settings_given(cli, export, table):
    play(table, discount=0.5, learning_rate=qport.Schedule(1, 0.1, 30), epsilon=0.3)
    with pytest.raises(qport.QportError, match=f"qport copy {table} {table}-2 --epsilon 0`"):
        qport.Agent(table, features=FEATURES, actions=ACTIONS, epsilon=0)
    cli("copy", table, f"{table}.2", "--epsilon", 0)
    original = export(table)
    assert export(f"{table}.2") == original | {
        "settings": original["settings"] | {"epsilon": 0},
        "counters": original["counters"] | {"scheduled": 0},
    }


def test_copy_gives_another_learner_the_values_or_says_why_not(cli, export, server, table):
    play(table, discount=0.5)
    cli("copy", table, f"{table}.2", "--learner", "double-q-learning")
    original, copy = export(table), export(f"{table}.2")
    assert copy["settings"]["discount"] == 0.5
    for old, new in zip(original["states"], copy["states"], strict=True):
        assert new["values"] == new[copy["layers"][-1]] == old["values"]
    failure = cli("copy", table, f"{table}.3", "--learner", "planner", fails=True)
    assert "qport relearn" in failure.stderr
    assert refusal(server.summary, f"{table}.3")[0] == "NOT_FOUND"
