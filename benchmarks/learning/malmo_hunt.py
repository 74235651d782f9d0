"""Trains the expert in the arena, then evaluates it there and through the bridge and stand-in.

The stand-in's own account of each fight is printed beside the bridge's, and the two must agree.
"""

import json
import subprocess
import sys
from typing import Any

import click
from rich.console import Console
from rich.table import Table

from qport.malmo.games import ARENA_DELAY
from qport.malmo.stand_in.launch import StandIn
from qport.rpc.private_server import private_server


def qport(*arguments: object) -> Any:
    command = [sys.executable, "-m", "qport", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


@click.command(help=__doc__)
@click.option("--monster", default="barroth", show_default=True)
@click.option("--fights", default=200, show_default=True, help="Through the bridge.")
@click.option("--delay", default=ARENA_DELAY, show_default=True, help="In the arena's training.")
@click.option("--faults", is_flag=True, help="Switch on all the stand-in's faults.")
def main(monster: str, fights: int, delay: int, faults: bool) -> None:
    flags = ["--fast", "--seed", "3", *(["--fault", "all"] if faults else [])]
    with private_server() as server, StandIn(*flags) as stand_in:
        hunt = ["--server", server, "--table", "t", "--monster", monster, "--hunter", "expert"]
        qport("arena", *hunt, "--delay", delay, "--seed", 1)
        hunt += ["--evaluate", "--seed", "2"]
        arena = qport("arena", *hunt, "--delay", delay, "--episodes", 1000)
        minecraft = ["--minecraft", stand_in.address, "--no-record"]
        bridge = qport("malmo", *hunt, *minecraft, "--episodes", fights)
    table = Table("", "fights", "kills", "flawless", "life lost", "median decisions")
    for name, run in {"arena": arena, "bridge": bridge}.items():
        rates = [f"{run[key]:.1%}" for key in ("kill_rate", "flawless_rate")]
        means = [f"{run[key]:.1f}" for key in ("mean_life_lost", "median_steps")]
        table.add_row(name, str(run["episodes"]), *rates, *means)
    Console().print(table)
    kills = sum(account.startswith("kill") for account in stand_in.missions)
    deaths = sum(account.startswith("death") for account in stand_in.missions)
    print(
        f"The stand-in saw {kills} kills and {deaths} deaths in {len(stand_in.missions)} missions."
    )
    if round(bridge["kill_rate"] * bridge["episodes"]) > kills:
        sys.exit("The bridge counted a kill that did not happen.")


if __name__ == "__main__":
    main()
