"""The `qport-server` command."""

import dataclasses
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from qport_api import wire
from qport_server.capacity import Capacity
from qport_server.storage.folder import DataFolder, FolderError


def _capacity_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for limit in reversed(dataclasses.fields(Capacity)):
        command = click.option(
            f"--max-{limit.name.replace('_', '-')}",
            limit.name,
            type=click.IntRange(1, 2**30),
            default=limit.default,
            metavar="N",
            help=limit.metadata["help"],
        )(command)
    return command


@click.command(context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.option(
    "--listen",
    default=wire.DEFAULT_ADDRESS,
    metavar="HOST:PORT",
    help="Where games connect. Port 0 picks a free one.",
)
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default="qport-data",
    help="The folder that keeps the tables.",
)
@click.option(
    "--back-up",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Copy the tables into this new folder and exit. A server may be running on them.",
)
@_capacity_options
# For a program that starts its own server: it then stops with that program, however that ends.
@click.option("--stop-with-stdin", is_flag=True, hidden=True)
@click.version_option(package_name="qport")
def main(
    listen: str, data: Path, back_up: Path | None, stop_with_stdin: bool, **limits: int
) -> None:
    """Host Q-tables that games in any language learn into."""
    logging.basicConfig(format="%(message)s")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        if not wire.is_loopback(listen):
            raise click.UsageError(f"{listen} is not a loopback address.")
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--listen") from None
    folder = DataFolder(data)
    try:
        if back_up:
            click.echo(f"Backed up to {back_up.resolve()} (tables: {folder.back_up(back_up)})")
            return
        folder.claim()
        _serve(listen, folder, Capacity(**limits), stop_with_stdin)
    except FolderError as error:
        raise click.ClickException(str(error)) from None


def _serve(listen: str, folder: DataFolder, capacity: Capacity, stop_with_stdin: bool) -> None:
    # Imported late, so that --help does not load the compiler.
    import asyncio

    from qport_server.server import ListenError, serve

    try:
        with suppress(KeyboardInterrupt):
            asyncio.run(serve(listen, folder, capacity, stop_with_stdin))
    except ListenError as error:
        raise click.ClickException(str(error)) from None
