"""`qport export`."""

from pathlib import Path

import click

from qport.cli.options import server_option
from qport.errors import QportError
from qport.formats.atomic import whole_file
from qport.formats.export_writer import write_csv, write_policy, write_table
from qport.rpc.connection import Connection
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
@click.option("--checkpoint", metavar="NAME", help="Write this checkpoint of it, or `best`.")
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
@server_option
def command(
    table: str,
    output: Path | None,
    policy: bool,
    checkpoint: str | None,
    overwrite: bool,
    server: str | None,
) -> None:
    """Write TABLE as it stands now to a file. Games may go on training it meanwhile.

    `qport import` brings the whole JSON form back. `qport.Policy` plays either JSON form.
    """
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
    steps = int(head.counters["transitions"])
    what = "the network" if head.HasField("network") else f"{states:,} states"
    click.echo(f'Wrote {path}: {what} of "{table}", after {steps:,} steps.', err=True)
