"""Measure the CPU time that agents add to a physics tick, in Godot and in C#.

Run it with `make bench-engines`, which builds the programs that it starts.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.table import Table

from benchmarks.common.ports import free_address
from qport.rpc.private_server import server_on

ENGINES = Path(__file__).parents[2] / "tests" / "external" / "engines"
ASSEMBLY = ENGINES / "build" / "csharp" / "bin" / "Harness" / "release" / "Harness.dll"
DOTNET = ["dotnet", "exec", "--runtimeconfig", str(ENGINES / "csharp" / "runtime.json")]
# How many ticks are timed, by the number of agents.
TICKS = {1: 6_000, 200: 300}
TABLE = "crowd"


def cpu_msec(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def godot(policy: str, agents: int) -> float:
    """A run of no ticks shows what starting up costs."""
    command = ["godot", "--headless", "--fixed-fps", "60", "--path", str(ENGINES / "build/godot")]
    command += ["--script", "tests/scenes.gd", "--", f"--qport-table={TABLE}"]
    command += [f"--qport-policy={policy}"] if policy else []
    empty, full = (cpu_msec([*command, "crowd", str(agents), str(n)]) for n in [0, TICKS[agents]])
    return (full - empty) / TICKS[agents]


def csharp(runtime: list[str], policy: str, agents: int) -> float:
    command = [*runtime, str(ASSEMBLY), "crowd", TABLE, policy, str(agents), str(TICKS[agents])]
    return float(json.loads(subprocess.check_output(command).splitlines()[-1])["msec"])


def main() -> None:
    engines: dict[str, Callable[[str, int], float]] = {
        "Godot": godot,
        ".NET": partial(csharp, DOTNET),
        "Mono": partial(csharp, ["mono"]),
    }
    columns = [f"{agents} {doing}" for doing in ["training", "shipped"] for agents in TICKS]
    table = Table("Agents", *columns, title="CPU milliseconds a tick, deciding every sixth tick")
    with tempfile.TemporaryDirectory() as folder:
        policy, door = f"{folder}/policy.json", free_address()
        os.environ["QPORT_SERVER"] = f"ws://{door}"
        with server_on(f"{folder}/data", "--web", door) as (address, _):
            rows = {name: [time("", agents) for agents in TICKS] for name, time in engines.items()}
            export = ["export", TABLE, "--policy", "--output", policy, "--server", address]
            subprocess.run([Path(sys.executable).with_name("qport"), *export], check=True)
        for name, time in engines.items():
            row = rows[name] + [time(policy, agents) for agents in TICKS]
            table.add_row(name, *(f"{msec:.3f}" for msec in row))
    Console().print(table)


if __name__ == "__main__":
    main()
