import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
CLIENT = ROOT / "clients" / "python"
PROJECT = tomllib.loads((CLIENT / "pyproject.toml").read_text())["project"]


def test_both_distributions_have_one_version():
    full = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert PROJECT["version"] == full["version"]


@pytest.mark.timeout(900)
@pytest.mark.parametrize("versions", ["OLDEST", "NEWEST"])
def test_the_light_client_plays_and_moves_nothing(server, table, cli, tmp_path, versions):
    def run(*command, fails=False):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert bool(done.returncode) == fails, done.stderr
        return done

    def installed():
        packages = json.loads(run(python, "-m", "pip", "list", "--format", "json").stdout)
        return {package["name"]: package["version"] for package in packages}

    run(os.environ[f"{versions}_PYTHON"], "-m", "venv", "venv")
    [python] = (tmp_path / "venv").glob("Scripts/python.exe" if os.name == "nt" else "bin/python")
    needs, source = PROJECT["dependencies"], f"git+{ROOT.as_uri()}#subdirectory=clients/python"
    if versions == "OLDEST":
        needs, source = [need.replace(">=", "==") for need in needs], CLIENT
    run(python, "-m", "pip", "install", *needs)
    before = installed()
    run(python, "-m", "pip", "install", source)
    assert installed() == before | {"qport-client": PROJECT["version"]}

    server.open(f"{table}.policy")
    server.update(f"{table}.policy", 3, 1, 1.0)
    cli("export", f"{table}.policy", "--policy", "--output", tmp_path / "policy.json")
    run(python, Path(__file__).with_name("light_game.py"), table, "policy.json")
    summary = server.summary(table)
    assert (summary.transitions, summary.episodes) == (3 * 40 + 5 + 1, 3 * 10 + 5)

    for needs_more in "-cimport qport; qport.train", "-cimport qport.hunt.arena", "-mqport":
        assert "needs the full qport package" in run(python, needs_more, fails=True).stderr
