"""Where the server listens, and how it takes a port."""

import errno
import socket
from collections.abc import Sequence
from typing import NamedTuple

from qport_api import wire

_NO_SUCH_ADDRESS = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
# Windows' WSAEACCES, which a port in a reserved range gives.
_RESERVED = 10_013
# Clients try both, whatever the hosts file says.
_LOCALHOST = [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")]


class Addresses(NamedTuple):
    listen: str
    # Of the WebSocket door, if it was asked for.
    web: str | None
    # The pages that may use that door, besides those on loopback.
    origins: Sequence[str]
    # The names by which others reach this machine. With any, clients need TLS and the token.
    hosts: Sequence[str]


class ListenError(Exception):
    def __init__(self, address: str, flag: str, error: OSError) -> None:
        if _RESERVED in (error.errno, getattr(error, "winerror", None)):
            cause = (
                "Windows has reserved the port, as it does for Hyper-V, WSL and Docker. `netsh "
                "interface ipv4 show excludedportrange protocol=tcp` lists such ports. Pass "
                f"{flag} with another, as in 127.0.0.1:15051, and give clients that address."
            )
        elif error.errno == errno.EACCES:
            cause = f"this user may not open that port. Pass {flag} with one above 1023."
        elif isinstance(error, socket.gaierror) or error.errno in _NO_SUCH_ADDRESS:
            cause = f"the address is not this machine's. Pass another {flag}."
        else:
            cause = f"the port is taken. Stop the other server, or pass another {flag}."
        super().__init__(f"Cannot listen on {address}: {cause}")


def free_addresses(address: str) -> list[str]:
    """Return a HOST:PORT for each IP address that this one stands for, all with the same port.

    Given a name, gRPC is content with any one of them, and two servers would split the clients.
    """
    found = []
    for taken in listen_on(address):
        with taken:
            ip, port, *_ = taken.getsockname()
            found.append(f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}")
    return found


def listen_on(address: str) -> list[socket.socket]:
    """Take the port on all the addresses that the host stands for, or on none.

    One that this machine lacks, as ::1 may be, is passed over.
    """
    host, port = wire.split_address(address)
    sockets: list[socket.socket] = []
    for family, ip in _resolve(host):
        try:
            sockets.append(socket.create_server((ip, port), family=family))
            port = sockets[0].getsockname()[1]
        except OSError as error:
            if error.errno not in _NO_SUCH_ADDRESS:
                for taken in sockets:
                    taken.close()
                raise
    if not sockets:
        raise OSError(errno.EADDRNOTAVAIL, "the address is not this machine's")
    return sockets


def _resolve(host: str) -> list[tuple[socket.AddressFamily, str]]:
    if host.lower() == "localhost":
        return _LOCALHOST
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys((family, str(where[0])) for family, *_, where in found))
