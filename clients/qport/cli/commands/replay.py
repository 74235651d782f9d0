"""`qport replay`."""

import secrets
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from qport.cli.hunt_options import fight_options
from qport.cli.options import GameOptions, server_option
from qport.cli.run import config_for
from qport.errors import QportError
from qport.formats.atomic import whole_file
from qport.hunt.facts import ACTIONS, HUNTER_LIFE, Facts
from qport.hunt.hunters import is_file
from qport.hunt.matchup import Matchup, recognise
from qport.hunt.monsters import MONSTERS
from qport.rpc.connection import Connection
from qport.rpc.session import Session
from qport.schema.settings import features_from_wire
from qport_api.v1.tables_pb2 import ListRunsRequest

# A minute and a quarter of play. A hunter that needs longer is wandering.
_LONGEST_FIGHT = 300


@click.command("replay")
@click.argument("table", required=False)
@fight_options
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="Which fight to play.")
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.gif",
    help="Save the fight, rather than play it here.",
)
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
@server_option
def command(
    table: str | None,
    seed: int | None,
    output: Path | None,
    overwrite: bool,
    server: str | None,
    **fight: Any,
) -> None:
    """Watch TABLE's hunter fight once. Nothing is learned.

    The monster and the hunter are those that TABLE was trained with, unless flags say otherwise.
    With no TABLE, the flags name it, as they do for `qport arena`.
    """
    # These load the compiler, which --help does not need.
    from qport.hunt.arena import arena_game
    from qport.hunt.drawing import play_in_terminal, save_gif
    from qport.hunt.scene import scenes
    from qport.hunt.tracker import Seen

    if output and output.suffix.lower() != ".gif":
        raise QportError(f"{output} would hold a GIF, so its name must end in .gif.")
    matchup = Matchup(**fight)
    if table:
        source = click.get_current_context().get_parameter_source
        given = {flag: fight[flag] for flag in fight if source(flag) != ParameterSource.DEFAULT}
        file = matchup.hunter if is_file(matchup.hunter) else None
        matchup = replace(_trained_with(table, server, file), **given)
    monster, hunter = MONSTERS[matchup.monster], matchup.load()
    options = GameOptions(table=table, evaluate=True, server=server)
    config = config_for(arena_game(monster, hunter), options)
    seed = secrets.randbelow(10_000) if seed is None else seed

    def choose(seen: Seen) -> int:
        legal = [name for name, allowed in zip(ACTIONS, seen.legal, strict=True) if allowed]
        return session.best(seen.observation, legal).action.index

    try:
        with Session(config) as session:
            played = list(scenes(monster, hunter, choose, seed, _LONGEST_FIGHT))
    except QportError as error:
        if error.code != "FAILED_PRECONDITION":
            raise
        raise QportError(
            f'Table "{config.table}" does not have the features and moves of the {hunter.label} '
            f"hunter against {monster.name}. Pass the --monster and --hunter that trained it."
        ) from None
    if output:
        with whole_file(output, overwrite=overwrite) as gif:
            save_gif(played, gif)
    else:
        play_in_terminal(played)
    end = played[-1]
    outcome, lost = _outcome(end.facts), HUNTER_LIFE - end.facts.hunter.life
    saved = f" Saved to {output}." if output else ""
    click.echo(
        f"Seed {seed}: {outcome} after {end.decisions} decisions, {lost:.0f} life lost.{saved}"
    )


def _outcome(facts: Facts) -> str:
    if facts.monster.life <= 0:
        return "Won"
    return "Lost" if facts.hunter.life <= 0 else "Stopped"


def _trained_with(table: str, server: str | None, file: str | None) -> Matchup:
    """Go by the table's features, and by the game that first played on it, or else its name."""
    with Connection(server) as connection:
        runs = connection.call(connection.tables.ListRuns, ListRunsRequest(table=table)).runs
        summary = connection.table(table)
    game = runs[0].run.game if runs else table
    return recognise(features_from_wire(summary.features), game, file)
