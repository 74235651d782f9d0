"""Builds every request that carries steps, serialized and without its stamp."""

import struct
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from qport.schema.observations import Mask, Observation
from qport.schema.steps import TRANSITION_FIELDS, Entries, Entry, Figures, Observations, Transitions
from qport_api.columns import Bools, Floats, Words, pack
from qport_api.endings import ABANDONED, TERMINATED, TRUNCATED
from qport_api.v1 import learner_pb2 as pb

_FLAGS = {TERMINATED: "terminated", TRUNCATED: "truncated", ABANDONED: "abandoned"}


def play_request(entries: Entries, game_ids: Words | None, first_game_id: int = 0) -> bytes:
    request = _observations(pb.PlayRequest, entries.observations, entries.legal)
    request += _outcomes(pb.PlayRequest, entries) + pack(pb.PlayRequest, game_ids=game_ids)
    return request + pb.PlayRequest(first_game_id=first_game_id).SerializeToString()


def learn_request(transitions: Transitions) -> bytes:
    outcomes = transitions.outcomes
    return _outcomes(pb.LearnRequest, outcomes) + pack(
        pb.LearnRequest,
        game_ids=transitions.game_ids,
        observations=_observations(pb.Observations, transitions.observations, transitions.legal),
        actions=transitions.actions,
        next_observations=_observations(pb.Observations, outcomes.observations, outcomes.legal),
    )


def resume(observations: Observations, legal: Bools | None, **columns: Any) -> bytes:
    """Return PlayRequest.resume. `columns` are the other fields of RunningGames."""
    seen = _observations(pb.Observations, observations, legal)
    return pack(pb.PlayRequest, resume=pack(pb.RunningGames, observations=seen, **columns))


def same_figures(endings: Iterable[Collection[str] | None]) -> Iterator[slice]:
    """Cut steps into runs that can share a request, which cannot leave a figure out of one episode.

    For each step, give the names of its figures if it ends an episode, and otherwise None.
    """
    start, names = 0, None
    for place, own in enumerate(endings):
        if own is not None:
            if names is not None and set(own) != names:
                yield slice(start, place)
                start = place
            names = set(own)
    yield slice(start, None)


def play_request_of(
    entries: Sequence[Entry], game_ids: Sequence[int], features: int, actions: int
) -> bytes:
    """For entries of different games, whose endings have the same figures."""
    # For a few entries, protobuf's own lists are several times quicker than arrays.
    request = pb.PlayRequest(game_ids=game_ids)
    _, observations, rewards, endings, masks, figures = zip(*entries, strict=True)
    request.rewards.extend(rewards)
    for observation in observations:
        if features:
            request.features.extend(observation or [0.0] * features)
        else:
            request.keys.append(observation or "")
    if any(masks):
        for mask in masks:
            request.legal.extend(mask or [True] * actions)
    if any(endings):
        for ending in _FLAGS.keys() & endings:
            getattr(request, _FLAGS[ending]).extend([own == ending for own in endings])
        for name, values in _figure_columns(figures).items():
            request.figures.add(name=name, values=values)
    return request.SerializeToString()


def learn_requests_of(fields: list[Any], actions: int) -> Iterator[bytes]:
    """Serialize transitions, given end to end, in as few requests as their figures allow."""
    columns = [fields[first::TRANSITION_FIELDS] for first in range(TRANSITION_FIELDS)]
    endings, figures = columns[-2:]
    runs: Iterable[slice] = [slice(None)]
    if any(figures):
        runs = same_figures(
            (own or () if ending else None) for ending, own in zip(endings, figures, strict=True)
        )
    for run in runs:
        ids, seen, legal, taken, rewards, after, next_legal, endings, figures = (
            column[run] for column in columns
        )
        ending = np.frombuffer(bytes(endings), np.uint8)
        outcomes = Entries(
            observations=observation_column(after),
            rewards=_numbers(rewards, "d"),
            legal=legal_column(next_legal, actions),
            figures=_figure_columns(figures),
            **{flag: ending == value for value, flag in _FLAGS.items()},
        )
        yield learn_request(
            Transitions(
                game_ids=_numbers(ids, "Q"),
                observations=observation_column(seen),
                legal=legal_column(legal, actions),
                actions=_numbers(taken, "q"),
                outcomes=outcomes,
            )
        )


def observation_column(observations: Sequence[Observation]) -> Observations:
    if isinstance(observations[0], str):
        return np.array(observations, object)
    numbers: Floats = _numbers(reduce(iadd, observations, []), "d")
    return numbers.reshape(len(observations), -1)


def legal_column(masks: Sequence[Mask], actions: int) -> Bools | None:
    everything = [True] * actions
    return np.array([mask or everything for mask in masks]) if any(masks) else None


def _numbers(values: Sequence[Any], code: str) -> Any:
    """`struct` reads a list several times faster than numpy does."""
    return np.frombuffer(struct.pack(f"{len(values)}{code}", *values), code)


def _figure_columns(figures: Sequence[Figures]) -> dict[str, Any]:
    names = next(filter(None, figures), ())
    return {name: [own[name] if own else 0.0 for own in figures] for name in names}


def _observations(
    kind: type[pb.Observations | pb.PlayRequest], observations: Observations, legal: Bools | None
) -> bytes:
    if observations.dtype.kind == "f":
        return pack(kind, features=observations, legal=legal)
    return kind(keys=observations.tolist()).SerializeToString() + pack(kind, legal=legal)


def _outcomes(kind: type[pb.PlayRequest | pb.LearnRequest], entries: Entries) -> bytes:
    return pack(
        kind,
        rewards=entries.rewards,
        terminated=entries.terminated,
        truncated=entries.truncated if entries.truncated.any() else None,
        abandoned=entries.abandoned,
        figures=[
            pb.Figure(name=name).SerializeToString() + pack(pb.Figure, values=values)
            for name, values in entries.figures.items()
        ],
    )
