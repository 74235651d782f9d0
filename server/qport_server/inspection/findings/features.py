"""What the steps say of a table's features: that bins hide too much, or that one does nothing."""

import math
import shlex
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qport_api.columns import Bools, Floats, Ints
from qport_api.display import is_ignored, show_bins
from qport_api.features import show_number
from qport_api.refusals import quoted
from qport_api.v1.tables_pb2 import Finding
from qport_server.inspection.findings.play import Play, numbered
from qport_server.inspection.findings.standing import Standing

_MOST_FEATURES = 32
# Each bin is cut into so many slices of equally many steps, and an edge is tried between any two.
_SLICES = 8
# Returns lean on real rewards, and not on values that the bins may have spoilt, for a few steps.
_TRACE_DECAY = 0.8
_FEWEST_TRIES = 3
# An edge must gain this share of all that choosing well is worth, and so many standard errors.
_MATERIAL, _SURE = 0.3, 6.0
# Shares of what state and action explain: next to nothing, and little enough if it may be chance.
_NOTHING, _LITTLE = 0.001, 0.01


class _Gain(NamedTuple):
    """By state: what an edge adds to the return, its variance, and all that is at stake."""

    gain: Floats
    variance: Floats
    stake: Floats


def coarse_bins(play: Play, standing: Standing) -> Iterator[Finding]:
    """Try an edge in each bin of each feature, and name the best if it is worth much."""
    discount, actions = play.spec.settings.discount, len(play.spec.actions)
    advantages = play.discounted(play.targets - play.best_values, discount * _TRACE_DECAY)
    steps = np.flatnonzero(np.bincount(play.states)[play.states] >= 4 * _FEWEST_TRIES * actions)
    if not len(steps):
        return
    states, advantages, found = numbered(play.states[steps]), advantages[steps], []
    tries = (2 * states + play.episodes[steps] % 2) * actions + play.actions[steps]
    for position, feature in enumerate(play.spec.features[:_MOST_FEATURES]):
        if not feature.bins.edges:
            continue
        numbers, bins = play.features[steps, position], play.bins[steps, position]
        bin_of_state = np.zeros(states.max() + 1, np.int64)
        bin_of_state[states] = bins
        cuts = _cuts(numbers, bins)
        sides = [numbers >= edges[bins] for edges in cuts]
        # How good a slice is in itself says nothing of its actions, and is most of the noise.
        slices = states * _SLICES + np.sum(sides, axis=0)
        usual = np.bincount(slices, advantages) / np.maximum(np.bincount(slices), 1)
        for edges, above in zip(cuts, sides, strict=True):
            gains = _gain(tries, above, advantages - usual[slices], actions)
            gain, variance = (np.bincount(bin_of_state, column) for column in gains[:2])
            sure = gain > _SURE * np.sqrt(variance)
            if sure.any() and (stake := gains.stake.sum()) > 0:
                best = int(np.argmax(gain * sure))
                found.append((gain[sure].sum(), stake, position, best, edges[best]))
    worth, stake, position, index, edge = max(found, default=(0, 1, 0, 0, 0))
    share = worth / stake
    if share < _MATERIAL:
        return
    feature = play.spec.features[position]
    old = [] if is_ignored(feature) else feature.bins.edges
    edge = _rounded(edge, play.features[play.bins[:, position] == index, position])
    listed = ",".join(show_number(one) for one in sorted({*old, edge}))
    # One whole number alone would be read as a count.
    flag = shlex.quote(f"{feature.name}={listed if old else repr(edge)}")
    yield Finding(
        kind="coarse-bins",
        evidence=f"The bins of {quoted(feature.name)} hide a difference that decides the best "
        f"action: within {show_bins(feature, index, index + 1)}, it is not the same below "
        f"{show_number(edge)} as above. That costs about {min(share, 1):.0%} of what choosing "
        "well could earn.",
        fix=f"Add that edge, with no new play: `qport relearn {standing.table} NEW --feature "
        f"{flag}`. Or make it a `float`, which needs no bins.",
    )


