"""Workers that are processes on this machine."""

import multiprocessing
import signal
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any


class ProcessWorker:
    def __init__(self) -> None:
        # A forked child would inherit gRPC's locks, but not its threads.
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_main, args=(theirs,))
        with theirs:
            self._process.start()

    def ask(self, message: object) -> Any:
        with suppress(EOFError, OSError):
            self._pipe.send(message)
            return self._pipe.recv()
        return None

    def dismiss(self) -> None:
        self._process.kill()
        self._process.join()


def _main(pipe: Connection) -> None:
    # Ctrl-C reaches every process in the terminal, but it is the team that winds the run up.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    from qport.training.workers.job import work

    with suppress(BrokenPipeError):  # The team has gone.
        work(pipe.recv, pipe.send)
