"""What each client promises when the server goes away."""

import signal
import socket
from contextlib import contextmanager

import pytest

from external.languages.driver import CLOSE, WAIT, act, corridor, end, open_table
from support.harness import eventually
from support.relay import Relay


@pytest.fixture
def server(start_server):
    return start_server()


@contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def test_every_step_is_learned_once_across_a_crash_and_a_clean_restart(client, server):
    games, steps = 16, 1000
    client.run(open_table("t"))
    for stop in [server.kill, server.stop]:
        before = server.summary("t").transitions
        client.send(corridor(games, steps))
        eventually(lambda before=before: server.summary("t").transitions > before + 500)
        stop()
        server.start()
        client.receive()
    client.run(CLOSE)

    assert server.summary("t").transitions == 2 * games * steps


def test_steps_whose_replies_were_lost_are_not_learned_again(
    shared_server, table, start_driver, language, monkeypatch
):
    with Relay(shared_server) as relay:
        monkeypatch.setenv("QPORT_SERVER", relay.address)
        client = start_driver(language)
        client.run(open_table(table), act(0), act(0, game=1), WAIT)
        relay.losing = True
        client.run(act(1, 1), end(5, game=1))
        eventually(lambda: shared_server.summary(table).transitions == 2)
        relay.cut()
        client.run(WAIT, end(2), CLOSE)

    assert shared_server.summary(table).transitions == 3
    [run] = shared_server.runs(table)
    finished = [score for score, lost in zip(run.scores, run.abandoned, strict=True) if not lost]
    assert finished == [5, 3]


def test_an_episode_carries_on_after_a_crash(client, server):
    server.open("t", {}, learning_rate=1)
    client.run(open_table("t", {}), act("a", 99), WAIT, act("b", 1), WAIT)
    client.run(act("c", 2, legal=["right"]), WAIT)
    server.kill()
    client.run(end(4))
    server.start()
    client.run(CLOSE)

    assert server.values("t", "c") == [0, 4]
    [played] = server.runs("t")
    assert (list(played.scores), list(played.steps)) == ([7], [3])


def test_a_server_that_stays_away_fails_the_agent_clearly(client, server):
    client.run(open_table("t", patience=1))
    server.kill()
    code, message = client.refusal(act(1), WAIT)
    assert code == "UNAVAILABLE"
    assert f"the qport server at {server.address} has been away for 1" in message
    assert client.refusal(CLOSE) == (code, message)


def test_a_server_that_hangs_blocks_no_frame_and_fails_the_agent(client, server):
    client.run(open_table("t", patience=1))
    with frozen(server):
        client.run(act(1))
        assert "game 0 is still waiting" in client.refusal(act(2))[1]
        assert client.refusal(WAIT)[0] == "UNAVAILABLE"


def test_a_full_queue_refuses_more_and_loses_nothing(client, server):
    client.run(open_table("t"))
    games = range(65_536)
    with frozen(server):
        client.run(*(act(0, game=game) for game in games), *(end(game=game) for game in games))
        assert client.refusal(act(0))[0] == "RESOURCE_EXHAUSTED"
    client.run(CLOSE)
    assert server.summary("t").transitions == len(games)


def test_with_no_server_the_error_says_how_to_start_one(start_driver, language, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("QPORT_SERVER", f"127.0.0.1:{deaf.getsockname()[1]}")
        code, message = start_driver(language).refusal(open_table("t"))
    assert code == "UNAVAILABLE"
    assert "Start one with qport-server" in message
