"""What becomes of a game that asks for another table than the one of that name.

It is refused, with the command that makes the table that it wants from the steps already played.
"""

import shlex
from collections.abc import Container, Sequence
from itertools import count, zip_longest

from google.protobuf import text_format

from qport_api import limits
from qport_api.features import show_kind, show_number
from qport_api.refusals import Refusal, quoted
from qport_api.settings import carried_over, learner_name
from qport_api.v1 import learner_pb2 as pb
from qport_server.table import specs

# A longer status would not fit in gRPC's metadata.
_LONGEST_COMMAND_BYTES = 1_500


def check_joining(
    spec: pb.OpenTableRequest, request: pb.OpenTableRequest, kept: int, tables: Container[str]
) -> None:
    """`kept` is how many steps the table has kept, and `tables` are the names that are taken."""
    if difference := _other_shape(spec, request):
        way_out = "Match the table, or start another under a new name."
        if kept and (cause := obstacle(spec, request)):
            way_out += f" Its steps cannot teach that one: {cause}."
        elif kept:
            new = _free_name(spec.table, tables)
            command = _command(["relearn", spec.table, new, *_flags(spec, request)])
            way_out = f'To keep its {kept:,} steps of play, run {command}, and use table "{new}".'
        raise _refusal(pb.REASON_TABLE_DIFFERS, spec, difference, way_out)
    specs.check_used(request.settings, spec.settings.algorithm)
    has = specs.given(spec.settings)
    for name, value in specs.given(request.settings).items():
        if value != has.get(name):
            new = _free_name(spec.table, tables)
            command = _command(["copy", spec.table, new, *_settings_flags(request.settings)])
            raise _refusal(
                pb.REASON_SETTING_DIFFERS,
                spec,
                f"{name} {_show(has.get(name))}, not {_show(value)}",
                "Leave the setting out to use the table's. To keep its values and change the "
                f'setting, run {command}, and use table "{new}".',
            )


def obstacle(old: pb.OpenTableRequest, new: pb.OpenTableRequest) -> str | None:
    """Say why the steps of one table cannot teach another."""
    held, actions = {feature.name for feature in old.features}, set(new.actions)
    if unknown := [feature.name for feature in new.features if feature.name not in held]:
        return f"they never held a feature {quoted(unknown[0])}, which only new play can give"
    if held and not new.features:
        return "they hold features, and no keys"
    if missing := [action for action in old.actions if action not in actions]:
        return f"some took the action {quoted(missing[0])}. Keep it, and never give it as legal"
    return None


def relearned_spec(old: pb.OpenTableRequest, wanted: pb.OpenTableRequest) -> pb.OpenTableRequest:
    request = pb.OpenTableRequest()
    request.CopyFrom(wanted)
    if not request.settings.algorithm:
        request.settings.algorithm = specs.usual_algorithm(request, old.settings.algorithm)
    request.defaults.CopyFrom(carried_over(old.settings, request.settings.algorithm))
    return specs.new_spec(request)


def _refusal(
    reason: pb.Reason.ValueType, spec: pb.OpenTableRequest, difference: str, way_out: str
) -> Refusal:
    return Refusal(reason, f'Table "{spec.table}" has {difference}. Nothing was changed. {way_out}')


def _other_shape(spec: pb.OpenTableRequest, request: pb.OpenTableRequest) -> str | None:
    features = _difference("feature", spec.features, request.features)
    if difference := features or _difference("action", spec.actions, request.actions):
        return difference
    has, asked = spec.settings.algorithm, request.settings.algorithm
    if asked and asked != has:
        return f"the learner {learner_name(has)}, not {learner_name(asked)}"
    return None


def _difference(
    kind: str, kept: Sequence[pb.Feature | str], asked: Sequence[pb.Feature | str]
) -> str | None:
    for position, (has, wants) in enumerate(zip_longest(kept, asked)):
        if has is None:
            return f"no {kind} {_show(wants)}"
        if wants is None:
            return f"the {kind} {_show(has)}, which was left out"
        if has != wants:
            return f"{_show(has)} as {kind} {position}, not {_show(wants)}"
    return None


def _flags(old: pb.OpenTableRequest, new: pb.OpenTableRequest) -> list[str]:
    before = {feature.name: feature for feature in old.features}
    after = {feature.name: feature for feature in new.features}
    flags = [_flag("drop", name) for name in before if name not in after]
    reordered = list(after) != [name for name in before if name in after]
    flags += [
        _flag("feature", f"{name}={show_kind(feature)}")
        for name, feature in after.items()
        if reordered or feature != before[name]
    ]
    if new.actions != old.actions:
        if any("," in action or action != action.strip() for action in new.actions):
            flags += [_flag("action", action) for action in new.actions]
        else:
            flags.append(_flag("actions", ",".join(new.actions)))
    return flags + _settings_flags(new.settings)


def _settings_flags(settings: pb.Settings) -> list[str]:
    flags = [_flag("learner", learner_name(settings.algorithm))] if settings.algorithm else []
    given = specs.given(settings)
    for name, value in given.items():
        if not isinstance(value, pb.Schedule):
            text, schedule = show_number(value), given.get(f"{name}_schedule")
            if isinstance(schedule, pb.Schedule):
                text += f":{show_number(schedule.end)}:{schedule.steps}"
            flags.append(_flag(name.replace("_", "-"), text))
    return flags


def _flag(name: str, value: str) -> str:
    return f"--{name} {shlex.quote(value)}"


def _command(words: list[str]) -> str:
    if len((command := " ".join(words)).encode()) > _LONGEST_COMMAND_BYTES:
        return f"`qport {' '.join(words[:3])}` with each change (see its --help)"
    return f"`qport {command}`"


def _free_name(table: str, taken: Container[str]) -> str:
    stem, dash, number = table.rpartition("-")
    first = int(number) + 1 if dash and number.isdecimal() else 2
    stem = (stem if dash and number.isdecimal() else table)[: limits.TABLE_NAME_LENGTH - 10]
    return next(name for n in count(first % 10**9) if (name := f"{stem}-{n}") not in taken)


def _show(value: pb.Feature | pb.Schedule | str | float | None) -> str:
    match value:
        case None:
            return "none"
        case str():
            return quoted(value)
        case pb.Feature(real=True):
            return f"{quoted(value.name)} (real)"
        case pb.Feature(count=0):
            return f"{quoted(value.name)} (edges {str(list(value.bins.edges))[:200]})"
        case pb.Feature():
            return f"{quoted(value.name)} (count {value.count})"
        case pb.Schedule():
            return f"({text_format.MessageToString(value, as_one_line=True)})"
    return show_number(value)
