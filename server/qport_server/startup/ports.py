"""Where the server listens, and how it takes a port."""

import errno
import socket
from collections.abc import Sequence
from typing import NamedTuple

from qport_api import wire

_NO_SUCH_ADDRESS = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)


class Addresses(NamedTuple):
    listen: str
    # Of the WebSocket door, if it was asked for.
    web: str | None
    # The pages that may use that door, besides those on loopback.
    origins: Sequence[str]
    # The names by which others reach this machine. With any, clients need TLS and the token.
    hosts: Sequence[str]


class ListenError(Exception):
    def __init__(self, address: str, flag: str) -> None:
        super().__init__(
            f"Cannot listen on {address}: the port is taken, or the address is not this machine's. "
            f"Stop the other server, or pass another {flag}."
        )


def listen_on(address: str) -> list[socket.socket]:
    """Take the port on all the addresses that the host stands for, or on none.

    One that this machine lacks, as ::1 may be, is passed over.
    """
    host, port = wire.split_address(address)
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    sockets: list[socket.socket] = []
    for family, ip in dict.fromkeys((family, where[0]) for family, *_, where in found):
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
