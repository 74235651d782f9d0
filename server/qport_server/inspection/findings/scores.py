"""What the scores say: that they have fallen, or that they never rose."""

from collections.abc import Iterator, Sequence

import numpy as np

from qport_api.display import is_ignored
from qport_api.v1.tables_pb2 import Finding
from qport_server.inspection.findings.play import Play, numbered
from qport_server.inspection.findings.standing import Score, Standing, figure
from qport_server.table import history

# In standard errors. The best of twenty stretches is partly luck, so a fall needs many.
_SURE, _LIKELY = 5.0, 3.0
# The share of all that the score had gained. Evaluations do not explore, and so are steadier.
_TRAINING_FALL, _EVALUATED_FALL = 1 / 3, 1 / 7
# In deviations of single episodes. Thousands of them make even a slight wander significant.
_NOTICEABLE = 0.3
_NEARLY = 0.95
_FLAT_STRETCHES = 4
# Rewards further off would only add noise to what an action earned.
_NEAR_DISCOUNT = 0.9


def score_fell(standing: Standing) -> Iterator[Finding]:
    stretches, evaluations = standing.stretches(), standing.evaluations
    if not stretches:
        return
    lowest = min(score.mean for score in [*stretches, Score.of(standing.training[:20])])
    fresh = evaluations and evaluations[-1].steps >= stretches[-1].steps
    if fresh and (best := _fallen_from(evaluations, lowest, _EVALUATED_FALL)):
        kind, now = "evaluated", evaluations[-1]
        saved = [one for one in standing.checkpoints if one.transitions == best.steps]
    elif best := _fallen_from(stretches, lowest, _TRAINING_FALL):
        kind, now = "training", stretches[-1]
        if fresh and not best.beats(evaluations[-1], _LIKELY):
            return  # Only its exploring costs more than it did.
        earlier = [one for one in standing.checkpoints if one.transitions <= stretches[-2].steps]
        gains = [(one.recent_score - now.mean) * bool(one.recent_episodes) for one in earlier]
        # The latest of those that are about as good as any has learned the most.
        enough = _NEARLY * max([0, *gains])
        saved = [one for one, gain in zip(earlier, gains, strict=True) if gain > enough]
    else:
        return
    yield Finding(
        kind="score-fell",
        evidence=f"The {kind} score has fallen to {figure(now.mean)} in the last "
        f"{now.episodes:,} episodes, from {figure(best.mean)} after {best.steps:,} steps.",
        fix=f"{standing.way_back(saved[-1] if saved else None)} Then see whether the game has "
        "changed. If not, finer bins or a lower learning rate make for steadier play.",
    )


def _fallen_from(scores: Sequence[Score], lowest: float, share: float) -> Score | None:
    best, now = max(scores, key=lambda score: score.mean), scores[-1]
    far = best.mean - now.mean > max(share * (best.mean - lowest), _NOTICEABLE * best.deviation)
    return best if far and best.steps < now.steps and best.beats(now, _SURE) else None


def is_rising(standing: Standing) -> bool:
    """Whether the score is higher than three quarters of the way through the training."""
    stretches = standing.stretches()
    return bool(stretches) and stretches[-1].beats(stretches[len(stretches) * 3 // 4 - 1], _LIKELY)


def flat_score(play: Play, standing: Standing) -> Iterator[Finding]:
    """A score that rose and then levelled off may be the best there is, so that is not named."""
    rows, stretches = standing.training, standing.stretches()
    blind_on_purpose = play.spec.features and all(map(is_ignored, play.spec.features))
    if len(stretches) < _FLAT_STRETCHES or blind_on_purpose:
        return
    ends = rows[:, history.TRANSITIONS]
    if ends[0] > (ends[-1] - ends[0]) / 2:
        return  # Its first episodes are not on record, so it may have learned before these.
    late = Score.of(rows[ends >= (ends[0] + ends[-1]) / 2])
    # A quick learner's first few episodes are its only poor ones.
    early = [Score.of(rows[: 4**power]) for power in range(6)]
    early = [score._replace(error=late.deviation / score.episodes**0.5) for score in early]
    later = [late, stretches[-1], *standing.evaluations[-1:]]
    if any(score.beats(start, _LIKELY) for score in later for start in [*early, stretches[0]]):
        return
    # Against itself, a player gets better and scores the same.
    if max(stretches).beats(stretches[0], _SURE) or _choices_matter(play):
        return
    yield Finding(
        kind="flat-score",
        evidence=f"The score is no better than at the start: {figure(stretches[0].mean)} then, and "
        f"{figure(late.mean)} now, after {late.steps:,} steps.",
        fix="Check that the game carries out the action that it is given, that the features show "
        "what a player would need, and that the reward goes with the action that earned it.",
    )


def _choices_matter(play: Play) -> bool:
    """Whether actions that earned more than their state's mean did so in other episodes too."""
    returns = play.discounted(play.rewards, min(play.spec.settings.discount, _NEAR_DISCOUNT))
    half = play.episodes % 2 == 1
    groups, pairs = numbered(play.states, half), numbered(play.states, play.actions)
    surplus = returns - (np.bincount(groups, returns) / np.bincount(groups))[groups]
    promise = np.sign(np.bincount(pairs, surplus * ~half))[pairs]
    by_episode = np.bincount(play.episodes, promise * surplus * half)
    return bool(
        by_episode.sum() > _LIKELY * np.linalg.norm(by_episode) + 1e-9 * np.abs(returns).sum()
    )
