"""`qport learn`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from qport.cli.options import server_option, settings_options
from qport.cli.progress import announce
from qport.errors import QportError
from qport.formats.csv_file import CsvFile
from qport.formats.csv_schema import guess_actions, guess_features
from qport.formats.csv_transitions import Log
from qport.rpc.connection import Connection
from qport.rpc.session import Session, SessionConfig
from qport.schema.observations import Reader
from qport.schema.settings import (
    Features,
    Settings,
    features_from_wire,
    features_to_wire,
    settings_from_wire,
    settings_to_wire,
)
from qport.training.upload import Upload
from qport_api.settings import carried_over
from qport_api.v1.tables_pb2 import GetTableRequest, TableSummary

_GO_ON = "The same command again learns the rest, and no row twice."


def _read_features(_: click.Context, __: click.Parameter, texts: Sequence[str]) -> Features:
    features: dict[str, Any] = {}
    for text in texts:
        name, _equals, kind = text.rpartition("=")
        try:
            features[name] = _read_kind(kind)
        except ValueError:
            name = ""
        if not name:
            raise click.BadParameter(
                f"{text!r} is not a count such as cell=9, bin edges such as speed=-0.5,0,0.5, "
                "or speed=float."
            )
    return features


def _read_kind(text: str) -> Any:
    if text == "float":
        return float
    return int(text) if text.isdecimal() else [float(edge) for edge in text.split(",")]


@click.command("learn")
@click.argument(
    "paths",
    metavar="FILE.csv...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
)
@click.option("--table", metavar="NAME", required=True, help="The table to train, new or not.")
@click.option("--like", metavar="TABLE", help="Take features, actions and settings from this one.")
@click.option(
    "--feature",
    "features",
    metavar="NAME=COUNT|EDGES|float",
    multiple=True,
    callback=_read_features,
    help="A new table's feature, as in cell=9 or speed=-0.5,0,0.5. Repeat it for each.",
)
@click.option("--actions", metavar="A,B,...", help="A new table's actions, in order.")
@click.option("--ignore", metavar="COLUMN", multiple=True, help="Pass over this column.")
@click.option("--again", is_flag=True, help="Do not go on from where a stopped command got to.")
@settings_options
@server_option
def command(
    paths: Sequence[Path],
    table: str,
    like: str | None,
    features: Features,
    actions: str | None,
    ignore: Sequence[str],
    again: bool,
    settings: Settings,
    server: str | None,
) -> None:
    """Train a table from recordings, or from a game's own logs.

    A file needs a column for each feature, and the columns action, reward and terminated. If any
    row is bad, nothing is learned. If it is stopped, run it again to learn the rest.
    """
    model = _describe(like or table, server, must_exist=bool(like))
    files = [CsvFile(path, ignore) for path in paths]
    named = [name.strip() for name in actions.split(",")] if actions else None
    config = SessionConfig(
        table=table,
        features=_changed(model, features) if model else features or guess_features(files),
        actions=named or (list(model.actions) if model else guess_actions(files)),
        settings=settings,
        defaults=_carried_over(model, settings),
        game="".join(filter(str.isprintable, paths[0].name))[:100],
        server=server,
    )
    reader = Reader(features_to_wire(config.features), config.actions)
    logs = [Log(file, reader) for file in files]
    for log in logs:
        for note in _notes(log):
            click.echo(f"{log.file.path}: {note}", err=True)

    with Session(config) as session:
        announce(session)
        if not model and not (features and named):
            click.echo(_what_was_guessed(config), err=True)
        upload = Upload(session, logs, again=again)
        if upload.resumed:
            click.echo("This goes on from where it was stopped before.", err=True)
        try:
            upload.send()
        except KeyboardInterrupt:
            raise QportError(f"Stopped partway. {_GO_ON}") from None
        except QportError as error:
            raise QportError(f"Stopped partway: {error.message} {_GO_ON}") from None
    steps, episodes = sum(log.steps for log in logs), sum(log.episodes for log in logs)
    click.echo(f"Learned {steps:,} steps, with {episodes:,} finished episodes.")
    upload.finish()


def _changed(model: TableSummary, given: Features) -> Features:
    """Return the table's features, with those that are given in place of their namesakes."""
    features = dict(features_from_wire(model.features))
    if given.keys() >= features.keys():
        return given
    if unknown := [name for name in given if name not in features]:
        raise QportError(
            f'Table "{model.name}" has no feature {unknown[0]!r} to change: it has '
            f"{', '.join(features):.300}. To add one, give each of those with --feature too."
        )
    return features | dict(given)


def _describe(table: str, server: str | None, must_exist: bool) -> TableSummary | None:
    try:
        with Connection(server) as connection:
            return connection.call(connection.tables.GetTable, GetTableRequest(table=table)).table
    except QportError as error:
        if must_exist or error.code != "NOT_FOUND":
            raise
        return None


def _carried_over(model: TableSummary | None, settings: Settings) -> Settings:
    if not model:
        return Settings()
    return settings_from_wire(carried_over(model.settings, settings_to_wire(settings).algorithm))


def _notes(log: Log) -> Iterable[str]:
    file = log.file
    if file.torn:
        yield "Its last row was cut off, as by a crash, and is left out."
    if unused := [repr(file.names[column]) for column in file.unused()]:
        yield f"These columns are not used: {', '.join(unused):.300}."
    if log.columns.after is None:
        yield "It has no next_ columns, so each row leads to the following row of its episode."
    if not log.columns.tell_endings:
        yield "It has no 'terminated' column, so the game goes on after every row."
    if lost := len(file) - log.steps:
        yield f"Rows with no next observation, though the game went on, are left out: {lost:,}."


def _what_was_guessed(config: SessionConfig) -> str:
    flags = [f"--feature {name}={_show_kind(kind)}" for name, kind in config.features.items()]
    return (
        f"From the file, it has: {' '.join([*flags, '--actions', ','.join(config.actions)])}\n"
        "A game can join it only with the same. For others, pass those flags or --like TABLE."
    )


def _show_kind(kind: Any) -> str:
    if kind is float:
        return "float"
    return str(kind) if isinstance(kind, int) else ",".join(map(str, kind))
