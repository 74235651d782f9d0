"""`qport show`."""

import json

import click

from qport.cli.options import json_option, server_option
from qport.inspection.inspector import ORDERS, Inspector
from qport.inspection.terminal import print_table
from qport.rpc.connection import Connection


@click.command("show")
@click.argument("table")
@click.option(
    "--where",
    metavar="CONDITION",
    multiple=True,
    help='Only states where, say, "cell=3", "cell=3..5" or "cell=3 and speed>=0.5".',
)
@click.option("--key", metavar="TEXT", default="", help="Only states whose key holds this text.")
@click.option(
    "--sort",
    type=click.Choice(list(ORDERS), case_sensitive=False),
    help="List the most visited states first, or those with the highest or lowest value.",
)
@click.option(
    "--limit",
    type=click.IntRange(0, 10_000),
    default=20,
    show_default=True,
    metavar="N",
    help="The most states to list.",
)
@json_option
@server_option
def command(
    table: str,
    where: tuple[str, ...],
    key: str,
    sort: str | None,
    limit: int,
    as_json: bool,
    server: str | None,
) -> None:
    """Look inside TABLE: its settings, runs and states, and why it may not be learning."""
    with Connection(server) as connection, connection.once():
        inspector = Inspector(connection)
        states = inspector.states(table, where, key, sort, limit)
        report = inspector.table(table) | inspector.diagnosis(table) | states
        report["importance"] = inspector.importance(table)
    if as_json:
        click.echo(json.dumps(report))
    else:
        print_table(report)
