"""Redis holds the table, and a Lua script learns and chooses in one call. It stores nothing."""

import shutil
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import redis

from benchmarks.common.ports import free_address
from benchmarks.peers import corridor
from benchmarks.peers.match import HOST, Load, Match, Missing, players
from qport_api.wire import split_address

_SCRIPT = (
    "local LEARNING_RATE, DISCOUNT, EPSILON = "
    f"{corridor.LEARNING_RATE}, {corridor.DISCOUNT}, {corridor.EPSILON}\n"
    + Path(__file__).with_name("learner.lua").read_text()
)


def start(load: Load, stack: ExitStack) -> Match:
    if not (program := shutil.which("redis-server")):
        raise Missing("redis-server is not on PATH")
    _, port = split_address(free_address())
    command = [program, "--bind", HOST, "--port", str(port), "--save", "", "--appendonly", "no"]
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    server = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE))
    stack.callback(server.terminate)
    if not any(b"Ready to accept" in line for line in server.stdout or ()):
        raise Missing("redis-server did not start")

    def values() -> list[float]:
        return [float(x or 0) for x in _connect(port).hmget("q", range(2 * corridor.CELLS))]

    return Match(players(stack, load, _one_game if load.games == 1 else _many_games, port), values)


def _connect(port: int) -> Any:
    return redis.Redis(HOST, port, single_connection_client=True)


def _one_game(port: int, _: int) -> Iterator[None]:
    server, record = _connect(port), struct.Struct("<iBif?").pack
    script, cell, action = server.script_load(_SCRIPT), 0, 0
    while True:
        outcome = corridor.step(cell, action)
        [action] = server.evalsha(script, 1, "q", record(cell, action, *outcome))
        cell = outcome[0]
        yield


def _many_games(port: int, games: int) -> Iterator[None]:
    server, records = _connect(port), np.zeros(games, "<i4, u1, <i4, <f4, ?")
    script = server.script_load(_SCRIPT)
    cells, actions = corridor.first_cells(games), np.zeros(games, np.uint8)
    while True:
        records["f0"], records["f1"] = cells, actions
        cells, records["f3"], records["f4"] = corridor.step_many(cells, actions)
        records["f2"] = cells
        actions = np.frombuffer(server.evalsha(script, 1, "q", records.tobytes()), np.uint8)
        yield
