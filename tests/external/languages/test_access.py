"""Tokens, TLS and proxies, in each language."""

import select
import socket

import pytest

from external.languages.driver import CLOSE, WAIT, act, end, open_table
from qport_server.doors.access import Access
from support.harness import Server
from support.relay import Relay


@pytest.fixture(scope="module")
def secure_server(shared_server, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("secure") / "data", "--secure", "localhost").start()
    yield server
    server.kill()


@pytest.fixture
def connect(secure_server, start_driver, language, monkeypatch):
    """Start a client with the server's invite, changed by these variables."""
    invite = secure_server.data / "access" / "invite"
    invited = {
        "QPORT_SERVER": secure_server.address,
        "QPORT_CA": invite / "ca.pem",
        "QPORT_TOKEN": (invite / "token").read_text(),
    }

    def start(**changes):
        for name, value in (invited | changes).items():
            monkeypatch.setenv(name, str(value))
        return start_driver(language)

    return start


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_an_invite_lets_a_client_play(connect, secure_server, table, host):
    client = connect(QPORT_SERVER=secure_server.address.replace("127.0.0.1", host))
    client.run(open_table(table), act(0), WAIT, end(1), CLOSE)
    assert client.run(open_table(table))["transitions"] == 1


def test_a_wrong_token_is_refused_in_the_servers_words(connect, table):
    code, message = connect(QPORT_TOKEN="x" * 30).refusal(open_table(table))
    assert code == "UNAUTHENTICATED"
    assert "token is not this server's" in message


def test_another_authority_is_not_trusted(connect, table, tmp_path):
    other = Access(tmp_path, ["localhost"]).invite / "ca.pem"
    assert "TLS failed" in connect(QPORT_CA=other).refusal(open_table(table))[1]


def test_a_certificate_for_another_host_is_not_trusted(connect, secure_server, table):
    with Relay(secure_server, host="127.0.0.2") as relay:
        assert "TLS failed" in connect(QPORT_SERVER=relay.address).refusal(open_table(table))[1]


def test_tls_is_not_dropped_for_a_server_without_it(connect, shared_server, table):
    client = connect(QPORT_SERVER=shared_server.address)
    assert "TLS failed" in client.refusal(open_table(table))[1]


def test_a_file_that_is_no_certificate_is_named(connect, table):
    message = connect(QPORT_CA=__file__).refusal(open_table(table))[1]
    assert f"cannot read a PEM certificate from {__file__}" in message


def test_only_loopback_is_reached_without_tls(connect, shared_server, table):
    # Not a loopback address, though a client that did connect would reach only the test's server.
    address = shared_server.address.replace("127.0.0.1", "0.0.0.0")
    message = connect(QPORT_SERVER=address, QPORT_CA="").refusal(open_table(table))[1]
    assert "takes TLS, but QPORT_CA is not set" in message


def test_loopback_never_goes_through_a_proxy(connect, table):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        port = proxy.getsockname()[1]
        client = connect(
            **dict.fromkeys(["grpc_proxy", "HTTPS_PROXY"], f"http://127.0.0.1:{port}"),
            **dict.fromkeys(["no_grpc_proxy", "no_proxy", "NO_PROXY"], "-"),
            JAVA_TOOL_OPTIONS=(
                f"-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port} -Dhttp.nonProxyHosts="
            ),
        )
        client.run(open_table(table))
        assert select.select([proxy], [], [], 0)[0] == []
