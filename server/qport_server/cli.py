"""The `qport-server` command."""

import dataclasses
import gc
import io
import ipaddress
import logging
import os
import re
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from qport_api import wire
from qport_server.capacity import Capacity
from qport_server.doors.origins import read_origin
from qport_server.startup.ports import Addresses, ListenError
from qport_server.storage.errors import FolderError
from qport_server.storage.folder import DataFolder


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


def _read_host(text: str) -> str:
    try:
        address = ipaddress.ip_address(text.strip("[]"))
        if not address.is_unspecified and "%" not in text:
            return str(address)
    except ValueError:
        if re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*", text, re.ASCII):
            return text
    raise ValueError(
        f"{text!r} is not a host that clients can reach. Give this machine's name or IP address, "
        f"without a port, as in --secure {socket.gethostname()}."
    )


def _check_address(address: str, flag: str, secure: bool) -> None:
    try:
        loopback = wire.is_loopback(address)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint=flag) from None
    if not (loopback or secure):
        raise click.UsageError(
            f"{address} is not a loopback address, so it needs TLS and a token. To get both, "
            "add --secure with the name or IP address by which clients reach this machine, "
            f"as in --secure {socket.gethostname()}."
        )


@click.command(context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.option(
    "--listen",
    default=wire.DEFAULT_ADDRESS,
    metavar="HOST:PORT",
    help="Where games connect. Port 0 picks a free one.",
)
@click.option(
    "--web",
    metavar="HOST:PORT",
    help="Where Godot, Unity and browsers connect, by WebSocket. With the default --listen it is "
    f"{wire.DEFAULT_WEB_ADDRESS}, and with another there is none unless this is given.",
)
@click.option(
    "--allow-origin",
    "origins",
    type=read_origin,
    multiple=True,
    metavar="ORIGIN",
    help="Let the pages of a site connect, as in https://games.example. Those on localhost always "
    "may. Repeat it for several.",
)
@click.option(
    "--secure",
    "hosts",
    type=_read_host,
    multiple=True,
    metavar="HOST",
    help="Require TLS and a token, as any address but loopback must. HOST is the name or IP "
    "address by which clients reach this machine. Repeat it for several.",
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
@click.option(
    "--restore",
    type=click.Path(exists=True, path_type=Path),
    metavar="BACKUP",
    help="Put the tables of this backup into the data folder and exit. Stop its server first.",
)
@click.option(
    "--table",
    "names",
    multiple=True,
    metavar="NAME",
    help="With --restore: only this table. Repeat it for several.",
)
@_capacity_options
# For a program that starts its own server: it then stops with that program, however that ends.
@click.option("--stop-with-stdin", is_flag=True, hidden=True)
@click.version_option(package_name="qport")
def main(
    listen: str,
    web: str | None,
    origins: tuple[str, ...],
    hosts: tuple[str, ...],
    data: Path,
    back_up: Path | None,
    restore: Path | None,
    names: tuple[str, ...],
    stop_with_stdin: bool,
    **limits: int,
) -> None:
    """Host the tables that games in any language learn into."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A folder's name need not fit the console.
    logging.basicConfig(format="%(message)s")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    _check_address(listen, "--listen", bool(hosts))
    if web is not None:
        _check_address(web, "--web", bool(hosts))
    if back_up and restore:
        raise click.UsageError("Pass --back-up or --restore, not both.")
    if names and not restore:
        raise click.UsageError("--table goes with --restore.")
    # The rest is imported late, so that --help does not load the compiler. It makes no garbage, and
    # looking for some would take a fifth of the start.
    gc.disable()
    from qport_server.startup.serve import run
    from qport_server.storage import backups

    gc.freeze()
    gc.enable()
    folder = DataFolder(data)
    try:
        if back_up:
            count = backups.back_up(folder, back_up)
            click.echo(f"Backed up to {back_up.resolve()} (tables: {count})")
            return
        folder.claim()
        if restore:
            click.echo("\n".join(backups.restore(folder, restore, names)))
            return
        if folder.secured and not hosts:
            raise FolderError(
                f"The data folder {folder.path} is secured, and would now be open to every user "
                "of this machine. Pass --secure, as in --secure localhost. To serve it with no "
                f"token, delete {folder.access}."
            )
        run(Addresses(listen, web, origins, hosts), folder, Capacity(**limits), stop_with_stdin)
    except (FolderError, ListenError) as error:
        raise click.ClickException(str(error)) from None
    finally:
        folder.release()
