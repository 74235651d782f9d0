"""Shows the speeds as tables, in Markdown, and as a chart."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure
from rich import box
from rich.console import Console
from rich.table import Column, Table

from benchmarks.peers.rows import FLOORS, PEERS, ROWS

# For each row's name, each contender's steps per second in every repeat. Ours is named "qport".
Speeds = Mapping[str, Mapping[str, Sequence[float]]]


def print_tables(speeds: Speeds) -> None:
    peers = [peer for peer in PEERS if any(peer in row for row in speeds.values())]
    rates = _table("steps per second", "qport", *peers)
    ratios = _table("qport's speed over", *peers)
    for name, runs in speeds.items():
        row = ROWS[name]
        rates.add_row(row.title, *(_with_spread(runs.get(who)) for who in ["qport", *peers]))
        ratios.add_row(row.title, *(_ratio(runs, peer, row.targets.get(peer)) for peer in peers))
    console = Console(width=160, highlight=False)
    console.print(rates, *([ratios] if peers else []))
    for floor in FLOORS:
        if floor in (runs := speeds.get("waiting", {})):
            console.print(
                f"Floor, {floor}: {1e6 / median(runs[floor]):.0f} microseconds a round trip. "
                f"One waiting game makes {_ratio(runs, floor, None)} that rate."
            )


def draw_chart(speeds: Speeds, path: Path) -> None:
    columns = min(2, len(speeds))
    lines = math.ceil(len(speeds) / columns)
    figure = Figure((5 * columns, 0.4 + 1.7 * lines), dpi=150, layout="constrained")
    figure.suptitle("Corridor steps per second (only qport stores them)", weight="bold")
    for place, (name, runs) in enumerate(speeds.items(), 1):
        rates = {who: median(runs[who]) for who in ["qport", *PEERS] if who in runs}
        axes = figure.add_subplot(lines, columns, place)
        colors = ["#1f6feb" if who == "qport" else "#aab2bd" for who in rates]
        bars = axes.barh(list(rates), list(rates.values()), color=colors)
        axes.bar_label(bars, [_rounded(rate) for rate in rates.values()], padding=3)
        axes.set_title(ROWS[name].title, loc="left", fontsize=11)
        axes.set(xticks=[], xmargin=0.2, frame_on=False)
        axes.tick_params(length=0)
        axes.invert_yaxis()
    figure.savefig(path)


def _table(corner: str, *names: str) -> Table:
    return Table(corner, *(Column(name, justify="right") for name in names), box=box.MARKDOWN)


def _rounded(rate: float) -> str:
    return f"{rate / 1e6:.3g}M" if rate >= 1e6 else f"{float(f'{rate:.3g}'):,.0f}"


def _with_spread(rates: Sequence[float] | None) -> str:
    if not rates:
        return "-"
    return f"{_rounded(median(rates))} ±{(max(rates) - min(rates)) / 2 / median(rates):.0%}"


def _ratio(runs: Mapping[str, Sequence[float]], peer: str, target: float | None) -> str:
    if "qport" not in runs or peer not in runs:
        return "-"
    ratio = median(runs["qport"]) / median(runs[peer])
    verdict = f" ({'meets' if ratio >= target else 'MISSES'} {target:g}x)" if target else ""
    return f"{ratio:.2f}x{verdict}"
