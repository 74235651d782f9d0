"""`qport dashboard`."""

import os
import secrets
import socket
from contextlib import ExitStack, suppress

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
    from starlette.types import ASGIApp

    from qport.inspection.dashboard.app import make_app
    from qport.inspection.dashboard.secret import behind_secret, forwarding_page

    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError:
        raise QportError(
            f"Cannot serve the dashboard on port {port}: it is taken or reserved. "
            "Pass another --port, or --port 0 for any free one."
        ) from None
    with listener, Connection(server) as connection, ExitStack() as stack:
        app: ASGIApp = make_app(connection)
        url = opened = f"http://127.0.0.1:{listener.getsockname()[1]}"
        if os.environ.get("QPORT_TOKEN"):
            secret = secrets.token_urlsafe(24)
            app, url = behind_secret(app, secret), f"{url}/{secret}/"
            opened = stack.enter_context(forwarding_page(url)).as_uri()
        click.echo(f"The dashboard is at {url} and shows {connection.address}. Ctrl-C stops it.")
        if launch:
            click.launch(opened)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off")).run([listener])
