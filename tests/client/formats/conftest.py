import json

import pytest


@pytest.fixture(autouse=True)
def in_a_scratch_folder(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


@pytest.fixture
def export(cli, tmp_path):
    """Return a table's export, without its name."""

    def read(table):
        path = tmp_path / "exported.json"
        cli("export", table, "--output", path, "--overwrite")
        return json.loads(path.read_text("utf-8")) | {"table": None}

    return read
