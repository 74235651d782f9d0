"""The player of a game that does not wait for the server."""

import random
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from qport.errors import QportError
from qport.players.local.network_replica import NetworkReplica
from qport.players.local.pending import WELL_TRIED, PendingVisits
from qport.players.local.replica import Replica
from qport.players.local.uploader import Follower, Uploader, random_game_id
from qport.players.single import Player
from qport.rpc.requests import learn_requests_of
from qport.rpc.session import Session
from qport.schema.observations import Mask, Observation, State, refused
from qport.schema.steps import TRANSITION_FIELDS, Entry
from qport_api.checks import bad_reward, in_range
from qport_api.endings import ABANDONED, RUNNING, TRUNCATED
from qport_api.policy import choose


class LocalPlayer(Player):
    """Refuses a bad entry itself: the server would refuse it later, and its whole batch with it."""

    def __init__(self, session: Session, replica: Follower) -> None:
        super().__init__(session, random_game_id())
        actions = len(session.config.actions)
        self._evaluating = session.config.evaluate
        self._reader = session.reader
        self._all_legal = [True] * actions
        self._draw = random.Random(session.seed).random
        # What each game's exploring remembers of its episode.
        self._memories: dict[Hashable, Any] = {}
        serialize = partial(learn_requests_of, actions=actions)
        self._uploader = Uploader(session, replica, serialize, stride=TRANSITION_FIELDS)
        self._queue = self._uploader.queue

    def step(self, entry: Entry) -> int:
        game, observation, reward, ending, legal, figures = entry
        with self.lock:
            uploader = self._uploader
            if len(uploader.queue) >= uploader.room or self.stopped:
                self.check_open()
                uploader.make_room(len(self._running) + len(self._free_ids))
            episode = self._running.get(game)
            if episode and not in_range(reward):
                raise refused(bad_reward(reward))
            if legal is not None:
                self._reader.check_mask(legal)
            if ending == RUNNING and observation is not None:
                action = self._act(game, observation, legal)
            else:
                if ending == TRUNCATED and observation is not None:
                    self._reader.state(observation)
                if figures:
                    self._reader.check_figures(figures)
                action = 0
                self._memories.pop(game, None)
            self._advance(episode or self._new_episode(), entry, action)
            return action

    def step_many(self, entries: Sequence[Entry]) -> list[int | QportError]:
        answers: list[int | QportError] = []
        for entry in entries:
            try:
                answers.append(self.step(entry))
            except QportError as refusal:
                if self._uploader.failure:
                    raise
                answers.append(refusal)
        return answers

    def flush(self) -> None:
        self._uploader.flush()

    def _finish(self) -> None:
        try:
            for game, episode in list(self._running.items()):
                self._advance(episode, (game, None, 0.0, ABANDONED, None, None), 0)
        finally:
            self._uploader.close()

    @abstractmethod
    def _act(self, game: Hashable, observation: Observation, legal: Mask) -> int:
        """Check the observation, and choose."""


class LocalNetworkPlayer(LocalPlayer):
    def __init__(self, session: Session) -> None:
        self._replica = NetworkReplica()
        super().__init__(session, self._replica)

    def _act(self, game: Hashable, observation: Observation, legal: Mask) -> int:
        self._reader.state(observation)
        features, hold = np.array([observation]), self._memories.setdefault(game, [0, 0])
        if self._evaluating:
            self.unseen += self._replica.unseen(features).item()
        return self._replica.choose(features, legal or self._all_legal, hold, self._draw)


class LocalTablePlayer(LocalPlayer):
    def __init__(self, session: Session) -> None:
        self._replica = Replica(len(session.config.actions))
        super().__init__(session, self._replica)
        self._memories = defaultdict(PendingVisits)
        # A row of counts is its own state, and needs no check once the server knows it.
        features = self._reader.space.features
        counted = features and all(feature.count for feature in features)
        self._state: Callable[[Any], State] = tuple if counted else self._reader.state

    def _act(self, game: Hashable, observation: Observation, legal: Mask) -> int:
        replica, state, draw = self._replica, self._state(observation), self._draw()
        action = replica.greedy.get(state)
        if action is None or draw < replica.epsilon or (legal and not legal[action]):
            if action is None and state not in replica.rows:
                state = self._reader.state(observation)
            return self._choose(game, state, legal, draw)
        return action

    def _choose(self, game: Hashable, state: State, legal: Mask, draw: float) -> int:
        replica, allowed = self._replica, legal or self._all_legal
        # Taken before the row, so that what is found in an old row goes when the row does.
        greedy = replica.greedy
        row = replica.rows.get(state, replica.blank)
        values, visits = replica.values(row), replica.visits(row)
        action = choose(values, allowed, replica.epsilon, replica.softmax, draw)
        if self._evaluating:
            if not any(visits):
                self.unseen += 1
                return action
        elif visits[action] < WELL_TRIED:
            pending = self._memories[game]
            if others := pending.others_first(state, visits, allowed, action):
                self._uploader.hurry()
                action = choose(values, others, replica.epsilon, replica.softmax, self._draw())
            pending.add(state, visits, action)
            return action
        if not replica.softmax and values[action] == max(values) and values.count(max(values)) == 1:
            greedy[state] = action
        return action
