"""`qport arena`."""

from dataclasses import replace

import click

from qport.cli.hunt_options import fight_options
from qport.cli.options import GameOptions, game_options
from qport.cli.run import run_game
from qport.hunt.hunters import load_hunter
from qport.hunt.monsters import MONSTERS


@click.command("arena")
@fight_options
@click.option(
    "--delay",
    type=click.IntRange(0, 20),
    default=0,
    metavar="TICKS",
    help="How late observations come, as they do in Minecraft.",
)
@game_options
def command(
    monster: str,
    hunter: str,
    attack: str | None,
    without: tuple[str, ...],
    delay: int,
    options: GameOptions,
) -> None:
    """Hunt a monster in the simulated arena."""
    from qport.hunt.arena import arena_game  # Loads the compiler, which --help does not need.

    chosen = load_hunter(hunter, monster, attack, without)
    # The number of games, and a new table's schedules, then fit the run.
    learner = options.settings.get("learner", chosen.learner)
    chosen = replace(chosen, steps=options.steps or chosen.steps, learner=learner)
    run_game(arena_game(MONSTERS[monster], chosen, delay), options)
