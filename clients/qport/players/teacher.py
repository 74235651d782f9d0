"""Sends single transitions whose actions the game chose itself, each exactly once."""

from qport.errors import QportError
from qport.rpc.session import Session
from qport.schema.observations import read_number
from qport_api.v1 import learner_pb2 as pb


class Teacher:
    def __init__(self, session: Session) -> None:
        if session.config.evaluate:
            raise QportError("An evaluation learns nothing. To teach, leave out evaluate=True.")
        self._session = session
        self._stamp = pb.Stamp(client_id=session.register())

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
        sendings = 0

        def send(request: pb.UpdateRequest) -> pb.UpdateResponse:
            nonlocal sendings
            sendings += 1
            reply: pb.UpdateResponse = session.connection.learner.Update(request)
            return reply

        while True:
            self._stamp.sequence += 1
            request = pb.UpdateRequest(
                table=session.config.table, transition=transition, stamp=self._stamp
            )
            try:
                return session.connection.call(send, request).value
            except QportError as error:
                # A forgotten client may start afresh only if its request cannot have been learned.
                if error.code != "FAILED_PRECONDITION" or sendings > 1:
                    raise
                self._stamp.client_id = session.register()
