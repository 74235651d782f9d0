"""--workers on a real Ray cluster of two nodes, feeding a server on a third over TLS."""

import json
import os
import signal
import sys
from pathlib import Path
from subprocess import PIPE
from types import SimpleNamespace

import psutil
import pytest

from external.cluster.network import Network
from support.harness import eventually

pytestmark = pytest.mark.timeout(900)
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    # Even with usage reporting off, Ray asks cloud metadata addresses where it runs, unless this
    # file exists, and sends one report, unless the address for it is no URL.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "nowhere"}
    with Network(folder) as network:
        server, head, node = (network.add_host() for _ in range(3))
        server.env["HOME"] = os.environ["HOME"]
        serving = server.start(
            f"{sys.executable} -m qport_server --listen 0.0.0.0:50051 --secure {server.address} "
            f"--data {folder}/data",
            stdout=PIPE,
        )
        assert any(line.startswith(b"Listening") for line in serving.stdout)
        invited = f"source {folder}/data/access/invite/env.sh; "
        for host in network.hosts:
            host.env = (
                host.env
                | quiet
                | {
                    "HOME": str(folder),
                    "RAY_TMPDIR": "/run",
                    "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
                    "PYTHONPATH": f"{HERE / 'site'}:{HERE.parent / 'workers'}",
                }
            )
        head.run("ray get-auth-token --generate")  # The hosts share one home.
        for host, role in [
            (head, "--head --include-dashboard=false"),
            (node, f"--address {head.address}:6379"),
        ]:
            host.run(
                f"{invited} ray start {role} --node-ip-address {host.address} --num-cpus 2 "
                "--object-store-memory 100000000 >&2"
            )
        yield SimpleNamespace(server=server, head=head, node=node, invited=invited)
        assert [host.attempts_to_leave() for host in (server, head)] == [0, 0]


def python(cluster, code):
    script = f"{cluster.invited} python - <<'END'\n{code}\nEND"
    return cluster.head.start(script, stdout=PIPE, stderr=PIPE, text=True)


def count(cluster, table, fuses, lifetime, steps):
    """Start the game in which each step adds 1. It prints its summary, then the table's value."""
    return python(
        cluster,
        f"""
import fragile, qport.rpc.session, signal
from qport.cli.run import GameOptions, run_game
signal.signal(signal.SIGINT, signal.default_int_handler)
options = GameOptions(table="{table}", workers=2, games=20, steps={steps}, as_json=True)
config = run_game(fragile.counting("{fuses}", {lifetime}), options)
print(qport.rpc.session.Session(config).best(0).values[0])
""",
    )


def wait_until_the_node_plays(cluster, run):
    def is_playing():
        assert run.poll() is None, run.stderr.read()
        sockets = cluster.server.run(
            f"sleep 0.2; ss -Hti state established dst {cluster.node.address}"
        )
        received = sockets.partition("bytes_received:")[2].split()
        return received and int(received[0]) > 20_000

    eventually(is_playing, 300)


def check_counted(run, steps):
    out, err = run.communicate()
    assert run.returncode == 0, err
    assert "on a Ray cluster (nodes: 2)" in err
    assert "died. Another takes its place" in err
    summary, value = map(json.loads, out.splitlines())
    assert summary["steps"] == value == steps


def test_one_flag_spreads_a_run_over_the_cluster(cluster):
    command = "qport corridor --workers 2 --games 100 --episodes 5001 --json 2>/run/err"
    address = f"RAY_ADDRESS={cluster.head.address}:6379"
    out = cluster.head.run(f"{cluster.invited} {address} {command} || cat /run/err")
    err = cluster.head.run("cat /run/err")
    assert "on a Ray cluster (nodes: 2)" in err
    assert "reaches the goal in 8 steps" in err
    assert json.loads(out)["episodes"] == 5001


def test_the_same_flag_uses_local_processes_where_no_cluster_runs(cluster):
    command = "HOME=/run qport corridor --table alone --workers 1 --episodes 3 2>&1"
    assert "Workers: 1, on this machine." in cluster.server.run(cluster.invited + command)


def test_a_cluster_that_refuses_the_user_is_reported(cluster):
    command = "HOME=/run qport corridor --table refused --workers 1 --episodes 3 2>&1 || true"
    assert "Cannot join the Ray cluster" in cluster.head.run(cluster.invited + command)


def test_a_dead_worker_is_replaced_and_no_step_is_lost_or_doubled(cluster, tmp_path):
    (tmp_path / "fuse").touch()
    check_counted(count(cluster, "worker", tmp_path, lifetime=33, steps=5_003), 5_003)


def test_ctrl_c_ends_with_the_exact_summary(cluster, tmp_path):
    run = count(cluster, "stopped", tmp_path, lifetime=0, steps=10**9)
    wait_until_the_node_plays(cluster, run)
    psutil.Process(run.pid).children(recursive=True)[-1].send_signal(signal.SIGINT)
    out, err = run.communicate()
    assert "Stopped." in err
    summary, value = map(json.loads, out.splitlines())
    assert 0 < summary["steps"] == value


def test_a_dead_nodes_worker_is_replaced_and_no_step_is_lost_or_doubled(cluster, tmp_path):
    run = count(cluster, "node", tmp_path, lifetime=0, steps=30_007)
    wait_until_the_node_plays(cluster, run)
    assert cluster.node.attempts_to_leave() == 0
    cluster.node.pull_the_plug()
    check_counted(run, 30_007)
