import json
import os
import signal
import subprocess
import sys
import uuid
from dataclasses import replace
from itertools import count

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from qport.cli import main
from qport.rpc.session import Session
from support.harness import Server

# The tests' servers are their own, whatever invite the shell has taken up.
for name in "QPORT_CA", "QPORT_TOKEN":
    os.environ.pop(name, None)

# Under nohup or in the background these are ignored, and the tests' processes would inherit that.
for name, handler in ("SIGHUP", signal.SIG_DFL), ("SIGINT", signal.default_int_handler):
    if hasattr(signal, name):
        signal.signal(getattr(signal, name), handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded_sessions(monkeypatch):
    """Seed each session that the test does not, so that none passes or fails by luck."""
    seeds, open_session = count(1), Session.__init__

    def open_seeded(session, config, connection=None):
        seed = next(seeds)
        defaults = {"seed": seed} | config.defaults
        open_session(session, replace(config, defaults=defaults), connection)
        session.seed = seed if session.seed is None else session.seed

    monkeypatch.setattr(Session, "__init__", open_seeded)


@pytest.fixture(scope="session")
def compiled():
    """Otherwise an impatient client could find its server still compiling."""
    with subprocess.Popen([sys.executable, "-m", "qport_server.startup.warm_up"]) as compiler:
        if os.environ.get("PYTEST_XDIST_WORKER") == "gw0":  # On the core that would be idle.
            from qport.hunt.arena import arena_game
            from qport.hunt.hunters import SIX_STATE
            from qport.hunt.monsters import BARROTH
            from qport.malmo.stand_in.mobs import warm_up

            warm_up()
            (arena := arena_game(BARROTH, SIX_STATE).make()).reset()
            arena.step(0)
    assert compiler.returncode == 0


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory, compiled):
    server = Server(tmp_path_factory.mktemp("shared") / "data").start()
    yield server
    assert server.stop() == 0
    assert "Traceback" not in server.log.read_text()


@pytest.fixture
def server(shared_server, monkeypatch):
    """The server that most tests share. Clients find it through QPORT_SERVER."""
    monkeypatch.setenv("QPORT_SERVER", shared_server.address)
    return shared_server


@pytest.fixture
def start_server(tmp_path, monkeypatch, compiled):
    """Start a server of the test's own with these flags, and point QPORT_SERVER at it."""
    started = []

    def start(*flags, data="data"):
        started.append(Server(tmp_path / data, *flags).start())
        monkeypatch.setenv("QPORT_SERVER", started[-1].address)
        return started[-1]

    yield start
    for server in started:
        server.kill()
        assert "Traceback" not in server.log.read_text()


@pytest.fixture
def table():
    """A name that no other test uses."""
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture
def cli():
    """Run `qport ...` in this process. Unless it `fails`, it must succeed."""

    def run(*arguments, fails=False, input=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        if "--json" in arguments and not fails:
            result.json = json.loads(result.stdout)
        return result

    return run
