"""However a game's process ends, its steps are stored, or it fails and says so."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

from qport_api.v1.tables_pb2 import DeleteTableRequest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="They use fork and POSIX signals.")

HEAD = """
import atexit, multiprocessing, os, signal, sys, threading, time
import qport

def open_agent(**options):
    options = dict(features={"cell": 9}, actions=["left", "right"], local=True) | options
    return qport.Agent(sys.argv[1], **options)

def play(agent, steps=100):
    for step in range(steps + 1):
        agent.act(step % 9)

def pause():
    print("paused", flush=True)
    os.read(0, 1)
"""


@pytest.fixture
def start(tmp_path, table):
    """Start a game. One that calls `pause()` goes on when its input is closed."""
    games = []

    def start(script):
        (tmp_path / "game.py").write_text(HEAD + textwrap.dedent(script))
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        game = subprocess.Popen(
            [sys.executable, "-Wignore:This process", "game.py", table],
            cwd=tmp_path,
            env=os.environ | {"GRPC_VERBOSITY": "NONE"},
            text=True,
            **pipes,
        )
        games.append(game)
        if "pause()" in script:
            assert game.stdout.readline() == "paused\n", game.stderr.read()
        return game

    yield start
    for game in games:
        game.kill()


def finish(game):
    output, errors = game.communicate(timeout=120)
    return game.returncode, output.split(), errors


def stored(server, table):
    summary = server.summary(table)
    return summary.transitions, summary.episodes


def test_workers_that_never_close_their_agents_deliver_everything(server, table, start):
    game = start("""
        def work(_=None):
            agent = open_agent()
            play(agent)
            agent.end(1)

        if __name__ == "__main__":
            qport.Agent
            for method in "fork", "spawn":
                worker = multiprocessing.get_context(method).Process(target=work)
                worker.start()
                worker.join()
                print(worker.exitcode)
            # Leaving a pool's block terminates its workers.
            with multiprocessing.get_context("fork").Pool(2) as pool:
                pool.map(work, range(2))
    """)
    assert finish(game) == (0, ["0", "0"], "")
    assert stored(server, table) == (4 * 101, 4)


def test_a_thread_that_outlives_the_main_one_and_the_games_own_atexit_may_play(
    server, table, start
):
    game = start("""
        agent = open_agent()
        atexit.register(agent.end, 1)
        threading.Thread(target=lambda: (threading.main_thread().join(), play(agent))).start()
    """)
    assert finish(game) == (0, [], "")
    assert stored(server, table) == (101, 1)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_game_that_is_told_to_stop_delivers_and_then_dies_of_it(
    server, table, start, tmp_path, name
):
    game = start(f"""
        agent = open_agent(record="steps.csv")
        play(agent)
        os.kill(os.getpid(), signal.{name})
        os.kill(os.getpid(), signal.{name})
        for steps in range(101, 10**9):
            agent.act(0)
            print(steps, flush=True)
    """)
    status, printed, errors = finish(game)
    assert (status, errors) == (-signal.Signals[name], "")
    steps = stored(server, table)[0]
    # It may die between a step and its line.
    assert steps - (int(printed[-1]) if printed else 100) in (0, 1)
    assert [list(run.abandoned) for run in server.runs(table)] == [[1]]
    assert len((tmp_path / "steps.csv").read_text().splitlines()) == 1 + steps


def test_a_games_own_signal_handlers_keep_working(server, table, start):
    game = start("""
        import faulthandler

        def stop():
            os.kill(os.getpid(), signal.SIGTERM)

        # One in C, which Python's `signal` module cannot see.
        faulthandler.register(signal.SIGTERM, all_threads=False)
        with open_agent():
            stop()
        faulthandler.unregister(signal.SIGTERM)

        with open_agent():
            pass
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL

        # One set later, which passes the signal on to the one before.
        with open_agent():
            before = signal.getsignal(signal.SIGTERM)
            signal.signal(signal.SIGTERM, lambda *how: (print("later"), before(*how)))
            stop()

        signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
        play(open_agent())
        stop()
    """)
    status, printed, errors = finish(game)
    assert (status, printed) == (7, ["later"])
    assert "in stop" in errors
    assert stored(server, table)[0] == 100


def test_a_game_that_exits_while_the_server_is_away_fails(start_server, start, tmp_path):
    server = start_server()
    game = start("""
        atexit.register(print, "tidied")
        save = open("save.txt", "w")
        save.write("level 3")
        agent = open_agent(patience=2)
        pause()
        time.sleep(0.1)  # Earns it these steps. A faster game would wait, and fail in `act`.
        play(agent)
    """)
    server.kill()
    status, printed, errors = finish(game)
    assert (status, printed) == (1, ["tidied"])
    assert "Up to 101 of this game's last steps were not learned" in errors
    assert "Traceback" not in errors
    assert (tmp_path / "save.txt").read_text() == "level 3"


def test_a_worker_that_cannot_deliver_fails(server, table, start):
    game = start("""
        def work():
            agent = open_agent()
            pause()
            play(agent, 5)

        worker = multiprocessing.get_context("fork").Process(target=work)
        worker.start()
        worker.join()
        print(worker.exitcode)
    """)
    server.tables.DeleteTable(DeleteTableRequest(table=table))
    _, printed, errors = finish(game)
    assert printed == ["1"]
    assert "last steps were not learned" in errors


def test_a_forked_child_is_refused_its_parents_agents_and_leaves_them_working(
    server, table, start, monkeypatch
):
    # gRPC's own handler now and then aborts a child that is forked beside an open stream.
    monkeypatch.setenv("GRPC_ENABLE_FORK_SUPPORT", "0")
    game = start("""
        signal.alarm(100)
        agents = open_agent(), open_agent(local=False)
        for agent in agents:
            play(agent, 10)
        for calls in [], ["act", "best"]:
            if not os.fork():
                signal.alarm(100)
                for agent in agents:
                    for call in calls:
                        try:
                            getattr(agent, call)(0)
                        except qport.QportError as error:
                            print("forked" in str(error))
                    if calls:
                        agent.close()
                sys.exit()
            print(os.wait()[1], flush=True)
        for agent in agents:
            agent.end(1)
    """)
    assert finish(game) == (0, ["0", *["True"] * 4, "0"], "")
    assert stored(server, table) == (22, 2)
