"""Measures the share of a host's processor time that kept steps and checkpoints take.

The game and gRPC are left out, so a real game loses a smaller share of its speed.
"""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.scale.big_table import ACTIONS, batches
from qport_api.columns import pack
from qport_api.v1 import learner_pb2 as pb
from qport_server.capacity import Capacity
from qport_server.hosting import checkpointing, thinning
from qport_server.hosting.catalog import Catalog
from qport_server.hosting.writer import Host
from qport_server.startup.warm_up import WarmUp
from qport_server.steps.learn import teach
from qport_server.steps.play import PlayStream
from qport_server.storage.folder import DataFolder
from qport_server.table import specs
from qport_server.table.history import RunLabel
from qport_server.table.table import Table

TRAINING = RunLabel(0, "", False)


@asynccontextmanager
async def hosting(features: list[pb.Feature]) -> AsyncIterator[Host]:
    with tempfile.TemporaryDirectory() as data, WarmUp() as warm_up:
        catalog = Catalog(DataFolder(Path(data)), Capacity(), warm_up.ready)
        request = pb.OpenTableRequest(table="big", features=features, actions=ACTIONS)
        await catalog.add(Table.new(specs.new_spec(request), catalog.capacity))
        yield catalog["big"]
        await catalog.close()


class FlatOut:
    """Plays one table. Its clock runs only while it does, so that two can take turns."""

    def __init__(self, host: Host, requests: list[pb.PlayRequest]) -> None:
        self.host, self.seconds = host, 0.0
        self._stream, self._requests = PlayStream(host.table, pb.PlayRequest()), cycle(requests)
        self._began = time.process_time()
        self._set_clock()
        host._thinning = thinning.Thinning()

    async def play(self, seconds: float) -> None:
        self._began = time.process_time()
        self._set_clock()
        while time.process_time() < self._began + seconds:
            # With no run, it gets no checkpoints.
            await self.host.write(lambda _: self._stream.step(next(self._requests)))
        self.seconds += time.process_time() - self._began

    def _set_clock(self) -> None:
        vars(thinning)["monotonic"] = lambda: self.seconds + time.process_time() - self._began


async def keeping_steps(games: int, width: int) -> str:
    rng, bins = np.random.default_rng(1), pb.Feature.Bins(edges=[1 / width / 2])
    features = [pb.Feature(name=str(place), bins=bins) for place in range(width)]
    columns: list[dict[str, Any]] = [
        {"features": rng.random(games * width, np.float32), "rewards": rng.integers(2, size=games)}
        for _ in range(4_096 // games + 16)
    ]
    requests = [pb.PlayRequest.FromString(pack(pb.PlayRequest, **some)) for some in columns]
    async with AsyncExitStack() as stack:
        keeping, bare = [
            FlatOut(await stack.enter_async_context(hosting(features)), requests) for _ in range(2)
        ]
        vars(bare.host.table.kept_steps)["add"] = lambda _: None
        for _ in range(50):
            await keeping.play(0.1)
            await bare.play(0.1)
        kept, steps = keeping.host.table.kept_steps, keeping.host.table.transitions
        loss = 1 - (steps / keeping.seconds) / (bare.host.table.transitions / bare.seconds)
        return (
            f"{games:5,}{width:10}{steps / keeping.seconds:16,.0f}{loss:7.1%}"
            f"{len(kept) / steps:7.1%}{kept.disk_bytes / len(kept):12.0f}"
        )


async def checkpoints_of_a_million_states(seconds: float = 75) -> str:
    vars(checkpointing)["monotonic"] = vars(thinning)["monotonic"] = time.process_time
    async with hosting([pb.Feature(name=name, count=1_000) for name in "xyz"]) as host:
        requests, costs = cycle(list(batches(10**6, keyed=False))), set()
        began = time.process_time()
        while time.process_time() < began + seconds:
            request = next(requests)
            job = partial(teach, request=request, run=TRAINING)
            await host.write(job, len(request.actions), TRAINING)
            costs.add(host.checkpoints.seconds)
        await host.checkpoints.finish()
        share = sum({*costs, host.checkpoints.seconds}) / (time.process_time() - began)
        saved = await host.checkpoints.save("")
        return (
            f"On a million states, automatic checkpoints take {share:.1%}. One is "
            f"{saved.bytes / 1e6:.0f} MB, and takes {host.checkpoints.seconds:.1f} s "
            "in the background."
        )


async def main() -> None:
    print("games  features  steps a second   loss   kept  bytes each")
    for games, width in (1, 4), (1_024, 1), (1_024, 8), (1_024, 64):
        print(await keeping_steps(games, width), flush=True)
    print(await checkpoints_of_a_million_states())


if __name__ == "__main__":
    asyncio.run(main())
