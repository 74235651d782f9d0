"""`qport rollback`."""

import click

from qport.cli.options import server_option
from qport.inspection.checkpoints import title
from qport.rpc.connection import Connection
from qport_api.v1.checkpoints_pb2 import ListCheckpointsRequest, RollBackRequest
from qport_api.v1.checkpoints_pb2_grpc import CheckpointServiceStub


@click.command("rollback")
@click.argument("table")
@click.argument("checkpoint")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@server_option
def command(table: str, checkpoint: str, yes: bool, server: str | None) -> None:
    """Put TABLE back to CHECKPOINT: a name, a number, `best` or `undo`.

    Games that are playing on it carry on from there.
    """
    if not checkpoint:
        raise click.UsageError(f"Name a checkpoint. `qport checkpoints {table}` lists them.")
    with Connection(server) as connection, connection.once():
        stub = CheckpointServiceStub(connection.channel)
        request = ListCheckpointsRequest(table=table, checkpoint=checkpoint)
        [wanted] = stub.ListCheckpoints(request).checkpoints
        if not yes:
            steps = connection.table(table).transitions
            click.confirm(
                f'Take "{table}" from {steps:,} steps to {title(wanted)}, at '
                f"{wanted.transitions:,}?",
                abort=True,
            )
        # By number, since `best` may have moved on during the question.
        undo = stub.RollBack(RollBackRequest(table=table, checkpoint=str(wanted.number))).undo
    click.echo(
        f'"{table}" is back at {title(wanted)}, after {wanted.transitions:,} steps. '
        f"To undo that: qport rollback {table} {undo.number}"
    )
