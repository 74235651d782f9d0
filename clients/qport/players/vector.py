"""Plays thousands of games at a time, and makes transitions of their entries."""

from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import accumulate, compress, repeat

import numpy as np

from qport.players.base import BasePlayer
from qport.rpc.session import Session
from qport.schema.steps import Entries, Observations, Transition, Transitions, rows_of
from qport_api.columns import Bools, Ints
from qport_api.endings import ABANDONED, TERMINATED, TRUNCATED


class Group:
    """Games that step together, as they stood at their last entry. Each column has a row a game."""

    COLUMNS = ("ids", "running", "observations", "legal", "actions", "scores", "steps", "holds")

    def __init__(self, first_id: int, size: int) -> None:
        self.first_id, self.whole = first_id, True
        self.ids = np.arange(size, dtype=np.uint64) + np.uint64(first_id)
        self.running = np.zeros(size, bool)
        self.observations: Observations = np.zeros(size)
        self.legal: Bools | None = None
        self.actions = np.zeros(size, np.int64)
        self.scores = np.zeros(size)
        self.steps = np.zeros(size, np.int64)
        # For games that act from a copy of a network: see NetworkReplica.
        self.holds = np.zeros((size, 2), np.int64)
        # The ids of the games that were dropped in mid-episode.
        self.dropped: list[int] = []

    def keep(self, games: Ints) -> None:
        """Go on with only these games."""
        self.whole = False
        self.dropped += np.setdiff1d(self.ids[self.running], self.ids[games]).tolist()
        for name in self.COLUMNS:
            setattr(self, name, rows_of(getattr(self, name), games))

    def transitions(self, entries: Entries) -> Transitions:
        """Join each game's last entry to its next. Only a `running` game's row is a transition."""
        return Transitions(self.ids, self.observations, self.legal, self.actions, entries)

    def advance(self, entries: Entries, actions: Ints) -> Ints:
        """Take in accepted entries and their actions. Return the games that finished an episode."""
        self.observations, self.legal, self.actions = entries.observations, entries.legal, actions
        self.scores += entries.rewards
        self.steps += 1
        starting = (~self.running).nonzero()
        self.scores[starting] = self.steps[starting] = 0
        ended = entries.terminated | entries.truncated
        if entries.abandoned is None:
            self.running = ~ended
        else:
            self.running = ~(ended | entries.abandoned)
            ended &= ~entries.abandoned
        return ended.nonzero()[0]


class VectorPlayer(BasePlayer):
    """Follows groups of games, which take turns. Its subclasses say where the actions come from."""

    def __init__(self, session: Session, sizes: Sequence[int], first_game_id: int) -> None:
        super().__init__(session)
        self.groups = list(map(Group, accumulate(sizes, initial=first_game_id), sizes))
        self._sent: deque[tuple[Group, Entries]] = deque()

    def send(self, group: Group, entries: Entries) -> None:
        """Send a step of every game in the group, which must have no other unanswered."""
        with self.lock:
            self.check_open()
            self._ask(group, entries)
            self._sent.append((group, entries))

    def receive(self) -> tuple[Entries, Ints]:
        """Wait for the oldest step's actions, and bring its group up to date.

        Return the step, and the games whose episodes it finished. Until the next step, the group
        holds their scores and steps.
        """
        with self.lock:
            actions = self._answer()
            group, entries = self._sent.popleft()
            if self.recording:
                self.recording.add(compress(_one_by_one(group.transitions(entries)), group.running))
            return entries, group.advance(entries, actions)

    @abstractmethod
    def _ask(self, group: Group, entries: Entries) -> None: ...

    @abstractmethod
    def _answer(self) -> Ints:
        """Return the actions for the oldest entries that were asked about."""


def _one_by_one(transitions: Transitions) -> Iterator[Transition]:
    outcomes = transitions.outcomes
    endings = np.where(outcomes.terminated, TERMINATED, outcomes.truncated * TRUNCATED)
    if outcomes.abandoned is not None:
        endings[outcomes.abandoned] = ABANDONED
    figures = (
        {name: values[row] for name, values in outcomes.figures.items()} if ending else None
        for row, ending in enumerate(endings)
    )
    columns = [*transitions[:-1], outcomes.rewards, outcomes.observations, outcomes.legal, endings]
    lists = [repeat(None) if column is None else column.tolist() for column in columns]
    return zip(*lists, figures, strict=False)
