"""The flags that give a new table its features and actions."""

from collections.abc import Sequence
from typing import Any

import click

from qport.errors import QportError
from qport.schema.settings import Features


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


def _read_actions(_: click.Context, __: click.Parameter, text: str | None) -> list[str]:
    return [name.strip() for name in text.split(",")] if text else []


feature_option = click.option(
    "--feature",
    "features",
    metavar="NAME=COUNT|EDGES|float",
    multiple=True,
    callback=_read_features,
    help="A new table's feature, as in cell=9 or speed=-0.5,0,0.5. Repeat it for each.",
)
actions_option = click.option(
    "--actions", metavar="A,B,...", callback=_read_actions, help="A new table's actions, in order."
)


def changed_features(table: str, features: Features, given: Features) -> Features:
    """Return a table's features, with those that are given in place of their namesakes.

    If all are given, they also give the order.
    """
    if given.keys() >= features.keys():
        return given
    if unknown := [name for name in given if name not in features]:
        raise QportError(
            f'Table "{table}" has no feature {unknown[0]!r} to change: it has '
            f"{', '.join(features):.300}. To add one, give each of those with --feature too."
        )
    return {**features, **given}
