"""The players that ask the server at every step."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from qport.errors import QportError
from qport.players.single import Player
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
        [answer] = self._exchange([entry])
        if isinstance(answer, QportError):
            raise answer
        return answer

    def step_many(self, entries: Sequence[Entry]) -> list[int | QportError]:
        return [answer for batch in self._batches(entries) for answer in self._exchange(batch)]

    def flush(self) -> None:
        """A step that has returned is stored."""

    def _finish(self) -> None:
        self._stream.close()

    def _batches(self, entries: Sequence[Entry]) -> Iterator[list[Entry]]:
        """A request holds a game once."""
        endings = ((figures or () if ending else None) for _, _, _, ending, _, figures in entries)
        for run in requests.same_figures(endings):
            batch: dict[Hashable, Entry] = {}
            for entry in entries[run]:
                if entry[0] in batch or len(batch) == self._most_entries:
                    yield list(batch.values())
                    batch = {}
                batch[entry[0]] = entry
            yield list(batch.values())

    def _exchange(self, entries: list[Entry]) -> list[int | QportError]:
        earlier_failure = self._last_failure
        with self.lock:
            self.check_open()
            if self._last_failure and self._last_failure is not earlier_failure:
                raise self._last_failure  # This thread has waited as long as the one that failed.
            answers: list[int | QportError] = [0] * len(entries)
            # A game with no episode has nothing to abandon.
            places = [
                place
                for place, (game, _, _, ending, _, _) in enumerate(entries)
                if ending != ABANDONED or game in self._running
            ]
            if not places:
                return answers
            sent = [entries[place] for place in places]
            episodes = [self._running.get(game) or self._new_episode() for game, *_ in sent]
            reply = self._ask(sent, [episode.game_id for episode in episodes])
            refusals = {refusal.entry: refusal for refusal in reply.refusals}
            for number, action in enumerate(reply.actions):
                if number in refusals:
                    answers[places[number]] = refused(refusals[number])
                else:
                    answers[places[number]] = action
                    self._advance(episodes[number], sent[number], action)
            self.unseen += reply.unseen
            return answers

    def _ask(self, entries: list[Entry], game_ids: list[int]) -> pb.PlayResponse:
        if self._stream.unanswered:
            raise QportError("This agent's last step was interrupted. Close it, and open another.")
        try:
            self._stream.send(
                requests.play_request_of(entries, game_ids, self._features, self._actions)
            )
            return self._stream.receive()
        except QportError as failure:
            self._last_failure = failure
            raise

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
            del columns["running"]
            request += requests.resume(game_ids=columns.pop("ids"), **columns)
        return request
