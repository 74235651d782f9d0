"""Memory, open files and the disk are bounded for the whole server."""

import subprocess
import sys

import psutil
import pytest

from qport_api.v1 import learner_pb2 as pb
from support import harness
from support.harness import eventually, refusal
from support.stored import COUNTING

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="Uses Linux's limits and mounts.")


@pytest.fixture
def start_after(start_server, monkeypatch):
    """Start a server from a shell, after a line that limits it."""

    def start(line, *prefix):
        command, shell = harness.server_command, ["sh", "-c", f'{line} && exec "$@"', "sh"]
        monkeypatch.setattr(harness, "server_command", lambda *a: [*prefix, *shell, *command(*a)])
        return start_server()

    return start


@linux_only
@pytest.mark.long
def test_a_small_table_plays_on_however_small_the_disk(start_after, data):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("This user may not make a mount namespace.")
    data.mkdir()
    server = start_after(f"mount -t tmpfs -o size=2m small {data}", "unshare", "-rm")
    server.open("t", **COUNTING)
    requests = [pb.PlayRequest(table="t", features=[0] * 64, rewards=[1] * 64)] * 3_001
    assert len(list(server.learner.Play(iter(requests)))) == 3_001
    assert server.values("t", 0) == [3_000 * 64]


@linux_only
def test_more_tables_than_open_files_work_and_a_lack_of_files_is_named(start_after):
    server = start_after("ulimit -n 96")
    for table in map(str, range(40)):
        server.open(table, **COUNTING)
        assert server.update(table, 0, 0, 1, 0).value == 1
    assert server.update("0", 0, 0, 1, 0).value == 2

    process = psutil.Process(server.process.pid)
    eventually(lambda: not list(server.data.glob("*-1.sqlite3-wal")))
    process.rlimit(psutil.RLIMIT_NOFILE, (3, 96))
    assert "open files" in refusal(server.update, "1", 0, 0, 1, 0)[1]
    process.rlimit(psutil.RLIMIT_NOFILE, (96, 96))
    assert server.update("1", 0, 0, 1, 0).value == 2


def test_memory_is_bounded_over_all_tables(start_server):
    def meet(table, states):
        with server.play(table) as stream:
            stream.step(features=range(states))

    server = start_server("--max-memory-megabytes", 10)
    for table in "a", "b":
        server.open(table, {"cell": 1_000}, [str(action) for action in range(4_096)])
    meet("a", 100)  # A state takes 64 kB.
    status, message = refusal(meet, "b", 100)
    assert (status, "--max-memory-megabytes" in message) == ("RESOURCE_EXHAUSTED", True)
    assert server.summary("b").states == 0
    meet("b", 20)
    server.tables.DeleteTable(harness.tables_pb2.DeleteTableRequest(table="a"))
    meet("b", 100)
