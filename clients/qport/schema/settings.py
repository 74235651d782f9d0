"""How a table learns, and what it is made of, in Python's terms and on the wire."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, TypedDict, cast

from qport.errors import QportError
from qport_api.settings import ALGORITHMS, RANGES, learner_name
from qport_api.v1 import learner_pb2 as pb

# By name: a count, for a whole number from 0 to count - 1; the edges that cut a real number into
# bins; or `float`, for a real number that is learned from as it is.
Features = Mapping[str, int | Sequence[float] | type[float]]


class Schedule(NamedTuple):
    """Moves a setting from `start` to `end` over the table's first `steps` transitions."""

    start: float
    end: float
    steps: int

    def in_words(self) -> str:
        return f"{self.start:g} to {self.end:g} over {self.steps:,} steps"


class Settings(TypedDict, total=False):
    """A setting that is left out takes the learner's default, or the existing table's value."""

    learner: str
    learning_rate: float | Schedule
    discount: float
    epsilon: float | Schedule
    trace_decay: float
    planning_steps: int
    seed: int


def has_real(features: Features) -> bool:
    """Only the network learns from such features."""
    return any(kind is float for kind in features.values())


def settings_to_wire(settings: Settings) -> pb.Settings:
    message = pb.Settings()
    for name, value in settings.items():
        if name not in Settings.__annotations__:
            known = ", ".join(Settings.__annotations__)
            raise _invalid(f'There is no setting "{name}". The settings are {known}.')
        if value is not None:
            message.MergeFrom(_one_setting(name, value))
    return message


def settings_from_wire(message: pb.Settings) -> Settings:
    given = {field.name: value for field, value in message.ListFields()}
    settings: dict[str, Any] = (
        {"learner": learner_name(message.algorithm)} if message.algorithm else {}
    )
    for name, value in given.items():
        if name in Settings.__annotations__:
            schedule = given.get(f"{name}_schedule")
            settings[name] = Schedule(value, schedule.end, schedule.steps) if schedule else value
    return cast(Settings, settings)


def settings_as_json(settings: Settings) -> dict[str, Any]:
    return {
        name: value._asdict() if isinstance(value, Schedule) else value
        for name, value in settings.items()
    }


def features_to_wire(features: Features) -> list[pb.Feature]:
    if not isinstance(features, Mapping):
        raise _invalid(
            f"The features are {features!r}, but must give each name a count, bin edges or "
            'float, as in {"cell": 9, "gap": [0.5, 2.0], "speed": float}.'
        )
    return [_one_feature(name, kind) for name, kind in features.items()]


def features_from_wire(features: Sequence[pb.Feature]) -> Features:
    return {
        feature.name: float if feature.real else feature.count or list(feature.bins.edges)
        for feature in features
    }


def _one_setting(name: str, value: Any) -> pb.Settings:
    if name == "learner":
        if value not in ALGORITHMS:
            raise _invalid(f'There is no learner "{value}". Use one of {", ".join(ALGORITHMS)}.')
        return pb.Settings(algorithm=ALGORITHMS[value])
    try:
        if isinstance(value, Schedule):
            schedule = pb.Schedule(end=value.end, steps=value.steps)
            return pb.Settings(**{name: value.start, f"{name}_schedule": schedule})  # type: ignore[arg-type]
        return pb.Settings(**{name: value})
    except (TypeError, ValueError):
        fields = pb.Settings.DESCRIPTOR.fields_by_name
        kind = "a number" if isinstance(fields[name].default_value, float) else "a whole number"
        rule = f"{kind} {RANGES[name][2] if name in RANGES else 'from 0 up'}"
        if f"{name}_schedule" in fields:
            rule += ", or a Schedule(start, end, steps) with a whole number of steps"
        raise _invalid(f"{name} is {value!r}, but must be {rule}.") from None


def _one_feature(name: str, kind: Any) -> pb.Feature:
    try:
        if kind is float:
            return pb.Feature(name=name, real=True)
        if isinstance(kind, Integral):
            return pb.Feature(name=name, count=int(kind))
        return pb.Feature(name=name, bins=pb.Feature.Bins(edges=kind))
    except (TypeError, ValueError):
        raise _invalid(
            f"Feature {name!r} is given as {kind!r}. Give its name as text, with a count from 1 to "
            f"{2**32 - 1:,}, a list of bin edges, or float."
        ) from None


def _invalid(message: str) -> QportError:
    return QportError(message, "INVALID_ARGUMENT", "REASON_BAD_REQUEST")
