import select
import socket

import pytest

from external.languages.cases.base import Cases
from external.languages.driver import CLOSE, WAIT, act, end, open_table
from qport_server.doors import access
from support.relay import Relay


class Access(Cases):
    """For a gRPC client: addresses, tokens, TLS and proxies."""

    def test_with_no_server_the_error_says_how_to_start_one(self, connect):
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            failure = connect(f"127.0.0.1:{deaf.getsockname()[1]}").refusal(open_table("t"))
        assert failure.code == "UNAVAILABLE"
        assert "Start one with qport-server" in failure.message

    @pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
    def test_an_invite_lets_a_client_play(self, invited, secure_server, table, host):
        client = invited(secure_server.address.replace("127.0.0.1", host))
        client.run(open_table(table), act(0), WAIT, end(1), CLOSE)
        assert client.run(open_table(table))["transitions"] == 1

    def test_a_wrong_token_is_refused(self, invited, table):
        failure = invited(QPORT_TOKEN="x" * 30).refusal(open_table(table))
        assert failure[:2] == ("UNAUTHENTICATED", "REASON_BAD_TOKEN")

    def test_another_authority_is_not_trusted(self, invited, table, tmp_path):
        other = access.Access(tmp_path, ["localhost"]).invite / "ca.pem"
        message = invited(QPORT_CA=other).refusal(open_table(table)).message
        assert "QPORT_CA must be" in message
        assert "cert" in message

    def test_a_certificate_for_another_host_is_not_trusted(self, invited, secure_server, table):
        with Relay(secure_server, host="127.0.0.2") as relay:
            message = invited(relay.address).refusal(open_table(table)).message
        assert "127.0.0.2" in message.partition("ca.pem")[2]

    def test_tls_is_not_dropped_for_a_server_without_it(self, invited, shared_server, table):
        assert "--secure" in invited(shared_server.address).refusal(open_table(table)).message

    def test_a_file_that_is_no_certificate_is_named(self, invited, table):
        message = invited(QPORT_CA=__file__).refusal(open_table(table)).message
        assert f"cannot read a PEM certificate from {__file__}" in message

    def test_only_loopback_is_reached_without_tls(self, invited, shared_server, table):
        # Not a loopback address, though a client that did connect would reach only our own server.
        client = invited(shared_server.address.replace("127.0.0.1", "0.0.0.0"), QPORT_CA="")
        assert "takes TLS, but QPORT_CA is not set" in client.refusal(open_table(table)).message

    def test_loopback_never_goes_through_a_proxy(self, invited, table):
        with socket.create_server(("127.0.0.1", 0)) as proxy:
            port = proxy.getsockname()[1]
            client = invited(
                **dict.fromkeys(["grpc_proxy", "HTTPS_PROXY"], f"http://127.0.0.1:{port}"),
                **dict.fromkeys(["no_grpc_proxy", "no_proxy", "NO_PROXY"], "-"),
                JAVA_TOOL_OPTIONS=(
                    f"-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port} -Dhttp.nonProxyHosts="
                ),
            )
            client.run(open_table(table))
            assert select.select([proxy], [], [], 0)[0] == []
