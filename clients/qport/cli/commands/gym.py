"""`qport gym`."""

import ast
from typing import Any

import click

from qport.cli.options import Command, GameOptions, game_options
from qport.cli.run import run_game
from qport.envs.by_id import gym_game, to_rejoin


def _arguments(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    arguments = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE, as in is_slippery=false.")
        try:
            constant = text.lower() in ("true", "false", "none")
            arguments[name] = ast.literal_eval(text.title() if constant else text)
        except (ValueError, SyntaxError):
            arguments[name] = text
    return arguments


def environment_options(command: Command) -> Command:
    bins = click.option(
        "--bins",
        metavar="RULES",
        help="How to cut each real number: COUNT or LOW:HIGH:COUNT, with commas between. "
        "One rule alone serves all.",
    )
    arguments = click.option(
        "--set",
        "arguments",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_arguments,
        help="An argument for the environment, such as is_slippery=false.",
    )
    return bins(arguments(command))


@click.command("gym")
@click.argument("env_id")
@environment_options
@game_options
def command(env_id: str, bins: str | None, arguments: dict[str, Any], options: GameOptions) -> None:
    """Train on a Gymnasium environment, such as Taxi-v4, or MODULE:ID for your own."""
    learner, existing = options.settings.get("learner"), None
    if options.table and not (options.fresh or bins):
        learner, existing = to_rejoin(options.table, learner, options.server, options.patience)
    game = gym_game(
        env_id, arguments, bins, learner=learner, steps=options.steps, existing=existing
    )
    run_game(game, options)
    if not (options.evaluate or options.as_json):
        click.echo(
            "These scores include exploring. Add --evaluate to see the policy alone.", err=True
        )
