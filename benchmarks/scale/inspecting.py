"""Looks inside tables of a million states or episodes: how quick it is, and what games pay for it.

Run it as `python -m benchmarks.scale.inspecting`. The last part needs Chromium on PATH.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, build_opener

import numpy as np
import psutil
from playwright.sync_api import sync_playwright

import qport
from benchmarks.scale.big_table import ACTIONS, fill
from qport.rpc.connection import Connection
from qport.rpc.private_server import server_on
from qport_api.columns import Floats
from qport_api.v1.tables_pb2 import GetTableRequest

QPORT = [sys.executable, "-m", "qport"]
MILLION = 10**6
TRAINING = ["corridor", "--table", "long", "--games", "4096"]
ROUNDS, ROUND_SECONDS = 3, 15


@contextmanager
def running(*command: str) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def run(*arguments: str) -> float:
    began = time.perf_counter()
    subprocess.run([*QPORT, *arguments], check=True, capture_output=True)
    return time.perf_counter() - began


def fetch(url: str) -> float:
    began = time.perf_counter()
    with build_opener(ProxyHandler({})).open(url) as response:
        response.read()
    return time.perf_counter() - began


def time_answers(url: str, folder: str) -> None:
    plot = ("plot", "long", "--overwrite", "--output")
    commands = [
        ("tables",),
        ("show", "big"),
        (*plot, f"{folder}/a.png"),
        (*plot, f"{folder}/a.csv"),
    ]
    for command in commands:
        print(f"{min(run(*command) for _ in range(3)):8.3f} s  qport", *command)
    for query in ("curves?table=long", "findings?table=big", "policy?table=big&axis=y&axis=z"):
        print(f"{min(fetch(f'{url}/api/{query}') for _ in range(3)):8.3f} s  dashboard {query}")


def reply_times() -> str:
    """Play a small game for five seconds."""
    seconds = []
    with qport.Agent("small", features={"cell": 9}, actions=["left", "right"]) as agent:
        end = time.perf_counter() + 5
        while (began := time.perf_counter()) < end:
            agent.act(0)
            seconds.append(time.perf_counter() - began)
    median, slow = 1_000 * np.percentile(seconds, [50, 99])
    return f"median {median:.2f} ms, 99th percentile {slow:.2f} ms"


def time_replies(url: str) -> None:
    print(f"A small game's replies, alone: {reply_times()}")
    scans = (
        "from benchmarks.scale.inspecting import fetch; print(flush=True)\n"
        f"for _ in range(1000): fetch('{url}/api/policy?table=big&axis=y&axis=z')"
    )
    with running(sys.executable, "-c", scans) as scanner:
        assert scanner.stdout and scanner.stdout.readline()
        print(f"...while a million states are mapped over and over: {reply_times()}")


def cpu_seconds(processes: list[psutil.Process]) -> float:
    total = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


def time_training(url: str, server: int, chromium: str) -> None:
    """Train flat out, while in turns the page is closed, shows that table, or shows the big one."""
    rounds: dict[str, list[tuple[float, ...]]] = {"": [], "long": [], "big": []}
    with (
        running(*QPORT, *TRAINING, "--steps", str(10**10)) as trainer,
        Connection() as connection,
        # Its steps keep the page mapping the big table afresh.
        qport.Agent("big", features=dict.fromkeys("xyz", 1000), actions=ACTIONS) as trickle,
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=chromium).new_page()

        def measure() -> Floats:
            children = psutil.Process().children(recursive=True)
            watchers = [child for child in children if child.pid not in (server, trainer.pid)]
            steps = connection.tables.GetTable(GetTableRequest(table="long")).table.transitions
            serving = cpu_seconds([psutil.Process(server)])
            return np.array([time.perf_counter(), steps, serving, cpu_seconds(watchers)])

        for shown in list(rounds) * ROUNDS:
            page.goto(f"{url}/#{shown}" if shown else "about:blank")
            time.sleep(5)
            before = measure()
            for _ in range(ROUND_SECONDS):
                trickle.act((0, 0, 0))
                time.sleep(1)
            seconds, steps, serving, watching = measure() - before
            rounds[shown].append((steps / seconds, steps / serving, watching / seconds))
    closed = np.mean(rounds[""], axis=0)
    for shown, figures in rounds.items():
        rate, per_cpu, cores = np.mean(figures, axis=0)
        print(
            f"Page {f'on {shown}' if shown else 'closed'}: {rate:,.0f} steps/s "
            f"({rate / closed[0] - 1:+.1%}), {per_cpu:,.0f} per second of the server's CPU "
            f"({per_cpu / closed[1] - 1:+.1%}). Browser and dashboard use {cores:.1%} of a core."
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, server_on(f"{folder}/data") as (address, server):
        os.environ["QPORT_SERVER"] = address
        fill(address, MILLION)
        run(*TRAINING, "--episodes", str(MILLION))
        with running(*QPORT, "dashboard", "--port", "0") as dashboard:
            assert dashboard.stdout
            url = dashboard.stdout.readline().split()[4]
            time_answers(url, folder)
            time_replies(url)
            if chromium := shutil.which("chromium"):
                time_training(url, server.pid, chromium)


if __name__ == "__main__":
    main()
