"""Hunts Barroth through the bridge, on the stand-in with its delays.

The raw hunter learns there from nothing, and the expert in the arena. The stand-in keeps its own
account of each fight, with which the bridge's must agree.
"""

import json
import subprocess
import sys
from typing import Any

import click

from qport.malmo.games import ARENA_DELAY
from qport.malmo.stand_in.launch import StandIn
from qport.rpc.private_server import private_server


def qport(*arguments: object) -> Any:
    command = [sys.executable, "-m", "qport", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


@click.command(help=__doc__)
@click.option("--hunter", type=click.Choice(["raw", "expert"]), default="raw", show_default=True)
@click.option("--steps", default=10_000, show_default=True, help="Of the raw hunter's training.")
@click.option("--fights", default=100, show_default=True, help="To judge it by.")
@click.option("--seed", "seeds", type=int, multiple=True, default=range(1, 6), help="Repeatable.")
@click.option("--faults", is_flag=True, help="Switch on all the stand-in's faults.")
def main(hunter: str, steps: int, fights: int, seeds: tuple[int, ...], faults: bool) -> None:
    click.echo("| seed | kills | flawless | life lost | decisions |\n" + "|---" * 5 + "|")
    for seed in seeds:
        flags = ["--fast", "--seed", seed, *(["--fault", "all"] if faults else [])]
        with private_server() as server, StandIn(*flags) as stand_in:
            hunt = ["--server", server, "--table", "t", "--monster", "barroth", "--hunter", hunter]
            bridge = ["malmo", *hunt, "--minecraft", stand_in.address, "--no-record"]
            if hunter == "raw":
                qport(*bridge, "--steps", steps, "--seed", seed)
            else:
                qport("arena", *hunt, "--delay", ARENA_DELAY, "--seed", seed)
            trained = len(stand_in.missions)
            run = qport(*bridge, "--evaluate", "--episodes", fights)
        rates = f"{run['kill_rate']:.0%} | {run['flawless_rate']:.0%}"
        click.echo(f"| {seed} | {rates} | {run['mean_life_lost']:.1f} | {run['median_steps']:g} |")
        kills = sum(account.startswith("kill") for account in stand_in.missions[trained:])
        if round(run["kill_rate"] * fights) > kills:
            sys.exit("The bridge counted a kill that did not happen.")


if __name__ == "__main__":
    main()
