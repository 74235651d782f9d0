"""Plays games one step at a time: a player takes what a game saw, and gives its next action."""

from collections.abc import Mapping
from typing import Protocol

from qport.errors import QportError
from qport.rpc.session import Session
from qport.rpc.stream import Stream
from qport.schema.observations import Mask, State
from qport_api.endings import ABANDONED, RUNNING, TERMINATED, TRUNCATED
from qport_api.v1 import learner_pb2 as pb

Figures = Mapping[str, float] | None
_FLAGS = {TRUNCATED: "truncated", TERMINATED: "terminated", ABANDONED: "abandoned"}


class Player(Protocol):
    # In an evaluation, how many actions were chosen in a state never learned from.
    unseen: int

    def step(
        self,
        game: int,
        state: State | None,
        reward: float,
        ending: int,
        legal: Mask,
        figures: Figures,
    ) -> int:
        """Take one entry, as PlayRequest describes them, and return an action's index.

        `state` may be None if the episode is terminated or abandoned.
        """

    def close(self) -> None:
        """Deliver everything, and abandon the unfinished episodes."""


def open_player(session: Session) -> Player:
    # Both modules build on this one, and most games need neither.
    player: Player
    if session.plan.local:
        from qport.players.local import LocalPlayer

        player = LocalPlayer(session)
    else:
        player = WaitingPlayer(session)
    if session.plan.record:
        from qport.players.recorded import RecordingPlayer

        player = RecordingPlayer(player, session)
    return player


def opening(session: Session) -> pb.PlayRequest:
    """Return the fields that the first message of a Play stream carries."""
    plan = session.plan
    return pb.PlayRequest(
        table=plan.table, evaluate=plan.evaluate, seed=session.seed, run=session.run
    )


class WaitingPlayer:
    """Asks the server at every step."""

    def __init__(self, session: Session) -> None:
        self.unseen = 0
        self._session = session
        self._stream = Stream(session, pb.PlayResponse, self._opening)
        self._unread: State = [0.0] * len(session.plan.features) or ""
        # Each unfinished game's last state, legal actions, action, score and steps, for resuming.
        self._running: dict[int, tuple[State, Mask, int, float, int]] = {}

    def step(
        self,
        game: int,
        state: State | None,
        reward: float,
        ending: int,
        legal: Mask,
        figures: Figures,
    ) -> int:
        if self._stream.unanswered:
            raise QportError("This agent's last step was interrupted. Close it, and open another.")
        state = self._unread if state is None else state
        request = pb.PlayRequest(rewards=(reward,), game_ids=(game,), legal=legal)
        if isinstance(state, str):
            request.keys.append(state)
        else:
            request.features.extend(state)
        if ending != RUNNING:
            getattr(request, _FLAGS[ending]).append(True)
            for name, value in (figures or {}).items():
                request.figures.add(name=name, values=(value,))
        self._stream.send(request.SerializeToString())
        reply = self._stream.receive()
        action = reply.actions[0]
        self.unseen += reply.unseen
        last = self._running.pop(game, None)
        if ending == RUNNING:
            score, steps = (last[3] + reward, last[4] + 1) if last else (0.0, 0)
            self._running[game] = state, legal, action, score, steps
        return action

    def close(self) -> None:
        self._stream.close()

    def _opening(self) -> bytes:
        request = opening(self._session)
        resume = request.resume
        for game, (state, legal, action, score, steps) in self._running.items():
            resume.observations.legal.extend(legal or [True] * len(self._session.plan.actions))
            if isinstance(state, str):
                resume.observations.keys.append(state)
            else:
                resume.observations.features.extend(state)
            resume.MergeFrom(
                pb.RunningGames(game_ids=[game], actions=[action], scores=[score], steps=[steps])
            )
        return request.SerializeToString()
