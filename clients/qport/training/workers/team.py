"""Hires the workers, replaces those that die, and winds the run up."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from itertools import count
from queue import SimpleQueue
from typing import Protocol

from qport.errors import QportError
from qport.formats.recording import check_unused
from qport.rpc.connection import Connection, server_address
from qport.rpc.session import SessionConfig
from qport.training.game import Game
from qport.training.tally import Tally
from qport.training.workers.job import Amount, Job, Report
from qport.training.workers.ledger import Ledger
from qport.training.workers.processes import ProcessWorker
from qport_api import wire
from qport_api.v1.tables_pb2 import ListEpisodesRequest

_WIND_UP_SECONDS = 10
# For a dead worker's last requests to reach the server.
_SETTLING_SECONDS = 1
_FRUITLESS_DEATHS_EACH = 3


class Worker(Protocol):
    """A process that plays, on this machine or another."""

    def ask(self, message: Job | Amount) -> Report | None:
        """Hand over the job or a loan, and wait for the next report. None means that it died."""

    def dismiss(self) -> None: ...


def play_on_workers(game: Game, config: SessionConfig, tally: Tally, workers: int) -> None:
    """Spend the tally's budget on this many workers, each playing `game.games` side by side."""
    config = replace(config, server=server_address(config.server))
    workers = int(min(workers, tally.episode_budget, tally.step_budget))
    if tally.episode_budget < math.inf:
        game = replace(game, games=min(game.games, math.ceil(tally.episode_budget / workers)))
    with (
        _workplace(config, workers) as hire,
        Connection(config.server, config.patience) as connection,
    ):
        _Team(Job(game, config), tally, workers, hire, connection).run()


@contextmanager
def _workplace(config: SessionConfig, workers: int) -> Iterator[Callable[[], Worker]]:
    reason = ""
    if wire.is_loopback(server_address(config.server)):
        reason = "other machines cannot reach a server on a loopback address"
    elif not find_spec("ray"):
        reason = "qport was installed without its [ray] extra"
    else:
        from qport.training.workers import cluster

        with cluster.joined() as nodes:
            if nodes and config.record:
                raise QportError(
                    "Workers on a Ray cluster cannot record to a file here. "
                    "Leave out --record or --workers."
                )
            if nodes:
                _say(f"Workers: {workers}, on a Ray cluster (nodes: {nodes}).")
                yield cluster.RayWorker
                return
    why = f", and not on Ray, because {reason}" if os.environ.get("RAY_ADDRESS") else ""
    _say(f"Workers: {workers}, on this machine{why}.")
    yield ProcessWorker


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class _Team:
    """The workers of one run, each with a thread that passes its reports to the ledger."""

    def __init__(
        self, job: Job, tally: Tally, size: int, hire: Callable[[], Worker], connection: Connection
    ) -> None:
        self._job, self._tally, self._size = job, tally, size
        self._new_worker, self._connection = hire, connection
        self._ledger, self._lock = Ledger(tally, size), threading.Lock()
        self._workers: dict[int, Worker] = {}
        self._supervisors: list[threading.Thread] = []
        self._numbers = count(1)
        # Each worker that is gone, with the error that ended it, and whether it died.
        self._gone: SimpleQueue[tuple[int, Exception | None, bool]] = SimpleQueue()
        self._fruitless_deaths = 0
        self._steps_before = self._table_steps()

    def run(self) -> None:
        try:
            for _ in range(self._size):
                self._hire()
            while not self._is_done():
                if not self._workers:
                    self._hire()
                self._see_one_off()
        finally:
            self._wind_up()

    def _hire(self) -> None:
        number = next(self._numbers)
        config = self._job.config.for_worker(number)
        if config.record:
            record = config.record.with_stem(f"{config.record.stem}-{number}")
            check_unused(record)
            _say(f"Worker {number} records to {record}.")
            config = replace(config, record=record)
        worker = self._workers[number] = self._new_worker()
        arguments = number, worker, Job(self._job.game, config)
        supervisor = threading.Thread(target=self._supervise, args=arguments, daemon=True)
        supervisor.start()
        self._supervisors.append(supervisor)

    def _supervise(self, number: int, worker: Worker, job: Job) -> None:
        try:
            report = worker.ask(job)
            while report:
                with self._lock:
                    loan = self._ledger.take(number, report)
                    if report.played.steps:
                        self._fruitless_deaths = 0
                if loan is None:
                    break
                report = worker.ask(loan)
            outcome = report.error if report else None, not report
        except Exception as error:
            outcome = error, False
        with self._lock:
            self._ledger.write_off(number)
        self._gone.put((number, *outcome))

    def _see_one_off(self) -> None:
        while self._gone.empty():
            time.sleep(0.02)  # On Windows, Ctrl-C does not end a wait on a queue.
        number, error, died = self._gone.get()
        self._workers.pop(number).dismiss()
        if error:
            raise error
        if died:
            self._fruitless_deaths += 1
            if self._fruitless_deaths > _FRUITLESS_DEATHS_EACH * self._size:
                raise QportError(
                    f"{self._fruitless_deaths} workers died before any played another step. All "
                    "that the server acknowledged is stored. Run without --workers to see why."
                )
            _say(f"Worker {number} died. Another takes its place.")
            self._hire()

    def _is_done(self) -> bool:
        with self._lock:
            if self._ledger.loans:
                return False
            if self._ledger.in_doubt:
                self._ledger.settle(self._learned())
            return self._ledger.spent

    def _learned(self) -> Amount:
        config, connection = self._job.config, self._connection
        if config.evaluate:  # Nothing is learned, so what went unreported is played again.
            return Amount(self._tally.episodes, self._tally.steps)
        time.sleep(_SETTLING_SECONDS)
        request = ListEpisodesRequest(table=config.table)
        runs = connection.call(
            lambda request, timeout: list(connection.tables.ListEpisodes(request, timeout=timeout)),
            request,
        )
        own = [run for run in runs if run.run.id == config.run]
        episodes = sum(sum(run.episodes) - sum(run.abandoned) for run in own)
        return Amount(int(episodes), self._table_steps() - self._steps_before)

    def _table_steps(self) -> int:
        return self._connection.table(self._job.config.table).transitions

    def _wind_up(self) -> None:
        """Let those who are playing deliver and report, and dismiss everyone."""
        self._tally.stop()
        deadline = time.monotonic() + _WIND_UP_SECONDS
        try:
            while self._ledger.loans and time.monotonic() < deadline:
                time.sleep(0.02)
        finally:
            for worker in self._workers.values():
                worker.dismiss()
        # A call to Ray after leaving the cluster would make it start one of its own.
        for supervisor in self._supervisors:
            supervisor.join(_WIND_UP_SECONDS)
