"""Plays games one step at a time: a player takes what a game saw, and gives its next action."""

from qport.errors import QportError
from qport.players.base import Figures
from qport.rpc.session import Session
from qport.rpc.stream import Stream
from qport.schema.observations import Mask, Observation
from qport_api.endings import ABANDONED, RUNNING, TERMINATED, TRUNCATED
from qport_api.v1 import learner_pb2 as pb

_FLAGS = {TRUNCATED: "truncated", TERMINATED: "terminated", ABANDONED: "abandoned"}


def opening(session: Session) -> pb.PlayRequest:
    """Return the fields that the first message of a Play stream carries."""
    config = session.config
    return pb.PlayRequest(
        table=config.table, evaluate=config.evaluate, seed=session.seed, run=session.run
    )


class WaitingPlayer:
    """Asks the server at every step."""

    def __init__(self, session: Session) -> None:
        self.unseen = 0
        self._session = session
        self._stream = Stream(session, pb.PlayResponse, self._opening)
        self._unread: Observation = [0.0] * len(session.config.features) or ""
        # Each unfinished game's last observation, legal actions, action, score and steps.
        self._running: dict[int, tuple[Observation, Mask, int, float, int]] = {}

    def step(
        self,
        game: int,
        observation: Observation | None,
        reward: float,
        ending: int,
        legal: Mask,
        figures: Figures,
    ) -> int:
        if self._stream.unanswered:
            raise QportError("This agent's last step was interrupted. Close it, and open another.")
        observation = self._unread if observation is None else observation
        request = pb.PlayRequest(rewards=(reward,), game_ids=(game,), legal=legal)
        if isinstance(observation, str):
            request.keys.append(observation)
        else:
            request.features.extend(observation)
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
            self._running[game] = observation, legal, action, score, steps
        return action

    def close(self) -> None:
        self._stream.close()

    def _opening(self) -> bytes:
        request = opening(self._session)
        resume = request.resume
        for game, (observation, legal, action, score, steps) in self._running.items():
            resume.observations.legal.extend(legal or [True] * len(self._session.config.actions))
            if isinstance(observation, str):
                resume.observations.keys.append(observation)
            else:
                resume.observations.features.extend(observation)
            resume.MergeFrom(
                pb.RunningGames(game_ids=[game], actions=[action], scores=[score], steps=[steps])
            )
        return request.SerializeToString()