def _cuts(numbers: Floats, bins: Ints) -> list[Floats]:
    """For each cut between slices, return where it lies in each bin."""
    ordered, counts = np.sort(numbers), np.bincount(bins)
    firsts = np.cumsum(counts) - counts
    return [ordered[firsts + counts * cut // _SLICES] for cut in range(1, _SLICES)]


def _gain(tries: Ints, above: Bools, returns: Floats, actions: int) -> _Gain:
    """Choose actions by half of the episodes, score them by the other half, and swap.

    `tries` numbers each step's state, half and action. Luck in choosing then gains nothing.
    """
    size = (tries.max() // (2 * actions) + 1) * 4 * actions
    # Each is half x side x states x actions.
    counts, sums, squares = (
        np.bincount(2 * tries + above, weights, size)
        .reshape(-1, 2, actions, 2)
        .transpose(1, 3, 0, 2)
        for weights in (np.ones(len(tries)), returns, returns**2)
    )
    known = (counts >= _FEWEST_TRIES).all(axis=(0, 1))
    means = sums / np.maximum(counts, 1)
    variances = (squares - sums * means).clip(min=0) / np.maximum(counts * (counts - 1), 1)
    visits = counts.sum(axis=3, keepdims=True)

    def best(scores: Floats) -> Floats:
        chosen = np.where(known, scores, -np.inf).argmax(axis=-1, keepdims=True)
        return np.where(known & (np.arange(actions) == chosen), 1.0, 0.0)

    apart, together = best(means), best((means * visits).sum(axis=1, keepdims=True))
    at_random = known / np.maximum(known.sum(axis=1, keepdims=True), 1)
    change, over = (apart - together) * visits, (0, 1, 3)
    return _Gain(
        gain=(change * means[::-1]).sum(over),
        # Doubled, since the two ways round share their luck.
        variance=2 * (change**2 * variances[::-1]).sum(over),
        stake=((apart - at_random) * visits * means[::-1]).sum(over),
    )


def _rounded(edge: float, numbers: Floats) -> float:
    """Round it to about a hundredth of its bin's numbers' spread."""
    low, high = np.quantile(numbers, [0.1, 0.9], method="nearest").tolist()
    spread = high / 2 - low / 2
    return round(float(edge), 1 - math.floor(math.log10(spread))) + 0.0 if spread else float(edge)


def idle_features(play: Play, standing: Standing) -> Iterator[Finding]:
    """An analysis of variance: does a feature explain any of the targets, given the rest?"""
    features = play.spec.features
    if not 1 < len(features) <= _MOST_FEATURES:
        return
    targets, cells = play.targets - play.targets.mean(), numbered(play.states, play.actions)
    _, firsts, tries = np.unique(cells, return_index=True, return_counts=True)
    if (count := len(tries)) > len(play) / 4:
        return  # States are too rare to tell.
    explained = _explained(cells, targets)
    scatter = np.bincount(cells, (targets - (np.bincount(cells, targets) / tries)[cells]) ** 2)
    signal = explained - (scatter / np.maximum(tries - 1, 1)).sum()
    for position, feature in enumerate(features):
        # The cells that differ only in this feature make a family.
        families = numbered(play.actions[firsts], *np.delete(play.bins[firsts], position, axis=1).T)
        splits = np.bincount(families) - 1
        if splits.sum() < count / 3:
            continue  # It divides too few states to do harm.
        noise = np.bincount(families, scatter) / np.maximum(np.bincount(families, tries - 1), 1)
        excess = explained - _explained(families[cells], targets) - splits @ noise
        error = math.sqrt(2 * splits @ noise**2)
        most = _LITTLE if excess < 3 * error else _NOTHING
        if excess + 3 * error < most * signal:
            yield Finding(
                kind="idle-feature",
                evidence=f"Feature {quoted(feature.name)} makes no difference to what any action "
                f"earns or leads to, yet it leaves {count / len(splits):.1f} times as much "
                "to learn.",
                fix=f"Leave it out, with no new play: `qport relearn {standing.table} NEW --drop "
                f"{shlex.quote(feature.name)}`.",
            )


def _explained(groups: Ints, numbers: Floats) -> float:
    """Return the sum of squares that lies between the groups."""
    return float((np.bincount(groups, numbers) ** 2 / np.bincount(groups)).sum())
