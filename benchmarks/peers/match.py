"""What every contender provides, and the processes that it runs in.

A contender is a module with a function `start(load, stack) -> Match`.
"""

import multiprocessing
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

HOST = "127.0.0.1"
NO_PROXY = [("grpc.enable_http_proxy", 0)]


class Load(NamedTuple):
    # Games side by side in each process.
    games: int
    processes: int
    seconds: float


class Match(NamedTuple):
    # Plays for the load's seconds, and returns how many steps were learned.
    play: Callable[[], int]
    # Returns the table, cells x actions. A floor has none.
    values: Callable[[], ArrayLike] | None


class Missing(Exception):
    """The contender cannot run here."""


def timed(turns: Iterator[None], load: Load) -> int:
    """Take turns, each a step of every game, until the time is up. Return the steps taken."""
    taken, now = 0, time.perf_counter
    end = now() + load.seconds
    while now() < end:
        next(turns)
        taken += 1
    return taken * load.games


def players(
    stack: ExitStack, load: Load, player: Callable[[int, int], Iterator[None]], port: int
) -> Callable[[], int]:
    """Start the load's processes, each taking the turns of `player(port, games)` when asked."""
    children = Children(stack, load.processes, _rounds, player, port, load)
    return lambda: sum(children())


def _rounds(player: Callable[[int, int], Iterator[None]], port: int, load: Load) -> Iterator[int]:
    turns = player(port, load.games)
    while True:
        yield timed(turns, load)


class Children:
    """Processes that each run one generator. Calling this advances them all at once."""

    def __init__(
        self,
        stack: ExitStack,
        count: int,
        generator: Callable[..., Iterator[Any]],
        *arguments: Any,
        method: str = "spawn",
    ) -> None:
        context: Any = multiprocessing.get_context(method)
        self._pipes = []
        for _ in range(count):
            ours, theirs = context.Pipe()
            process = context.Process(target=_child, args=(theirs, generator, arguments))
            with theirs:
                process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
            self._pipes.append(stack.enter_context(ours))

    def __call__(self) -> list[Any]:
        for pipe in self._pipes:
            pipe.send(None)
        return [pipe.recv() for pipe in self._pipes]


def _child(
    pipe: Connection, generator: Callable[..., Iterator[Any]], arguments: Sequence[Any]
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    results = generator(*arguments)
    with suppress(EOFError):
        while True:
            pipe.recv()
            pipe.send(next(results))


def learner_match(learner: Children) -> Match:
    """For a peer whose one learner drives the games, and yields its steps and its table."""
    table: ArrayLike = ()

    def play() -> int:
        nonlocal table
        steps, table = learner()[0]
        return int(steps)

    return Match(play, lambda: table)
