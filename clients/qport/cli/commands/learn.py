"""`qport learn`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from qport.cli.feature_flags import actions_option, changed_features, feature_option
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
from qport_api.features import show_kind
from qport_api.settings import carried_over
from qport_api.v1.tables_pb2 import TableSummary

_GO_ON = "The same command again learns the rest, and no row twice."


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
@feature_option
@actions_option
@click.option("--ignore", metavar="COLUMN", multiple=True, help="Pass over this column.")
@click.option("--again", is_flag=True, help="Do not go on from where a stopped command got to.")
@settings_options
@server_option
def command(
    paths: Sequence[Path],
    table: str,
    like: str | None,
    features: Features,
    actions: list[str],
    ignore: Sequence[str],
    again: bool,
    settings: Settings,
    server: str | None,
) -> None:
    """Train a table from recordings, or from a game's own logs.

    A file needs a column for each feature, and the columns action, reward and terminated. If any
    row is bad, nothing is learned. If it is stopped, run it again to learn the rest.
    """
    with Connection(server) as connection:
        model = connection.table(like) if like else connection.find_table(table)
    files = [CsvFile(path, ignore) for path in paths]
    if model:
        features = changed_features(model.name, features_from_wire(model.features), features)
    config = SessionConfig(
        table=table,
        features=features if model else features or guess_features(files),
        actions=actions or (list(model.actions) if model else guess_actions(files)),
        settings=settings,
        defaults=_carried_over(model, settings),
        game=paths[0].name,
        server=server,
    )
    reader = Reader(features_to_wire(config.features), config.actions)
    logs = [Log(file, reader) for file in files]
    for log in logs:
        for note in _notes(log):
            click.echo(f"{log.file.path}: {note}", err=True)

    with Session(config) as session:
        announce(session)
        if not model and not (features and actions):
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
    flags = [f"--feature {one.name}={show_kind(one)}" for one in features_to_wire(config.features)]
    return (
        f"From the file, it has: {' '.join([*flags, '--actions', ','.join(config.actions)])}\n"
        "A game can join it only with the same. For others, pass those flags or --like TABLE."
    )
