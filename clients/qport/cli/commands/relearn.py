"""`qport relearn`."""

from collections.abc import Iterator, Sequence

import click
from rich.console import Console
from rich.progress import Progress

from qport.cli.feature_flags import actions_option, changed_features, feature_option
from qport.cli.options import server_option, settings_options, show_setting
from qport.errors import QportError
from qport.rpc.connection import Connection
from qport.schema.settings import (
    Features,
    Settings,
    features_from_wire,
    features_to_wire,
    settings_from_wire,
    settings_to_wire,
)
from qport_api.features import show_kind
from qport_api.v1.snapshots_pb2 import RelearnTableRequest
from qport_api.v1.snapshots_pb2_grpc import SnapshotServiceStub
from qport_api.v1.tables_pb2 import TableSummary


@click.command("relearn")
@click.argument("table")
@click.argument("new")
@feature_option
@click.option("--no-bins", is_flag=True, help="Make every feature that has bins a float.")
@click.option("--drop", metavar="NAME", multiple=True, help="Leave this feature out.")
@actions_option
@click.option("--action", metavar="NAME", multiple=True, help="One of them, if names hold commas.")
@settings_options
@server_option
def command(
    table: str,
    new: str,
    features: Features,
    no_bins: bool,
    drop: Sequence[str],
    actions: list[str],
    action: Sequence[str],
    settings: Settings,
    server: str | None,
) -> None:
    """Teach the table NEW from the steps that TABLE kept, with the changes given here.

    It needs no new play, and TABLE stays as it is. NEW appears only once it has learned them all.
    """
    with Connection(server) as connection:
        old = connection.table(table)
        request = RelearnTableRequest(
            table=table,
            new_table=new,
            features=features_to_wire(_features(old, features, drop, no_bins)),
            actions=[*actions, *action],
            settings=settings_to_wire(settings),
        )
        console = Console(stderr=True)
        bar = Progress(console=console, transient=True, disable=not console.is_terminal)
        with connection.once(), bar:
            task = bar.add_task("Relearning", total=1)
            for reply in SnapshotServiceStub(connection.channel).RelearnTable(request):
                bar.update(task, completed=reply.done)
        made = connection.table(new)
    share = "all" if reply.steps >= old.transitions else f"the {reply.steps:,} that it kept of"
    click.echo(
        f'Table "{new}" has learned from {share} the {old.transitions:,} steps of "{table}".'
    )
    for change in _changes(old, made):
        click.echo(f"  {change}")


def _features(old: TableSummary, given: Features, drop: Sequence[str], no_bins: bool) -> Features:
    features = dict(features_from_wire(old.features))
    if unknown := [name for name in (*drop, *given) if name not in features]:
        raise QportError(
            f'The steps of table "{old.name}" never held a feature {unknown[0]!r}, only: '
            f"{', '.join(features) or 'a key':.300}. Check the name. A new feature needs new play."
        )
    if drop and features.keys() <= set(drop):
        raise QportError(f'That drops every feature of table "{old.name}". Keep at least one.')
    kept = {
        name: float if no_bins and not isinstance(kind, int) else kind
        for name, kind in features.items()
        if name not in drop
    }
    return changed_features(old.name, kept, given)


def _changes(old: TableSummary, new: TableSummary) -> Iterator[str]:
    kinds = {feature.name: show_kind(feature) for feature in new.features}
    for feature in old.features:
        if (kind := kinds.get(feature.name, "dropped")) != (was := show_kind(feature)):
            yield f"feature {feature.name}: {was:.60} -> {kind:.60}"
    if new.actions != old.actions:
        yield f"actions: {', '.join(old.actions):.200} -> {', '.join(new.actions):.200}"
    before = dict(settings_from_wire(old.settings))
    for name, value in settings_from_wire(new.settings).items():
        if value != before.get(name):
            was = show_setting(before.get(name, "unused"))
            yield f"{name.replace('_', ' ')}: {was} -> {show_setting(value)}"
