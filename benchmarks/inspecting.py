"""Looks inside tables of a million states or episodes: how quick it is, and what games pay for it.

Run it as `python -m benchmarks.inspecting`. The last part needs Chromium on PATH.
"""

import os
import shutil
import statistics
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
from benchmarks.big_table import fill
from qport.connection import Connection
from qport.launch import server_on
from qport_api.v1.tables_pb2 import GetTableRequest

QPORT = [sys.executable, "-m", "qport"]
MILLION = 10**6
TRAINING = ["corridor", "--table", "long", "--games", "4096"]
ROUNDS, ROUND_SECONDS = 4, 15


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
        "from benchmarks.inspecting import fetch; print(flush=True)\n"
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
    """Open and close the page in turns, while the table that it shows trains flat out."""
    rates: dict[bool, list[float]] = {False: [], True: []}
    cores: dict[bool, list[float]] = {False: [], True: []}
    with (
        running(*QPORT, *TRAINING, "--steps", str(10**10)) as trainer,
        Connection() as connection,
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        for watched in [False, True] * ROUNDS:
            page.goto(f"{url}/#long" if watched else "about:blank")
            page.wait_for_timeout(5_000)
            children = psutil.Process().children(recursive=True)
            watchers = [child for child in children if child.pid not in (server, trainer.pid)]
            marks = []
            for pause in (ROUND_SECONDS, 0):
                steps = connection.tables.GetTable(GetTableRequest(table="long")).table.transitions
                marks.append((time.perf_counter(), steps, cpu_seconds(watchers)))
                time.sleep(pause)
            seconds, learned, cpu = np.subtract(marks[1], marks[0])
            rates[watched].append(learned / seconds)
            cores[watched].append(cpu / seconds)
    for watched, name in enumerate(("closed", "open")):
        shown = ", ".join(f"{rate:,.0f}" for rate in rates[bool(watched)])
        share = statistics.mean(cores[bool(watched)])
        print(f"Page {name}: {shown} steps/s. Browser and dashboard use {share:.1%} of a core.")
    cost = 1 - statistics.median(rates[True]) / statistics.median(rates[False])
    print(f"The open page costs training {cost:.1%}.")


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
