"""`qport copy`."""

import click

from qport.cli.options import server_option, settings_options, show_setting
from qport.rpc.connection import Connection
from qport.schema.settings import Settings, settings_from_wire, settings_to_wire
from qport_api.v1.snapshots_pb2 import CopyTableRequest
from qport_api.v1.snapshots_pb2_grpc import SnapshotServiceStub


@click.command("copy")
@click.argument("table")
@click.argument("new")
@settings_options
@server_option
def command(table: str, new: str, settings: Settings, server: str | None) -> None:
    """Make the table NEW, with all that TABLE has learned and the settings given here.

    Other settings stay as they are, and schedules start again.
    """
    request = CopyTableRequest(table=table, new_table=new, settings=settings_to_wire(settings))
    with Connection(server) as connection, connection.once():
        SnapshotServiceStub(connection.channel).CopyTable(request)
        copy = connection.table(new)
    click.echo(f'Table "{new}" is a copy of "{table}" after {copy.transitions:,} steps, with:')
    for name, value in settings_from_wire(copy.settings).items():
        click.echo(f"  {name.replace('_', ' '):<16}{show_setting(value)}")
