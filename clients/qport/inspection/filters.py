"""Reads conditions on features, such as `cell=3`, `x=2..5` and `speed>=0.5 and angle<0`."""

import math
import re
import sys
from collections.abc import Sequence

from qport.errors import QportError
from qport_api.features import StateSpace, bin_of
from qport_api.v1.learner_pb2 import Feature
from qport_api.v1.tables_pb2 import BinSpan

_NUMBER = r"\s*([-+]?(?:\d{1,99}(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,2})?)"
# A comma needs a space or a letter after it, since "0,5" may be meant as a half.
_JOIN = r"(?:\s*(?:,(?!\d)|;|&&?|$)\s*|\s+(?i:and\s+)?)"
_TEST = re.compile(rf"\s*(?:(<=|>=|<|>|==?){_NUMBER}|={_NUMBER}\s*\.\.{_NUMBER}){_JOIN}")


def read_conditions(features: Sequence[Feature], texts: Sequence[str]) -> list[BinSpan]:
    """Return a span for each condition. A text may hold several."""
    spans = []
    for text in texts:
        rest = text.strip()
        while rest:
            span, rest = _read_first(features, rest)
            spans.append(span)
    return spans


def _read_first(features: Sequence[Feature], text: str) -> tuple[BinSpan, str]:
    if not features:
        raise QportError(
            f"{text!r} names a feature, but this table's states are named by keys. Use --key TEXT."
        )
    # The longest name first, because a name may itself end in "<" or ">".
    for position, feature in sorted(enumerate(features), key=lambda item: -len(item[1].name)):
        if text.startswith(feature.name) and (test := _TEST.match(text, len(feature.name))):
            operator, number, low, high = test.groups(default="")
            span = _span(feature, operator, float(low or number), float(high or number))
            span.feature = position
            return span, text[test.end() :]
    names = [feature.name for feature in features]
    raise QportError(
        f"{text!r} is not a condition on this table's features ({', '.join(names[:20])}). "
        f'Write one such as "{names[0]}=1" or "{names[0]}=1..3", or combine them, as in '
        f'"{names[0]}>=1 and {names[-1]}<3".'
    )


def _span(feature: Feature, operator: str, low: float, high: float) -> BinSpan:
    """Return the bins that hold any value which meets the condition."""
    low = math.nextafter(low, math.inf) if operator == ">" else low
    high = math.nextafter(high, -math.inf) if operator == "<" else high
    low = -sys.float_info.max if "<" in operator else low
    high = sys.float_info.max if ">" in operator else high
    if feature.real:
        return BinSpan(lowest=low, highest=high)
    if feature.count:
        low, high = math.ceil(max(low, 0)), math.floor(min(high, feature.count - 1))
    if low > high:
        return BinSpan()
    space = StateSpace([feature])
    layout = space.sizes[0], space.edges, space.first_edges[0]
    return BinSpan(start=bin_of(low, *layout), stop=bin_of(high, *layout) + 1)
