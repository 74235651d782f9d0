"""Whether the values foretell the returns that really followed."""

from collections.abc import Iterator

import numpy as np

from qport_api.v1.tables_pb2 import Finding
from qport_server.inspection.findings.play import NO_STEP, Play
from qport_server.inspection.findings.standing import Standing, figure

_GROUPS, _FEWEST_EPISODES = 5, 30
# A step counts if a time limit cut off no more than this share of its return.
_MOST_CUT_OFF = 0.4
# The mean miss, as a share of the size of values and returns, and in standard errors.
_FAR, _SURE = 0.6, 5.0


def values_miss_returns(play: Play, standing: Standing) -> Iterator[Finding]:
    """Compare the two in the latest half of the play, in groups from low values to high."""
    discount = play.spec.settings.discount
    # A return is a value plus its TD errors. These are Q-learning's, so exploring is not a miss.
    returns = play.values + play.discounted(play.targets - play.values, discount)
    cut_off = play.discounted(discount * ((play.following == NO_STEP) & ~play.terminated), discount)
    steps = np.flatnonzero((cut_off <= _MOST_CUT_OFF) & (np.arange(len(play)) >= len(play) // 2))
    if len(steps) < len(play) // 8 or len(np.unique(play.episodes[steps])) < _FEWEST_EPISODES:
        return
    misses, groups = [], np.array_split(steps[np.argsort(play.values[steps])], _GROUPS)
    for group in groups:
        errors = returns[group] - play.values[group]
        by_episode = np.bincount(play.episodes[group], errors - errors.mean())
        misses.append(abs(errors.mean()) - _SURE * np.linalg.norm(by_episode) / len(group))
    size = max(np.abs(returns[steps]).mean(), np.abs(play.values[steps]).mean())
    if np.clip(misses, 0, None).mean() <= _FAR * size:
        return
    worst = groups[int(np.argmax(misses))]
    yield Finding(
        kind="values-miss-returns",
        evidence=f"Values lie far from what really followed: steps valued at about "
        f"{figure(play.values[worst].mean())} went on to earn {figure(returns[worst].mean())}, "
        "discounted and allowing for exploration.",
        fix=f"The learning rate may be too low to catch up: `qport relearn {standing.table} NEW "
        "--learning-rate RATE` tries another on the same steps. Or the features hide something "
        "that decides the outcome: add it.",
    )
