"""Runs a learner's compiled functions before its first table opens, so that no step waits for them.

Those that are not in the cache yet are compiled by a child process. The compiler keeps 100 MB once
it has run, and holds the GIL for seconds.
"""

import asyncio
import gc
import subprocess
import sys
from pathlib import Path

import numpy as np
from filelock import FileLock

from qport_api.jit import cache_folder
from qport_api.v1 import learner_pb2 as pb
from qport_server.capacity import Capacity
from qport_server.learners import LEARNERS
from qport_server.steps.learn import update
from qport_server.steps.play import PlayStream
from qport_server.table import specs
from qport_server.table.table import Table

_CACHE = cache_folder(Path(__file__).parents[1])
_POLL_SECONDS = 0.02


class WarmUp:
    """Starts compiling at once. Leaving its block stops that."""

    def __init__(self) -> None:
        self._loading: dict[int, asyncio.Task[None]] = {}
        self._compiler = None
        if _uncompiled():
            print("Compiling the learners. Only the first start has to.", flush=True)
            quiet = subprocess.DEVNULL
            command = [sys.executable, "-m", __name__]
            self._compiler = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)

    def __enter__(self) -> "WarmUp":
        return self

    def __exit__(self, *_: object) -> None:
        if self._compiler:
            self._compiler.kill()
            self._compiler.wait()

    async def ready(self, algorithm: int) -> None:
        """Return once a table of this learner would answer at full speed."""
        if algorithm not in self._loading:
            self._loading[algorithm] = asyncio.create_task(self._load(algorithm))
        await asyncio.shield(self._loading[algorithm])

    async def _load(self, algorithm: int) -> None:
        while self._compiler and self._compiler.poll() is None and algorithm in _uncompiled():
            _note("wanted", algorithm).touch()
            await asyncio.sleep(_POLL_SECONDS)
        await asyncio.to_thread(_play_a_little, algorithm)
        if len(self._loading) == 1:
            gc.freeze()  # What is loaded by now stays for good, and walking it would pause games.


def compile_all() -> None:
    """Fill the cache, starting with the learners that a client waits for."""
    while _CACHE and _uncompiled():
        with FileLock(_CACHE / "compiling.lock"):
            for algorithm in sorted(_uncompiled(), key=_is_wanted, reverse=True)[:1]:
                _play_a_little(algorithm)
                _note("compiled", algorithm).touch()


def _note(word: str, algorithm: int) -> Path:
    return Path(_CACHE or "", f"{word}-{algorithm}")


def _is_wanted(algorithm: int) -> bool:
    return _note("wanted", algorithm).exists()


def _uncompiled() -> list[int]:
    return [one for one in LEARNERS if _CACHE and not _note("compiled", one).exists()]


def _play_a_little(algorithm: int) -> None:
    request = pb.OpenTableRequest(
        features=[pb.Feature(name="cell", count=2)],
        actions=["left", "right"],
        settings=pb.Settings(algorithm=algorithm),  # type: ignore[arg-type]
    )
    table = Table.new(specs.new_spec(request), Capacity())
    playing = PlayStream(table, pb.PlayRequest())
    playing.step(pb.PlayRequest(features=[0], legal=[True, True]))
    playing.step(pb.PlayRequest(features=[1], rewards=[1], terminated=[True]))
    PlayStream(table, pb.PlayRequest(evaluate=True)).step(pb.PlayRequest(features=[0]))
    step = pb.Transition(observation=pb.Observation(features=[0]), terminated=True)
    update(table, pb.UpdateRequest(transition=step, game_id=1))
    table.catch_up()
    for _, array in table.arrays.changed():
        array.take_change(np.empty(0, np.uint32), 0)


if __name__ == "__main__":
    compile_all()
