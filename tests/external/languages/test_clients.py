"""Every client passes the same cases."""

import sys
import time
from pathlib import Path

import pytest

from external.languages.cases.access import Access
from external.languages.cases.frames import Frames, Queues
from external.languages.cases.outages import Outages, StartsFirst
from external.languages.cases.playing import Playing
from external.languages.cases.policies import Policies
from external.languages.driver import WAIT, Program, act, built, open_table
from support.harness import frozen

PYTHON = [sys.executable, Path(__file__).parent / "drivers" / "driver.py"]


class TestPython(Playing, Outages, Policies):
    program = Program([*PYTHON, "Agent"])


class TestPythonAsyncio(Playing, Outages, Frames):
    program = Program([*PYTHON, "AsyncAgent"])


class JavaScript(Playing, Outages, Frames, Queues, Policies):
    def test_a_slip_cannot_lose_a_reward_or_a_setting(self, client, table):
        assert 'option "epsilon" is not one' in client.refusal(open_table(table, epsilon=1)).message
        client.run(open_table(table))
        for slip, words in [
            (act(0, rewrad=1), 'option "rewrad" is not one of reward'),
            (act(0, step=5), "such as { reward }, not 5"),
            (act({"cell": None}), '"cell" must be a number, not null'),
            (act(0, "1"), '"reward" must be a number, not "1"'),
        ]:
            assert words in client.refusal(slip, WAIT).message


class TestTypeScript(JavaScript, Access):
    program = built("typescript")


class TestBrowser(JavaScript, StartsFirst):
    program = built("browser", web=True)

    @pytest.mark.parametrize(
        ("address", "words"), [("0.0.0.0:0", "write wss://"), ("a b", "must be ws://HOST:PORT/v1")]
    )
    def test_only_loopback_is_reached_without_tls(self, connect, address, words):
        assert words in connect(address).refusal(open_table("t", patience=1)).message

    def test_patience_bounds_the_wait_to_open(self, own_client, own_server):
        own_server.stop()
        failure = own_client.refusal(open_table("t", patience=1))
        assert failure.code == "UNAVAILABLE"
        assert "Start one with qport-server" in failure.message

    def test_patience_bounds_the_wait_to_open_on_a_server_that_hangs(self, own_client, own_server):
        own_client.run(open_table("t"))
        with frozen(own_server):
            started = time.monotonic()
            assert own_client.refusal(open_table("t", patience=1)).code == "UNAVAILABLE"
            assert time.monotonic() - started < 15

    def test_an_address_may_lack_its_path_but_not_be_unusable(self, client, server, table):
        door = f"ws://{server.web_address}"
        for address in [door, f"{door}/", f"{door}/v1/"]:
            client.run(open_table(table, server=address, patience=10))
        for address in [f"{door}/v2", "ws://127.0.0.1:99999/v1"]:
            failure = client.refusal(open_table(table, server=address, patience=10))
            assert failure.code == "INVALID_ARGUMENT"
            assert address in failure.message


class TestGo(Playing, Outages, Frames, Queues, Policies, Access):
    program = built("go")


class TestJava(Playing, Outages, Frames, Queues, Policies, Access):
    program = built("java")
