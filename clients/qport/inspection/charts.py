"""Draws tables' episodes and comparisons of learners, and writes episodes as CSV."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from typing import BinaryIO

import numpy as np

from qport.formats.cells import text_cell
from qport.inspection.chart_style import chart
from qport.inspection.curves import Curves, episodes_per_point, usual_window
from qport_api.features import show_number

_MOST_POINTS = 5_000


def measure_names(tables: Mapping[str, Curves]) -> list[str]:
    return list(dict.fromkeys(name for curves in tables.values() for name in curves.measures))


def draw(
    tables: Mapping[str, Curves],
    file: BinaryIO,
    *,
    image_format: str,
    selected: str,
    window: int | None,
    by_steps: bool,
) -> None:
    """Draw a panel for each measure, with a colour for each table."""
    from matplotlib.lines import Line2D
    from matplotlib.ticker import MaxNLocator

    names = measure_names(tables)
    window = window or min(usual_window(curves.finished) for curves in tables.values())
    per_point = {
        table: episodes_per_point(curves.counts, _MOST_POINTS) for table, curves in tables.items()
    }
    columns = 1 if len(names) <= 3 else 2 if len(names) <= 12 else 4
    rows = math.ceil(len(names) / columns)
    with chart(file, image_format, (max(9, 5.5 * columns), 1 + 2.3 * rows)) as figure:
        for place, name in enumerate(names):
            panel = figure.add_subplot(
                rows, columns, place + 1, sharex=next(iter(figure.axes), None)
            )
            panel.set_title(name.replace("_", " "))
            for colour, (table, curves) in enumerate(tables.items()):
                if name in curves.measures:
                    line = curves.line(name, window, per_point[table])
                    x = line.transitions if by_steps else line.episodes
                    size, alpha = (7, 0.5) if len(x) < 200 else (4, 0.25)
                    panel.plot(x, line.means, f"C{colour % 10}.", mew=0, ms=size, alpha=alpha)
                    panel.plot(x, line.smoothed, f"C{colour % 10}", linewidth=1.8, zorder=3)
            panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
            panel.xaxis.set_major_formatter("{x:,.0f}")
            if place >= len(names) - columns:
                panel.set_xlabel("steps learned" if by_steps else "episode")
        if len(tables) > 1:
            handles = [Line2D([], [], color=f"C{colour}") for colour in range(len(tables))]
            figure.axes[0].legend(handles, list(tables), frameon=False)
        title = f"{next(iter(tables))}: {selected}" if len(tables) == 1 else selected.capitalize()
        figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
        most = max(per_point.values())
        dots = f"means of up to {most:,} episodes" if most > 1 else "episodes"
        caption = f"Dots are {dots}. Lines are the mean of the last {window:,}."
        figure.supxlabel(caption, x=0.01, ha="left", fontsize="small", color="dimgray")


def draw_comparison(
    game: str,
    scores: Mapping[str, list[list[float]]],
    steps: Sequence[int],
    file: BinaryIO,
    image_format: str,
) -> None:
    """Each label's scores are seeds x steps."""
    with chart(file, image_format, (8, 4.5)) as figure:
        axes = figure.subplots()
        for label, seeds in scores.items():
            low, median, high = np.percentile(seeds, [25, 50, 75], axis=0)
            (line,) = axes.plot(steps, median, linewidth=2, label=label)
            axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
        count = min(map(len, scores.values()))
        axes.set_title(f"{game}: median and middle half of {count} seed{'s' if count > 1 else ''}")
        axes.set(xlabel="game steps", ylabel="greedy score", xlim=(0, steps[-1]))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.legend(frameon=False)


def write_csv(tables: Mapping[str, Curves], file: BinaryIO) -> None:
    names = measure_names(tables)
    text = io.TextIOWrapper(file, "utf-8", newline="")
    writer = csv.writer(text)
    counts = ["episode", "episodes", "terminated", "abandoned", "steps_learned"]
    writer.writerow(["table", "run", "game", "evaluation", *counts, *map(text_cell, names)])
    for table, curves in tables.items():
        columns = [curves.first_episodes, curves.counts, curves.terminated, curves.abandoned]
        columns.append(curves.transitions.round())
        columns += [curves.measures.get(name, np.nan * curves.counts) for name in names]
        labels = [
            [text_cell(table), run.number, text_cell(run.run.game), int(run.evaluation)]
            for run in curves.runs
        ]
        writer.writerows(
            [*labels[place], *("" if math.isnan(number) else show_number(number) for number in row)]
            for place, row in zip(curves.run_places, np.column_stack(columns).tolist(), strict=True)
        )
    text.detach()
