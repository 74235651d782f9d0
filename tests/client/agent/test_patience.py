"""No wait is endless, and a connection that breaks costs no step."""

import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import qport
from support.harness import frozen
from support.relay import Relay

CORRIDOR = {"features": {"cell": 9}, "actions": ["left", "right"]}


def test_patience_bounds_every_wait_for_a_frozen_server(server, table):
    def agent(**options):
        opened = qport.Agent(table, **CORRIDOR, **options)
        opened.act(0)
        opened.teach(0, "left", 1)
        # Only now, so that a busy machine cannot fail the calls above.
        opened._session.connection.patience = 1
        return opened

    def run_ahead(local):
        while True:
            local.act(0)

    shared, idle = agent(), agent()
    waits = [
        (shared.act, 0),
        (shared.act, 1),
        (shared.best, 0),
        (shared.teach, 0, "left", 1),
        (run_ahead, agent(local=True)),
        (agent(local=True).close,),
        (lambda: qport.Agent(table, **CORRIDOR, patience=1),),
    ]
    with ThreadPoolExecutor(10) as threads, frozen(server):
        outcomes = [threads.submit(*wait) for wait in waits]
        # It has nothing left to lose.
        assert threads.submit(idle.close).result(15) is None
        for outcome in outcomes:
            with pytest.raises(qport.QportError, match="has not answered for 1 s") as caught:
                outcome.result(15)
            assert caught.value.code == "UNAVAILABLE"
    shared._session.connection.patience = 60
    with shared:
        assert shared.act(0, legal=["right"]) == "right"


@pytest.mark.parametrize("patience", [-1, float("nan"), "60", None])
def test_patience_is_a_number_of_seconds(patience):
    with pytest.raises(qport.QportError, match="must be a number of seconds"):
        qport.Agent("t", **CORRIDOR, patience=patience)


def test_patience_may_be_endless(server, table):
    with qport.Agent(table, **CORRIDOR, patience=float("inf")) as agent:
        assert agent.act(0, legal=["left"]) == "left"


class Resetter(Relay):
    """Puts an HTTP/2 RST_STREAM in the place of a reply, as a proxy that loses its server does."""

    DATA, RST_STREAM, INTERNAL_ERROR = 0, 3, 2
    resets = 0

    def copy(self, source, sink, replies):
        if not replies:
            return super().copy(source, sink, replies)
        with suppress(OSError), source, source.makefile("rb") as frames:
            while head := frames.read(9):
                body = frames.read(int.from_bytes(head[:3]))
                if self.resets and head[3] == self.DATA:
                    self.resets -= 1
                    head = bytes([0, 0, 4, self.RST_STREAM, 0]) + head[5:]
                    body = struct.pack(">I", self.INTERNAL_ERROR)
                sink.sendall(head + body)
        return None


def test_a_step_whose_stream_is_reset_is_sent_again_and_learned_once(server, table):
    with (
        Resetter(server) as relay,
        qport.Agent(table, actions=["go"], learning_rate=0.5, server=relay.address) as agent,
    ):
        agent.act("start")
        agent.teach("taught", "go", 0)
        relay.resets = 1
        agent.end(8)
        relay.resets += 1
        assert agent.teach("taught", "go", 8) == 4
        assert (relay.resets, agent.values("start")) == (0, {"go": 4})
    assert server.summary(table).transitions == 3
