"""A player takes what a game saw, and gives its next action."""

from collections.abc import Mapping
from typing import Protocol

from qport.schema.observations import Mask, Observation

Figures = Mapping[str, float] | None


class Player(Protocol):
    # In an evaluation, how many actions were chosen in a observation never learned from.
    unseen: int

    def step(
        self,
        game: int,
        observation: Observation | None,
        reward: float,
        ending: int,
        legal: Mask,
        figures: Figures,
    ) -> int:
        """Take one entry, as PlayRequest describes them, and return an action's index.

        `observation` may be None if the episode is terminated or abandoned.
        """

    def close(self) -> None:
        """Deliver everything, and abandon the unfinished episodes."""
