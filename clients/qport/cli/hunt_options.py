"""The flags that say who fights whom."""

import click

from qport.cli.options import Command, with_options
from qport.hunt.hunters import ATTACKS, BUILT_IN
from qport.hunt.monsters import MONSTERS

HUNTERS = "|".join([*BUILT_IN, "FILE.py"])
_OPTIONS = (
    click.option(
        "--monster", type=click.Choice(list(MONSTERS), False), default="barroth", show_default=True
    ),
    click.option(
        "--hunter",
        metavar=HUNTERS,
        default="six-state",
        show_default=True,
        help="The features and the reward.",
    ),
    click.option(
        "--attack",
        type=click.Choice(list(ATTACKS), False),
        help="Swing within 5 blocks, whenever in reach, or once the sword has charged. "
        "[default: close for six-state, else charged]",
    ),
    click.option(
        "--without", metavar="GROUP", multiple=True, help="Leave out a group of expert features."
    ),
)


def fight_options(command: Command) -> Command:
    return with_options(command, *_OPTIONS)
