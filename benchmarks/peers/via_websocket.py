"""qport's WebSocket door, through the C# client on .NET, with storage on."""

import json
import os
import runpy
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import qport
from benchmarks.common.ports import free_address
from benchmarks.peers import corridor
from benchmarks.peers.match import Load, Match, Missing
from qport.rpc.private_server import server_on

_PROGRAMS = Path(__file__).parents[2] / "tests" / "external" / "engines" / "programs.py"
_TABLE: dict[str, Any] = {"features": {"cell": corridor.CELLS}, "actions": ["left", "right"]}
_STEPS_AT_ONCE = 500


def start(load: Load, stack: ExitStack) -> Match:
    if not shutil.which("dotnet"):
        raise Missing("dotnet is not on PATH")
    programs = runpy.run_path(str(_PROGRAMS))
    programs["build_csharp"]()
    door = free_address()
    data = stack.enter_context(tempfile.TemporaryDirectory())
    server, _ = stack.enter_context(server_on(data, "--web", door))
    command, pipe = [*programs["RUNTIMES"]["dotnet"], "driver"], subprocess.PIPE
    environment = os.environ | {"QPORT_SERVER": f"ws://{door}"}
    game = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment)
    stack.enter_context(game)

    def tell(**order: Any) -> None:
        assert game.stdin and game.stdout
        print(json.dumps([order]), file=game.stdin, flush=True)
        [result] = json.loads(game.stdout.readline())
        if "error" in result:
            raise RuntimeError(result["error"])

    def play() -> int:
        steps, end = 0, time.perf_counter() + load.seconds
        while time.perf_counter() < end:
            tell(do="corridor", games=1, steps=_STEPS_AT_ONCE)
            steps += _STEPS_AT_ONCE
        return steps

    def values() -> list[list[float]]:
        with qport.Agent("corridor", server=server, **_TABLE) as agent:
            return [list(agent.values(cell).values()) for cell in range(corridor.CELLS)]

    tell(do="open", table="corridor", **_TABLE)
    return Match(play, values)
