"""Which actions to show as best.

An action that was never tried in a state may be illegal there, and its zero would beat every
negative value. So it has no value, and is never best.
"""

import numpy as np

from qport_api.columns import Bools, Floats


def tried_values(values: Floats, visits: Floats | Bools) -> Floats:
    return np.where(visits > 0, values, -np.inf)


def best_actions(values: Floats, visits: Floats | Bools, axis: int = -1) -> Bools:
    """Flag each state's best: several on a tie, or none. The actions lie along `axis`."""
    tried = tried_values(values, visits)
    best: Bools = (visits > 0) & (tried == tried.max(axis, keepdims=True))
    return best


def softmax(tried: Floats, axis: int = -1) -> Floats:
    """Turn the `tried_values` of preferences into probabilities, all 0 where none was tried."""
    weights = np.exp(tried - np.nan_to_num(tried.max(axis, keepdims=True)))
    chances: Floats = weights / np.maximum(weights.sum(axis, keepdims=True), 1)
    return chances
