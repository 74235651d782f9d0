"""The player of a game that does not wait for the server."""

import random
import secrets
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

from qport.errors import QportError
from qport.players.base import Figures
from qport.players.local.pending import WELL_TRIED, PendingVisits
from qport.players.local.replica import Replica
from qport.players.local.uploader import Uploader
from qport.rpc.session import Session
from qport.schema.observations import Mask, Observation, State
from qport_api.endings import ABANDONED, RUNNING, TERMINATED
from qport_api.limits import FIGURES, MAGNITUDE, NAME_LENGTH
from qport_api.policy import choose


class LocalPlayer:
    """Refuses a bad step itself: the server would refuse it later, and its whole batch with it."""

    def __init__(self, session: Session) -> None:
        self.unseen = 0
        self._evaluating = session.config.evaluate
        self._reader = session.reader
        # A row of counts is its own name, and needs no check once the server knows it.
        counted = self._reader.space.names and not self._reader.space.edges
        self._name: Callable[[Any], State] = tuple if counted else self._reader.state
        self._all_legal = [True] * len(session.config.actions)
        self._draw = random.Random(session.seed).random
        self._replica = Replica(len(session.config.actions))
        self._tries: defaultdict[int, PendingVisits] = defaultdict(PendingVisits)
        self._uploader = Uploader(session, self._replica)
        # Each unfinished game's id, observation, legal actions and action.
        self._running: dict[int, tuple[int, Observation, Mask, int]] = {}
        # The whole table shares these ids. Ended games' are used again, so that it keeps few.
        self._new_ids = count(1 + secrets.randbits(63))
        self._free_ids: list[int] = []
        self._figure_names: set[str] = set()

    def step(
        self,
        game: int,
        observation: Observation | None,
        reward: float,
        ending: int,
        legal: Mask,
        figures: Figures,
    ) -> int:
        uploader, replica = self._uploader, self._replica
        if len(uploader.queue) >= uploader.room:
            uploader.make_room(len(self._running) + len(self._free_ids))
        last = self._running.get(game)
        if last and not -MAGNITUDE <= reward <= MAGNITUDE:
            raise _out_of_range("The reward", reward)
        if legal is not None:
            self._reader.check_mask(legal)
        if ending != RUNNING or observation is None:
            self._end(game, observation, reward, ending, legal, figures)
            return 0
        name, draw = self._name(observation), self._draw()
        action = replica.settled.get(name)
        if action is None or draw < replica.epsilon or (legal and not legal[action]):
            action = self._choose(game, observation, name, legal, draw)
        if last:
            game_id = last[0]
            uploader.queue += (*last, reward, observation, legal, RUNNING, None)
        else:
            game_id = self._free_ids.pop() if self._free_ids else next(self._new_ids)
        self._running[game] = game_id, observation, legal, action
        return action

    def close(self) -> None:
        for game in list(self._running):
            self._end(game, None, 0.0, ABANDONED, None, None)
        self._uploader.close()

    def _choose(
        self, game: int, observation: Observation, name: State, legal: Mask, draw: float
    ) -> int:
        replica, allowed = self._replica, legal or self._all_legal
        # Taken before the row, so that what is found in an old row goes when the row does.
        settled = replica.settled
        if (row := replica.rows.get(name)) is None:
            name, row = self._reader.state(observation), replica.blank
        values, visits = replica.values(row), replica.visits(row)
        action = choose(values, allowed, replica.epsilon, replica.softmax, draw)
        if self._evaluating:
            if not any(visits):
                self.unseen += 1
                return action
        elif visits[action] < WELL_TRIED:
            tries = self._tries[game]
            if others := tries.others_first(name, visits, allowed, action):
                self._uploader.hurry()
                action = choose(values, others, replica.epsilon, replica.softmax, self._draw())
            tries.add(name, visits, action)
            return action
        if not replica.softmax and values[action] == max(values) and values.count(max(values)) == 1:
            settled[name] = action
        return action

    def _end(
        self,
        game: int,
        observation: Observation | None,
        reward: float,
        ending: int,
        legal: Mask,
        figures: Figures,
    ) -> None:
        if observation is not None and ending < TERMINATED:
            self._reader.state(observation)
        if figures:
            self._check_figures(figures)
        if last := self._running.pop(game, None):
            # Where nothing follows, the next observation only keeps its place in the column.
            self._uploader.queue += (*last, reward, observation or last[1], legal, ending, figures)
            self._free_ids.append(last[0])
            self._tries.pop(game, None)

    def _check_figures(self, figures: Mapping[str, float]) -> None:
        for name, value in figures.items():
            if not 0 < len(name) <= NAME_LENGTH or not name.isprintable():
                raise QportError(
                    f"{name!r} cannot be a figure's name. "
                    f"Use 1 to {NAME_LENGTH} printable characters."
                )
            if not -MAGNITUDE <= value <= MAGNITUDE:
                raise _out_of_range(f'The figure "{name}"', value)
        if len(names := self._figure_names.union(figures)) > FIGURES:
            raise QportError(
                f"This run would have {len(names)} figures, and the limit is {FIGURES}. "
                "Use the same few names in every episode."
            )
        self._figure_names = names


def _out_of_range(what: str, value: float) -> QportError:
    return QportError(
        f"{what} is {value}, but it must be a finite number between -{MAGNITUDE} and {MAGNITUDE}. "
        "Check how the game computes it."
    )
