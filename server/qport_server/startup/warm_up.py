"""Runs a learner's compiled functions before its first table opens, so that no step waits for them.

Those that are not in the cache yet are compiled by a child process. The compiler keeps 100 MB once
it has run, and holds the GIL for seconds.
"""

import asyncio
import gc
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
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
        self._loaded: set[int] = set()
        self._loading = asyncio.Lock()
        self._compiler = None
        if _uncompiled():
            print("Compiling the learners, which later starts will find ready.", flush=True)
            self._compiler = subprocess.Popen(
                [sys.executable, "-m", __name__],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # If it fails, the server compiles, and meets the fault.
                # Out of the terminal's reach: stopped by Ctrl-Z, it would keep the cache locked.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )

    def __enter__(self) -> "WarmUp":
        return self

    def __exit__(self, *_: object) -> None:
        if self._compiler:
            self._compiler.kill()
            self._compiler.wait()

    async def before_listening(self, stored: Iterable[int]) -> None:
        """Load the stored tables' learners. With no cache, compiling later would stall games."""
        for algorithm in stored if _CACHE else LEARNERS:
            await self.ready(algorithm)

    async def ready(self, algorithm: int) -> None:
        """Return once a table of this learner would answer at full speed."""
        if algorithm in self._loaded:
            return
        while self._compiler and self._compiler.poll() is None and algorithm in _uncompiled():
            with suppress(OSError):
                _note("wanted", algorithm).touch()
            await asyncio.sleep(_POLL_SECONDS)
        async with self._loading:
            if algorithm in self._loaded:
                return
            await asyncio.to_thread(_play_a_little, algorithm)
            if not self._loaded:
                gc.freeze()  # The compiler's library stays for good, and walking it pauses games.
            self._loaded.add(algorithm)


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
