"""Keeps the machine's other users out of a dashboard that holds a server's token."""

import hmac
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Mount
from starlette.types import ASGIApp, Receive, Scope, Send


def behind_secret(app: ASGIApp, secret: str) -> ASGIApp:
    """Serve the app only under /SECRET/. A cookie would also go to other users' ports."""
    mounted = Starlette(routes=[Mount(f"/{secret}", app)])
    refusal = PlainTextResponse("Open the whole link that `qport dashboard` printed.", 403)

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        given = scope["path"].removeprefix("/").partition("/")[0]
        knows_it = hmac.compare_digest(given.encode(), secret.encode())
        await (mounted if knows_it else refusal)(scope, receive, send)

    return serve


@contextmanager
def forwarding_page(url: str) -> Iterator[Path]:
    """Yield a private file that leads to the link: every user can read a browser's arguments."""
    with TemporaryDirectory() as folder:
        page = Path(folder, "qport-dashboard.html")
        page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={url}">')
        yield page
