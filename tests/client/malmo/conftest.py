from pathlib import Path

import pytest

from qport.malmo.stand_in.launch import StandIn

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture(scope="session")
def stand_in():
    with StandIn("--fast", "--seed", 1) as started:
        yield started


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """Recordings go to the working folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def examples():
    return EXAMPLES


@pytest.fixture
def cliff(tmp_path):
    """Write the example mission with quick ticks, and with each (old, new) pair replaced."""

    def write(*changes):
        text = (EXAMPLES / "cliff.xml").read_text()
        quick = ("</About>", "</About><ModSettings><MsPerTick>5</MsPerTick></ModSettings>")
        for old, new in (quick, ('"60000"', '"60000000"'), *changes):
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "cliff.xml").write_text(text, "utf-8")
        return tmp_path / "cliff.xml"

    return write


@pytest.fixture
def malmo(cli, server, stand_in, table):
    """Run `qport malmo` against the shared stand-in, on the test's own table."""

    def run(*arguments, fails=False):
        flags = ["--minecraft", stand_in.address, "--table", table, "--seed", 1, "--json"]
        return cli("malmo", *arguments, *flags, fails=fails)

    return run
