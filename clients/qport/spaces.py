"""Derives a table's features and actions from a Gymnasium environment's spaces."""

from typing import Any

from gymnasium import spaces

from qport.errors import QportError
from qport.settings import Features


def features_of(space: spaces.Space[Any]) -> Features:
    """Name a feature for each whole number in the space. Text gives none: it is a key."""
    match space:
        case spaces.Text():
            return {}
        case spaces.Discrete():
            return {"state": _whole(space)}
        case spaces.Tuple() if all(isinstance(part, spaces.Discrete) for part in space):
            return {f"x{place}": _whole(part) for place, part in enumerate(space)}
        case spaces.Dict() if all(isinstance(part, spaces.Discrete) for part in space.values()):
            return {name: _whole(part) for name, part in space.items()}
    raise QportError(
        f"The observations are {space}, which do not say how to tell states apart. Pass "
        '`features` with a count or bin edges for each number, as in {"speed": [-0.5, 0, 0.5]}.'
    )


def actions_of(space: spaces.Space[Any]) -> list[str]:
    if not isinstance(space, spaces.Discrete):
        raise QportError(
            f"The actions are {space}, but a table chooses from a list. "
            "Wrap the environment so that its action space is Discrete."
        )
    return [str(space.start + action) for action in range(space.n)]


def _whole(space: Any) -> int | list[float]:
    start, count = int(space.start), int(space.n)
    return [float(edge) for edge in range(start + 1, start + max(2, count))] if start else count
