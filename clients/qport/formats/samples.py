"""Observations with their right answers, for checking a policy's reader in another language."""

import math
from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np

from qport.formats.export_format import States
from qport.schema.observations import State
from qport_api.features import StateSpace
from qport_api.network import Network
from qport_api.policy import probabilities
from qport_api.snapshots import VALUES
from qport_api.v1.learner_pb2 import Feature
from qport_api.v1.snapshots_pb2 import SnapshotHead

_LEARNED_STATES = 3
# The share of a network's largest value by which 32-bit arithmetic may miss.
_TOLERANCE = 1e-3


class Samples:
    """A few learned states and one that is likely unseen, each at both ends of its bins."""

    def __init__(self, head: SnapshotHead) -> None:
        self._head = head
        self._stranger: State = tuple(size - 1 for size in StateSpace(head.features).sizes) or "?"
        self._learned: dict[State, list[float]] = {}
        self._strangers_values = [0.0] * len(head.actions)

    def watch(self, states: States) -> None:
        names, values = states.names, states.cells[:, VALUES]
        for place in range(min(len(names), _LEARNED_STATES - len(self._learned))):
            name = names[place] if isinstance(names, list) else tuple(names[place].tolist())
            self._learned[name] = values[place].tolist()
        if not isinstance(names, list):
            for place in np.flatnonzero((names == self._stranger).all(axis=1)).tolist():
                self._strangers_values = values[place].tolist()
        elif self._stranger in names:
            self._strangers_values = values[names.index(str(self._stranger))].tolist()

    def answered(self) -> Iterator[dict[str, Any]]:
        features, actions = self._head.features, self._head.actions
        for name, values in (self._learned | {self._stranger: self._strangers_values}).items():
            for second, legal in enumerate(_masks(values)):
                observation: Any = name
                if not isinstance(name, str):
                    observation = {
                        feature.name: _end_of_bin(feature, number, top=bool(second))
                        for feature, number in zip(features, name, strict=True)
                    }
                yield {
                    "observation": observation,
                    "legal": list(compress(actions, legal)),
                    "state": name,
                    "probabilities": probabilities(values, legal, self._head.softmax),
                }


def network_samples(head: SnapshotHead) -> tuple[float, list[dict[str, Any]]]:
    """Return how far a reader's values may be off, and samples whose choice that cannot change."""
    network, names = Network.from_message(head.network), [one.name for one in head.features]
    observations = np.reshape(head.examples or np.zeros(len(names)), (-1, len(names)))
    answers = network.values(observations)
    tolerance = _TOLERANCE * max(network.unit, float(np.abs(answers).max()))
    samples = []
    for observation, values in zip(observations.tolist(), answers, strict=True):
        for allowed in _masks(values.tolist()):
            best = int(np.where(allowed, values, -np.inf).argmax())
            legal = np.array(allowed) & (values < values[best] - 2 * tolerance)
            legal[best] = True
            sample = {
                "observation": dict(zip(names, observation, strict=True)),
                "legal": list(compress(head.actions, legal)),
                "values": values.tolist(),
                "probabilities": probabilities(values.tolist(), legal, softmax=False),
            }
            samples.append(sample)
    return tolerance, samples


def _masks(values: list[float]) -> list[list[bool]]:
    """Return one that allows every action, and one that forbids the best if there is another."""
    forbidden = int(np.argmax(values)) if len(values) > 1 else None
    return [[True] * len(values), [action != forbidden for action in range(len(values))]]


def _end_of_bin(feature: Feature, number: int, *, top: bool) -> float:
    """Return a bin's lowest or highest value. An open-ended bin gives the one end that it has."""
    edges = feature.bins.edges
    if feature.count:
        return number
    if number == 0 or (top and number < len(edges)):
        return math.nextafter(edges[number], -math.inf)
    return edges[number - 1]
