"""Time each language's client on the corridor, against one server with storage on.

Run it with `make bench-languages`, which builds the programs that it starts.
"""

import json
import os
import statistics
import subprocess
import time
from pathlib import Path

import click
from rich.console import Console
from rich.table import Table

import qport
from qport.rpc.private_server import private_server

DRIVERS = Path(__file__).parents[2] / "tests" / "external" / "languages" / "build"
# How many steps each game plays in a round, by the number of games.
STEPS = {1: 3_000, 32: 2_000, 1_024: 500, 16_384: 50}


def time_driver(language: str, games: int, rounds: int) -> list[float]:
    commands = [
        {"do": "open", "table": f"{language}-{games}", "features": {"cell": 9}}
        | {"actions": ["left", "right"]},
        *[{"do": "corridor", "games": games, "steps": STEPS[games]}] * rounds,
        {"do": "close"},
    ]
    printed = subprocess.check_output(
        DRIVERS / language / "driver", input=json.dumps(commands) + "\n", text=True
    )
    results = json.loads(printed)
    for result in results:
        if "error" in result:
            raise click.ClickException(result["error"])
    return [result["seconds"] for result in results[1:-1]]


def time_python(rounds: int) -> list[float]:
    seconds = []
    with qport.Agent("python", features={"cell": 9}, actions=["left", "right"]) as agent:
        for _ in range(rounds):
            started, cell = time.perf_counter(), 0
            action = agent.act([cell])
            for _ in range(STEPS[1]):
                cell = max(0, cell + (1 if action == "right" else -1))
                if cell == 8:
                    agent.end(-1)
                    cell = 0
                action = agent.act([cell], -1)
            agent.abandon()
            seconds.append(time.perf_counter() - started)
    return seconds


def speed(games: int, seconds: list[float]) -> str:
    """Leave out the first round, which warms up the language's compiler."""
    return f"{games * STEPS[games] / statistics.median(seconds[1:]):,.0f}"


@click.command()
@click.option("--rounds", type=click.IntRange(1, 20), default=3, help="Timed rounds of each case.")
def main(rounds: int) -> None:
    table = Table(
        "Games on one agent",
        *(f"{games:,}" for games in STEPS),
        title=f"Steps per second, by name, one call a step (median of {rounds})",
    )
    with private_server() as address:
        os.environ["QPORT_SERVER"] = address
        table.add_row("python", speed(1, time_python(rounds + 1)))
        for language in ["typescript", "go", "java"]:
            speeds = (speed(games, time_driver(language, games, rounds + 1)) for games in STEPS)
            table.add_row(language, *speeds)
    Console().print(table)


if __name__ == "__main__":
    main()
