"""The players that ask the server at every step."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from qport.errors import QportError
from qport.players.single import Episode, Player
from qport.players.vector import Group, VectorPlayer
from qport.rpc import requests
from qport.rpc.session import Session
from qport.rpc.stream import Stream
from qport.schema.observations import refused
from qport.schema.steps import Entries, Entry, joined, rows_of
from qport_api import limits
from qport_api.columns import Ints
from qport_api.endings import ABANDONED
from qport_api.v1 import learner_pb2 as pb


class WaitingPlayer(Player):
    """Leaves the checks to the server, which refuses a bad entry in its reply and goes on."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, first_game_id=0)
        self._stream = Stream(session, pb.PlayResponse, self._opening)
        self._features, self._actions = len(session.config.features), len(session.config.actions)
        self._most_entries = min(limits.ENTRIES, limits.MESSAGE_BYTES // session.reader.step_bytes)
        self._last_failure: QportError | None = None

    def step(self, entry: Entry) -> int:
        earlier_failure = self._last_failure
        with self.lock:
            self.check_open()
            if self._last_failure and self._last_failure is not earlier_failure:
                raise self._last_failure  # This thread has waited as long as the one that failed.
            if self._is_void(entry):
                return 0
            episode = self._running.get(entry[0]) or self._new_episode()
            reply = self._ask([entry], [episode.game_id])
            if reply.refusals:
                raise refused(reply.refusals[0])
            return self._accept(episode, entry, reply.actions[0])

    def step_many(self, entries: Sequence[Entry]) -> list[int | QportError]:
        answers: list[int | QportError] = [0] * len(entries)
        with self.lock:
            self.check_open()
            for places in filter(None, self._batches(entries)):
                batch = [entries[place] for place in places]
                episodes = [self._running.get(game) or self._new_episode() for game, *_ in batch]
                reply = self._ask(batch, [episode.game_id for episode in episodes])
                refusals = {refusal.entry: refusal for refusal in reply.refusals}
                for row, action in enumerate(reply.actions):
                    if row in refusals:
                        answers[places[row]] = refused(refusals[row])
                    else:
                        answers[places[row]] = self._accept(episodes[row], batch[row], action)
        return answers

    def flush(self) -> None:
        """A step that has returned is stored."""

    def _finish(self) -> None:
        self._stream.close()

    def _is_void(self, entry: Entry) -> bool:
        game, _, _, ending, _, _ = entry
        return ending == ABANDONED and game not in self._running

    def _batches(self, entries: Sequence[Entry]) -> Iterator[list[int]]:
        """Yield the places of the entries for each request, which may hold a game only once."""
        endings = ((figures or () if ending else None) for _, _, _, ending, _, figures in entries)
        for run in requests.same_figures(endings):
            places: dict[Hashable, int] = {}
            for place, entry in enumerate(entries[run], run.start):
                if entry[0] in places or len(places) == self._most_entries:
                    yield list(places.values())
                    places = {}
                if not self._is_void(entry):
                    places[entry[0]] = place
            yield list(places.values())

    def _ask(self, entries: list[Entry], game_ids: list[int]) -> pb.PlayResponse:
        if self._stream.unanswered:
            raise QportError("This agent's last step was interrupted. Close it, and open another.")
        request = requests.play_request_of(entries, game_ids, self._features, self._actions)
        self._stream.send(request)
        try:
            reply = self._stream.receive()
        except QportError as failure:
            self._last_failure = failure
            raise
        self.unseen += reply.unseen
        return reply

    def _accept(self, episode: Episode, entry: Entry, action: int) -> int:
        if episode.observation is not None:
            episode.score += entry[2]
            episode.steps += 1
        self._advance(episode, entry, action)
        return action

    def _opening(self) -> bytes:
        request = self.session.opening(pb.PlayRequest, seed=self.session.seed, refuse_in_reply=True)
        if episodes := list(self._running.values()):
            request += requests.resume(
                requests.observation_column([episode.observation or "" for episode in episodes]),
                requests.legal_column([episode.legal for episode in episodes], self._actions),
                game_ids=[episode.game_id for episode in episodes],
                actions=[episode.action for episode in episodes],
                scores=[episode.score for episode in episodes],
                steps=[episode.steps for episode in episodes],
            )
        return request


class WaitingVectorPlayer(VectorPlayer):
    """While the server answers one group, another can step."""

    def __init__(self, session: Session, sizes: Sequence[int]) -> None:
        super().__init__(session, sizes, first_game_id=0)
        self._stream = Stream(session, pb.PlayResponse, self._opening)

    def flush(self) -> None:
        """A step that has been received is stored."""

    def _finish(self) -> None:
        self._stream.close()

    def _ask(self, group: Group, entries: Entries) -> None:
        game_ids = None if group.whole else group.ids
        self._stream.send(requests.play_request(entries, game_ids, group.first_id))

    def _answer(self) -> Ints:
        reply = self._stream.receive()
        self.unseen += reply.unseen
        return np.asarray(reply.actions, np.int64)

    def _opening(self) -> bytes:
        request = self.session.opening(pb.PlayRequest, seed=self.session.seed)
        if groups := [group for group in self.groups if group.running.any()]:
            sizes = [len(group.ids) for group in groups]
            games = np.flatnonzero(np.concatenate([group.running for group in groups]))
            columns = {
                name: rows_of(
                    joined([getattr(group, name) for group in groups], sizes, True), games
                )
                for name in Group.COLUMNS
            }
            del columns["running"], columns["holds"]
            request += requests.resume(game_ids=columns.pop("ids"), **columns)
        return request
