"""Prints what an Inspector found. Names come from games, so nothing is read as markup."""

import sys
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from qport.inspection.inspector import Json
from qport.schema.settings import Schedule
from qport_api.display import UNREACHED_EDGE
from qport_api.features import show_number

_LATEST_RUNS = _LISTED_CLIENTS = 6
_LISTED_NAMES = 24
_ACTION_COLUMNS = _LISTED_SHARES = 10


def print_tables(tables: Sequence[Json]) -> None:
    if not tables:
        _console().print("The server has no tables yet. Try `qport corridor`.")
        return
    console, grid = _console(), _tables(tables, with_learner=True)
    console.print(grid if _fits(grid, console) else _tables(tables, with_learner=False))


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
    if table["unjudged"] or not table["findings"]:
        console.print("", table["unjudged"] or "The checks found nothing wrong.", sep="\n")
    console.print()
    if table["listed"]:
        console.print(_states(table, console))
    for note in _notes(table):
        console.print(note, style="dim")


def print_checkpoints(report: Json) -> None:
    console = _console()
    if not report["checkpoints"]:
        console.print(f"It has none yet. `qport checkpoint {report['table']}` saves one.")
        return
    grid = Table(box=None, pad_edge=False)
    grid.add_column("", justify="right")
    for title in "name", "made":
        grid.add_column(title, overflow="fold")
    for title in "steps", "training", "evaluated":
        grid.add_column(title, justify="right", no_wrap=True)
    for one in report["checkpoints"]:
        words = [word for word in ("best", "undo") if report[word] == one["number"]]
        result = one["evaluations"].get(report["game"])
        grid.add_row(
            str(one["number"]),
            ", ".join(filter(None, [one["name"], *words])),
            one["kind"],
            f"{one['steps']:,}",
            "" if one["recent_score"] is None else _number(one["recent_score"]),
            f"{_number(result['mean_score'])} in {result['episodes']:,}" if result else "",
        )
    console.print(grid)
    if report["best"]:
        game = report["game"] or "the game"
        console.print(f"Evaluated: the mean score on {game}, in so many episodes.", style="dim")


