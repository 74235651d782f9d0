"""`qport plot`."""

from pathlib import Path

import click

from qport.cli.options import COUNT, server_option
from qport.errors import QportError
from qport.formats.atomic import whole_file
from qport.inspection import charts
from qport.inspection.curves import Selection
from qport.inspection.inspector import Inspector
from qport.rpc.connection import Connection

_FORMATS = ("png", "svg", "csv")


@click.command("plot")
@click.argument("tables", metavar="TABLE...", nargs=-1, required=True)
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .png, .svg or .csv file. [default: TABLE.png]",
)
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
@click.option("--run", metavar="N|last", help="Only this run, as `qport show` numbers them.")
@click.option("--game", metavar="TEXT", help="Only the runs whose game's name holds this text.")
@click.option("--evaluations", is_flag=True, help="The evaluations, in place of the training.")
@click.option(
    "--smooth", type=COUNT, metavar="N", help="Average over N episodes. [default: a fiftieth]"
)
@click.option("--by-steps", is_flag=True, help="Plot against the steps learned, not the episodes.")
@server_option
def command(
    tables: tuple[str, ...],
    output: Path | None,
    overwrite: bool,
    run: str | None,
    game: str | None,
    evaluations: bool,
    smooth: int | None,
    by_steps: bool,
    server: str | None,
) -> None:
    """Chart each episode's score, steps and figures. Several tables are drawn over each other."""
    output = output or Path(f"{tables[0]}.png")
    kind = output.suffix.lower().removeprefix(".")
    if kind not in _FORMATS:
        raise QportError(f"Cannot tell what to write to {output}. End it in .png, .svg or .csv.")
    selection = Selection(run and run.lower(), game, evaluations)
    with Connection(server) as connection, connection.once():
        curves = {table: Inspector(connection).curves(table, selection) for table in tables}
    episodes = int(sum(table.finished.sum() for table in curves.values()))
    if not episodes and kind != "csv":
        raise QportError(
            "Every one of these episodes was abandoned, so there is no score to chart. "
            f"`qport show {tables[0]}` may say why."
        )
    with whole_file(output, overwrite=overwrite) as file:
        if kind == "csv":
            charts.write_csv(curves, file)
        else:
            charts.draw(
                curves,
                file,
                image_format=kind,
                selected=selection.describe(),
                window=smooth,
                by_steps=by_steps,
            )
    click.echo(f"Wrote {episodes:,} episodes to {output}.")
