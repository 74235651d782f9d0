"""`qport learn`."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

import click

from qport.cli.options import server_option, settings_options
from qport.errors import QportError
from qport.formats.csv_file import Sheet
from qport.formats.csv_schema import guess_actions, guess_features
from qport.formats.csv_transitions import Transitions
from qport.rpc.connection import Connection
from qport.rpc.session import Session, SessionConfig
from qport.rpc.stream import Stream
from qport.schema.observations import Reader
from qport.schema.settings import (
    Features,
    Settings,
    features_from_wire,
    features_to_wire,
    settings_from_wire,
)
from qport_api.v1 import learner_pb2 as pb
from qport_api.v1.tables_pb2 import GetTableRequest, TableSummary


def _read_features(_: click.Context, __: click.Parameter, texts: Sequence[str]) -> Features:
    features: dict[str, int | list[float]] = {}
    for text in texts:
        name, _equals, kind = text.rpartition("=")
        try:
            features[name] = int(kind) if kind.isdecimal() else [float(x) for x in kind.split(",")]
        except ValueError:
            name = ""
        if not name:
            raise click.BadParameter(
                f"{text!r} is not a count such as cell=9, nor bin edges such as speed=-0.5,0,0.5."
            )
    return features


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
    metavar="NAME=COUNT|EDGES",
    multiple=True,
    callback=_read_features,
    help="A new table's feature, as in cell=9 or speed=-0.5,0,0.5. Repeat it for each.",
)
@click.option("--actions", metavar="A,B,...", help="A new table's actions, in order.")
@settings_options
@server_option
def command(
    paths: Sequence[Path],
    table: str,
    like: str | None,
    features: Features,
    actions: str | None,
    settings: Settings,
    server: str | None,
) -> None:
    """Train a table from recordings, or from a game's own logs.

    A file needs a column for each feature, and the columns action, reward and terminated. If any
    row is bad, nothing is learned.
    """
    model = _describe(like or table, server, must_exist=bool(like))
    sheets = [Sheet(path) for path in paths]
    named = [name.strip() for name in actions.split(",")] if actions else None
    config = SessionConfig(
        table=table,
        features=features
        or (features_from_wire(model.features) if model else guess_features(sheets)),
        actions=named or (list(model.actions) if model else guess_actions(sheets)),
        settings=settings,
        defaults=_carried_over(model, settings),
        game="".join(filter(str.isprintable, paths[0].name))[:100],
        server=server,
    )
    reader = Reader(features_to_wire(config.features), config.actions)
    logs = [Transitions(sheet, reader) for sheet in sheets]
    for sheet, log in zip(sheets, logs, strict=True):
        for note in _notes(sheet, log):
            click.echo(f"{sheet.path}: {note}", err=True)

    with Session(config) as session:
        news = "is new" if session.created else f"continues from {session.transitions:,} steps"
        click.echo(f'Table "{table}" {news}.', err=True)
        if not model and not (features and named):
            click.echo(_what_was_guessed(config), err=True)
        _send(session, (request for log in logs for request in log.requests()))
    steps, episodes = sum(log.count for log in logs), sum(log.episodes for log in logs)
    click.echo(f"Learned {steps:,} steps, with {episodes:,} finished episodes.")


def _describe(table: str, server: str | None, must_exist: bool) -> TableSummary | None:
    try:
        with Connection(server) as connection:
            return connection.call(connection.tables.GetTable, GetTableRequest(table=table)).table
    except QportError as error:
        if must_exist or error.code != "NOT_FOUND":
            raise
        return None


def _carried_over(model: TableSummary | None, settings: Settings) -> Settings:
    """Another learner does better with its own rates, so it gets only the discount and the seed."""
    if not model:
        return Settings()
    old = settings_from_wire(model.settings)
    if settings.get("learner", old["learner"]) == old["learner"]:
        return old
    return Settings(discount=old["discount"], seed=old["seed"])


def _notes(sheet: Sheet, log: Transitions) -> Iterable[str]:
    if sheet.torn:
        yield "Its last row was cut off, as by a crash, and is left out."
    if unused := [n for column, n in enumerate(sheet.names) if n and column not in sheet.used]:
        yield f"These columns are not used: {', '.join(map(repr, unused)):.300}."
    if not log.has_next_columns:
        yield "It has no next_ columns, so each row leads to the following row of its episode."
    if lost := len(sheet) - log.count:
        yield f"Rows that no other follows, though the game went on, are left out: {lost:,}."


def _what_was_guessed(config: SessionConfig) -> str:
    flags = [
        f"--feature {name}={kind if isinstance(kind, int) else ','.join(map(str, kind))}"
        for name, kind in config.features.items()
    ]
    return (
        f"From the file, it has: {' '.join([*flags, '--actions', ','.join(config.actions)])}\n"
        "A game can join it only with the same. For others, pass those flags or --like TABLE."
    )


def _send(session: Session, requests: Iterable[bytes]) -> None:
    opening = pb.LearnRequest(table=session.config.table, run=session.run).SerializeToString()
    reached = session.transitions
    try:
        with closing(Stream(session, pb.LearnResponse, lambda: opening)) as stream:
            for request in requests:
                stream.send(request)
                # The next request is made while the server learns this one.
                if stream.unanswered > 1:
                    reached = stream.receive().transitions
            while stream.unanswered:
                reached = stream.receive().transitions
    except QportError as error:
        if reached == session.transitions:
            raise
        raise QportError(
            f"Learning stopped partway, with the table at {reached:,} steps. Of the rest, the "
            f"server says: {error}",
            error.code,
        ) from None
