"""Names a state after the observation keys that the user chose."""

import hashlib
import math
from typing import Any, NamedTuple

from qport.errors import QportError
from qport.malmo.wire import MESSAGE_KEYS, Observation
from qport_api.limits import KEY_BYTES

# Angles go to the nearest step, since a discrete turn stops exactly on one.
_ANGLE_STEPS = {"yaw": 90.0, "pitch": 45.0}
# These are absent when there is nothing to report, so the bridge does not wait for them.
_OPTIONAL = ("LineOfSight", *MESSAGE_KEYS)
# Fields of an entity that would make every state a new one.
_NOISE = ("id", "motionX", "motionY", "motionZ")


class Key(NamedTuple):
    """A path into an observation, and the step that its numbers are rounded down to."""

    path: tuple[str, ...]
    step: float | None

    @classmethod
    def parse(cls, text: str) -> "Key":
        """Read "XPos", "Life:5", "LineOfSight.type" or "floor3x3.4"."""
        name, colon, step = (part.strip() for part in text.partition(":"))
        try:
            size = float(step) if colon else None
        except ValueError:
            size = math.nan
        if not name or not (size is None or 1e-6 <= size < math.inf):
            raise QportError(
                f"{text!r} is not an observation key. Write KEY, or KEY:STEP with a step above 0, "
                "as in XPos or Life:5."
            )
        return cls(tuple(name.split(".")), size)

    def describe(self, observation: Observation) -> str:
        value: Any = observation
        try:
            for part in self.path:
                value = value[int(part) if isinstance(value, list) else part]
        except (LookupError, TypeError, ValueError):
            if self.path[0] not in _OPTIONAL:
                raise KeyError(".".join(self.path)) from None
            value = "none"
        return f"{'.'.join(self.path)}={self._text(self.path[-1], value)}"

    def _text(self, name: str, value: Any) -> str:
        if isinstance(value, dict):
            fields = sorted(value.keys() - _NOISE)
            return f"({' '.join(self._text(field, value[field]) for field in fields)})"
        if isinstance(value, list):
            texts = [self._text(name, item) for item in value]
            # A grid's order is its meaning. Entities come in any order.
            return ",".join(sorted(texts) if value and isinstance(value[0], dict) else texts)
        if isinstance(value, bool) or not isinstance(value, int | float):
            return str(value)
        if not math.isfinite(value):
            return str(value)
        if angle := _ANGLE_STEPS.get(name.lower()):
            step = self.step or angle
            rounded = round(value / step) * step
            return f"{rounded % 360 if name.lower() == 'yaw' else rounded:.10g}"
        step = self.step or 1
        return f"{math.floor(value / step + 1e-9) * step:.10g}"


def state_name(keys: list[Key], observation: Observation) -> str:
    """Such as "XPos=4 ZPos=1". A name too long for a table ends in a hash of the whole."""
    name = " ".join(key.describe(observation) for key in keys).encode(errors="replace")
    if len(name) > KEY_BYTES:
        name = name[: KEY_BYTES - 17] + b"#" + hashlib.sha256(name).hexdigest()[:16].encode()
    return name.decode(errors="ignore")
