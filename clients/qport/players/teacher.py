"""Sends single transitions whose actions the game chose itself, each exactly once."""

import threading

from qport.errors import QportError
from qport.rpc.session import Session
from qport.rpc.stream import Stream
from qport.schema.observations import read_number
from qport_api.v1 import learner_pb2 as pb


class Teacher:
    def __init__(self, session: Session) -> None:
        if session.config.evaluate:
            raise QportError("An evaluation learns nothing. To teach, leave out evaluate=True.")
        self._session = session
        self._stream = Stream(session, pb.UpdateResponse)
        self._lock = threading.Lock()

    def teach(
        self, observation: object, action: str, reward: float, after: object, next_legal: object
    ) -> float:
        """Return the action's value after learning. `after` is None if the game ended there."""
        session, actions = self._session, self._session.reader.actions
        if action not in actions:
            raise QportError(
                f"{action!r} is not one of the table's actions ({', '.join(actions)}). "
                "Give one of those names."
            )
        transition = pb.Transition(
            observation=session.observation(observation),
            action=actions.index(action),
            reward=read_number("The reward", reward),
            next_observation=None if after is None else session.observation(after, next_legal),
            terminated=after is None,
        )
        request = pb.UpdateRequest(table=session.config.table, transition=transition)
        with self._lock:
            if self._stream.unanswered:  # Ctrl-C cut the last call short.
                self._stream.drop_unanswered()
            self._stream.send(request.SerializeToString())
            return self._stream.receive().value
