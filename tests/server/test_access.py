import os
import re
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from datetime import timedelta

import grpc
import pytest
from click.testing import CliRunner

import qport
from qport.rpc.connection import Connection
from qport_api.v1 import checkpoints_pb2, learner_pb2, snapshots_pb2, tables_pb2
from qport_server.cli import main as server_main
from qport_server.doors.access import Access
from qport_server.storage.errors import FolderError
from support.harness import Server, refusal, server_command

METHODS = [
    f"/{service.full_name}/{method.name}"
    for contract in (learner_pb2, tables_pb2, snapshots_pb2, checkpoints_pb2)
    for service in contract.DESCRIPTOR.services_by_name.values()
    for method in service.methods
]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell and modes")


@pytest.fixture(scope="module")
def secure_server(shared_server, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("secure") / "data", "--secure", "localhost").start()
    server.invite = server.data / "access" / "invite"
    server.token = (server.invite / "token").read_text()
    yield server
    server.stop()
    assert server.token not in server.greeting
    assert server.log.read_text() == ""


@pytest.fixture
def secure(secure_server, monkeypatch):
    monkeypatch.setenv("QPORT_SERVER", secure_server.address)
    monkeypatch.setenv("QPORT_CA", str(secure_server.invite / "ca.pem"))
    monkeypatch.setenv("QPORT_TOKEN", secure_server.token)
    return secure_server


def failure(table="t", **arguments):
    with pytest.raises(qport.QportError) as caught:
        qport.Agent(table, actions=["a"], **arguments)
    return str(caught.value)


@posix_only
def test_a_copy_of_the_invite_is_all_that_a_client_needs(secure_server, tmp_path, table):
    shutil.copytree(secure_server.invite, tmp_path / "my invite")
    script = 'source "my invite/env.sh"; cd /; "$0" -m qport corridor --table "$1"'
    script += " --episodes 99 --seed 1"
    clean = {name: value for name, value in os.environ.items() if not name.startswith("QPORT_")}
    command = ["bash", "-c", script, sys.executable, table]
    done = subprocess.run(command, cwd=tmp_path, env=clean, capture_output=True, text=True)
    assert "reaches the goal in 8 steps" in done.stdout, done.stderr
    assert secure_server.token not in done.stdout + done.stderr


@pytest.mark.parametrize("method", METHODS)
def test_every_call_is_refused_without_the_right_token(secure, monkeypatch, method):
    for token, cause in [("", "carried none"), (secure.token[:-1], "not this server's")]:
        monkeypatch.setenv("QPORT_TOKEN", token)
        with Connection() as connection:
            code, message = refusal(list, connection.channel.stream_stream(method)(iter([b""])))
        assert code == "UNAUTHENTICATED"
        assert cause in message


def test_a_wrong_token_is_named_but_not_repeated(secure, monkeypatch):
    monkeypatch.setenv("QPORT_TOKEN", "some-other-secret")
    assert "token is not this server's" in failure()
    assert "secret" not in failure()
    monkeypatch.setenv("QPORT_TOKEN", "sécret\nand more")
    assert "QPORT_TOKEN holds something that is not a token" in failure()


def test_another_servers_certificate_is_not_trusted(secure, monkeypatch, tmp_path):
    monkeypatch.setenv("QPORT_CA", str(Access(tmp_path, ["localhost"]).invite / "ca.pem"))
    assert "QPORT_CA does not vouch for" in failure()


def test_a_host_that_the_certificate_does_not_name_is_not_trusted(secure, monkeypatch):
    alias = [("grpc.ssl_target_name_override", "elsewhere")]
    monkeypatch.setattr("qport_api.wire.CLIENT_OPTIONS", alias)
    assert "is not for that host" in failure()


@pytest.mark.parametrize(("name", "cause"), [("token", "not a PEM"), ("gone", "No such file")])
def test_a_file_that_is_no_certificate_is_named(secure, monkeypatch, name, cause):
    monkeypatch.setenv("QPORT_CA", str(secure.invite / name))
    assert cause in failure()


def test_a_certificate_saved_by_a_windows_editor_is_trusted(secure, monkeypatch, tmp_path, cli):
    saved = tmp_path / "ca.pem"
    saved.write_text((secure.invite / "ca.pem").read_text(), "utf-8-sig", newline="\r\n")
    monkeypatch.setenv("QPORT_CA", str(saved))
    cli("tables")


def test_tls_on_one_side_only_is_named(secure, shared_server, monkeypatch):
    assert "does not use TLS" in failure(server=shared_server.address)
    monkeypatch.delenv("QPORT_CA")
    assert "QPORT_CA is not set" in failure()


