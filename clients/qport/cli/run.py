"""What every game's command does: pick the table, play with a progress bar, and sum up."""

import dataclasses
import json
import math
import re
from collections.abc import Sequence
from typing import Any

import click

from qport.cli.options import GameOptions
from qport.cli.progress import announce, showing_progress
from qport.errors import QportError
from qport.formats.recording import check_unused
from qport.rpc.connection import Connection
from qport.rpc.session import Session, SessionConfig
from qport.schema.settings import settings_as_json
from qport.training.game import Game
from qport.training.spaces import AnyEnv
from qport.training.tally import SharedTally, Summary, Tally
from qport.training.threads import play_in_threads
from qport_api.v1.tables_pb2 import ListTablesRequest

_EVALUATION_EPISODES = 100


def run_game(game: Game, options: GameOptions, envs: Sequence[AnyEnv] = ()) -> SessionConfig:
    """Play as the options say, print the summary, and return the config that was followed.

    `envs` are slow environments to play in place of the game's own, each in a thread.
    """
    if envs and options.workers:
        raise QportError(
            "This game runs outside qport, so workers cannot start more of it. Leave out --workers."
        )
    game = dataclasses.replace(
        game,
        games=options.games or (1 if options.local else game.games),
        max_steps=options.max_steps or game.max_steps,
    )
    if options.record:
        check_unused(options.record)
    tally = (SharedTally if envs else Tally)(*_budget(game, options))
    with (
        Connection(options.server, options.patience) as connection,
        Session(_config(game, options, connection), connection) as opened,
    ):
        config = opened.config
        announce(opened)
        try:
            with showing_progress(tally, "Evaluating" if config.evaluate else "Training"):
                if isinstance(tally, SharedTally):
                    play_in_threads(game, envs, config, tally)
                elif options.workers:
                    from qport.training.workers.team import play_on_workers

                    play_on_workers(game, config, tally, options.workers)
                else:
                    game.play_on(opened, tally)
        except KeyboardInterrupt:
            click.echo("Stopped. Here is the run so far.", err=True)
    summary = tally.summary()
    if options.as_json:
        head = {"table": config.table, "created": opened.created, "evaluate": config.evaluate}
        settings = {"settings": settings_as_json(opened.settings)}
        click.echo(json.dumps(head | settings | _as_json(game, summary, config.evaluate)))
    else:
        click.echo(_in_words(game, summary, config.evaluate))
    return config


def config_for(game: Game, options: GameOptions) -> SessionConfig:
    """Work out which table the options mean, and with what settings."""
    with Connection(options.server, options.patience) as connection:
        return _config(game, options, connection)


def _config(game: Game, options: GameOptions, connection: Connection) -> SessionConfig:
    if options.fresh and options.evaluate:
        raise QportError("A fresh table has nothing to evaluate. Leave out --fresh or --evaluate.")
    tables = connection.call(connection.tables.ListTables, ListTablesRequest()).tables
    learner = options.settings.get("learner") or game.defaults.get("learner", "q-learning")
    name = options.table or _plain(f"{game.name}-{learner}")
    # Fresh tables are numbered NAME.2, NAME.3... and the default name means the last of them.
    family = {
        int(member[1] or 1): table.transitions
        for table in tables
        if (member := re.fullmatch(re.escape(name) + r"(?:\.(\d+))?", table.name))
    }
    # One that a failed run left empty does not hide those before it.
    latest = max(family, key=lambda number: (family[number] > 0, number), default=0)
    number = max(family, default=0) + 1 if options.fresh else 1 if options.table else latest
    name += f".{number}" if number > 1 else ""
    trained = [table.name for table in tables if table.transitions]
    if options.evaluate and name not in trained:
        raise QportError(
            f'There is no trained table "{name}" to evaluate. Train it first, or pass --table with '
            f"one of the trained tables: {', '.join(trained) or 'there are none yet'}.",
            "NOT_FOUND",
        )
    return SessionConfig(
        table=name,
        features=game.features,
        actions=game.actions,
        settings=options.settings,
        defaults=game.defaults_for(learner),
        game=game.name,
        evaluate=options.evaluate,
        checkpoint=options.checkpoint or "",
        local=options.local,
        record=options.record,
        server=options.server,
        patience=options.patience,
    )


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", name).lstrip("_.-")


def _budget(game: Game, options: GameOptions) -> tuple[int | None, int | None]:
    """Return the episodes and the steps to play."""
    if options.episodes or options.steps:
        return options.episodes, options.steps
    if options.evaluate:
        return int(min(game.episodes or math.inf, _EVALUATION_EPISODES)), None
    return game.episodes, game.steps


def _as_json(game: Game, summary: Summary, evaluation: bool) -> dict[str, Any]:
    fields = dataclasses.asdict(summary)
    figures = fields.pop("figures")
    if not evaluation:
        del fields["unseen_share"]
    return fields | {key: figures.get(name) for name, key in game.figures.items()}


def _in_words(game: Game, summary: Summary, evaluation: bool) -> str:
    lines = []
    for key, value in _as_json(game, summary, evaluation).items():
        if value is not None:
            style = ".1%" if key.endswith(("_rate", "_share")) else ",.6g"
            shown = format(value, "," if isinstance(value, int) else style)
            lines.append(f"{key.replace('_', ' '):<16}{shown:>12}")
    return "\n".join(lines)
