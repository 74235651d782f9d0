"""Opens a channel with the token in QPORT_TOKEN, and with TLS if QPORT_CA names a certificate."""

import codecs
import os
import re
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import grpc

from qport.errors import QportError
from qport_api import wire

_INVITE = "Copy the server's invite folder to this machine, and run `source invite/env.sh`."
# gRPC reports a failed handshake only in words.
_HANDSHAKE_FAULTS = {
    "CERTIFICATE_VERIFY_FAILED": (
        "The server at {address} has a certificate that QPORT_CA does not vouch for. " + _INVITE
    ),
    "Hostname Verification|not in peer certificate": (
        "The certificate of the server at {address} is not for that host. Use the address in its "
        "invite, or restart the server with one more --secure HOST."
    ),
    "WRONG_VERSION_NUMBER": (
        "QPORT_CA is set, but the server at {address} does not use TLS. Unset QPORT_CA, or start "
        "the server with --secure HOST."
    ),
}


def open_channel(address: str) -> grpc.Channel:
    try:
        loopback = wire.is_loopback(address)
    except ValueError as error:
        raise QportError(str(error)) from None
    options = list(wire.CLIENT_OPTIONS)
    if loopback:
        options.append(("grpc.enable_http_proxy", 0))
    if authority := os.environ.get("QPORT_CA"):
        credentials = grpc.ssl_channel_credentials(_read_certificate(Path(authority)))
        channel = grpc.secure_channel(address, credentials, options)
    elif loopback:
        channel = grpc.insecure_channel(address, options)
    else:
        raise QportError(
            f"{address} is not a loopback address, so it takes TLS, but QPORT_CA is not set. "
            + _INVITE
        )
    token = os.environ.get("QPORT_TOKEN", "").strip()
    if not re.fullmatch("[!-~]{0,1000}", token):
        raise QportError(f"QPORT_TOKEN holds something that is not a token. {_INVITE}")
    return grpc.intercept_channel(channel, _Bearer(token)) if token else channel


@contextmanager
def without_invite() -> Iterator[None]:
    """Hide the token and certificate, from child processes too, to use a server of one's own."""
    hidden = {name: os.environ.pop(name) for name in {"QPORT_CA", "QPORT_TOKEN"} & set(os.environ)}
    try:
        yield
    finally:
        os.environ.update(hidden)


def handshake_fault(address: str, details: str) -> str | None:
    """Say in plain words why TLS failed, if that is what gRPC's details of an error report."""
    faults = (text for sign, text in _HANDSHAKE_FAULTS.items() if re.search(sign, details))
    return next((text.format(address=address) for text in faults), None)


def hung_up(address: str, details: str) -> str | None:
    """Explain a server that ends a first connection at once, as one that expects TLS does."""
    if os.environ.get("QPORT_CA") or not re.search("Socket closed|reset by peer", details):
        return None
    return (
        f"The server at {address} hung up. If it has stopped, start it again. If it runs with "
        "--secure, it takes TLS, but QPORT_CA is not set: run "
        "`source qport-data/access/invite/env.sh`."
    )


def _read_certificate(path: Path) -> bytes:
    try:
        # gRPC would take any bytes, and report a bad file as a server that does not answer.
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        cause = "it is not a PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise QportError(f"QPORT_CA names {path}, which is of no use: {cause}. {_INVITE}") from None


class _Bearer(
    grpc.UnaryUnaryClientInterceptor,
    grpc.UnaryStreamClientInterceptor,
    grpc.StreamUnaryClientInterceptor,
    grpc.StreamStreamClientInterceptor,
):
    """Adds the token to every call. gRPC's call credentials would start a thread for each."""

    def __init__(self, token: str) -> None:
        self._metadata = (("authorization", f"Bearer {token}"),)

    def _intercept(self, continuation: Callable[..., Any], details: Any, request: Any) -> Any:
        return continuation(details._replace(metadata=self._metadata), request)

    intercept_unary_unary = intercept_unary_stream = _intercept  # type: ignore[assignment]
    intercept_stream_unary = intercept_stream_stream = _intercept  # type: ignore[assignment]
