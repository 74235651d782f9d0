"""`qport import`."""

from collections.abc import Callable, Iterator
from pathlib import Path

import click

from qport.cli.options import server_option
from qport.errors import QportError
from qport.formats.export_format import POLICY
from qport.formats.export_reader import ExportFile
from qport.rpc.connection import Connection
from qport_api.columns import pack
from qport_api.v1 import snapshots_pb2 as pb

_METHOD = "/qport.v1.SnapshotService/ImportTable"


@click.command("import")
@click.argument(
    "path", metavar="FILE", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option("--table", metavar="NAME", help="The new table.  [default: the name in the file]")
@server_option
def command(path: Path, table: str | None, server: str | None) -> None:
    """Make a table from FILE, which `qport export` wrote. No existing table is ever replaced."""
    file = ExportFile(path)
    if file.format == POLICY:
        raise QportError(
            f"{path} holds only a policy, which training cannot continue from. Play it with "
            "qport.Policy, or export the table again without --policy."
        )
    file.head.table = table or file.head.table
    faults: list[QportError] = []

    def requests() -> Iterator[bytes]:
        yield pb.ImportTableRequest(part=pb.SnapshotPart(head=file.head)).SerializeToString()
        try:
            for part in file.parts():
                yield pack(pb.ImportTableRequest, part=part)
        except QportError as fault:
            # gRPC runs this in a thread of its own. Without `last`, the server keeps nothing.
            faults.append(fault)
        else:
            yield pb.ImportTableRequest(last=True).SerializeToString()

    try:
        with Connection(server) as connection, connection.once():
            send: Callable[..., bytes] = connection.channel.stream_unary(_METHOD)
            send(requests())
    except QportError as refusal:
        raise (faults[0] if faults else refusal) from None
    steps = int(file.head.counters["transitions"])
    click.echo(f'Table "{file.head.table}" is imported, and continues from {steps:,} steps.')
