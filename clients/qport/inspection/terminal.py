"""Prints what an Inspector found. Names come from games, so nothing is read as markup."""

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from qport.inspection.inspector import Json
from qport_api.states import show_number

_LATEST_RUNS = _LISTED_CLIENTS = 6
_LISTED_NAMES = 24
_ACTION_COLUMNS = 10


def print_tables(tables: Sequence[Json]) -> None:
    if not tables:
        _console().print("The server has no tables yet. Try `qport corridor`.")
        return
    grid = _grid(["table", "learner"], ["steps", "states", "episodes", "score", "clients"])
    for table in tables:
        counts = (f"{table[count]:,}" for count in ("steps", "states", "episodes"))
        score, clients = _number(table["recent_score"]), f"{len(table['clients']):,}"
        grid.add_row(table["table"], table["settings"]["learner"], *counts, score, clients)
    _console().print(grid)


def print_table(table: Json) -> None:
    console = _console()
    console.print(_facts(table))
    if table["runs"]:
        console.print("", _runs(table["runs"]), sep="\n")
    if table["findings"]:
        console.print("\nWhy it may not be learning", style="bold yellow")
        advice = Table.grid(Column(style="yellow"), Column(overflow="fold"), padding=(0, 1))
        for finding in table["findings"]:
            advice.add_row("!", Text(finding["evidence"], "bold"))
            advice.add_row("", finding["fix"])
        console.print(advice)
    console.print()
    if table["listed"]:
        console.print(_states(table, console))
    for note in _notes(table):
        console.print(note, style="dim")


def _console() -> Console:
    # A pipe has no width to keep to.
    width = None if sys.stdout.isatty() else 160
    return Console(markup=False, emoji=False, highlight=False, width=width)


def _grid(words: Iterable[str], numbers: Iterable[str] = ()) -> Table:
    return Table(
        *(Column(name, overflow="fold") for name in words),
        *(Column(name, justify="right", overflow="fold") for name in numbers),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def _some(names: Sequence[str], most: int = _LISTED_NAMES, separator: str = ", ") -> str:
    more = [f"and {len(names) - most:,} more"] if len(names) > most else []
    return separator.join([*names[:most], *more])


def _facts(table: Json) -> Table:
    learner, *settings = (_setting(*setting) for setting in table["settings"].items())
    features = [
        f"{name} (0..{kind - 1})"
        if isinstance(kind, int)
        else f"{name} ({len(kind) + 1} bins, cut {_cuts(kind)})"
        for name, kind in table["features"].items()
    ]
    clients = [
        f"{client['game'] or 'a game'} at {client['address']}, "
        f"{'evaluating' if client['evaluation'] else 'training'}"
        for client in table["clients"]
    ]
    score = f"{_number(table['recent_score'])}, over the last {table['recent_episodes']:,} episodes"
    facts = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    facts.add_row("table", Text(table["table"], "bold"))
    facts.add_row("learner", f"{learner}: {', '.join(settings)}")
    facts.add_row("features", _some(features) or "none: keys name the states")
    facts.add_row("actions", _some(table["actions"]))
    facts.add_row(
        "learned", "{steps:,} steps, {episodes:,} episodes, {states:,} states".format(**table)
    )
    facts.add_row("score", score if table["recent_episodes"] else "no episode has ended")
    facts.add_row("clients", _some(clients, _LISTED_CLIENTS, "\n") or "none")
    return facts


def _cuts(edges: Sequence[float]) -> str:
    first, last = _number(edges[0]), _number(edges[-1])
    return f"from {first} to {last}" if len(edges) > 1 else f"at {first}"


def _setting(name: str, value: str | float | Json) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        shown = f"{value['start']:g} to {value['end']:g} over {value['steps']:,} steps"
    else:
        shown = str(value) if isinstance(value, int) else show_number(value)
    return f"{name.replace('_', ' ')} {shown}"


def _runs(runs: Sequence[Json]) -> Table:
    grid = _grid(["run", "game", ""], ["episodes", "terminated", "mean score", "mean steps"])
    if len(runs) > _LATEST_RUNS:
        grid.add_row("", f"({len(runs) - _LATEST_RUNS:,} earlier)", style="dim")
    for run in runs[-_LATEST_RUNS:]:
        grid.add_row(
            str(run["run"]),
            run["game"],
            "evaluation" if run["evaluation"] else "training",
            f"{run['episodes']:,}",
            f"{run['terminated'] / run['episodes']:.1%}" if run["episodes"] else "-",
            _number(run["mean_score"]),
            _number(run["mean_steps"]),
        )
    return grid


def _states(table: Json, console: Console) -> Table:
    """Give each feature and action a column, or as many of the two kinds as there is room for."""
    unbounded = console.options.update_width(10**6)
    for by_feature, by_action in [(True, True), (False, True), (True, False)]:
        if not by_action or len(table["actions"]) <= _ACTION_COLUMNS:
            grid = _states_laid_out(table, by_feature, by_action)
            if console.measure(grid, options=unbounded).maximum <= console.width:
                return grid
    return _states_laid_out(table, False, False)


def _states_laid_out(table: Json, by_feature: bool, by_action: bool) -> Table:
    places = list(table["features"]) if by_feature else []
    actions = table["actions"] if by_action else ["best values"]
    grid = _grid(
        [*(places or ["state" if table["features"] else "key"]), "best"], [*actions, "visits"]
    )
    for state in table["listed"]:
        if "key" in state:
            place = [state["key"] if state["key"].isprintable() else repr(state["key"])]
        elif places:
            place = list(state["ranges"].values())
        else:
            place = [", ".join(f"{name} {span}" for name, span in state["ranges"].items())]
        tried = {name: value for name, value in state["values"].items() if state["visits"][name]}
        if by_action:
            values = [
                Text(_number(tried.get(name)), "bold" if name in state["best"] else "")
                for name in actions
            ]
        else:
            leading = sorted(tried, key=tried.__getitem__, reverse=True)[:3]
            values = [Text(", ".join(f"{name} {_number(tried[name])}" for name in leading))]
        best = _some(state["best"], 3) or "-"
        if table["preferences"] and tried:
            best += f" {state['probabilities'][state['best'][0]]:.0%}"
        grid.add_row(*place, Text(best, "green"), *values, f"{sum(state['visits'].values()):,}")
    return grid


def _notes(table: Json) -> Iterable[str]:
    listed, matching = table["listed"], table["matching"]
    if not matching:
        yield "No state matches." if table["states"] else "It has met no state yet."
    elif len(listed) < matching:
        narrow = "--where" if table["features"] else "--key"
        yield f"{len(listed):,} of {matching:,} states. For others: {narrow}, --sort, --limit."
    if listed and table["preferences"]:
        yield "The values are preferences: the policy draws each action from their softmax."
    if any(0 in state["visits"].values() for state in listed):
        yield "An action that was never tried in a state has no value, and is not named as best."