def test_nothing_leaves_the_machine_without_tls(monkeypatch):
    monkeypatch.setenv("QPORT_TOKEN", "secret")
    monkeypatch.delenv("QPORT_CA", raising=False)
    monkeypatch.setattr(grpc, "insecure_channel", lambda *_: pytest.fail("A channel was opened."))
    assert "takes TLS" in failure(server="trainer.invalid:50051")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--listen", "0.0.0.0:0"], "add --secure"),
        (["--secure", "0.0.0.0"], "not a host"),
        (["--secure", "trainer:50051"], "without a port"),
        (["--secure", "it's"], "not a host"),
    ],
)
def test_a_server_that_cannot_be_secured_does_not_start(tmp_path, monkeypatch, flags, cause):
    monkeypatch.setattr("qport_server.startup.serve.run", lambda *_: pytest.fail("It started."))
    result = CliRunner().invoke(server_main, [*flags, "--data", str(tmp_path / "data")])
    assert result.exit_code == 2
    assert cause in result.output


def test_a_game_carries_on_across_a_restart_with_other_hosts(start_server, monkeypatch):
    server = start_server("--secure", "localhost")
    monkeypatch.setenv("QPORT_CA", str(server.data / "access/invite/ca.pem"))
    monkeypatch.setenv("QPORT_TOKEN", (server.data / "access/invite/token").read_text())
    with qport.Agent("t", actions=["a"], learning_rate=1) as agent:
        agent.act("start")
        server.flags = ("--secure", "::1", "--secure", "trainer")
        server.crash_and_restart()
        agent.end(reward=5)
        assert agent.values("start") == {"a": 5}
    assert "QPORT_SERVER='[::1]:" in (server.data / "access/invite/env.sh").read_text()


@posix_only
def test_the_access_files_are_private(secure_server):
    files = [secure_server.data, *secure_server.invite.parent.rglob("*")]
    assert len(files) > 5
    assert [file for file in files if file.stat().st_mode & 0o077] == []


@pytest.mark.parametrize("name", ["invite/token", "invite/ca.pem", "authority-key.pem"])
@pytest.mark.parametrize("damage", [b"", b"short\xff"])
def test_damaged_access_files_are_reported_and_left(tmp_path, name, damage):
    Access(tmp_path, ["localhost"])
    (tmp_path / "access" / name).write_bytes(damage)
    with pytest.raises(FolderError, match="delete that folder"):
        Access(tmp_path, ["localhost"])
    assert (tmp_path / "access" / name).read_bytes() == damage


def test_deleting_the_token_gives_a_new_one(tmp_path):
    first = Access(tmp_path, ["localhost"])
    assert Access(tmp_path, ["localhost"]).token == first.token
    (first.invite / "token").unlink()
    assert Access(tmp_path, ["localhost"]).token != first.token


def test_an_expired_authority_is_named_at_start(tmp_path, monkeypatch):
    monkeypatch.setattr("qport_server.doors.access._LIFETIME", timedelta(days=-1))
    with pytest.raises(FolderError, match=r"expired on \d{4}-"):
        Access(tmp_path, ["localhost"])


def test_a_secured_folder_and_its_backup_are_not_served_in_the_open(secure, tmp_path):
    qport.Agent("t", actions=["a"]).close()
    backup = tmp_path / "backup"
    subprocess.run([*server_command(secure.address, secure.data), "--back-up", backup], check=True)
    assert list((backup / "access").iterdir()) == []
    Access(tmp_path, ["localhost"])
    for data in backup, tmp_path:
        result = subprocess.run(server_command("127.0.0.1:0", data), input=b"", capture_output=True)
        assert (result.returncode, b"Pass --secure" in result.stderr) == (1, True)


def test_the_dashboard_of_a_secured_server_answers_only_its_printed_link(secure, table):
    qport.Agent(table, actions=["a"]).close()
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    command = [sys.executable, "-m", "qport", "dashboard", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as dashboard:
        try:
            link, site = re.search(r"((http://[\d.:]+)\S*)", dashboard.stdout.readline()).groups()
            for guess in f"{site}/", f"{site}/api/tables", f"{link[:-2]}/api/tables":
                with pytest.raises(urllib.error.HTTPError, match="403"):
                    fetch(guess)
            assert b"main.js" in fetch(link).read()
            assert table.encode() in fetch(f"{link}api/tables").read()
            assert secure.token not in link
        finally:
            dashboard.kill()
