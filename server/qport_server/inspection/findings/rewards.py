"""Whether the same states and actions have begun to pay differently.

Within a state the mean reward drifts as the player improves, because bins hide things. So only a
clean break counts: all of a step's rewards before some moment lie above, or below, all those after.
"""

from collections.abc import Iterator

import numpy as np

from qport_api.columns import Floats, Ints
from qport_api.display import show_bins
from qport_api.refusals import quoted
from qport_api.v1.tables_pb2 import Finding
from qport_server.inspection.findings.play import Play, numbered
from qport_server.inspection.findings.standing import Standing, figure

# Rewards in a random order break so cleanly less often than this.
_CHANCE = 1e-9
_FEWEST_EPISODES = 5
# The change must come to this share of all the rewards since.
_MATERIAL = 0.1


def reward_changed(play: Play, standing: Standing) -> Iterator[Finding]:
    kinds = numbered(play.states, play.actions, play.terminated)
    # One step of a kind from each episode, sorted by kind and then by time.
    steps = np.unique(numbered(kinds, play.episodes), return_index=True)[1]
    steps = steps[np.lexsort((steps, kinds[steps]))]
    surprise = _clean_breaks(kinds[steps], play.rewards[steps])
    breaks = np.flatnonzero(surprise > -np.log(_CHANCE))
    if not len(breaks):
        return
    # The surest break dates the change. Others count if they allow for the same moment.
    surest = int(surprise.argmax())
    agreeing = breaks[(steps[breaks - 1] < steps[surest]) & (steps[breaks] > steps[surest - 1])]
    moment = int(steps[agreeing].min())
    changed = np.isin(kinds, kinds[steps[np.flatnonzero(surprise > 0)]])
    since = np.arange(len(play)) >= moment
    counts, sums = (
        np.array([np.bincount(kinds, weights * side) for side in (~since, since)])
        for weights in (changed, play.rewards)
    )
    before, after = sums / np.maximum(counts, 1)
    shift = (np.abs(after - before) * counts[1])[counts[0] > 0].sum()
    if shift < _MATERIAL * np.abs(play.rewards[since]).sum():
        return
    step = int(steps[surest])
    when, checkpoint = f"in the last {len(play) - moment:,} kept steps", None
    if play.start is not None:
        when = f"since about step {play.start + moment:,}"
        earlier = [one for one in standing.checkpoints if one.transitions <= play.start + moment]
        checkpoint = max(earlier, key=lambda one: one.transitions, default=None)
    yield Finding(
        kind="reward-changed",
        evidence=f"The same states and actions pay differently {when}: {_describe(play, step)} "
        f"paid {figure(before[kinds[step]])}, and now pays {figure(after[kinds[step]])}.",
        fix="If the game or its reward was meant to change, older values are stale: train on, or "
        f"start a new table. If not, mend it. {standing.way_back(checkpoint)}",
    )


def _clean_breaks(kinds: Ints, rewards: Floats) -> Floats:
    """For a break just before each step, return minus the log of its chance, or 0 for none."""
    # Lifted by kind, so that one running maximum starts afresh with each.
    ranks, lift = np.unique(rewards, return_inverse=True)[1], kinds * len(kinds)
    clean = np.zeros(len(kinds), bool)
    for lifted in lift + ranks, lift - ranks:
        highest_so_far = np.maximum.accumulate(lifted)
        lowest_to_come = np.minimum.accumulate(lifted[::-1])[::-1]
        clean[1:] |= highest_so_far[:-1] < lowest_to_come[1:]
    before = np.arange(len(kinds)) - np.searchsorted(kinds, kinds)
    after = np.bincount(kinds)[kinds] - before
    log_factorial = np.append(0, np.cumsum(np.log(np.arange(1, len(kinds) + 1))))
    orders = log_factorial[before + after] - log_factorial[before] - log_factorial[after]
    return np.where(clean & (np.minimum(before, after) >= _FEWEST_EPISODES), orders, 0)


def _describe(play: Play, step: int) -> str:
    action, features = quoted(play.spec.actions[play.actions[step]]), play.spec.features
    ending = " as a last step" if play.terminated[step] else ""
    if not 0 < len(features) <= 4 or any(feature.real for feature in features):
        return f"in one situation, {action}{ending}"
    bins = zip(features, play.bins[step].tolist(), strict=True)
    place = ", ".join(f"{one.name} {show_bins(one, index, index + 1)}" for one, index in bins)
    return f"at {place}, {action}{ending}"
