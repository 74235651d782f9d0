"""`qport corridor`."""

import click

from qport.cli.options import GameOptions, game_options
from qport.cli.run import run_game
from qport.envs.corridor import CELLS, CORRIDOR, Corridor
from qport.rpc.session import Session, SessionConfig

_LONGEST_WALK = 20


@click.command("corridor")
@game_options
def command(options: GameOptions) -> None:
    """Train on a corridor of nine cells, then print the table and the greedy walk."""
    click.echo(table_and_walk(run_game(CORRIDOR, options)), err=options.as_json)


def table_and_walk(config: SessionConfig) -> str:
    with Session(config) as session:
        lines = ["", "cell      left     right"]
        for cell in range(CELLS):
            left, right = session.best(cell).values
            lines.append(f"{cell:>4}{left:>10.4f}{right:>10.4f}")
        env = Corridor()
        cells, arrived = [env.reset()[0]], False
        while not arrived and len(cells) <= _LONGEST_WALK:
            cell, _, arrived, _, _ = env.step(session.best(cells[-1]).action.index)
            cells.append(cell)
    outcome = "reaches the goal in" if arrived else "has not reached the goal after"
    walk = " > ".join(map(str, cells))
    return "\n".join([*lines, "", f"The greedy walk {outcome} {len(cells) - 1} steps: {walk}"])
