"""OpenEnv: each game process is a WebSocket server, and one learner drives them, a task for each.

It is set up for speed: the async client and step, uvloop, and no compression.
"""

import asyncio
import multiprocessing
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import uvicorn
import uvloop  # type: ignore[import-not-found, unused-ignore]

from benchmarks.peers import corridor
from benchmarks.peers.match import HOST, Children, Load, Match, learner_match

# OpenEnv's dependencies read these as they load. None of them is to call home.
for switch in ("GRADIO_ANALYTICS_ENABLED", "ENABLE_WEB_INTERFACE", "FASTAPI_OTEL_AUTO_CONFIGURE"):
    os.environ[switch] = "false"
for switch in ("HF_HUB_DISABLE_TELEMETRY", "HF_HUB_OFFLINE", "OTEL_SDK_DISABLED"):
    os.environ[switch] = "true"
os.environ["FASTMCP_CHECK_FOR_UPDATES"] = "off"

from openenv.core import GenericEnvClient, env_server  # noqa: E402


def start(load: Load, stack: ExitStack) -> Match:
    # OpenEnv takes seconds to import, which a fork server does once for all its processes.
    multiprocessing.set_forkserver_preload([__name__])
    ports = Children(stack, load.processes, _serve, load.games, method="forkserver")()
    return learner_match(Children(stack, 1, _learn, ports, load, method="forkserver"))


class _Action(env_server.Action):  # type: ignore[misc]
    moves: int | list[int]


class _Observation(env_server.Observation):  # type: ignore[misc]
    cells: int | list[int]
    # For many games. One game uses OpenEnv's own `reward` and `done`.
    rewards: list[float] | None = None
    won: list[bool] | None = None


def _serve(games: int) -> Iterator[int]:
    class Corridors(env_server.Environment):  # type: ignore[misc]
        state = env_server.State()

        def reset(self, **_: object) -> _Observation:
            self._cells = corridor.first_cells(games)
            return _Observation(cells=[])

        def step(self, action: _Action, **_: object) -> _Observation:
            if games == 1:
                self._cells, reward, won = corridor.step(self._cells, action.moves)  # type: ignore[arg-type]
                return _Observation(cells=self._cells, reward=reward, done=won)
            self._cells, rewards, wins = corridor.step_many(self._cells, np.array(action.moves))
            short = rewards.astype(float).round(2)  # Fewer digits of JSON.
            return _Observation(
                cells=self._cells.tolist(), rewards=short.tolist(), won=wins.tolist()
            )

        async def step_async(self, action: _Action, **_: object) -> _Observation:
            return self.step(action)

    app = env_server.create_fastapi_app(Corridors, _Action, _Observation)
    # No pings, since the learner's loop stands still while other contenders play.
    config = uvicorn.Config(
        app, HOST, 0, log_level="critical", ws_per_message_deflate=False, ws_ping_interval=None
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    while thread.is_alive() and not server.started:
        time.sleep(0.01)
    yield server.servers[0].sockets[0].getsockname()[1]


def _learn(ports: list[int], load: Load) -> Iterator[tuple[int, Any]]:
    learner = corridor.learner_for(load.games)
    clients = [GenericEnvClient(base_url=f"http://{HOST}:{port}") for port in ports]

    async def play() -> int:
        return sum(await asyncio.gather(*(_drive(client, load, learner) for client in clients)))

    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        while True:
            yield runner.run(play()), learner.values


async def _drive(client: Any, load: Load, learner: corridor.Learner) -> int:
    await client.reset()
    cells, steps = corridor.first_cells(load.games), 0
    end = time.perf_counter() + load.seconds
    while time.perf_counter() < end:
        actions = learner.choose(cells)
        if load.games == 1:
            result = await client.step({"moves": actions})
            outcome = [result.observation["cells"], result.reward, result.done]
        else:
            seen = (await client.step({"moves": actions.tolist()})).observation
            outcome = [np.array(seen[name]) for name in ("cells", "rewards", "won")]
        learner.learn(cells, actions, *outcome)
        cells = outcome[0]
        steps += load.games
    return steps
