"""`qport tables`."""

import json

import click

from qport.cli.options import json_option, server_option
from qport.inspection.inspector import Inspector
from qport.inspection.terminal import print_tables
from qport.rpc.connection import Connection


@click.command("tables")
@json_option
@server_option
def command(as_json: bool, server: str | None) -> None:
    """List the server's tables. The score is the mean of the last 100 training episodes."""
    with Connection(server) as connection, connection.once():
        tables = Inspector(connection).tables()
    if as_json:
        click.echo(json.dumps({"tables": tables}))
    else:
        print_tables(tables)
