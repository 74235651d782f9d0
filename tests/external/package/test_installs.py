import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[3]


@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_qport_runs_its_demo(tmp_path, monkeypatch, source):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True)

    monkeypatch.setenv("QPORT_CACHE", str(tmp_path / "cache"))
    run(sys.executable, "-m", "venv", "venv")
    scripts = tmp_path / "venv" / Path(sys.executable).parent.name
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(scripts / "pip", "wheel", "--quiet", "--no-deps", ROOT)
        [package] = tmp_path.glob("qport-*.whl")
    run(scripts / "pip", "install", "--quiet", package)
    output = run(scripts / "qport", "demo").stdout
    assert "reaches the goal in 8 steps" in output
    rows = [line for line in output.splitlines() if "no damage" in line]
    expert, raw = ([float(share) for share in re.findall(r"(\S+)%", row)] for row in rows)
    assert expert[-1] > expert[0] + 50
    assert raw[-1] > raw[0] + 60
    commands = [" ".join(one.info["cmdline"] or ()) for one in psutil.process_iter(["cmdline"])]
    assert not [line for line in commands if str(tmp_path) in line and "qport_server" in line]
    run(scripts / "qport-server", "--version")
