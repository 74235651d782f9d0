"""The server as a program, and the contract as a file."""

import signal
import socket
import subprocess
import sys

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from qport_api import wire
from qport_api.settings import ALGORITHMS
from qport_api.v1 import learner_pb2, tables_pb2
from qport_server.startup.ports import ListenError
from support.harness import refusal, server_command

# Clients were generated from these names and numbers, so they never change.
CORE = {
    "Feature": "name count bins",
    "Settings": "algorithm learning_rate discount epsilon seed",
    "Observation": "features key legal_actions",
    "ChosenAction": "index name",
    "Transition": "observation action reward next_observation terminated truncated",
    "OpenTableRequest": "table features actions settings",
    "OpenTableResponse": "created transitions",
    "SelectActionRequest": "table observation greedy",
    "SelectActionResponse": "action values probabilities",
    "UpdateRequest": "table transition game_id",
    "UpdateResponse": "value",
    "PlayRequest": "table evaluate features keys rewards terminated truncated legal game_ids "
    "abandoned seed",
    "PlayResponse": "actions",
}


def fails_to_start(address, data):
    result = subprocess.run(server_command(address, data), input="", capture_output=True, text=True)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr


def test_the_core_fields_keep_their_numbers():
    for message, names in CORE.items():
        fields = learner_pb2.DESCRIPTOR.message_types_by_name[message].fields_by_number
        assert [fields[number + 1].name for number in range(len(names.split()))] == names.split()


def test_the_server_allows_pings_more_often_than_clients_send_them():
    allowed = dict(wire.SERVER_OPTIONS)["grpc.http2.min_ping_interval_without_data_ms"]
    assert allowed < 10_000 <= dict(wire.CLIENT_OPTIONS)["grpc.keepalive_time_ms"]


def test_health_and_reflection_answer(server):
    for service in "", "qport.v1.LearnerService":
        request = health_pb2.HealthCheckRequest(service=service)
        reply = health_pb2_grpc.HealthStub(server.channel).Check(request)
        assert reply.status == health_pb2.HealthCheckResponse.SERVING
    database = ProtoReflectionDescriptorDatabase(server.channel)
    assert "qport.v1.LearnerService" in database.get_services()
    assert database.FindFileContainingSymbol("qport.v1.PlayRequest").package == "qport.v1"


def test_a_second_server_on_the_same_port_by_another_name_exits_with_an_error(server, tmp_path):
    address = server.address.replace("127.0.0.1", "localhost")
    assert f"on {address}: the port is taken" in fails_to_start(address, tmp_path / "data")


def test_a_port_that_windows_reserves_is_not_blamed_on_another_server():
    message = str(ListenError("127.0.0.1:50051", "--listen", OSError(10_013, "forbidden")))
    assert "Windows has reserved" in message
    assert "other server" not in message
    assert "not this machine's" in str(ListenError("nowhere:1", "--listen", socket.gaierror()))


def test_a_second_server_on_the_same_folder_exits_with_an_error(server):
    assert "Another server is using" in fails_to_start("127.0.0.1:0", server.data)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these signals.")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_server_cleanly_with_a_stream_open(start_server, number):
    server = start_server()
    server.open("t")
    stream = server.play("t")
    stream.step(features=[0])
    server.process.send_signal(number)
    assert server.process.wait(60) == 0
    assert refusal(stream.step, features=[0])[0] in ("UNAVAILABLE", "CANCELLED")
    assert server.log.read_text() == ""
    assert not list(server.data.glob("*-wal"))


def test_deleting_asks_first_and_ends_the_tables_streams(server, table, cli):
    server.open(table)
    with server.play(table) as stream:
        stream.step(features=[0])
        cli("delete", table, input="n\n", fails=True)
        stream.step(features=[0])
        assert "in 1 steps?" in cli("delete", table, input="y\n").output
        with pytest.raises(grpc.RpcError, match="was deleted") as ended:
            next(stream.replies)
    assert ended.value.code().name == "NOT_FOUND"
    assert not list(server.data.glob(f"*{table}*"))
    assert server.open(table).created


def test_deleting_a_busy_table_whose_file_is_gone_is_quiet(server, table):
    server.open(table)
    request = learner_pb2.PlayRequest(table=table, features=[0] * 500)
    streams = [server.learner.Play(request for _ in range(10_000)) for _ in range(8)]
    for stream in streams:
        next(stream)
    next(server.data.glob(f"*{table}.sqlite3")).unlink()
    server.tables.DeleteTable(tables_pb2.DeleteTableRequest(table=table))
    assert {refusal(list, stream)[0] for stream in streams} == {"NOT_FOUND"}
    server.open(table)
    assert "Traceback" not in server.log.read_text()


@pytest.mark.long
def test_a_first_start_listens_while_it_compiles_and_leaves_no_compiler(
    start_server, tmp_path, monkeypatch
):
    monkeypatch.setenv("QPORT_CACHE", str(tmp_path / "cache"))
    server = start_server()
    [compiler] = psutil.Process(server.process.pid).children()
    server.open("t", learning_rate=1)
    assert server.update("t", 0, 0, 3).value == 3
    assert 0 < len(list(tmp_path.glob("cache/*/compiled-*"))) < len(ALGORITHMS)
    assert server.stop() == 0
    assert not compiler.is_running()


def test_compiled_code_runs_with_nowhere_to_keep_it(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("QPORT_CACHE", str(tmp_path / "file" / "cache"))
    script = "from qport_server.storage import arrays; arrays.TrackedArray((), 'u4').touch(0, 1)"
    monkeypatch.setenv("NUMBA_DEBUG_CACHE", "1")
    assert subprocess.check_output([sys.executable, "-c", script]) == b""


@pytest.mark.long
def test_compiled_code_that_a_power_cut_emptied_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setenv("QPORT_CACHE", str(tmp_path))
    script = "from qport_server.storage import arrays; arrays.TrackedArray((), 'u4').touch(0, 1)"
    subprocess.run([sys.executable, "-c", script], check=True)
    for pattern in "*.nbi", "*.nbc":
        [path] = tmp_path.rglob(pattern)
        path.write_bytes(b"")
        subprocess.run([sys.executable, "-c", script], check=True)
        assert path.stat().st_size > 0
