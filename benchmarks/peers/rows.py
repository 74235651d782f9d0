"""Who is measured, under which loads, and what qport aims for."""

from collections.abc import Mapping
from typing import NamedTuple

# Each contender's module, and further arguments for its `start`.
CONTENDERS: dict[str, tuple[str, dict[str, bool]]] = {
    "qport": ("via_qport", {}),
    "qport-local": ("via_qport", {"local": True}),
    "qport-websocket": ("via_websocket", {}),
    "grpcio": ("via_grpcio", {}),
    "redis": ("via_redis", {}),
    "dm-env-rpc": ("via_dm_env_rpc", {}),
    "openenv": ("via_openenv", {}),
    "empty-call": ("floors", {"stream": False}),
    "empty-stream": ("floors", {"stream": True}),
}
PEERS = ("grpcio", "redis", "dm-env-rpc", "openenv")
FLOORS = ("empty-call", "empty-stream")
_AHEAD = dict.fromkeys(PEERS, 1.0)


class Row(NamedTuple):
    title: str
    games: int
    processes: int
    # The contender that stands for qport.
    ours: str
    # How many times each peer's speed qport aims for.
    targets: Mapping[str, float]
    rivals: tuple[str, ...] = PEERS


ROWS = {
    "waiting": Row("one game that waits", 1, 1, "qport", {"grpcio": 2.5}, PEERS + FLOORS),
    "websocket": Row("one game on a WebSocket", 1, 1, "qport-websocket", {"openenv": 1}),
    "local": Row("one game acting locally", 1, 1, "qport-local", {"redis": 10}),
    "eight": Row("8 processes acting locally", 1, 8, "qport-local", {"redis": 10}),
    "1024": Row("1,024 games", 1_024, 1, "qport", _AHEAD),
    "1024-local": Row("1,024 games acting locally", 1_024, 1, "qport-local", {"redis": 3}),
    "4096": Row("4,096 games", 4_096, 1, "qport", _AHEAD | {"redis": 2}),
    "4096-local": Row("4,096 games acting locally", 4_096, 1, "qport-local", _AHEAD | {"redis": 2}),
    "16384": Row("16,384 games", 16_384, 1, "qport", _AHEAD | {"redis": 2}),
    "16384-local": Row(
        "16,384 games acting locally", 16_384, 1, "qport-local", _AHEAD | {"redis": 2}
    ),
}
