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
from qport.inspection.curves import Selection
from qport.inspection.inspector import Inspector, Json
from qport.rpc.connection import Connection

_PAGE = Path(__file__).with_name("page")
_MOST_POINTS = 600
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

    def tables(_: QueryParams) -> Json:
        return {"server": connection.address, "tables": inspector.tables()}

    def table(query: QueryParams) -> Json:
        return inspector.table(query.get("table", ""))

    def findings(query: QueryParams) -> Json:
        return {"findings": inspector.findings(query.get("table", ""))}

    def curves(query: QueryParams) -> Json:
        selection = Selection(query.get("run"), query.get("game"), "evaluations" in query)
        found = inspector.curves(query.get("table", ""), selection)
        window, per_point = found.usual_window, found.episodes_per_point(_MOST_POINTS)
        lines = {name: found.line(name, window, per_point) for name in found.measures}
        return {
            "window": window,
            "lines": [
                {"name": name} | {field: all.tolist() for field, all in line._asdict().items()}
                for name, line in lines.items()
            ],
        }

    def policy(query: QueryParams) -> Json:
        axes, where = query.getlist("axis"), query.getlist("where")
        return inspector.policy_map(query.get("table", ""), axes, where)

    def api(answer: Callable[[QueryParams], Json]) -> Route:
        def respond(request: Request) -> Response:
            try:
                with connection.once():
                    return JSONResponse(answer(request.query_params), headers=_HEADERS)
            except QportError as error:
                status = {"UNAVAILABLE": 503, "NOT_FOUND": 404}.get(error.code or "", 400)
                return JSONResponse({"error": str(error)}, status, _HEADERS)

        return Route(f"/api/{answer.__name__}", respond)

    plotly = Path(str(files("plotly") / "package_data" / "plotly.min.js"))
    return Starlette(
        routes=[
            _file("/", _PAGE / "index.html"),
            *(_file(f"/{path.name}", path) for path in [*_PAGE.iterdir(), plotly]),
            *map(api, (tables, table, findings, curves, policy)),
        ],
        # Another site could otherwise point its own name at this machine, and read the tables.
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])],
    )


def _file(url: str, path: Path) -> Route:
    return Route(
        url, lambda _: FileResponse(path, headers=_HEADERS, media_type=_TYPES[path.suffix])
    )
