"""Plays games an entry at a time, and makes transitions of their entries."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from qport.errors import QportError
from qport.players.base import BasePlayer
from qport.rpc.session import Session
from qport.schema.observations import Mask, Observation
from qport.schema.steps import Entry
from qport_api.endings import RUNNING


@dataclass(slots=True)
class Episode:
    """A game as it stood at its last entry. It has no observation until it has had one."""

    game_id: int
    observation: Observation | None = None
    legal: Mask = None
    action: int = 0
    # Kept only by a player that may have to resume the episode.
    score: float = 0.0
    steps: int = 0


class Player(BasePlayer):
    """Follows each game's episode. Its subclasses say where the actions come from."""

    def __init__(self, session: Session, first_game_id: int) -> None:
        super().__init__(session)
        self._running: dict[Hashable, Episode] = {}
        # Ended games' ids are used again, so that the server keeps few.
        self._new_ids = count(first_game_id)
        self._free_ids: list[int] = []
        # Where transitions wait, if the server does not make them from the entries itself. Their
        # fields lie end to end, which leaves the garbage collector nothing to walk.
        self._queue: list[Any] | None = None

    @abstractmethod
    def step(self, entry: Entry) -> int:
        """Return an action's index. A refused entry changes nothing.

        Abandoning a game that has no episode does nothing.
        """

    @abstractmethod
    def step_many(self, entries: Sequence[Entry]) -> list[int | QportError]:
        """Take entries in order. Return each one's action, or why it alone was refused."""

    def _new_episode(self) -> Episode:
        return Episode(self._free_ids.pop() if self._free_ids else next(self._new_ids))

    def _advance(self, episode: Episode, entry: Entry, action: int) -> None:
        """Take an accepted entry and its action into the episode."""
        game, observation, reward, ending, legal, figures = entry
        transition = None
        if (last := episode.observation) is None:
            self._running[game] = episode
        else:
            transition = (
                episode.game_id, last, episode.legal, episode.action,
                reward, observation or last, legal, ending, figures,
            )  # fmt: skip
            if self._queue is not None:
                self._queue += transition
        if ending == RUNNING:
            episode.observation, episode.legal, episode.action = observation, legal, action
        else:
            del self._running[game]
            self._free_ids.append(episode.game_id)
        if self.recording and transition:
            self.recording.add([transition])
