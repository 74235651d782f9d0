"""Times every contender under every load. They take turns, so a slow spell hits them all alike."""

import os
import time
from collections.abc import Iterable
from contextlib import ExitStack
from importlib import import_module
from itertools import groupby
from pathlib import Path

import click

from benchmarks.peers.corridor import walks_to_the_goal
from benchmarks.peers.match import Load, Match, Missing
from benchmarks.peers.report import draw_chart, print_tables
from benchmarks.peers.rows import CONTENDERS, FLOORS, PEERS, ROWS


@click.command(context_settings={"show_default": True})
@click.option("--row", "rows", type=click.Choice(list(ROWS)), multiple=True, default=list(ROWS))
@click.option(
    "--peer",
    "peers",
    type=click.Choice([*PEERS, *FLOORS, "none"]),
    multiple=True,
    default=PEERS + FLOORS,
)
@click.option("--repeats", type=click.IntRange(1, 100), default=5, help="After one to warm up.")
@click.option("--seconds", type=click.FloatRange(0.1, 60), default=1.0, help="For each repeat.")
@click.option(
    "--chart", type=click.Path(dir_okay=False, path_type=Path), default="benchmarks/peers/speed.png"
)
def main(rows: list[str], peers: list[str], repeats: int, seconds: float, chart: Path) -> None:
    """Measure corridor steps per second. Each figure is a median, with half the range beside it."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    speeds: dict[str, dict[str, list[float]]] = {}
    picked = [(name, row) for name, row in ROWS.items() if name in rows]
    # Rows with the same load share their peers' runs.
    for load, group in groupby(
        picked, lambda item: Load(item[1].games, item[1].processes, seconds)
    ):
        casts = {
            name: {"qport": row.ours} | {who: who for who in row.rivals if who in peers}
            for name, row in group
        }
        click.echo(f"Timing: {', '.join(ROWS[name].title for name in casts)}", err=True)
        rates = _race(
            {who: None for cast in casts.values() for who in cast.values()}, load, repeats
        )
        for name, cast in casts.items():
            speeds[name] = {role: rates[who] for role, who in cast.items() if who in rates}
    print_tables(speeds)
    draw_chart(speeds, chart)
    click.echo(f"Every table learned the right policy. The chart is in {chart}.")


def _race(contenders: Iterable[str], load: Load, repeats: int) -> dict[str, list[float]]:
    with ExitStack() as stack:
        matches: dict[str, Match] = {}
        for name in contenders:
            module, arguments = CONTENDERS[name]
            try:
                start = import_module(f"benchmarks.peers.{module}").start
                matches[name] = start(load, stack, **arguments)
            except (ModuleNotFoundError, Missing) as reason:
                click.echo(f"Skipped {name}: {reason}.")
            else:
                matches[name].play()
        rates: dict[str, list[float]] = {name: [] for name in matches}
        for _ in range(repeats):
            for name, match in matches.items():
                began = time.perf_counter()
                rates[name].append(match.play() / (time.perf_counter() - began))
        for name, match in matches.items():
            if match.values and not walks_to_the_goal(match.values()):
                raise click.ClickException(
                    f"{name} did not learn to walk to the goal, so its speed does not count. "
                    "If the run was short, raise --seconds."
                )
    return rates


if __name__ == "__main__":
    main()
