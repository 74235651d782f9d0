"""`qport compare`."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
from rich.console import Console
from rich.progress import track

from qport.cli.commands.gym import environment_options
from qport.cli.hunt_options import fight_options
from qport.cli.options import COUNT, json_option, settings_options
from qport.envs.by_id import gym_game
from qport.envs.corridor import CORRIDOR
from qport.errors import QportError
from qport.formats.atomic import whole_file
from qport.hunt.hunters import load_hunter
from qport.hunt.monsters import MONSTERS
from qport.inspection.charts import draw_comparison
from qport.inspection.terminal import print_comparison
from qport.rpc.private_server import private_server
from qport.schema.settings import settings_as_json
from qport.training.compare import Comparison, Entrant
from qport.training.game import Game

_CORRIDOR_STEPS = 1_000
_FIGHT_FLAGS = {"monster", "hunter", "attack", "without"}
_GYM_FLAGS = {"bins", "arguments"}


@click.command("compare")
@click.argument("game_name", metavar="GAME")
@click.argument("labels", metavar="[LEARNER[,SETTING=VALUE...]]...", nargs=-1)
@click.option("--steps", type=COUNT, metavar="N", help="Steps for each run. [default: the game's]")
@click.option("--seeds", type=COUNT, metavar="N", default=5, help="Runs of each. [default: 5]")
@click.option(
    "--seed", type=click.IntRange(0, 2**62), metavar="N", default=0, help="The first seed."
)
@click.option(
    "--episodes", type=COUNT, metavar="N", default=20, help="Episodes behind a score. [default: 20]"
)
@click.option(
    "--points",
    type=click.IntRange(1, 1_000),
    metavar="N",
    default=10,
    help="Scores along each run. [default: 10]",
)
@click.option("--games", type=click.IntRange(1, 65_536), metavar="N", help="Games side by side.")
@click.option("--max-steps", type=COUNT, metavar="N", help="Cut an episode short here.")
@environment_options
@fight_options
@click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), help="The chart: PNG, SVG or PDF."
)
@click.option("--overwrite", is_flag=True, help="Replace the chart if it exists.")
@json_option
@click.option("--server", metavar="HOST:PORT", help="[default: QPORT_SERVER, or one of its own]")
def command(
    labels: tuple[str, ...],
    seeds: int,
    seed: int,
    episodes: int,
    points: int,
    output: Path | None,
    overwrite: bool,
    as_json: bool,
    server: str | None,
    **described: Any,
) -> None:
    """Compare learners or settings on one game: corridor, arena or a Gymnasium id.

    \b
    qport compare Taxi-v4 --steps 10000
    qport compare corridor q-learning q-learning,learning-rate=0.5,epsilon=0.3
    """
    entrants = [_entrant(label) for label in dict.fromkeys(labels or ("q-learning", "planner"))]
    game = _game({entrant.settings["learner"] for entrant in entrants}, **described)
    comparison = Comparison(game, entrants, points=points, episodes=episodes)
    scored_at = comparison.scored_at
    output = output or next(path for path in _chart_names(game) if not path.exists())
    kind = output.suffix.lower().lstrip(".")
    if kind not in ("png", "svg", "pdf"):
        raise QportError(f"--output is {output}, but must end in .png, .svg or .pdf.")
    with whole_file(output, overwrite=overwrite) as chart:
        try:
            _run(comparison, range(seed, seed + seeds), server)
        except KeyboardInterrupt:
            if not (entrants := [entrant for entrant in entrants if entrant.scores]):
                raise
            click.echo("Stopped. Here are the runs that finished.", err=True)
        scores = {entrant.label: entrant.scores for entrant in entrants}
        draw_comparison(game.name, scores, scored_at, chart, kind)
    if as_json:
        learners = [vars(one) | {"settings": settings_as_json(one.settings)} for one in entrants]
        head = {"game": game.name, "steps": scored_at, "chart": str(output)}
        click.echo(json.dumps(head | {"learners": learners}))
    else:
        print_comparison(scores, scored_at)
        click.echo(f"Scores are of the greedy policy, as medians over seeds. Chart: {output}")


def _entrant(label: str) -> Entrant:
    """Read "q-learning,epsilon=0.2" as the game commands read their flags."""
    learner, *pairs = (part.strip() for part in label.split(","))
    flags = [f"--{pair.lower().replace('_', '-')}" for pair in (f"learner={learner}", *pairs)]
    parser = click.command(add_help_option=False)(settings_options(lambda settings: settings))
    try:
        settings = parser.main(flags, standalone_mode=False)
    except click.UsageError as error:
        raise QportError(
            f"Cannot read {label!r}: {error.format_message()} Write a learner and then its "
            "settings, as in q-learning,learning-rate=0.5."
        ) from None
    if "seed" in settings:
        raise QportError(f"{label!r} has a seed, but all learners share theirs. Pass --seed.")
    return Entrant(label, settings)


def _game(
    learners: set[str],
    game_name: str,
    steps: int | None,
    games: int | None,
    max_steps: int | None,
    **flags: Any,
) -> Game:
    context = click.get_current_context()
    used = {"arena": _FIGHT_FLAGS, "corridor": set()}.get(game_name, _GYM_FLAGS)
    for option in context.command.params:
        given = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
        if given and option.name in flags.keys() - used:
            raise QportError(f"{game_name} does not use {option.opts[0]}. Leave it out.")
    if game_name == "corridor":
        game = replace(CORRIDOR, steps=steps or _CORRIDOR_STEPS)
    elif game_name == "arena":
        from qport.hunt.arena import arena_game  # Loads the compiler, which --help does not need.

        hunter = load_hunter(flags["hunter"], flags["monster"], flags["attack"], flags["without"])
        # A network learns less from each step among many games, so it sets their number.
        learner = "network" if "network" in learners else hunter.learner
        hunter = replace(hunter, steps=steps or hunter.steps, learner=learner)
        game = arena_game(MONSTERS[flags["monster"]], hunter)
    else:
        # A network reads a binned feature raw, so the others' bins cost it nothing.
        learner = "network" if learners == {"network"} else "q-learning"
        game = gym_game(game_name, flags["arguments"], flags["bins"], learner=learner, steps=steps)
    return replace(game, games=games or game.games, max_steps=max_steps or game.max_steps)


def _run(comparison: Comparison, seeds: range, server: str | None) -> None:
    with ExitStack() as stack:
        server = server or os.environ.get("QPORT_SERVER") or stack.enter_context(private_server())
        runs = stack.enter_context(closing(comparison.run(seeds, server)))
        console, total = Console(stderr=True), len(seeds) * len(comparison.entrants)
        quiet = not console.is_terminal
        for _ in track(runs, "Comparing", total, console=console, transient=True, disable=quiet):
            pass


def _chart_names(game: Game) -> Iterator[Path]:
    stem = "compare-" + re.sub(r"[^\w-]+", "-", game.name)
    return (Path(f"{stem}.{number}.png" if number > 1 else f"{stem}.png") for number in count(1))
