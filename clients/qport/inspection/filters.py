"""Reads conditions on features, such as `cell=3`, `speed>=0.5` and `x=2..5`."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from qport.errors import QportError
from qport_api.v1.learner_pb2 import Feature
from qport_api.v1.tables_pb2 import BinSpan

_NUMBER = r"\s*([-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,2})?)\s*"
_TEST = re.compile(rf"\s*(?:(<=|>=|<|>|==?){_NUMBER}|={_NUMBER}\.\.{_NUMBER})")


def read_condition(features: Sequence[Feature], text: str) -> BinSpan:
    """Return the bins that hold any value which meets the condition."""
    text = text.strip()
    if not features:
        raise QportError(
            f"{text!r} names a feature, but this table's states are named by keys. Use --key TEXT."
        )
    # The longest name first, because a name may itself end in "<" or ">".
    for position, feature in sorted(enumerate(features), key=lambda item: -len(item[1].name)):
        if text.startswith(feature.name) and (test := _TEST.fullmatch(text, len(feature.name))):
            operator, number, low, high = test.groups()
            start, stop = _span(
                feature, operator or "=", float(low or number), float(high or number)
            )
            return BinSpan(feature=position, start=start, stop=stop)
    names = [feature.name for feature in features]
    raise QportError(
        f"{text!r} is not a condition on this table's features ({', '.join(names[:20])}). "
        f'Write one such as "{names[0]}=1", "{names[0]}>=1" or "{names[0]}=1..3".'
    )


def _span(feature: Feature, operator: str, low: float, high: float) -> tuple[int, int]:
    edges, size = feature.bins.edges, feature.count or len(feature.bins.edges) + 1
    if feature.count:
        low, high = (min(max(end, -1), size) for end in (low, high))
        start = math.floor(low) + 1 if operator == ">" else math.ceil(low)
        stop = math.ceil(high) if operator == "<" else math.floor(high) + 1
    else:
        start = bisect_right(edges, low)
        stop = 1 + (bisect_left if operator == "<" else bisect_right)(edges, high)
    start, stop = 0 if "<" in operator else start, size if ">" in operator else stop
    return min(max(start, 0), size), min(max(stop, 0), size)
