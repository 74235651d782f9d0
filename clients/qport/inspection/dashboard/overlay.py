"""The page's learning curves: one table's or several, with the marks that go on them."""

import math
from typing import NamedTuple

import numpy as np
from starlette.datastructures import QueryParams

from qport.errors import QportError
from qport.inspection.checkpoints import title
from qport.inspection.curves import Curves, Selection, episodes_per_point, usual_window
from qport.inspection.inspector import Inspector, Json
from qport_api.columns import Bools, Floats

_MOST_POINTS = 1_500
_MOST_MARKS = 50


class _View(NamedTuple):
    """What goes across, and the part of it that the user has zoomed in on."""

    by_steps: bool
    start: float = -math.inf
    stop: float = math.inf

    def shows(self, transitions: Floats, episodes: Floats) -> Bools:
        x = transitions if self.by_steps else episodes
        return (self.start <= x) & (x <= self.stop)

    def counts(self, curves: Curves) -> Floats:
        return curves.counts[self.shows(curves.transitions, curves.first_episodes)]

    def place(self, curves: Curves, transitions: float) -> float:
        """Return where to mark something that happened after so many steps."""
        if self.by_steps:
            return transitions
        return float(curves.counts[curves.transitions <= transitions].sum())


def overlay(inspector: Inspector, query: QueryParams) -> Json:
    """The first table shows the chosen episodes, and the others all of the same kind."""
    name, others = query.get("table", ""), query.getlist("with")
    kind, _, which = query.get("episodes", "").partition(":")
    selection = Selection(
        run=which if kind == "run" else None,
        game=which if kind == "game" else None,
        evaluations=kind == "evaluations",
    )
    view = _View(bool(others) or query.get("by") == "steps", *_read_zoom(query.get("zoom", "")))
    found, notes = {name: inspector.curves(name, selection)}, []
    greedy = found[name].runs[0].evaluation
    for other in others:
        try:
            found.setdefault(other, inspector.curves(other, Selection(evaluations=greedy)))
        except QportError as error:
            notes.append(str(error))
    window = min(usual_window(view.counts(curves)) for curves in found.values())
    tables = []
    for table, curves in found.items():
        lines = _lines(curves, view, window)
        marks = {} if greedy else _marks(inspector, table, curves, view)
        tables.append({"table": table, "lines": lines} | marks)
    head = {"by_steps": view.by_steps, "greedy": greedy, "window": window, "notes": notes}
    return head | {"measures": list(found[name].measures), "tables": tables}


def _read_zoom(text: str) -> list[float]:
    try:
        start, stop = map(float, text.split(",")) if text else (-math.inf, math.inf)
    except ValueError:
        raise QportError(f"The zoom is {text!r}, but must be two numbers, as in 0,1000.") from None
    return [start, stop]


def _lines(curves: Curves, view: _View, window: int) -> Json:
    counts, lines = view.counts(curves), {}
    close = math.isfinite(view.stop) and len(counts) <= _MOST_POINTS
    per_point = 1 if close else episodes_per_point(counts, _MOST_POINTS)
    for name in curves.measures:
        line = curves.line(name, window, per_point)
        shown = view.shows(line.transitions, line.episodes)
        x = line.transitions if view.by_steps else line.episodes
        columns = {"x": x, "counts": line.counts, "means": line.means, "smoothed": line.smoothed}
        lines[name] = {field: column[shown].tolist() for field, column in columns.items()}
    return lines


def _marks(inspector: Inspector, table: str, curves: Curves, view: _View) -> Json:
    """Return the starts of runs, the evaluations and the checkpoints, since the curves start."""
    across = curves.transitions if view.by_steps else curves.first_episodes
    places, first_rows = np.unique(curves.run_places, return_index=True)
    runs = [
        {"x": across[row], "run": curves.runs[place].number, "game": curves.runs[place].run.game}
        for place, row in zip(places, first_rows, strict=True)
    ]
    earliest = curves.transitions[0] - curves.measures["steps"][0]
    evaluations = []
    for run in inspector.evaluations(table, _MOST_MARKS):
        played = Curves([run])
        if played.finished.any() and not played.transitions[-1] < earliest:
            evaluations.append(
                {
                    "x": view.place(curves, played.transitions[-1]),
                    "run": run.number,
                    "game": run.run.game,
                    "episodes": played.finished.sum(),
                    "means": _means(played),
                }
            )
    checkpoints = [
        {"x": view.place(curves, one.transitions), "name": title(one), "steps": one.transitions}
        for one in inspector.checkpoints(table)
        if not one.transitions < earliest
    ]
    marks = {"runs": runs[1:], "evaluations": evaluations, "checkpoints": checkpoints}
    return {
        kind: [mark for mark in all if view.start <= mark["x"] <= view.stop][-_MOST_MARKS:]
        for kind, all in marks.items()
    }


def _means(curves: Curves) -> dict[str, float]:
    return {
        name: float(np.average(values[known], weights=curves.finished[known]))
        for name, values in curves.measures.items()
        if (known := ~np.isnan(values)).any()
    }
