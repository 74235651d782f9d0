import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from qport.cli.options import GameOptions
from qport.cli.run import run_game
from support.harness import eventually


@pytest.fixture
def fragile(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    import fragile

    return fragile


def test_workers_share_one_run_and_each_records_its_own_file(server, cli, table, tmp_path):
    flags = "--workers", 2, "--games", 20, "--episodes", 501, "--record", tmp_path / "walks.csv"
    result = cli("corridor", "--table", table, *flags, "--seed", 1, "--json")
    learned = server.summary(table)
    assert result.json["episodes"] == learned.episodes == 501
    assert result.json["steps"] == learned.transitions
    assert len(server.runs(table)) == 1
    assert "reaches the goal in 8 steps" in result.stderr
    rows = [len(file.read_text().splitlines()[1:]) for file in tmp_path.glob("walks-[12].csv")]
    assert sum(rows) == learned.transitions


@pytest.mark.parametrize(
    ("options", "steps"),
    [({"episodes": 60, "workers": 2}, 300), ({"steps": 703, "games": 4, "workers": 1}, 703)],
)
def test_a_dead_worker_is_replaced_and_no_step_is_lost_or_doubled(
    server, table, tmp_path, fragile, capsys, options, steps
):
    (tmp_path / "fuse").touch()
    # It dies between two episodes, with played steps that it has not reported.
    game = fragile.counting(tmp_path, lifetime=4 * fragile.EPISODE_STEPS + 1)
    run_game(game, GameOptions(table=table, as_json=True, **options))
    output = capsys.readouterr()
    summary = json.loads(output.out)
    assert "died. Another takes its place" in output.err
    assert server.values(table, 0) == [steps]
    assert (summary["steps"], summary["episodes"]) == (steps, server.summary(table).episodes)


@pytest.mark.skipif(sys.platform == "win32", reason="signals a process group")
def test_ctrl_c_ends_with_the_exact_summary_and_leaves_no_worker(server, table):
    server.open(table)
    flags = ["--table", table, "--workers", "1", "--steps", str(10**12), "--json"]
    with subprocess.Popen(
        [sys.executable, "-m", "qport", "corridor", *flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell leaves Ctrl-C ignored in the jobs that it starts in the background.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        eventually(lambda: server.summary(table).episodes)
        children = psutil.Process(run.pid).children()
        os.killpg(run.pid, signal.SIGINT)
        out, err = run.communicate()
    assert "Traceback" not in err
    assert json.loads(out)["steps"] == server.summary(table).transitions
    eventually(lambda: all(map(is_gone, children)))


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
