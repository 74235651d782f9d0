"""`qport stand-in`."""

import contextlib

import click

from qport.errors import QportError
from qport.malmo.stand_in import FAULTS


@click.command("stand-in")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="[default: a free one]")
@click.option("--fast", is_flag=True, help="Skip the idle time between decisions.")
@click.option(
    "--fault",
    "faults",
    type=click.Choice([*FAULTS, "all"], case_sensitive=False),
    multiple=True,
    help="Make some missions go wrong in this way. May be repeated.",
)
@click.option(
    "--fault-rate",
    type=click.FloatRange(0, 1),
    default=0.1,
    show_default=True,
    help="The share of missions that each fault strikes.",
)
@click.option(
    "--malmo-version",
    type=click.Choice(["0.36.0", "0.37.0", "0.38.0"]),
    default="0.37.0",
    show_default=True,
    help="The version to claim.",
)
@click.option("--seed", type=int, metavar="N", help="Seeds the monsters, delays and faults.")
def command(
    port: int,
    fast: bool,
    faults: tuple[str, ...],
    fault_rate: float,
    malmo_version: str,
    seed: int | None,
) -> None:
    """Stand in for Minecraft with the Malmo mod, on this machine only.

    Hunts are played in the arena, and other missions on a small grid of blocks.
    """
    # Loads the compiler, which --help does not need.
    from qport.malmo.stand_in.mod import HOST, Mod

    faults = FAULTS if "all" in faults else faults
    try:
        mod = Mod(port, malmo_version, fast, faults, fault_rate, seed)
    except OSError as error:
        raise QportError(
            f"Cannot listen on port {port}: {error.strerror}. Leave out --port to get a free one."
        ) from error
    address = f"{HOST}:{mod.port}"
    click.echo(
        f"Standing in for Minecraft on {address}\n"
        "With qport-server running, try this in another terminal:\n\n"
        f"  qport malmo --minecraft {address} --monster barroth --hunter raw\n"
    )
    with contextlib.suppress(KeyboardInterrupt):
        for number, summary in enumerate(mod.serve(), 1):
            click.echo(f"Mission {number}: {summary}")
