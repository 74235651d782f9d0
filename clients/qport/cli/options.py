"""The flags that several commands take."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from qport.rpc.connection import PATIENCE
from qport.schema.settings import Schedule, Settings
from qport_api.settings import ALGORITHMS

Command = Callable[..., Any]
COUNT = click.IntRange(min=1)


class _Scheduled(click.ParamType[float | Schedule]):
    name = "X|START:END:STEPS"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            if ":" not in str(value):
                return float(value)
            start, end, steps = value.split(":")
            return Schedule(float(start), float(end), int(steps))
        except ValueError:
            self.fail(
                f"{value!r} is not a number such as 0.1, nor a schedule such as 1:0.05:50000."
            )


def show_setting(value: object) -> str:
    return value.in_words() if isinstance(value, Schedule) else str(value)


server_option = click.option(
    "--server", metavar="HOST:PORT", help="The server. [default: QPORT_SERVER, or 127.0.0.1:50051]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def with_options(command: Command, *options: Callable[[Command], Command]) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def settings_options(command: Command) -> Command:
    """Add --learner and its settings, which reach the command as one argument, `settings`."""

    @functools.wraps(command)
    def gather(**arguments: Any) -> Any:
        given = {name: arguments.pop(name) for name in Settings.__annotations__}
        settings = {name: value for name, value in given.items() if value is not None}
        return command(settings=settings, **arguments)

    return with_options(
        gather,
        click.option("--learner", type=click.Choice(list(ALGORITHMS), False), help="How to learn."),
        click.option("--learning-rate", type=_Scheduled(), help="The share of an error learned."),
        click.option("--discount", type=float, help="What a reward is worth one step later."),
        click.option("--epsilon", type=_Scheduled(), help="The chance of a random action."),
        click.option(
            "--trace-decay", type=float, help="Lambda, for expected-sarsa and policy-gradient."
        ),
        click.option("--planning-steps", type=COUNT, help="The planner's work for each step."),
        click.option(
            "--seed", type=click.IntRange(0, 2**63), metavar="N", help="Makes the run repeatable."
        ),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class GameOptions:
    """What the user asked of a game. Where a field is None, the game's own default holds."""

    settings: Settings = dataclasses.field(default_factory=Settings)
    table: str | None = None
    fresh: bool = False
    episodes: int | None = None
    steps: int | None = None
    max_steps: int | None = None
    games: int | None = None
    workers: int | None = None
    evaluate: bool = False
    checkpoint: str | None = None
    local: bool = False
    record: Path | None = None
    as_json: bool = False
    server: str | None = None
    patience: float = PATIENCE


def game_options(command: Command) -> Command:
    """Add the flags of every game, which reach the command as one argument, `options`."""

    @functools.wraps(command)
    def gather(**arguments: Any) -> Any:
        given = {field.name: arguments.pop(field.name) for field in dataclasses.fields(GameOptions)}
        return command(options=GameOptions(**given), **arguments)

    return with_options(
        gather,
        click.option("--table", metavar="NAME", help="[default: named for the game and learner]"),
        click.option("--fresh", is_flag=True, help="Start a new table beside the existing one."),
        click.option("--episodes", type=COUNT, metavar="N", help="Play this many episodes in all."),
        click.option("--steps", type=COUNT, metavar="N", help="Stop after this many steps in all."),
        click.option("--max-steps", type=COUNT, metavar="N", help="Cut an episode short here."),
        click.option(
            "--games", type=click.IntRange(1, 131_072), metavar="N", help="Games side by side."
        ),
        click.option(
            "--workers",
            type=click.IntRange(1, 1_024),
            metavar="N",
            help="Processes, each playing --games: on a Ray cluster if there is one, else here.",
        ),
        click.option(
            "--evaluate", is_flag=True, help="Play the learned policy, and learn nothing."
        ),
        click.option(
            "--checkpoint", metavar="NAME", help="With --evaluate: play this checkpoint, or `best`."
        ),
        click.option("--local", is_flag=True, help="Choose here, with no wait on the server."),
        settings_options,
        click.option(
            "--record",
            type=click.Path(dir_okay=False, path_type=Path),
            help="Write the transitions to this CSV file.",
        ),
        json_option,
        server_option,
        click.option(
            "--patience",
            type=click.FloatRange(min=0),
            default=PATIENCE,
            show_default=True,
            metavar="SECONDS",
            help="How long to wait for a server that has gone away.",
        ),
    )
