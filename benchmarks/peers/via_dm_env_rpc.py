"""dm-env-rpc: each game process is a server, and one learner drives them, with a thread for each.

A won game restarts by itself and says so in an observation, which saves the protocol's reset step.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import grpc
from dm_env_rpc.v1 import connection, dm_env_rpc_pb2_grpc
from dm_env_rpc.v1 import dm_env_rpc_pb2 as pb
from dm_env_rpc.v1.tensor_utils import pack_tensor, unpack_tensor

from benchmarks.peers import corridor
from benchmarks.peers.match import HOST, NO_PROXY, Children, Load, Match, learner_match, timed

_ACTION = 1
# The ids and types of the next cell, the reward and the win.
_OBSERVATIONS = {2: pb.INT32, 3: pb.FLOAT, 4: pb.BOOL}


def start(load: Load, stack: ExitStack) -> Match:
    ports = Children(stack, load.processes, _serve, load.games)()
    return learner_match(Children(stack, 1, _learn, ports, load))


class _Environment:
    def __init__(self, games: int) -> None:
        self._games = games

    def Process(self, requests: Iterator[Any], _: object) -> Iterator[Any]:
        step: Any = corridor.step if self._games == 1 else corridor.step_many
        cells = corridor.first_cells(self._games)
        next(requests)
        yield pb.EnvironmentResponse(join_world={})
        for request in requests:
            outcome = step(cells, unpack_tensor(request.step.actions[_ACTION]))
            cells, reply = outcome[0], pb.EnvironmentResponse()
            reply.step.state = pb.RUNNING
            for (uid, kind), value in zip(_OBSERVATIONS.items(), outcome, strict=True):
                reply.step.observations[uid].CopyFrom(pack_tensor(value, kind))
            yield reply


def _serve(games: int) -> Iterator[int]:
    server = grpc.server(ThreadPoolExecutor(1))
    dm_env_rpc_pb2_grpc.add_EnvironmentServicer_to_server(_Environment(games), server)
    port = server.add_insecure_port(f"{HOST}:0")
    server.start()
    yield port


def _learn(ports: list[int], load: Load) -> Iterator[tuple[int, Any]]:
    learner = corridor.learner_for(load.games)
    drivers = [_drive(port, load.games, learner) for port in ports]
    with ThreadPoolExecutor(len(ports)) as threads:
        while True:
            yield sum(threads.map(timed, drivers, [load] * len(ports))), learner.values


def _drive(port: int, games: int, learner: corridor.Learner) -> Iterator[None]:
    cells = corridor.first_cells(games)
    with grpc.insecure_channel(f"{HOST}:{port}", NO_PROXY) as channel:
        world = connection.Connection(channel)
        world.send(pb.JoinWorldRequest())
        while True:
            actions = learner.choose(cells)
            request = pb.StepRequest(requested_observations=_OBSERVATIONS)
            request.actions[_ACTION].CopyFrom(pack_tensor(actions, pb.UINT8))
            seen = world.send(request).observations
            outcome = [unpack_tensor(seen[uid]) for uid in _OBSERVATIONS]
            learner.learn(cells, actions, *outcome)
            cells = outcome[0]
            yield
