"""How both ends set up a connection."""

import ipaddress

from qport_api import limits

DEFAULT_ADDRESS = "127.0.0.1:50051"
DEFAULT_WEB_ADDRESS = "127.0.0.1:8052"

_SIZES = [
    ("grpc.max_receive_message_length", limits.MESSAGE_BYTES),
    ("grpc.http2.max_pings_without_data", 0),
]
CLIENT_OPTIONS = [
    *_SIZES,
    # Pings find a server that vanished without closing the connection.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    # Otherwise a new channel inherits the back-off of an old one to the same address.
    ("grpc.use_local_subchannel_pool", 1),
]
SERVER_OPTIONS = [
    *_SIZES,
    ("grpc.so_reuseport", 0),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    # A game that a debugger has frozen answers no pings, and gRPC would drop it after a minute.
    ("grpc.http2.ping_timeout_ms", 24 * 3_600_000),
    ("grpc.keepalive_time_ms", 24 * 3_600_000),
    # gRPC starts cancelling calls at random once 1,000 wait to be picked up.
    ("grpc.server.max_pending_requests", 20_000),
    ("grpc.server.max_pending_requests_hard_limit", 20_000),
]


def split_address(address: str) -> tuple[str, int]:
    """Return the host, without IPv6 brackets, and the port."""
    host, _, port = address.rpartition(":")
    if not (host and "/" not in host and port.isdecimal() and int(port) < 2**16):
        raise ValueError(
            f"{address!r} is not an address. Write HOST:PORT, as in {DEFAULT_ADDRESS}."
        )
    return host.strip("[]"), int(port)


def is_loopback(address: str) -> bool:
    host, _ = split_address(address)
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
