"""`qport checkpoint`."""

import click

from qport.cli.options import server_option
from qport.inspection.checkpoints import title
from qport.rpc.connection import Connection
from qport_api.v1.checkpoints_pb2 import DeleteCheckpointRequest, SaveCheckpointRequest
from qport_api.v1.checkpoints_pb2_grpc import CheckpointServiceStub


@click.command("checkpoint")
@click.argument("table")
@click.option("--name", default="", help="What to call it. It also gets a number.")
@click.option("--delete", metavar="CHECKPOINT", help="Delete this one for good, and save none.")
@server_option
def command(table: str, name: str, delete: str | None, server: str | None) -> None:
    """Keep TABLE as it stands, to evaluate, export or roll back to. It is never dropped."""
    if name and delete is not None:
        raise click.UsageError("Pass --name or --delete, not both.")
    with Connection(server) as connection, connection.once():
        stub = CheckpointServiceStub(connection.channel)
        if delete is not None:
            stub.DeleteCheckpoint(DeleteCheckpointRequest(table=table, checkpoint=delete))
            click.echo(f'Deleted checkpoint {delete} of "{table}".')
            return
        saved = stub.SaveCheckpoint(SaveCheckpointRequest(table=table, name=name)).checkpoint
    click.echo(f'Saved {title(saved)} of "{table}", after {saved.transitions:,} steps.')
