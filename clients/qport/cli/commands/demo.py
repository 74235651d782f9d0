"""`qport demo`."""

from dataclasses import replace
from itertools import pairwise

import click
from rich.console import Console
from rich.table import Table

from qport.cli.commands.corridor import table_and_walk
from qport.cli.options import GameOptions
from qport.cli.progress import showing_progress
from qport.cli.run import config_for
from qport.envs.corridor import CORRIDOR
from qport.hunt.hunters import load_hunter
from qport.hunt.monsters import BARROTH
from qport.rpc.private_server import private_server
from qport.rpc.session import Session
from qport.schema.settings import Settings
from qport.training.game import Game
from qport.training.tally import Summary, Tally
from qport.training.workers.team import play_on_workers

_WORKERS, _EXPERT_STEPS = 3, 1_000_000
# The raw hunter is judged after each of these many steps.
_RAW_GAMES, _RAW_STEPS = 8, (300, 2_000, 6_000)
_FIGHTS, _LONGEST_FIGHT = 500, 300
_NEXT = """
Try next:
  qport-server              keep tables for good (leave it running in another terminal)
  qport gym Taxi-v4         learn a Gymnasium game
  qport arena --hunter raw  train a hunter, then watch it: qport replay --hunter raw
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
        untrained = _fight_at_random(server)
        _print_hunt(untrained, _train_expert(server))
        click.secho("\n3. The same hunt from raw numbers: a network, and no bins\n", bold=True)
        _print_hunt(untrained, _train_raw(server))
    click.echo(_NEXT)


def _hunt(hunter: str, steps: int) -> Game:
    from qport.hunt.arena import arena_game  # Loads the compiler.

    return arena_game(BARROTH, replace(load_hunter(hunter), steps=steps))


def _fight_at_random(server: str) -> Summary:
    at_random = Settings(seed=2, epsilon=1)
    options = GameOptions(server=server, table="untrained", settings=at_random)
    return _fight(_hunt("expert", _EXPERT_STEPS), options)


def _train_expert(server: str) -> dict[int, Summary]:
    game = _hunt("expert", _EXPERT_STEPS)
    config = config_for(game, GameOptions(server=server, settings=Settings(seed=1)))
    with Session(config), showing_progress(tally := Tally(steps=_EXPERT_STEPS), "Training"):
        play_on_workers(game, config, tally, _WORKERS)
    return {_EXPERT_STEPS: _evaluate(game, server)}


def _train_raw(server: str) -> dict[int, Summary]:
    game, results = replace(_hunt("raw", _RAW_STEPS[-1]), games=_RAW_GAMES), {}
    for seed, (done, steps) in enumerate(pairwise((0, *_RAW_STEPS)), 1):
        # A seed for each stretch, or they would all play the same fights.
        config = config_for(game, GameOptions(server=server, settings=Settings(seed=seed)))
        with showing_progress(tally := Tally(steps=steps - done), "Training"):
            game.play(config, tally)
        results[steps] = _evaluate(game, server)
    return results


def _evaluate(game: Game, server: str) -> Summary:
    return _fight(game, GameOptions(server=server, evaluate=True, settings=Settings(seed=2)))


def _fight(game: Game, options: GameOptions) -> Summary:
    game = replace(game, games=_FIGHTS, max_steps=_LONGEST_FIGHT)
    with showing_progress(tally := Tally(_FIGHTS), "Fighting"):
        game.play(config_for(game, options), tally)
    return tally.summary()


def _print_hunt(untrained: Summary, trained: dict[int, Summary]) -> None:
    """Show a column for random moves, and one for each stage of training."""
    table = Table(f"{_FIGHTS:,} fights with Barroth", box=None, pad_edge=False)
    for title in "before", *(f"{steps:,} steps" for steps in trained):
        table.add_column(title, justify="right")
    summaries = untrained, *trained.values()
    table.add_row("kills", *(f"{run.figures['kill']:.1%}" for run in summaries))
    table.add_row("kills with no damage", *(f"{run.figures['flawless']:.1%}" for run in summaries))
    table.add_row("mean life lost", *(f"{run.figures['life_lost']:.1f}" for run in summaries))
    table.add_row("median decisions", *(f"{run.median_steps:g}" for run in summaries))
    Console().print(table)
