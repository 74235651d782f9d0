"""Says on standard error how a run is going."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from qport.rpc.session import Session
from qport.training.tally import Tally

_TERMINAL_SECONDS, _LOG_SECONDS = 0.25, 10


def announce(session: Session) -> None:
    news = "is new" if session.created else f"continues from {session.transitions:,} steps"
    if session.config.evaluate:
        news = f"is evaluated after {session.transitions:,} steps"
    click.echo(f'Table "{session.config.table}" {news}.', err=True)


@contextmanager
def showing_progress(tally: Tally, title: str) -> Iterator[None]:
    """Show a bar that watches the tally from a thread, and so costs the game nothing."""
    console = Console(stderr=True, highlight=False)
    columns = (
        TextColumn(title),
        BarColumn(20),
        TextColumn("{task.description}"),
        TimeRemainingColumn(),
    )
    live = console.is_terminal
    progress = Progress(
        *columns, console=console, auto_refresh=False, transient=True, disable=not live
    )
    task, done = progress.add_task("", total=1), threading.Event()

    def watch() -> None:
        while not done.wait(_TERMINAL_SECONDS if live else _LOG_SECONDS):
            share = max(
                tally.episodes / tally.episode_budget, tally.steps / (tally.step_budget or math.inf)
            )
            status = f"{tally.episodes:,} episodes, {tally.steps:,} steps"
            if (score := tally.recent_score) is not None:
                status += f", recent score {score:,.4g}"
            if live:
                progress.update(task, completed=share, description=status, refresh=True)
            else:
                console.print(f"{title}: {share:.0%}, {status}")

    watcher = threading.Thread(target=watch, daemon=True)
    with progress:
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
