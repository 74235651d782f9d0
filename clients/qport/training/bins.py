"""Cuts the real numbers of an observation into bins, as `--bins` or `bins=` says."""

import math
from collections.abc import Sequence

import numpy as np

from qport.errors import QportError
from qport.training.spaces import Number
from qport_api import limits
from qport_api.display import UNREACHED_EDGE

# With no --bins, the real numbers together make about this many states.
_STATES, _FEWEST_BINS, _MOST_BINS, _MOST_NUMBERS = 4_096, 3, 20, 8
# Environments write "no bound" as infinity, or as the largest number that their type holds.
_NO_BOUND = 1e9
_IN_PYTHON = 'In Python, pass the same as bins="...", or pass `features`.'


def cut(numbers: Sequence[Number], bins: str | None) -> list[int | list[float]]:
    """Give each number's feature. `bins` has a rule for each real number, or one for all."""
    real = [number for number in numbers if _needs_bins(number)]
    if bins is not None and not real:
        raise QportError("The observations are whole numbers already. Leave out --bins (or bins=).")
    if bins is None and len(real) > _MOST_NUMBERS:
        raise QportError(
            f"The observations hold {len(real)} real numbers, too many to bin them all. Pass "
            f"--bins with {len(real)} counts, and give 1 to each number that can be ignored. "
            f"{_IN_PYTHON}"
        )
    fitting = min(_MOST_BINS, max(_FEWEST_BINS, round(_STATES ** (1 / max(1, len(real))))))
    rules = (str(fitting) if bins is None else bins).split(",")
    if len(rules) not in (1, len(real)):
        raise QportError(
            f"--bins {bins} has {len(rules)} rules, but the observations hold {len(real)} real "
            f"numbers ({', '.join(number.name for number in real)}). Give one each, or one for all."
        )
    rule_of = dict(zip(real, rules * len(real), strict=False))
    return [_edges(n, rule_of[n], len(real)) if n in rule_of else _counted(n) for n in numbers]


def uncut(number: Number) -> int | list[float] | type[float]:
    """Give the number's feature for a learner that takes real numbers as they are."""
    return float if _needs_bins(number) else _counted(number)


def _counted(number: Number) -> int | list[float]:
    """Return the feature that tells all the values of a whole number apart."""
    low, high = int(number.low), int(number.high)
    return [float(edge) for edge in range(low + 1, max(high, low + 1) + 1)] if low else high + 1


def _needs_bins(number: Number) -> bool:
    return not number.whole or number.high - number.low > (limits.EDGES if number.low else 2**31)


def _edges(number: Number, rule: str, numbers: int) -> list[float]:
    try:
        *bounds, last = rule.split(":")
        low, high = map(float, bounds or (number.low, number.high))
        count = int(last)
        if not 1 <= count <= limits.EDGES or (bounds and not 0 < high - low < math.inf):
            raise ValueError
    except ValueError:
        raise QportError(
            f"--bins has the rule {rule!r}, but each must be a count from 1 to {limits.EDGES:,}, "
            "or LOW:HIGH:COUNT with LOW below HIGH, as in --bins 6,-2:2:8."
        ) from None
    if count == 1 or low == high:
        return [UNREACHED_EDGE]
    if not bounds and max(-low, high) >= _NO_BOUND:
        raise QportError(
            f'The observation\'s number "{number.name}" has no bounds, so its bins cannot be '
            f"placed. Pass --bins with LOW:HIGH:COUNT for it, as in "
            f"--bins={','.join(['-2:2:6'] * numbers)}. The outer bins take what lies beyond. "
            f"{_IN_PYTHON}"
        )
    return [float(f"{edge:.12g}") for edge in np.linspace(low, high, count + 1)[1:-1]]
