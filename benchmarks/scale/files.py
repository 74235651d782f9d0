"""Times export, import, copy, learn and recording, and a small game's replies during an export."""

import csv
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import polars as pl
import psutil

import qport
from benchmarks.scale.big_table import ACTIONS, fill
from qport.rpc.private_server import server_on


class Bench:
    def __init__(self, folder: Path, address: str, server: int) -> None:
        self.folder, self.address = folder, address
        self._processes = psutil.Process(), psutil.Process(server)

    def start(self, command: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-m", "qport", *command.split(), "--server", self.address],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def command(self, command: str) -> None:
        def run() -> None:
            assert self.start(command).wait() == 0, f"qport {command} failed"

        self.time(f"qport {command}", run)

    def time(self, title: str, job: Callable[[], object]) -> None:
        """The processor time is that of this process, its commands and the server together."""
        began, used = time.perf_counter(), self._processor_seconds()
        job()
        seconds, used = time.perf_counter() - began, self._processor_seconds() - used
        print(f"{title:<66}{seconds:7.2f} s{used:7.2f} s of CPU", flush=True)

    def replies_during(self, command: str) -> None:
        with qport.Agent("small", features={"x": 9}, actions=ACTIONS, server=self.address) as agent:
            agent.act(0)
            running, seconds = self.start(command), []
            while running.poll() is None:
                began = time.perf_counter()
                agent.act(0)
                seconds.append(time.perf_counter() - began)
                time.sleep(0.001)
        assert running.returncode == 0
        median, slow, worst = 1e3 * np.percentile(seconds, [50, 99, 100])
        print(
            f"A small game's replies during `qport {command}`: median {median:.1f} ms, "
            f"99th percentile {slow:.1f} ms, worst {worst:.0f} ms"
        )

    def _processor_seconds(self) -> float:
        return float(sum(sum(process.cpu_times()[:4]) for process in self._processes))


def write_log(path: Path, rows: int) -> None:
    """Write episodes of 50 steps over two counted features."""
    rng = np.random.default_rng(1)
    x, y = rng.integers(100, size=(2, rows + 1))
    pl.DataFrame(
        {
            "episode": np.arange(rows) // 50,
            "x": x[:-1],
            "y": y[:-1],
            "action": rng.choice(ACTIONS, rows),
            "reward": rng.random(rows),
            "next_x": x[1:],
            "next_y": y[1:],
            "terminated": np.arange(rows) % 50 == 49,
        }
    ).write_csv(path)


def learn_by_hand(path: Path) -> None:
    """What a user would write instead: it checks nothing, and stores nothing."""
    table: defaultdict[tuple[int, int], list[float]] = defaultdict(lambda: [0.0] * len(ACTIONS))
    with path.open(newline="") as file:
        rows = csv.reader(file)
        next(rows)
        for _, x, y, action, reward, next_x, next_y, terminated in rows:
            values, taken = table[int(x), int(y)], ACTIONS.index(action)
            future = 0.0 if terminated == "true" else max(table[int(next_x), int(next_y)])
            values[taken] += 0.1 * (float(reward) + 0.99 * future - values[taken])


@click.command()
@click.option("--size", default=1_000_000, help="States in the table, and rows in the log.")
def main(size: int) -> None:
    for keyed in (False, True):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            with server_on(str(folder / "data")) as (address, server):
                print(f"\n{size:,} states, {'named by keys' if keyed else 'of three features'}")
                fill(address, size, keyed)
                bench = Bench(folder, address, server.pid)
                tables(bench)
                if not keyed:
                    recordings(bench, size)


def tables(bench: Bench) -> None:
    bench.command("export big")
    bench.command("export big --policy")
    bench.command("export big --output big.csv")
    bench.command("import big.json --table imported")
    bench.command("copy big copied --epsilon 0")
    bench.time("qport.Policy(...)", lambda: qport.Policy(bench.folder / "big.policy.json"))
    whole = (bench.folder / "big.json").read_bytes()
    bench.time("For comparison, json.loads of the export", lambda: json.loads(whole))
    bench.replies_during("export big --overwrite")
    bench.replies_during("import big.json --table again")


def recordings(bench: Bench, rows: int) -> None:
    print(f"\n{rows:,} rows")
    write_log(bench.folder / "log.csv", rows)
    bench.command("learn log.csv --table learned")
    bench.time(
        "For comparison, a plain Python loop", lambda: learn_by_hand(bench.folder / "log.csv")
    )
    for place, flags in enumerate((f"--games 1024 --steps {rows}", f"--local --steps {rows // 4}")):
        bench.command(f"corridor {flags}")
        bench.command(f"corridor {flags} --record {place}.csv")


if __name__ == "__main__":
    main()
