"""For a game that owns its loop, and asks what to do."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from qport.players.open import open_player
from qport.players.single import Player
from qport.players.teacher import Teacher
from qport.rpc.connection import PATIENCE
from qport.rpc.session import Session, SessionConfig
from qport.schema.observations import read_number
from qport.schema.settings import Features, Settings
from qport.schema.steps import Entry, Figures
from qport_api.endings import ABANDONED, RUNNING, TERMINATED, TRUNCATED

if TYPE_CHECKING:
    from typing import Self, Unpack

Action = TypeVar("Action")
Done = TypeVar("Done")


class BaseAgent(ABC, Generic[Action, Done]):
    """Reads a game's calls as entries, for the agent that waits and for the one that does not."""

    def __init__(self, player: Player) -> None:
        session = player.session
        self._player, self._reader, self._actions = player, session.reader, session.reader.actions
        self.created = session.created
        """Whether the table is new."""
        self.transitions = session.transitions
        """How many transitions the table had learned when it was opened."""
        self.settings = session.settings
        """The table's settings."""

    def act(
        self,
        observation: Any,
        reward: float = 0.0,
        *,
        legal: Iterable[str] | None = None,
        game: Hashable = 0,
    ) -> Action:
        """Return the action to take now. `reward` is what the game's previous action earned.

        The first call for a game starts its episode, and so does the first after an ending.
        """
        mask = None if legal is None else self._reader.legal(legal)
        if type(reward) is not float:
            reward = read_number("The reward", reward)
        return self._act((game, self._reader.observation(observation), reward, RUNNING, mask, None))

    def end(
        self, reward: float = 0.0, *, game: Hashable = 0, figures: Mapping[str, float] | None = None
    ) -> Done:
        """The game ended by its own rules: a win, a loss, a death. `figures` are for charts."""
        reward = read_number("The reward", reward)
        return self._end((game, None, reward, TERMINATED, None, _read_figures(figures)))

    def truncate(
        self,
        observation: Any,
        reward: float = 0.0,
        *,
        legal: Iterable[str] | None = None,
        game: Hashable = 0,
        figures: Mapping[str, float] | None = None,
    ) -> Done:
        """The episode was cut short, by a time limit say, so this last state keeps its value."""
        seen, mask = self._reader.observation(observation), self._reader.legal(legal)
        reward = read_number("The reward", reward)
        return self._end((game, seen, reward, TRUNCATED, mask, _read_figures(figures)))

    def abandon(self, *, game: Hashable = 0) -> Done:
        """The game broke: its episode is neither won nor lost, nor its last action learned."""
        return self._end((game, None, 0.0, ABANDONED, None, None))

    @property
    def unseen(self) -> int:
        """In an evaluation, how many actions were chosen in a state unlike any learned from."""
        return self._player.unseen

    @abstractmethod
    def _act(self, entry: Entry) -> Action: ...

    @abstractmethod
    def _end(self, entry: Entry) -> Done: ...


class Agent(BaseAgent[str, None]):
    """Creates or joins a table on the server, and plays on it. Threads may share it.

    An observation gives the `features` by name or in order. With no features, it is any text that
    names the state. Several games, or enemies, can share an agent: give each its own `game` id.

    Args:
        features: for each name, a count (the feature is a whole number from 0 to count - 1), a
            list of ascending edges that cut a real number into bins, or `float`.
        evaluate: follow the learned policy without exploring, and learn nothing.
        checkpoint: evaluate this checkpoint of the table: a name, a number or "best".
        local: choose from a copy of the policy, with no wait on the network.
        record: a CSV file to write the transitions to.
        server: HOST:PORT. Defaults to QPORT_SERVER, and then to 127.0.0.1:50051.
        patience: how many seconds to wait for a server that is silent, or has gone away.
        settings: `learner`, `discount`, `seed` and the others in `Settings`.
    """

    def __init__(
        self,
        table: str,
        *,
        actions: Sequence[str],
        features: Features | None = None,
        evaluate: bool = False,
        checkpoint: str | int | None = None,
        local: bool = False,
        record: str | PathLike[str] | None = None,
        server: str | None = None,
        patience: float = PATIENCE,
        **settings: Unpack[Settings],
    ) -> None:
        config = SessionConfig(
            table=table,
            features=features or {},
            actions=actions,
            settings=settings,
            game=Path(sys.argv[0]).stem,
            evaluate=evaluate,
            checkpoint="" if checkpoint is None else str(checkpoint),
            local=local,
            record=Path(record) if record else None,
            server=server,
            patience=patience,
        )
        self._session = Session(config)
        try:
            super().__init__(open_player(self._session))
        except BaseException:
            self._session.close()
            raise

    def teach(
        self,
        observation: Any,
        action: str,
        reward: float,
        next_observation: Any = None,
        *,
        next_legal: Iterable[str] | None = None,
    ) -> float:
        """Learn from a step that the agent did not choose, such as a person's move.

        With no `next_observation`, the game ended there. The step belongs to no episode. Returns
        the action's new value.
        """
        self._player.check_open()
        return self._teacher.teach(observation, action, reward, next_observation, next_legal)

    def best(self, observation: Any, *, legal: Iterable[str] | None = None) -> str:
        """Return what the learned policy does here, outside any episode."""
        self._player.check_open()
        return self._session.best(observation, legal).action.name

    def values(self, observation: Any) -> dict[str, float]:
        """Return how the table rates each action here."""
        self._player.check_open()
        return dict(zip(self._actions, self._session.best(observation).values, strict=True))

    def close(self) -> None:
        """Deliver everything, and disconnect. Unfinished episodes count as abandoned."""
        with self._session:
            self._player.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _teacher(self) -> Teacher:
        return Teacher(self._session)

    def _act(self, entry: Entry) -> str:
        return self._actions[self._player.step(entry)]

    def _end(self, entry: Entry) -> None:
        self._player.step(entry)


def _read_figures(figures: Mapping[str, float] | None) -> Figures:
    if not figures:
        return None
    return {str(name): read_number(f'Figure "{name}"', value) for name, value in figures.items()}
