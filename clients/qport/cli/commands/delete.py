"""`qport delete`."""

import click

from qport.cli.options import server_option
from qport.rpc.connection import Connection
from qport_api.v1.tables_pb2 import DeleteTableRequest


@click.command("delete")
@click.argument("table")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@server_option
def command(table: str, yes: bool, server: str | None) -> None:
    """Delete TABLE for good. Games that are playing on it stop with an error."""
    with Connection(server) as connection, connection.once():
        steps = connection.table(table).transitions
        if not yes:
            click.confirm(f'Delete "{table}", and all it learned in {steps:,} steps?', abort=True)
        connection.tables.DeleteTable(DeleteTableRequest(table=table))
    click.echo(f'Deleted "{table}".')
