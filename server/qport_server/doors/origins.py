"""Which web pages may connect. A browser lets any page reach this machine, and says which it is."""

import logging
from collections.abc import Iterable
from urllib.parse import urlsplit

from qport_api.refusals import quoted
from qport_api.wire import is_loopback

log = logging.getLogger(__name__)

_REPORTED_ORIGINS = 20


def read_origin(text: str) -> str:
    """Write the origin of a page's address as browsers send it."""
    if text in ("null", "file://"):
        return text
    try:
        parts = urlsplit(text.lower())
        usual_port = parts.port == {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:
        parts = urlsplit("")
    if not (parts.scheme and parts.hostname) or "*" in text or "@" in parts.netloc:
        raise ValueError(
            f"{text!r} is not an origin. Give the scheme and host of the game's page, as in "
            "https://games.example, or null for a page opened from a file."
        )
    host = parts.netloc.removesuffix(f":{parts.port}") if usual_port else parts.netloc
    return f"{parts.scheme}://{host}"


class Origins:
    """Admits programs, which send no origin, pages on loopback, and the origins it is given."""

    def __init__(self, allowed: Iterable[str]) -> None:
        self._allowed = set(allowed)
        self._reported: set[str] = set()

    def objection(self, origin: str | None) -> str | None:
        if origin is None or origin in self._allowed or _on_loopback(origin):
            return None
        objection = (
            f"A page from {quoted(origin)} was turned away. Serve the game from localhost, or if "
            "you trust every page with that origin, start qport-server with --allow-origin and it."
        )
        # A browser does not tell the page why, so its author has to read it here.
        if origin not in self._reported and len(self._reported) < _REPORTED_ORIGINS:
            self._reported.add(origin)
            log.warning("%s", objection)
        return objection


def _on_loopback(origin: str) -> bool:
    try:
        host = urlsplit(read_origin(origin)).hostname or "-"
        return host.endswith(".localhost") or is_loopback(f"[{host}]:0")
    except ValueError:
        return False
