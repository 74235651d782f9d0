"""Serves the page, the chart library, and the JSON that the page polls."""

from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import QueryParams
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from qport.errors import QportError
from qport.inspection.dashboard.overlay import overlay
from qport.inspection.inspector import ORDERS, Inspector, Json
from qport.rpc.connection import Connection

_PAGE = Path(__file__).with_name("page")
_LISTED_STATES = 20
# A server that takes longer than this to list its tables is shown as away.
_PULSE_SECONDS = 3.0
# Whatever a name holds, the browser runs only our scripts and reaches only this server.
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
# Given here, because on Windows the registry can name a wrong type for a script.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


def make_app(connection: Connection) -> Starlette:
    inspector = Inspector(connection)

    def pulse(_: QueryParams) -> Json:
        listed = inspector.pulse(_PULSE_SECONDS)
        connection.answered = True
        return {"server": connection.address, "tables": listed}

    def tables(_: QueryParams) -> Json:
        return {"tables": inspector.tables()}

    def table(query: QueryParams) -> Json:
        name = query.get("table", "")
        numbers = [checkpoint.number for checkpoint in inspector.checkpoints(name)]
        return inspector.table(name) | {"checkpoints": numbers}

    def findings(query: QueryParams) -> Json:
        return inspector.diagnosis(query.get("table", ""))

    def importance(query: QueryParams) -> Json:
        return {"shares": list(inspector.importance(query.get("table", "")).items())}

    def curves(query: QueryParams) -> Json:
        return overlay(inspector, query)

    def policy(query: QueryParams) -> Json:
        name, axes, where = query.get("table", ""), query.getlist("axis"), query.getlist("where")
        order = query.get("sort") if query.get("sort") in ORDERS else "visits"
        states = inspector.states(name, where, query.get("key", ""), order, _LISTED_STATES)
        return states | {"map": inspector.policy_map(name, axes, where) if axes else None}

    def api(answer: Callable[[QueryParams], Json]) -> Route:
        def respond(request: Request) -> Response:
            try:
                with connection.once():
                    return JSONResponse(answer(request.query_params), headers=_HEADERS)
            except QportError as error:
                status = {"UNAVAILABLE": 503, "NOT_FOUND": 404}.get(error.code or "", 400)
                gone = status == 503 and connection.answered
                message = f"The server at {connection.address} does not answer." if gone else error
                return JSONResponse({"error": str(message)}, status, _HEADERS)

        return Route(f"/api/{answer.__name__}", respond)

    plotly = Path(str(files("plotly") / "package_data" / "plotly.min.js"))
    return Starlette(
        routes=[
            _file("/", _PAGE / "index.html"),
            *(_file(f"/{path.name}", path) for path in [*_PAGE.iterdir(), plotly]),
            *map(api, (pulse, tables, table, findings, importance, curves, policy)),
        ],
        # Another site could otherwise point its own name at this machine, and read the tables.
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])],
    )


def _file(url: str, path: Path) -> Route:
    return Route(
        url, lambda _: FileResponse(path, headers=_HEADERS, media_type=_TYPES[path.suffix])
    )
