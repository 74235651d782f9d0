"""`qport dashboard`."""

import socket
from contextlib import suppress

import click

from qport.cli.options import server_option
from qport.errors import QportError
from qport.rpc.connection import Connection


@click.command("dashboard")
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    default=8051,
    show_default=True,
    metavar="N",
    help="The page's port. 0 takes any free one.",
)
@click.option("--open", "launch", is_flag=True, help="Open the page in the browser.")
@server_option
def command(port: int, launch: bool, server: str | None) -> None:
    """Watch the tables live. The page changes nothing, and only this machine can reach it."""
    import uvicorn

    from qport.inspection.dashboard.app import make_app

    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError:
        raise QportError(
            f"Cannot serve the dashboard on port {port}: it is taken or reserved. "
            "Pass another --port, or --port 0 for any free one."
        ) from None
    with listener, Connection(server) as connection, suppress(KeyboardInterrupt):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        click.echo(f"The dashboard is at {url} and shows {connection.address}. Ctrl-C stops it.")
        if launch:
            click.launch(url)
        config = uvicorn.Config(make_app(connection), log_level="warning", lifespan="off")
        uvicorn.Server(config).run([listener])
