"""The player of a vector of games that does not wait for the server."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qport.players.local.network_replica import NetworkReplica
from qport.players.local.uploader import Uploader, random_game_id
from qport.players.local.vector_replica import VectorReplica, bins_of
from qport.players.vector import Group, VectorPlayer
from qport.rpc import requests
from qport.rpc.session import Session
from qport.schema.observations import refused
from qport.schema.steps import Entries, Transitions, joined
from qport_api import checks
from qport_api.columns import Bools, Floats, Ints
from qport_api.features import NO_BIN


class LocalVectorPlayer(VectorPlayer):
    """Refuses bad entries itself: the server would refuse them later, with their whole batch."""

    def __init__(self, session: Session, sizes: Sequence[int]) -> None:
        super().__init__(session, sizes, random_game_id())
        self._reader, self._games = session.reader, sum(sizes)
        self._rng = np.random.default_rng(session.seed)
        self._replica: NetworkReplica | VectorReplica = (
            NetworkReplica()
            if session.has_network
            else VectorReplica(self._reader.space, len(self._reader.actions))
        )
        self._uploader = Uploader(session, self._replica, _serialize, width=max(sizes))
        self._answers: deque[Ints] = deque()

    def flush(self) -> None:
        self._uploader.flush()

    def _finish(self) -> None:
        try:
            while self._sent:
                self.receive()
            for group in self.groups:
                if unfinished := group.dropped + group.ids[group.running].tolist():
                    self._uploader.queue.append(self._abandoning(unfinished))
        finally:
            self._uploader.close()

    def _ask(self, group: Group, entries: Entries) -> None:
        uploader = self._uploader
        if len(uploader.queue) >= uploader.room:
            uploader.make_room(self._games)
        # The games whose observations count: nothing follows the others.
        going_on = ~entries.terminated
        if entries.abandoned is not None:
            going_on &= ~entries.abandoned
        states = self._states(entries, going_on)
        # An entry that starts a game is no transition. It goes as the abandoning of no game, which
        # the server passes over in less time than it takes to leave it out.
        void = ~group.running if entries.abandoned is None else ~group.running | entries.abandoned
        self._check(entries, going_on, void)
        replica, legal = self._replica, entries.legal
        if isinstance(replica, NetworkReplica):
            seen: Any = np.where(going_on[:, None], entries.observations, 0.0)
            group.holds[~group.running] = 0
            self._answers.append(replica.choose_many(seen, legal, group.holds, self._rng))
        else:
            seen = replica.rows_of(states)
            self._answers.append(replica.choose(seen, legal, self._rng, going_on))
        if self.session.config.evaluate:
            acting = going_on & ~entries.truncated
            self.unseen += int(np.count_nonzero(replica.unseen(seen) & acting))
        if np.count_nonzero(group.running):
            transitions = group.transitions(entries._replace(abandoned=void))
            uploader.queue.append(transitions._replace(game_ids=group.ids * group.running))

    def _answer(self) -> Ints:
        return self._answers.popleft()

    def _states(self, entries: Entries, going_on: Bools) -> Any:
        """Return each game's bins or key. The reader says what is wrong with one that has none."""
        reader, observations = self._reader, entries.observations
        if not reader.space.names:
            for key in set(observations[going_on].tolist()):
                reader.state(reader.observation(key))
            return observations
        if observations.shape[1] != len(reader.space.names):
            reader.observation(observations[0])
        bins = bins_of(observations, reader.space)
        if bins.min() == NO_BIN:
            faulty = np.flatnonzero((bins == NO_BIN).any(axis=1) & going_on)
            if len(faulty):
                reader.state(observations[faulty[0]].tolist())
            np.maximum(bins, 0, out=bins)
        return bins

    def _check(self, entries: Entries, going_on: Bools, void: Bools) -> None:
        if entries.legal is not None and (going_on & ~entries.legal.any(axis=1)).any():
            raise refused(checks.no_legal_action())
        # Leaving out the void entries is slow, and seldom matters.
        suspect = not checks.in_range(_largest(entries.rewards))
        if suspect and not checks.in_range(reward := _largest(entries.rewards[~void])):
            raise refused(checks.bad_reward(reward))
        if entries.figures:
            finished = (entries.terminated | entries.truncated) & ~void
            figures = entries.figures.items()
            self._reader.check_figures({name: _largest(of[finished]) for name, of in figures})

    def _abandoning(self, game_ids: list[int]) -> Transitions:
        games, features = len(game_ids), len(self._reader.space.names)
        unread = np.zeros((games, features)) if features else np.full(games, "", object)
        no = np.zeros(games, bool)
        outcomes = Entries(unread, np.zeros(games), no, no, abandoned=~no, legal=None, figures={})
        actions = np.zeros(games, np.int64)
        return Transitions(np.array(game_ids, np.uint64), unread, None, actions, outcomes)


def _largest(values: Floats) -> float:
    """Return the value that is furthest from 0, or NaN if there is one."""
    return float(values[np.abs(values).argmax()]) if len(values) else 0.0


def _serialize(steps: list[Transitions]) -> Iterator[bytes]:
    outcomes = [step.outcomes for step in steps]
    endings = (
        entries.figures if (entries.terminated | entries.truncated).any() else None
        for entries in outcomes
    )
    figured = any(entries.figures for entries in outcomes)
    for run in requests.same_figures(endings) if figured else [slice(None)]:
        yield requests.learn_request(_end_to_end(steps[run]))


def _end_to_end(steps: list[Transitions]) -> Transitions:
    sizes = [len(step.actions) for step in steps]
    outcomes = [step.outcomes for step in steps]

    def column(parts: Sequence[Any], name: str) -> Any:
        # No mask allows every action, and no flag is a false one.
        return joined([getattr(part, name) for part in parts], sizes, fill=name == "legal")

    figures = {
        name: joined([entries.figures.get(name) for entries in outcomes], sizes, 0.0)
        for name in dict.fromkeys(name for entries in outcomes for name in entries.figures)
    }
    after = Entries._make([*(column(outcomes, name) for name in Entries._fields[:-1]), figures])
    return Transitions._make([*(column(steps, name) for name in Transitions._fields[:-1]), after])
