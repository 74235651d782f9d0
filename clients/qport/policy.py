"""Plays an exported policy, with no server."""

import random
from collections.abc import Iterable
from itertools import count, pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from qport.formats.export_format import Export, read_whole, unreadable
from qport.schema.observations import Reader, State
from qport_api import policy


class Policy:
    """A table's learned policy, read from either JSON form that `qport export` writes.

        policy = qport.Policy("maze.json")
        action = policy.act({"x": 0, "y": 0})

    Observations and legal actions take the forms that `Agent` takes. `seed` makes the breaking of
    ties, and the draws of a random policy, repeatable.
    """

    def __init__(self, path: str | PathLike[str], *, seed: int | None = None) -> None:
        fields = read_whole(Path(path))
        file = Export(Path(path), fields)
        head = file.head
        edges = (pair for feature in head.features for pair in pairwise(feature.bins.edges))
        if not head.actions or not all(below < above for below, above in edges):
            raise unreadable(
                file.path, "it must have actions, and each bin edge must be above the last"
            )
        if not all(feature.name for feature in head.features):
            raise unreadable(file.path, "each feature must have a name")
        self.actions = list(head.actions)
        self._reader = Reader(head.features, head.actions)
        self._softmax = head.softmax
        self._draw = random.Random(seed).random
        self._all_legal = [True] * len(self.actions)
        # Row 0 is all zeros, and stands for every unseen state.
        self._rows: dict[State, int] = {}
        blocks, rows = [np.zeros((1, len(self.actions)))], count(1)
        self._network = file.network(fields.get("network")) if file.has_network else None
        for names, cells in file.states(fields.get("states", []), ["values"]):
            named = names if isinstance(names, list) else zip(*names.T.tolist(), strict=True)
            self._rows.update(zip(named, rows, strict=False))
            blocks.append(cells[:, 0])
        self._values = np.concatenate(blocks)

    def act(self, observation: Any, *, legal: Iterable[str] | None = None) -> str:
        """Return a best legal action, or where the learned policy is random, a draw from it."""
        values, mask = self._look_up(observation), self._mask(legal)
        return self.actions[policy.choose(values, mask, 0.0, self._softmax, self._draw())]

    def probabilities(
        self, observation: Any, *, legal: Iterable[str] | None = None
    ) -> dict[str, float]:
        """Return the chance that `act` gives each action."""
        chances = policy.probabilities(self._look_up(observation), self._mask(legal), self._softmax)
        return dict(zip(self.actions, chances, strict=True))

    def values(self, observation: Any) -> dict[str, float]:
        """Return how the table rated each action here. A state never seen has all zeros."""
        return dict(zip(self.actions, self._look_up(observation), strict=True))

    def _look_up(self, observation: Any) -> list[float]:
        seen = self._reader.observation(observation)
        state = self._reader.state(seen)  # Which also checks it.
        if self._network:
            return self._network.values_of_one(np.array(seen)).tolist()  # type: ignore[no-any-return]
        return self._values[self._rows.get(state, 0)].tolist()  # type: ignore[no-any-return]

    def _mask(self, legal: Iterable[str] | None) -> list[bool]:
        return self._reader.legal(legal) or self._all_legal
