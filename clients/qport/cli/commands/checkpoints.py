"""`qport checkpoints`."""

import json

import click

from qport.cli.options import json_option, server_option
from qport.inspection.checkpoints import as_json as listing_as_json
from qport.inspection.terminal import print_checkpoints
from qport.rpc.connection import Connection
from qport_api.v1.checkpoints_pb2 import ListCheckpointsRequest
from qport_api.v1.checkpoints_pb2_grpc import CheckpointServiceStub


@click.command("checkpoints")
@click.argument("table")
@json_option
@server_option
def command(table: str, as_json: bool, server: str | None) -> None:
    """List TABLE's earlier states, with their steps and scores."""
    with Connection(server) as connection, connection.once():
        stub = CheckpointServiceStub(connection.channel)
        report = listing_as_json(table, stub.ListCheckpoints(ListCheckpointsRequest(table=table)))
    if as_json:
        click.echo(json.dumps(report))
    else:
        print_checkpoints(report)
