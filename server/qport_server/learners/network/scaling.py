"""Chooses the network's inputs from the numbers that a game sends, whatever their units."""

from collections.abc import Sequence

import numpy as np

from qport_api.columns import Floats
from qport_api.network import NOTHING, Inputs
from qport_api.v1.learner_pb2 import Feature
from qport_server.learners.base import LARGEST

_MOST_FLAGS = 1_024
_MOST_PAIRS = 128
# Fewer observations than this cannot say which features are alike.
_ENOUGH_TO_PAIR = 128
# How many times wider one feature of a pair may be than the other.
_ALIKE = 3.0
# A feature is squashed to half at this many deviations, and so is nearly linear where it matters.
_DEVIATIONS = 8.0
# A difference is squashed to half at this share of its usual size, which magnifies near misses.
_NEAR = 0.5
_FLAG_GAIN = _PAIR_GAIN = 1.5
# The share of a feature's values, at each end, that is too extreme to set its scale.
_OUTLIERS = 0.02
_LEAST_SPREAD = 10 / LARGEST


class Scaling:
    """The inputs are each feature, a flag for each value of a counted one, and differences.

    Games turn on how far one thing is from another, which a network is slow to work out from two
    positions. So features that cover about the same range are paired, the earliest first.
    """

    def __init__(self, features: Sequence[Feature]) -> None:
        flags: list[tuple[int, int]] = []
        for count, place in sorted((one.count, place) for place, one in enumerate(features)):
            if 2 < count <= _MOST_FLAGS - len(flags):
                flags += [(place, value) for value in range(count)]
        pairable = sum(feature.count not in (1, 2) for feature in features)
        self._plain = slice(len(features))
        self._first_pair = len(features) + len(flags)
        width = self._first_pair + min(_MOST_PAIRS, pairable * (pairable - 1) // 2)
        # A place for a pair reads as zero until it is given one.
        self.inputs = Inputs(
            feature=np.zeros(width, np.int64),
            minus=np.full(width, NOTHING),
            offset=np.zeros(width),
            scale=np.zeros(width),
            flag=np.zeros(width, bool),
        )
        self.inputs.feature[self._plain] = range(len(features))
        for place, (feature, value) in enumerate(flags, len(features)):
            self.inputs.feature[place], self.inputs.offset[place] = feature, value
            self.inputs.flag[place] = True
        # What training multiplies each input by, to give it a deviation of about 1.
        self.gains = np.where(self.inputs.flag, _FLAG_GAIN, _PAIR_GAIN).astype(np.float32)
        self.gains[self._plain] = _DEVIATIONS
        self.lowest, self.highest = np.outer([LARGEST, -LARGEST], np.ones(len(features)))

    def widen(self, observations: Floats) -> None:
        """Note the range of these entries x features."""
        np.clip(observations.min(axis=0), -LARGEST, self.lowest, out=self.lowest)
        np.clip(observations.max(axis=0), self.highest, LARGEST, out=self.highest)

    def familiar(self) -> Floats:
        """Return 2 x features: the range of each, widened by a quarter at both ends."""
        slack = (self.highest - self.lowest) / 4
        return np.array([self.lowest - slack, self.highest + slack])

    def fit(self, observations: Floats) -> None:
        """Set the inputs' offsets and scales from a sample, entries x features."""
        observations = np.clip(observations, -LARGEST, LARGEST)
        ordered = np.sort(observations, axis=0)
        centre, spread = _centre_and_spread(ordered)
        # A rare change may not be in the sample.
        spread = np.where(spread > 0, spread, (self.highest - self.lowest) / 2)
        self.inputs.offset[self._plain] = centre
        self.inputs.scale[self._plain] = _reciprocal(_DEVIATIONS * spread)
        if len(observations) >= _ENOUGH_TO_PAIR:
            graded = (ordered[1:] != ordered[:-1]).sum(axis=0) > 1
            self._add_pairs(centre, np.where(graded, spread, 0))
        pairs = np.flatnonzero(self.inputs.minus != NOTHING)
        first, second = self.inputs.feature[pairs], self.inputs.minus[pairs]
        distances = np.abs(observations[:, first] - observations[:, second])
        usual = np.minimum(distances, np.quantile(distances, 1 - _OUTLIERS, axis=0)).mean(axis=0)
        self.inputs.scale[pairs] = _reciprocal(_NEAR * usual)

    def _add_pairs(self, centre: Floats, spread: Floats) -> None:
        """Pairs are only ever added, since the network has learned what each place means."""
        feature, minus = (
            self.inputs.feature[self._first_pair :],
            self.inputs.minus[self._first_pair :],
        )
        taken = minus != NOTHING
        if taken.all():
            return
        narrower = spread[:, None] < _ALIKE * spread
        overlap = np.abs(centre[:, None] - centre) < 2 * (spread[:, None] + spread)
        alike = np.triu(narrower & narrower.T & overlap, k=1)
        alike[feature[taken], minus[taken]] = False
        free = np.flatnonzero(~taken)
        pairs = np.argwhere(alike)[: len(free)]
        feature[free[: len(pairs)]], minus[free[: len(pairs)]] = pairs.T


def _centre_and_spread(ordered: Floats) -> tuple[Floats, Floats]:
    """Return each sorted column's mean and deviation, which a few wild values cannot sway."""
    entries, features = ordered.shape
    ends = int(_OUTLIERS * entries)
    median = ordered[entries // 2]
    tamed = np.clip(ordered, ordered[ends], ordered[-1 - ends]) - median
    shift = tamed.mean(axis=0)
    # For a bell curve, this is the standard deviation.
    deviation = 1.25 * np.abs(tamed - shift).mean(axis=0)
    # A feature that is nearly always the same is measured by how far it moves when it does.
    moves = np.sort(np.abs(ordered - median), axis=0)
    usual_move = moves[-1 - np.count_nonzero(moves, axis=0) // 2, range(features)]
    return median + shift, np.maximum(deviation, usual_move / 2)


def _reciprocal(spread: Floats) -> Floats:
    """A constant gets a scale of 0."""
    return (spread > 0) / np.maximum(spread, _LEAST_SPREAD)
