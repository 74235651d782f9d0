"""Choosing an action from one state's values.

These functions are plain Python. Clients call them as they are, and the server compiles them.
`legal` has one flag for each action, and at least one is set.
"""

import math
from collections.abc import Sequence

from qport_api.columns import Bools, Floats

Values = Sequence[float] | Floats
Legal = Sequence[bool] | Bools


def best_value(values: Values, legal: Legal) -> float:
    best = -math.inf
    for action in range(len(values)):
        if legal[action] and values[action] > best:
            best = values[action]
    return best


def weight(value: float, best: float, softmax: bool) -> float:
    """How likely the learned policy is to take a legal action, relative to a best one."""
    if softmax:
        return math.exp(value - best)
    return 1.0 if value == best else 0.0


def choose(values: Values, legal: Legal, epsilon: float, softmax: bool, draw: float) -> int:
    """Pick any legal action with chance `epsilon`, and otherwise follow the learned policy.

    `draw` is uniform in [0, 1). What is left of it after the first choice makes the second.
    """
    exploring = draw < epsilon
    draw = draw / epsilon if exploring else (draw - epsilon) / (1.0 - epsilon)
    best = best_value(values, legal)
    chosen, total = 0, 0.0
    # One pass: each candidate replaces the last with its share of the weight so far.
    for action in range(len(values)):
        # Tested before `weight` says the same, because a call costs plain Python so much.
        if legal[action] and (exploring or softmax or values[action] == best):
            share = weight(values[action], best, softmax) if softmax and not exploring else 1.0
            if share > 0.0:
                if total == 0.0:
                    chosen = action
                else:
                    draw *= total + share
                    if draw < share:
                        chosen, draw = action, draw / share
                    else:
                        draw = (draw - share) / total
                total += share
    return chosen


def probabilities(values: Values, legal: Legal, softmax: bool) -> list[float]:
    """The learned policy: the chance of each action, without exploration."""
    best = best_value(values, legal)
    weights = [
        weight(value, best, softmax) if allowed else 0.0
        for value, allowed in zip(values, legal, strict=True)
    ]
    total = sum(weights)
    return [share / total for share in weights]
