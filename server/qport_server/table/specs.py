"""Checks what a table is made of (name, features, actions, settings)."""

import math
import re
import secrets
from collections.abc import Sequence
from itertools import pairwise

from google.protobuf.unknown_fields import UnknownFieldSet

from qport_api import limits
from qport_api.checks import check_names
from qport_api.features import show_number
from qport_api.refusals import invalid, past_limit, quoted
from qport_api.settings import ALGORITHMS, RANGES, learner_name
from qport_api.v1 import learner_pb2 as pb
from qport_server.learners import LEARNERS
from qport_server.learners.tabular import TabularLearner

PLAIN_NAME = re.compile(rf"[A-Za-z0-9][A-Za-z0-9_.-]{{0,{limits.TABLE_NAME_LENGTH - 1}}}")
PLAIN_NAME_RULE = (
    f'Use 1 to {limits.TABLE_NAME_LENGTH} letters, digits, "-", "_" and ".", starting with a '
    "letter or a digit"
)


def check_table_name(name: str) -> None:
    if not PLAIN_NAME.fullmatch(name):
        raise invalid(f"{quoted(name)} cannot name a table. {PLAIN_NAME_RULE}.")


def usual_algorithm(
    request: pb.OpenTableRequest, tabular: pb.Algorithm.ValueType
) -> pb.Algorithm.ValueType:
    return pb.ALGORITHM_NETWORK if any(feature.real for feature in request.features) else tabular


def check_request(request: pb.OpenTableRequest) -> None:
    check_table_name(request.table)
    check_names("feature", [feature.name for feature in request.features], limits.FEATURES)
    for feature in request.features:
        _check_feature(feature)
    if not request.actions:
        raise invalid("There are no actions, and a table needs at least one. Name them.")
    check_names("action", request.actions, limits.ACTIONS)
    _check_settings(request.settings)
    _check_settings(request.defaults)


def new_spec(request: pb.OpenTableRequest) -> pb.OpenTableRequest:
    """Return what a checked request creates, with every setting that its learner uses."""
    usual = usual_algorithm(request, pb.ALGORITHM_Q_LEARNING)
    algorithm = request.settings.algorithm or request.defaults.algorithm or usual
    check_used(request.settings, algorithm)
    _check_kinds(request.features, algorithm)
    used = given(LEARNERS[algorithm].defaults)
    chosen = dict(used)
    for source in (request.defaults, request.settings):
        asked = {name: value for name, value in given(source).items() if _base(name) in used}
        for name in asked:
            chosen.pop(f"{name}_schedule", None)
        chosen |= asked
    seeded = [source for source in (request.settings, request.defaults) if source.HasField("seed")]
    seed = seeded[0].seed if seeded else secrets.randbits(53)
    return pb.OpenTableRequest(
        table=request.table,
        features=request.features,
        actions=request.actions,
        settings=pb.Settings(algorithm=algorithm, seed=seed, **chosen),  # type: ignore[arg-type]
    )


def _check_feature(feature: pb.Feature) -> None:
    name, edges = f"Feature {quoted(feature.name)}", feature.bins.edges
    if not (feature.count or edges or feature.real):
        raise invalid(f"{name} has no values. Make it real, or give it a count or bin edges.")
    if len(edges) > limits.EDGES:
        raise past_limit(
            f"{name} has {len(edges):,} edges, and the limit is {limits.EDGES:,}. Use wider bins."
        )
    for below, edge in pairwise([-math.inf, *edges]):
        if not below < edge < math.inf:
            after = f" after {show_number(below)}" if math.isfinite(below) else ""
            raise invalid(
                f"{name} has the edge {show_number(edge)}{after}, but edges must be finite, and "
                "each above the last. Sort them, and leave out repeats and infinities."
            )


def _check_kinds(features: Sequence[pb.Feature], algorithm: pb.Algorithm.ValueType) -> None:
    name, real = learner_name(algorithm), [feature.name for feature in features if feature.real]
    if not issubclass(LEARNERS[algorithm], TabularLearner):
        if not features:
            raise invalid(
                f"The learner {name} needs features, but this table names its states by keys. "
                "Give it features, or pick another learner."
            )
    elif real:
        raise invalid(
            f"Feature {quoted(real[0])} is real, but the learner {name} keeps a row for each "
            "state. Cut the feature into bins, or use the network learner."
        )


def _check_settings(settings: pb.Settings) -> None:
    if len(unknown := UnknownFieldSet(settings)):
        raise invalid(
            f"The settings have a field number {unknown[0].field_number}, which this server does "
            "not know. Leave it out, or upgrade the server."
        )
    if settings.algorithm and settings.algorithm not in LEARNERS:
        known = ", ".join(f"{number} ({name})" for name, number in ALGORITHMS.items())
        raise invalid(f"Algorithm {settings.algorithm} does not exist. Use one of {known}.")
    for name, value in given(settings).items():
        lowest, highest, rule = RANGES[_base(name)]
        if isinstance(value, pb.Schedule):
            if not value.steps:
                raise invalid(f"{name} takes 0 steps, but must take at least 1. Give its length.")
            name, value = f"The end of {name}", value.end
        if not lowest <= value <= highest:
            raise invalid(f"{name} is {show_number(value)}, but must be {rule}. Change it.")


def check_used(settings: pb.Settings, algorithm: pb.Algorithm.ValueType) -> None:
    used = [name for name in given(LEARNERS[algorithm].defaults) if name == _base(name)]
    for name in given(settings):
        if _base(name) not in used:
            raise invalid(
                f"The learner {learner_name(algorithm)} does not use {name}, only "
                f"{', '.join(used)}. Leave it out, or pick another learner."
            )


def given(settings: pb.Settings) -> dict[str, float | pb.Schedule]:
    """Return the settings that tune a learner, and are set."""
    fields = settings.ListFields()
    return {field.name: value for field, value in fields if _base(field.name) in RANGES}


def _base(name: str) -> str:
    return name.removesuffix("_schedule")
