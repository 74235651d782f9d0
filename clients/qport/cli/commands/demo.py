"""`qport demo`."""

from dataclasses import replace

import click
from rich.console import Console
from rich.table import Table

from qport.cli.commands.corridor import table_and_walk
from qport.cli.options import GameOptions
from qport.cli.progress import showing_progress
from qport.cli.run import config_for
from qport.envs.corridor import CORRIDOR
from qport.rpc.private_server import private_server
from qport.rpc.session import Session
from qport.schema.settings import Settings
from qport.training.game import Game
from qport.training.tally import Summary, Tally
from qport.training.workers.team import play_on_workers

_WORKERS, _HUNT_STEPS, _FIGHTS = 3, 4_000_000, 1_000
_NEXT = """
Try next:
  qport-server              keep tables for good (leave it running in another terminal)
  qport gym Taxi-v4         learn a Gymnasium game
  qport arena               train the six-state hunter, or pass --hunter expert
  qport dashboard           watch the tables learn
  docs/connect-your-game.md your own game, in ten lines
In a checkout, first put the commands on your path: source .venv/bin/activate"""


@click.command("demo")
def command() -> None:
    """Watch two games learn, on a server of their own that is gone afterwards."""
    click.echo("Starting a server. The first start compiles the learners, which takes a moment.")
    with private_server() as server:
        click.secho(f"\n1. A corridor: S . . . . . . . G  (server on {server})", bold=True)
        config = config_for(CORRIDOR, GameOptions(server=server, settings=Settings(seed=1)))
        with showing_progress(tally := Tally(CORRIDOR.episodes), "Training"):
            replace(CORRIDOR, games=8).play(config, tally)
        click.echo(table_and_walk(config))
        click.secho(f"\n2. A monster hunt: {_WORKERS} processes teach one table\n", bold=True)
        _print_hunt(*_hunt(server))
    click.echo(_NEXT)


def _hunt(server: str) -> tuple[Summary, Summary]:
    """Return the same fights, played by a hunter that knows nothing and by a trained one."""
    # These load the compiler.
    from qport.hunt.arena import arena_game
    from qport.hunt.hunters import load_hunter
    from qport.hunt.monsters import MONSTERS

    hunter = replace(load_hunter("expert", "barroth"), steps=_HUNT_STEPS)
    game = arena_game(MONSTERS["barroth"], hunter)
    options = GameOptions(server=server, settings=Settings(seed=1))
    at_random = Settings(seed=2, learner="q-learning", epsilon=1)
    before = _fight(game, replace(options, table="untrained", settings=at_random))
    config = config_for(game, options)
    with Session(config), showing_progress(tally := Tally(steps=_HUNT_STEPS), "Training"):
        play_on_workers(game, config, tally, _WORKERS)
    return before, _fight(game, replace(options, evaluate=True, settings=Settings(seed=2)))


def _fight(game: Game, options: GameOptions) -> Summary:
    with showing_progress(tally := Tally(_FIGHTS), "Fighting"):
        game.play(config_for(game, options), tally)
    return tally.summary()


def _print_hunt(*summaries: Summary) -> None:
    table = Table(f"{_FIGHTS:,} fights with Barroth", box=None, pad_edge=False)
    for title in "before", f"after {_HUNT_STEPS:,} steps":
        table.add_column(title, justify="right")
    table.add_row("kills", *(f"{run.figures['kill']:.1%}" for run in summaries))
    table.add_row("kills with no damage", *(f"{run.figures['flawless']:.1%}" for run in summaries))
    table.add_row("mean life lost", *(f"{run.figures['life_lost']:.1f}" for run in summaries))
    table.add_row("median decisions", *(f"{run.median_steps:g}" for run in summaries))
    Console().print(table)
