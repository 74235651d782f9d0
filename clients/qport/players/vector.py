"""Plays thousands of games a message. While the server answers one group, another can step."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qport.players.waiting import opening
from qport.rpc.session import Session
from qport.rpc.stream import Stream
from qport_api.columns import Bools, Floats, Ints, pack
from qport_api.v1 import learner_pb2 as pb


class Entries(NamedTuple):
    """One step of several games, as PlayRequest describes it."""

    # games x features, or an array of keys.
    observations: Floats | NDArray[np.str_]
    rewards: Floats
    terminated: Bools
    truncated: Bools
    abandoned: Bools | None
    legal: Bools | None
    # Only where some episode ends.
    figures: Mapping[str, Floats]

    def only(self, games: Ints) -> "Entries":
        columns = (None if column is None else column[games] for column in self[:-1])
        figures = {name: values[games] for name, values in self.figures.items()}
        return Entries(*columns, figures)  # type: ignore[arg-type, call-arg]


class Group:
    """Games that step together, as they stood at their last reply."""

    def __init__(self, first_id: int, size: int) -> None:
        self.first_id, self.whole = first_id, True
        self.ids = np.arange(first_id, first_id + size, dtype=np.uint64)
        self.running = np.zeros(size, bool)
        self.actions = np.zeros(size, np.int64)
        self.scores = np.zeros(size)
        self.steps = np.zeros(size, np.int64)
        self.observations: Floats | NDArray[np.str_] = np.zeros(size)
        self.legal: Bools | None = None

    def keep(self, games: Ints) -> None:
        """Go on with only these games."""
        self.whole = False
        for name in ("ids", "running", "actions", "scores", "steps", "observations"):
            setattr(self, name, getattr(self, name)[games])
        if self.legal is not None:
            self.legal = self.legal[games]


class VectorPlayer:
    def __init__(self, session: Session, sizes: Sequence[int], recorder: Any) -> None:
        self.unseen = 0
        self.groups = [Group(sum(sizes[:place]), size) for place, size in enumerate(sizes)]
        self._session = session
        self._stream = Stream(session, pb.PlayResponse, self._opening)
        self._recorder = recorder
        self._sent: deque[tuple[Group, Entries]] = deque()

    def send(self, group: Group, entries: Entries) -> None:
        """Send a step of every game in the group, which must have no other unanswered."""
        keyed = entries.observations.dtype.kind != "f"
        request = pack(
            pb.PlayRequest,
            features=None if keyed else entries.observations,
            rewards=entries.rewards,
            terminated=entries.terminated,
            truncated=entries.truncated if entries.truncated.any() else None,
            abandoned=entries.abandoned,
            legal=entries.legal,
            game_ids=None if group.whole else group.ids,
            figures=[
                pb.Figure(name=name).SerializeToString() + pack(pb.Figure, values=values)
                for name, values in entries.figures.items()
            ],
        )
        keys = entries.observations.tolist() if keyed else None
        rest = pb.PlayRequest(keys=keys, first_game_id=group.first_id)
        self._stream.send(request + rest.SerializeToString())
        self._sent.append((group, entries))

    def receive(self) -> tuple[Entries, Ints]:
        """Wait for the oldest step's actions, and bring its group up to date.

        Return the step, and the games whose episodes it finished. Until the next step, the group
        holds their scores and steps.
        """
        reply = self._stream.receive()
        group, entries = self._sent.popleft()
        self.unseen += reply.unseen
        if self._recorder:
            self._recorder.add(group, entries)
        group.actions = np.asarray(reply.actions, np.int64)
        group.observations, group.legal = entries.observations, entries.legal
        group.scores += entries.rewards
        group.steps += 1
        starting = np.flatnonzero(~group.running)
        group.scores[starting] = group.steps[starting] = 0
        ended = entries.terminated | entries.truncated
        if entries.abandoned is None:
            group.running = ~ended
        else:
            group.running = ~(ended | entries.abandoned)
            ended &= ~entries.abandoned
        return entries, np.flatnonzero(ended)

    def close(self) -> None:
        self._stream.close()
        if self._recorder:
            self._recorder.close()

    def _opening(self) -> bytes:
        request = opening(self._session).SerializeToString()
        masked = any(group.legal is not None for group in self.groups)
        for group in self.groups:
            if len(games := np.flatnonzero(group.running)):
                observations = group.observations[games]
                if observations.dtype.kind == "f":
                    observations = pack(pb.Observations, features=observations)
                else:
                    observations = pb.Observations(keys=observations.tolist()).SerializeToString()
                legal = None if group.legal is None else group.legal[games]
                if masked and legal is None:
                    legal = np.ones((len(games), len(self._session.config.actions)), bool)
                running = pack(
                    pb.RunningGames,
                    game_ids=group.ids[games],
                    observations=observations + pack(pb.Observations, legal=legal),
                    actions=group.actions[games],
                    scores=group.scores[games],
                    steps=group.steps[games],
                )
                request += pack(pb.PlayRequest, resume=running)
        return request