def print_comparison(scores: Mapping[str, list[list[float]]], steps: Sequence[int]) -> None:
    """Each label's scores are seeds x steps."""
    shown = sorted({max(0, len(steps) // part - 1) for part in (10, 5, 2, 1)})
    grid = Table(box=None, pad_edge=False)
    grid.add_column("after steps:", overflow="fold")
    for title in (*(f"{steps[place]:,}" for place in shown), "worst seed", "best seed"):
        grid.add_column(title, justify="right", no_wrap=True)
    for label, seeds in scores.items():
        last = [seed[-1] for seed in seeds]
        figures = (*np.median(seeds, axis=0)[shown], min(last), max(last))
        grid.add_row(label.replace(",", ", "), *map(_number, figures))
    _console().print(grid)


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


def _fits(grid: Table, console: Console) -> bool:
    unbounded = console.options.update_width(10**6)
    return console.measure(grid, options=unbounded).maximum <= console.width


def _tables(tables: Sequence[Json], *, with_learner: bool) -> Table:
    counted = ["steps", "states", "episodes"]
    grid = _grid(
        ["table", "learner"] if with_learner else ["table"], [*counted, "score", "clients"]
    )
    for table in tables:
        grid.add_row(
            table["table"],
            *([table["settings"]["learner"]] if with_learner else []),
            *("-" if table[count] is None else f"{table[count]:,}" for count in counted),
            _number(table["recent_score"]),
            f"{len(table['clients']):,}",
        )
    return grid


def _facts(table: Json) -> Table:
    learner, *settings = (_setting(*setting) for setting in table["settings"].items())
    features = [f"{name} ({_kind(kind)})" for name, kind in table["features"].items()]
    clients = [
        f"{client['game'] or 'a game'} at {client['address']}, "
        f"{'evaluating' if client['evaluation'] else 'training'}"
        for client in table["clients"]
    ]
    score = f"{_number(table['recent_score'])}, over the last {table['recent_episodes']:,} episodes"
    size = f"TD error {_number(table['td_error'])}"
    if table["states"] is not None:
        size = f"{table['states']:,} states"
    facts = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    facts.add_row("table", Text(table["table"], "bold"))
    facts.add_row("learner", f"{learner}: {', '.join(settings)}")
    facts.add_row("features", _some(features) or "none: keys name the states")
    if len(table["importance"]) > 1 and any(table["importance"].values()):
        shares = [f"{name} {share:.0%}" for name, share in table["importance"].items()]
        facts.add_row("importance", _some(shares, _LISTED_SHARES))
    facts.add_row("actions", _some(table["actions"]))
    facts.add_row("learned", "{steps:,} steps, {episodes:,} episodes, ".format(**table) + size)
    facts.add_row("kept", "{kept_steps:,} of those steps".format(**table))
    facts.add_row("score", score if table["recent_episodes"] else "no episode has ended")
    facts.add_row("clients", _some(clients, _LISTED_CLIENTS, "\n") or "none")
    return facts


def _kind(kind: str | int | Sequence[float]) -> str:
    if isinstance(kind, str):
        return kind
    if isinstance(kind, int):
        return f"0..{kind - 1}"
    if kind[0] == UNREACHED_EDGE:
        return "ignored"
    first, last = _number(kind[0]), _number(kind[-1])
    return f"{len(kind) + 1} bins, cut {f'from {first} to {last}' if kind[1:] else f'at {first}'}"


def _setting(name: str, value: str | float | Json) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        shown = Schedule(**value).in_words()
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
    """Give each feature and action a column, or as much of that as there is room for."""
    by_action = len(table["actions"]) <= _ACTION_COLUMNS
    layouts = [None, 3, 1] if by_action else [3, 1]
    grids = (_states_laid_out(table, True, leading) for leading in layouts)
    fitting = next((grid for grid in grids if _fits(grid, console)), None)
    return fitting or _states_laid_out(table, False, None if len(table["actions"]) <= 4 else 3)


def _states_laid_out(table: Json, by_feature: bool, leading: int | None) -> Table:
    """Show the values of the `leading` actions, or with None, a column for every action."""
    places = list(table["features"]) if by_feature else []
    actions = {None: table["actions"], 1: ["value"], 3: ["best values"]}[leading]
    counts = [] if table["states"] is None else ["visits"]
    grid = _grid(
        [*(places or ["state" if table["features"] else "key"]), "best"], [*actions, *counts]
    )
    for state in table["listed"]:
        if "key" in state:
            place = [state["key"] if state["key"].isprintable() else repr(state["key"])]
        elif places:
            place = list(state["ranges"].values())
        else:
            place = [_some([f"{name} {span}" for name, span in state["ranges"].items()])]
        tried = {name: state["values"][name] for name in state["valued"]}
        if leading == 1:
            values = [Text(_number(max(tried.values(), default=None)))]
        elif leading is None:
            values = [
                Text(_number(tried.get(name)), "bold" if name in state["best"] else "")
                for name in actions
            ]
        else:
            ranked = sorted(tried, key=tried.__getitem__, reverse=True)[:leading]
            values = [Text(", ".join(f"{name} {_number(tried[name])}" for name in ranked))]
        best = _some(state["best"], 3) or "-"
        if table["preferences"] and tried:
            best += f" {state['probabilities'][state['best'][0]]:.0%}"
        visits = [f"{sum(state[count].values()):,}" for count in counts]
        grid.add_row(*place, Text(best, "green"), *values, *visits)
    return grid


def _notes(table: Json) -> Iterable[str]:
    listed, matching = table["listed"], table["matching"]
    network = table["states"] is None
    if not matching:
        met = table["steps"] if network else table["states"]
        yield "No state matches." if met else "It has met no state yet."
    elif len(listed) < matching:
        narrow = "--where" if table["features"] else "--key"
        states = "sampled observations" if network else "states"
        yield f"{len(listed):,} of {matching:,} {states}. For others: {narrow}, --sort, --limit."
    if listed and table["preferences"]:
        yield "The values are preferences: the policy draws each action from their softmax."
    if any(len(state["valued"]) < len(table["actions"]) for state in listed):
        why = "illegal" if network else "never tried"
        yield f"An action that was {why} in a state has no value, and is not named as best."
