"""What the network learns: lambda-returns, as a typical value plus the mean of the surprises.

    Q(s, a) = typical(s, a) + sum over k of p_k(s, a) * support_k

A squared error would let one rare, huge reward drown all the small ones. So the error is split.
`typical` learns from the part within a threshold, by the Huber loss. The excess is learned as a
distribution over `support`, by cross-entropy. Both gradients are bounded, and since the excess
keeps its mean, so does Q. All here is in the network's units.

The network also predicts how each step changes the features. Nothing reads those predictions, but
they teach the hidden layers how the game moves, even where rewards say little.
"""

import math

import numpy as np

from qport_api.columns import Bools, Floats, Ints
from qport_api.jit import in_place, inlined
from qport_api.network import Floats32
from qport_api.policy import best_value

# Where the outputs that all actions share stand, before each action's own (Wang et al., 2016).
SHARED = 0
# Among an action's outputs. The logits of the support follow it, and then the predicted changes.
TYPICAL = 0
# Below this, an exponential would soon be a denormal number, which is slow.
_LEAST_LOGIT = -25.0


@in_place
def lambda_returns(
    seen: tuple[Floats, Bools],
    steps: tuple[Ints, Ints, Floats, Bools],
    settings: tuple[float, float, float],
    returns: Floats,
) -> None:
    """Peng's Q(lambda), with a trace that fades after an action that now looks clearly worse.

    `seen` is the values and legal actions of some observations, each observations x actions.
    Step `i` leads from observation `starts[i]` to the one after it.
    """
    values, legal = seen
    starts, actions, rewards, terminated = steps
    discount, trace_decay, tolerated_gap = settings
    for step in range(len(starts) - 1, -1, -1):
        after = starts[step] + 1
        future = 0.0 if terminated[step] else best_value(values[after], legal[after])
        if step + 1 < len(starts) and starts[step + 1] == after:
            gap = max(future - values[after, actions[step + 1]], 0.0)
            trace = trace_decay * math.exp(-gap / tolerated_gap)
            future += trace * (returns[step + 1] - future)
        returns[step] = rewards[step] + discount * future


@in_place
def loss_gradient(
    outputs: Floats32,
    targets: tuple[Ints, Floats, Floats32],
    scales: tuple[float, Floats, float],
    gradient: Floats32,
    errors: Floats,
) -> None:
    """Write the loss's gradient into zeros, and each step's TD error into `errors`.

    `outputs` and `gradient` are steps x (1 + actions) x (1 + support + predicted features).
    """
    actions, returns, changes = targets
    threshold, support, prediction_weight = scales
    first_change = 1 + len(support)
    for step in range(len(actions)):
        shared, own = outputs[step, SHARED], outputs[step, 1 + actions[step]]
        slope = gradient[step, SHARED]
        errors[step] = error = returns[step] - (shared[TYPICAL] + own[TYPICAL])
        usual = min(max(error, -threshold), threshold)
        slope[TYPICAL] = -usual / threshold
        # The gradient of a cross-entropy is the predicted chances less the observed ones.
        _softmax(shared[1:], own[1:], slope[1:first_change])
        lower, upper, share = two_hot(error - usual, support)
        slope[1 + lower] -= 1 - share
        slope[1 + upper] -= share
        for output in range(first_change, len(slope)):
            miss = shared[output] + own[output] - changes[step, output - first_change]
            slope[output] = prediction_weight * min(max(miss, -1.0), 1.0)
        for output in range(len(slope)):
            gradient[step, 1 + actions[step], output] = slope[output]


@inlined
def two_hot(excess: float, support: Floats) -> tuple[int, int, float]:
    """Return two places in `support`, and the share of the second, whose mean is `excess`.

    Past either end, the share is taken from the zero in the middle, which has enough to spare.
    """
    last = len(support) - 1
    if not support[0] <= excess <= support[last]:
        lower, upper = last // 2, last if excess > 0 else 0
    else:
        upper = 1
        while support[upper] < excess:
            upper += 1
        lower = upper - 1
    return lower, upper, (excess - support[lower]) / (support[upper] - support[lower])


@inlined
def _softmax(shared: Floats32, own: Floats32, chances: Floats32) -> None:
    highest, total = -np.inf, 0.0
    for place in range(len(chances)):
        highest = max(highest, shared[place] + own[place])
    for place in range(len(chances)):
        chances[place] = math.exp(max(shared[place] + own[place] - highest, _LEAST_LOGIT))
        total += chances[place]
    for place in range(len(chances)):
        chances[place] /= total
