"""What every player has. A player takes what a game saw, and gives its next action."""

import threading
from abc import ABC, abstractmethod
from contextlib import ExitStack

from qport.errors import CLOSED, QportError
from qport.formats.recording import Recording
from qport.rpc.session import Session


class BasePlayer(ABC):
    """Any thread may call a player. Its calls take turns, by holding `lock`."""

    def __init__(self, session: Session) -> None:
        self.session = session
        # In an evaluation, how many actions were chosen in a state unlike any learned from.
        self.unseen = 0
        self.recording: Recording | None = None
        # Reentrant, because a game's signal handler may close its agent in the middle of a step.
        self.lock = threading.RLock()
        # Why there can be no more steps, once there cannot.
        self.stopped: str | None = None
        # What closing does, last first.
        self.on_close = ExitStack()

    def check_open(self) -> None:
        if self.stopped:
            raise QportError(self.stopped)

    @abstractmethod
    def flush(self) -> None:
        """Wait until every step so far is stored, or cannot be. Closing reports the latter."""

    def close(self) -> None:
        """Deliver everything, and abandon the unfinished episodes."""
        with self.lock:
            if not self.stopped:
                self.stopped = CLOSED
                with self.on_close:
                    self._finish()

    @abstractmethod
    def _finish(self) -> None:
        """See to the server's side of closing."""
