"""The player of a game that does not wait for the server."""

import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from qport.errors import QportError
from qport.players.local.pending import WELL_TRIED, PendingVisits
from qport.players.local.replica import Replica
from qport.players.local.uploader import Uploader, random_game_id
from qport.players.single import Player
from qport.rpc.requests import learn_requests_of
from qport.rpc.session import Session
from qport.schema.observations import Mask, State, refused
from qport.schema.steps import Entry
from qport_api.checks import bad_reward, in_range
from qport_api.endings import ABANDONED, RUNNING, TRUNCATED
from qport_api.policy import choose


class LocalPlayer(Player):
    """Refuses a bad entry itself: the server would refuse it later, and its whole batch with it."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, random_game_id())
        actions = len(session.config.actions)
        self._evaluating = session.config.evaluate
        self._reader = session.reader
        # A row of counts is its own state, and needs no check once the server knows it.
        features = self._reader.space.features
        counted = features and all(feature.count for feature in features)
        self._state: Callable[[Any], State] = tuple if counted else self._reader.state
        self._all_legal = [True] * actions
        self._draw = random.Random(session.seed).random
        self._replica = Replica(actions)
        self._pending: defaultdict[Hashable, PendingVisits] = defaultdict(PendingVisits)
        serialize = partial(learn_requests_of, actions=actions)
        self._uploader = Uploader(session, self._replica, serialize)
        self._queue = self._uploader.queue

    def step(self, entry: Entry) -> int:
        game, observation, reward, ending, legal, figures = entry
        with self.lock:
            uploader, replica = self._uploader, self._replica
            if len(uploader.queue) >= uploader.room or self.stopped:
                self.check_open()
                uploader.make_room(len(self._running) + len(self._free_ids))
            episode = self._running.get(game)
            if episode and not in_range(reward):
                raise refused(bad_reward(reward))
            if legal is not None:
                self._reader.check_mask(legal)
            if ending == RUNNING and observation is not None:
                state, draw = self._state(observation), self._draw()
                action = replica.greedy.get(state)
                if action is None or draw < replica.epsilon or (legal and not legal[action]):
                    if state not in replica.rows:
                        state = self._reader.state(observation)
                    action = self._choose(game, state, legal, draw)
            else:
                if ending == TRUNCATED and observation is not None:
                    self._reader.state(observation)
                if figures:
                    self._reader.check_figures(figures)
                action = 0
                self._pending.pop(game, None)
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
            pending = self._pending[game]
            if others := pending.others_first(state, visits, allowed, action):
                self._uploader.hurry()
                action = choose(values, others, replica.epsilon, replica.softmax, self._draw())
            pending.add(state, visits, action)
            return action
        if not replica.softmax and values[action] == max(values) and values.count(max(values)) == 1:
            greedy[state] = action
        return action
