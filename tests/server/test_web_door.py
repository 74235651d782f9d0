"""What is particular to the WebSocket door. tests/contract runs through it too."""

import asyncio
import json
import socket
import ssl
import subprocess

import pytest
from click.testing import CliRunner
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidMessage, InvalidStatus

from qport_api.v1 import tables_pb2
from qport_server.cli import main
from support.harness import Server, eventually, server_command
from support.web import open_socket


def ask(line, **request):
    line.send(json.dumps(request))
    return json.loads(line.recv())


def opening(table):
    return {"table": table, "features": [{"name": "cell", "count": 9}], "actions": ["go"]}


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    flags = "--secure", "localhost", "--allow-origin", "HTTPS://Games.example:443/play"
    server = Server(tmp_path_factory.mktemp("secured") / "data", *flags).start()
    invite = server.data / "access" / "invite"
    server.token = (invite / "token").read_text()
    server.tls = ssl.create_default_context(cafile=invite / "ca.pem")
    yield server
    assert server.stop() == 0
    assert "Traceback" not in server.log.read_text()


def test_json_is_plain_enough_to_write_by_hand_and_may_come_in_fragments(server, table):
    with open_socket(server) as line:
        assert ask(line, open_table=opening(table))["openTable"]["created"] is True
        line.send(['{"play": {"table": ', f'"{table}", "features"', ": [0]}}"])
        assert json.loads(line.recv()) == {"play": {"actions": [0], "unseen": 0, "refusals": []}}
        assert server.summary(table).clients[0].peer.startswith("ws:127.0.0.1:")


@pytest.mark.parametrize(
    "origin",
    [None, "http://localhost:8000", "http://127.0.0.1", "https://[::1]:9", "http://a.localhost"],
)
def test_programs_and_pages_on_loopback_are_admitted(server, table, origin):
    with open_socket(server, origin=origin) as line:
        assert "openTable" in ask(line, openTable=opening(table))


@pytest.mark.parametrize(
    "origin",
    ["null", "file://", "https://games.example", "http://localhost.games.example", "http://[x"],
)
def test_any_other_page_is_turned_away_and_its_author_is_told(server, origin):
    with pytest.raises(InvalidStatus, match="403"):
        open_socket(server, origin=origin)
    assert f'"{origin}" was turned away' in server.log.read_text()


def test_a_secured_door_needs_tls_and_the_token_even_from_an_allowed_page(secured):
    with pytest.raises((InvalidMessage, ConnectionClosed, ConnectionError)):
        open_socket(secured)

    async def open_table(origin, token=""):
        # The threaded client reads and writes one TLS socket at once, and now and then fails.
        address = f"wss://{secured.web_address}/v1"
        async with connect(address, ssl=secured.tls, origin=origin, proxy=None) as line:
            await line.send(json.dumps({"token": token, "openTable": opening("t")}))
            return json.loads(await line.recv())

    with pytest.raises(InvalidStatus, match="403"):
        asyncio.run(open_table("https://other.example"))
    for token, words in ("", "carried none"), ("wrong", "not this server's"), (secured.token, None):
        reply = asyncio.run(open_table("https://games.example", token))
        if words:
            assert reply["refusal"]["reason"] == "REASON_BAD_TOKEN"
            assert words in reply["refusal"]["message"]
    assert reply["openTable"]["created"]


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ('{"deleteTable": {"table": "t"}}', 'no field named "deleteTable"'),
        ('{"play": {"features": [inf]}}', "not a WebRequest in JSON"),
        ('{"play": {"features": ["\\ud800"]}}', "not a WebRequest in JSON"),
        ("[]", "holds no request"),
        ("7", "not a WebRequest in JSON"),
        ("{}", "holds no request"),
    ],
)
def test_a_message_that_is_no_games_call_is_refused(server, message, words):
    with open_socket(server) as line:
        line.send(message)
        assert words in json.loads(line.recv())["refusal"]["message"]


def test_another_path_is_not_found(server):
    with pytest.raises(InvalidStatus, match="404"):
        open_socket(server, path="/")


def test_a_message_past_the_limit_is_refused_by_name(server):
    with open_socket(server, compression=None) as line:
        line.send(" " * 2**25 for _ in range(3))
        assert json.loads(line.recv())["refusal"]["code"] == "RESOURCE_EXHAUSTED"


def test_nothing_after_a_refused_step_is_learned(server, table):
    server.open(table)
    with open_socket(server) as line:
        for cell in 0, 9, 1, 2:
            line.send(json.dumps({"play": {"table": table, "features": [cell]}}))
        assert [next(iter(json.loads(line.recv()))) for _ in range(2)] == ["play", "refusal"]
    assert server.summary(table).transitions == 0


def test_a_waiting_game_is_told_that_its_table_was_deleted(server, table):
    server.open(table)
    with open_socket(server) as line:
        ask(line, play={"table": table, "features": [0]})
        server.tables.DeleteTable(tables_pb2.DeleteTableRequest(table=table))
        assert json.loads(line.recv())["refusal"]["code"] == "NOT_FOUND"


def test_a_stopping_server_says_so_and_keeps_the_unfinished_episode(start_server):
    server = start_server()
    server.open("t")
    with open_socket(server) as line:
        ask(line, play={"table": "t", "features": [0]})
        assert server.stop() == 0
        assert json.loads(line.recv())["refusal"]["code"] == "UNAVAILABLE"
        with pytest.raises(ConnectionClosed, match="REASON_STOPPING"):
            line.recv()
    assert list(eventually(lambda: server.start().runs("t"))[0].abandoned) == [1]


def test_with_another_listen_the_door_opens_only_when_asked(tmp_path):
    command = server_command("127.0.0.1:0", tmp_path / "data")
    assert "ws://" not in subprocess.check_output(command, input="", text=True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        web = ["--web", f"localhost:{taken.getsockname()[1]}"]
        refused = subprocess.run(command + web, input="", text=True, capture_output=True)
    assert refused.returncode == 1
    assert "pass another --web" in refused.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--web", "0.0.0.0:8052"], "needs TLS and a token"),
        (["--web", "8052"], "not an address"),
        (["--allow-origin", "*"], "not an origin"),
        (["--allow-origin", "games.example"], "not an origin"),
    ],
)
def test_flags_that_would_open_the_door_too_wide_are_refused(flags, words):
    result = CliRunner().invoke(main, flags)
    assert result.exit_code == 2
    assert words in result.output
