"""For a game that owns its loop, and asks what to do."""

import atexit
import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, Self, Unpack

from qport.errors import QportError
from qport.players.base import Figures
from qport.players.open import open_player
from qport.players.teacher import Teacher
from qport.rpc.connection import PATIENCE
from qport.rpc.session import Session, SessionConfig
from qport.schema.observations import Mask, Observation, read_number
from qport.schema.settings import Features, Settings
from qport_api.endings import ABANDONED, RUNNING, TERMINATED, TRUNCATED


class Agent:
    """Creates or joins a table on the server, and plays on it. Use it from one thread at a time.

    An observation gives the `features` by name or in order. With no features, it is any text that
    names the state. Several games, or enemies, can share an agent: give each its own `game` id.

    Args:
        features: for each name, a count (the feature is a whole number from 0 to count - 1) or a
            list of ascending edges that cut a real number into bins.
        evaluate: follow the learned policy without exploring, and learn nothing.
        local: choose from a copy of the policy, with no wait on the network.
        record: a CSV file to write the transitions to.
        server: HOST:PORT. Defaults to QPORT_SERVER, and then to 127.0.0.1:50051.
        patience: how many seconds to wait for a server that has gone away.
        settings: `learner`, `discount`, `seed` and the others in `Settings`.
    """

    def __init__(
        self,
        table: str,
        *,
        actions: Sequence[str],
        features: Features | None = None,
        evaluate: bool = False,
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
            game=Path(sys.argv[0]).stem[:100],
            evaluate=evaluate,
            local=local,
            record=Path(record) if record else None,
            server=server,
            patience=patience,
        )
        with ExitStack() as opened:
            self._session = opened.enter_context(Session(config))
            self._player = open_player(self._session)
            opened.callback(self._player.close)
            self._opened = opened.pop_all()
        atexit.register(self.close)
        self._reader, self._actions = self._session.reader, list(actions)
        self._numbers: dict[Hashable, int] = {}
        self._next_number = count()
        self._closed = False
        self.created = self._session.created
        """Whether the table is new."""
        self.transitions = self._session.transitions
        """How many transitions the table had learned when it was opened."""
        self.settings = self._session.settings
        """The table's settings."""

    def act(
        self,
        observation: Any,
        reward: float = 0.0,
        *,
        legal: Iterable[str] | None = None,
        game: Hashable = 0,
    ) -> str:
        """Return the action to take now. `reward` is what the game's previous action earned.

        The first call for a game starts its episode, and so does the first after an ending.
        """
        mask = None if legal is None else self._reader.legal(legal)
        state = self._reader.observation(observation)
        return self._actions[self._step(game, state, reward, RUNNING, mask, None)]

    def end(
        self, reward: float = 0.0, *, game: Hashable = 0, figures: Mapping[str, float] | None = None
    ) -> None:
        """The game ended by its own rules: a win, a loss, a death. `figures` are for charts."""
        self._step(game, None, reward, TERMINATED, None, figures)

    def truncate(
        self,
        observation: Any,
        reward: float = 0.0,
        *,
        legal: Iterable[str] | None = None,
        game: Hashable = 0,
        figures: Mapping[str, float] | None = None,
    ) -> None:
        """The episode was cut short, by a time limit say, so this last state keeps its value."""
        state = self._reader.observation(observation)
        self._step(game, state, reward, TRUNCATED, self._reader.legal(legal), figures)

    def abandon(self, *, game: Hashable = 0) -> None:
        """The game broke: its episode is neither won nor lost, nor its last action learned."""
        if game in self._numbers:
            self._step(game, None, 0.0, ABANDONED, None, None)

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
        self._check_open()
        return self._teacher.teach(observation, action, reward, next_observation, next_legal)

    def best(self, observation: Any, *, legal: Iterable[str] | None = None) -> str:
        """Return what the learned policy does here, outside any episode."""
        self._check_open()
        return self._session.best(observation, legal).action.name

    def values(self, observation: Any) -> dict[str, float]:
        """Return how the table rates each action here."""
        self._check_open()
        return dict(zip(self._actions, self._session.best(observation).values, strict=True))

    @property
    def unseen(self) -> int:
        """In an evaluation, how many actions were chosen in a state never learned from."""
        return self._player.unseen

    def close(self) -> None:
        """Deliver everything, and disconnect. Unfinished episodes count as abandoned."""
        self._closed = True
        atexit.unregister(self.close)
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _teacher(self) -> Teacher:
        return Teacher(self._session)

    def _check_open(self) -> None:
        if self._closed:
            raise QportError("This agent is closed. Play inside its `with` block, or open another.")

    def _step(
        self,
        game: Hashable,
        state: Observation | None,
        reward: float,
        ending: int,
        legal: Mask,
        figures: Figures,
    ) -> int:
        self._check_open()
        if type(reward) is not float:
            reward = read_number("The reward", reward)
        if figures:
            figures = {str(name): read_number(f'Figure "{name}"', x) for name, x in figures.items()}
        if (number := self._numbers.get(game)) is None:
            number = next(self._next_number)
        action = self._player.step(number, state, reward, ending, legal, figures)
        if ending == RUNNING:
            self._numbers[game] = number
        else:
            self._numbers.pop(game, None)
        return action
