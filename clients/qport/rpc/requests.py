"""Turns a game's steps into LearnRequests.

A step is FIELDS items in a flat list, so that a slice of the list is a column of the request:
game id, state, legal actions, action, reward, next state, its legal actions, ending, figures.
"""

from collections.abc import Iterator
from itertools import chain, compress
from typing import Any

from qport_api.endings import ABANDONED, TERMINATED, TRUNCATED
from qport_api.v1 import learner_pb2 as pb

_GAME, _STATE, _LEGAL, _ACTION, _REWARD, _NEXT_STATE, _NEXT_LEGAL, _ENDING, _FIGURES, FIELDS = (
    range(10)
)
_FLAGS = {TRUNCATED: "truncated", TERMINATED: "terminated", ABANDONED: "abandoned"}


def requests(steps: list[Any], actions: int) -> Iterator[bytes]:
    """Serialize the steps in order, in as few requests as their figures allow."""
    start, names = 0, None
    if any(steps[_FIGURES::FIELDS]):
        # A request has no way to leave a figure out of one episode.
        for at in compress(range(0, len(steps), FIELDS), steps[_ENDING::FIELDS]):
            own = set(steps[at + _FIGURES] or ())
            if names is not None and own != names:
                yield _request(steps[start:at], actions)
                start = at
            names = own
    yield _request(steps[start:], actions)


def _request(steps: list[Any], actions: int) -> bytes:
    request = pb.LearnRequest(
        game_ids=steps[_GAME::FIELDS],
        actions=steps[_ACTION::FIELDS],
        rewards=steps[_REWARD::FIELDS],
    )
    _fill(request.observations, steps[_STATE::FIELDS], steps[_LEGAL::FIELDS], actions)
    _fill(
        request.next_observations, steps[_NEXT_STATE::FIELDS], steps[_NEXT_LEGAL::FIELDS], actions
    )
    endings, figures = steps[_ENDING::FIELDS], steps[_FIGURES::FIELDS]
    for ending in _FLAGS.keys() & endings:
        getattr(request, _FLAGS[ending]).extend([own == ending for own in endings])
    for name in next(filter(None, figures), ()):
        request.figures.add(name=name, values=[own[name] if own else 0.0 for own in figures])
    return request.SerializeToString()


def _fill(columns: pb.Observations, states: list[Any], masks: list[Any], actions: int) -> None:
    if states and isinstance(states[0], str):
        columns.keys.extend(states)
    else:
        columns.features.extend(chain.from_iterable(states))
    if any(masks):
        everything = [True] * actions
        columns.legal.extend(chain.from_iterable(mask or everything for mask in masks))
