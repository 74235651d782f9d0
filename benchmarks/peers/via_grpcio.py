"""A textbook grpcio server: a thread pool, and two unary calls for each step. It stores nothing."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import grpc
import numpy as np

from benchmarks.peers import corridor
from benchmarks.peers.match import HOST, NO_PROXY, Children, Load, Match, players

pb: Any
rpc: Any
pb, rpc = grpc.protos_and_services("benchmarks/peers/textbook.proto")


def start(load: Load, stack: ExitStack) -> Match:
    [port] = Children(stack, 1, _serve, load.games)()
    return Match(
        players(stack, load, _one_game if load.games == 1 else _many_games, port),
        lambda: np.frombuffer(_stub(port).GetValues(pb.Nothing()).array),
    )


class _Service:
    def __init__(self, games: int) -> None:
        self._learner = corridor.learner_for(games)

    def Choose(self, seen: Any, _: object) -> Any:
        return pb.Action(action=self._learner.choose(seen.cell))

    def Learn(self, step: Any, _: object) -> Any:
        self._learner.learn(step.cell, step.action, step.next_cell, step.reward, step.won)
        return pb.Nothing()

    def ChooseMany(self, cells: Any, _: object) -> Any:
        return pb.Column(array=self._learner.choose(np.frombuffer(cells.array, np.int32)).tobytes())

    def LearnMany(self, steps: Any, _: object) -> Any:
        self._learner.learn(
            np.frombuffer(steps.cells, np.int32),
            np.frombuffer(steps.actions, np.uint8),
            np.frombuffer(steps.next_cells, np.int32),
            np.frombuffer(steps.rewards, np.float32),
            np.frombuffer(steps.won, bool),
        )
        return pb.Nothing()

    def GetValues(self, *_: object) -> Any:
        return pb.Column(array=np.array(self._learner.values).tobytes())


def _serve(games: int) -> Iterator[int]:
    server = grpc.server(ThreadPoolExecutor(10))
    rpc.add_TextbookServicer_to_server(_Service(games), server)
    port = server.add_insecure_port(f"{HOST}:0")
    server.start()
    yield port


def _stub(port: int) -> Any:
    return rpc.TextbookStub(grpc.insecure_channel(f"{HOST}:{port}", NO_PROXY))


def _one_game(port: int, _: int) -> Iterator[None]:
    stub, cell = _stub(port), 0
    while True:
        action = stub.Choose(pb.Cell(cell=cell)).action
        next_cell, reward, won = corridor.step(cell, action)
        stub.Learn(
            pb.Transition(cell=cell, action=action, next_cell=next_cell, reward=reward, won=won)
        )
        cell = next_cell
        yield


def _many_games(port: int, games: int) -> Iterator[None]:
    stub, cells = _stub(port), corridor.first_cells(games)
    while True:
        actions = stub.ChooseMany(pb.Column(array=cells.tobytes())).array
        next_cells, rewards, won = corridor.step_many(cells, np.frombuffer(actions, np.uint8))
        stub.LearnMany(
            pb.Transitions(
                cells=cells.tobytes(),
                actions=actions,
                next_cells=next_cells.tobytes(),
                rewards=rewards.tobytes(),
                won=won.tobytes(),
            )
        )
        cells = next_cells
        yield
