"""qport through its SDK, with storage on. Steps are those that the server says it has learned."""

import dataclasses
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack

import qport
from benchmarks.peers import corridor
from benchmarks.peers.match import Children, Load, Match
from qport.envs.corridor import CORRIDOR
from qport.rpc.private_server import private_server
from qport.rpc.session import SessionConfig
from qport.training.tally import Tally

_SETTINGS = qport.Settings(
    learner="q-learning",
    learning_rate=corridor.LEARNING_RATE,
    discount=corridor.DISCOUNT,
    epsilon=corridor.EPSILON,
)


def start(load: Load, stack: ExitStack, local: bool = False) -> Match:
    server = stack.enter_context(private_server())
    players = Children(
        stack, load.processes, _one_game if load.games == 1 else _many_games, server, load, local
    )
    learned = 0

    def play() -> int:
        nonlocal learned
        players()
        with _agent(server) as agent:
            before, learned = learned, agent.transitions
        return learned - before

    def values() -> list[list[float]]:
        with _agent(server) as agent:
            return [list(agent.values(cell).values()) for cell in range(corridor.CELLS)]

    return Match(play, values)


def _agent(server: str, local: bool = False) -> qport.Agent:
    return qport.Agent(
        "corridor",
        features=CORRIDOR.features,
        actions=CORRIDOR.actions,
        local=local,
        server=server,
        **_SETTINGS,
    )


def _one_game(server: str, load: Load, local: bool) -> Iterator[None]:
    step = corridor.step
    while True:
        # Closing delivers every step, so the time includes that.
        with _agent(server, local) as agent:
            end = time.perf_counter() + load.seconds
            while time.perf_counter() < end:
                cell, reward, won = 0, 0.0, False
                while not won:
                    cell, reward, won = step(cell, agent.act(cell, reward) == "right")
                agent.end(reward)
        yield None


def _many_games(server: str, load: Load, local: bool) -> Iterator[None]:
    """Play as `qport corridor --games N` does, which splits the games into messages."""
    game = dataclasses.replace(CORRIDOR, games=load.games)
    config = SessionConfig(
        table="corridor",
        features=game.features,
        actions=game.actions,
        settings=_SETTINGS,
        local=local,
        server=server,
    )
    while True:
        tally = Tally()
        threading.Timer(load.seconds, tally.stop).start()
        game.play(config, tally)
        yield None
