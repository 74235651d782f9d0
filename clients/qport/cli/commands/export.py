"""`qport export`."""

from pathlib import Path

import click

from qport.cli.options import server_option
from qport.errors import QportError
from qport.formats.atomic import whole_file
from qport.formats.export_writer import write_csv, write_policy, write_table
from qport.formats.steps_writer import write_steps
from qport.rpc.connection import Connection
from qport_api.v1.checkpoints_pb2 import ReadStepsRequest
from qport_api.v1.checkpoints_pb2_grpc import CheckpointServiceStub
from qport_api.v1.snapshots_pb2 import ExportTableRequest
from qport_api.v1.snapshots_pb2_grpc import SnapshotServiceStub


@click.command("export")
@click.argument("table")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .json file, a .csv file for a spreadsheet, or a network's .onnx file. "
    "  [default: TABLE[.CHECKPOINT].json]",
)
@click.option("--policy", is_flag=True, help="Write only what a game needs in order to play.")
@click.option("--steps", is_flag=True, help="Write the steps that it kept, as a CSV recording.")
@click.option("--checkpoint", metavar="NAME", help="Write this checkpoint of it, or `best`.")
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
@server_option
def command(
    table: str,
    output: Path | None,
    policy: bool,
    steps: bool,
    checkpoint: str | None,
    overwrite: bool,
    server: str | None,
) -> None:
    """Write TABLE as it stands now to a file. Games may go on training it meanwhile.

    `qport import` brings the whole JSON form back. `qport.Policy` plays either JSON form.
    """
    if steps:
        path = output or Path(f"{table}.steps.csv")
        if policy or checkpoint or path.suffix.lower() in (".json", ".onnx"):
            raise QportError(
                "--steps writes all that a table keeps, as CSV. Name a .csv file, and leave out "
                "--policy and --checkpoint."
            )
        _export_steps(table, path, overwrite, server)
        return
    stem = f"{table}.{checkpoint}" if checkpoint else table
    path = output or Path(f"{stem}.policy.json" if policy else f"{stem}.json")
    as_csv = path.suffix.lower() == ".csv"
    if policy and as_csv:
        raise QportError(f"A policy is JSON, and {path} is CSV. Rename it, or leave out --policy.")
    write = write_csv if as_csv else write_policy if policy else write_table
    if path.suffix.lower() == ".onnx":
        # Imported late, since it is slow to load.
        from qport.formats.onnx_writer import write_onnx

        write = write_onnx
    request = ExportTableRequest(
        table=table, states_only=write is not write_table, checkpoint=checkpoint or ""
    )
    with Connection(server) as connection, connection.once():
        replies = SnapshotServiceStub(connection.channel).ExportTable(request)
        head = next(replies).part.head
        with whole_file(path, overwrite=overwrite) as file:
            states = write(file, head, (reply.part for reply in replies))
    learned = int(head.counters["transitions"])
    what = "the network" if head.HasField("network") else f"{states:,} states"
    click.echo(f'Wrote {path}: {what} of "{table}", after {learned:,} steps.', err=True)


def _export_steps(table: str, path: Path, overwrite: bool, server: str | None) -> None:
    with Connection(server) as connection, connection.once():
        summary = connection.table(table)
        replies = CheckpointServiceStub(connection.channel).ReadSteps(ReadStepsRequest(table=table))
        with whole_file(path, overwrite=overwrite) as file:
            count = write_steps(file, summary, (reply.steps for reply in replies))
    click.echo(
        f'Wrote {path}: {count:,} steps, of the {summary.transitions:,} that "{table}" learned.',
        err=True,
    )
