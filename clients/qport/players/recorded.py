"""Records what players play."""

import numpy as np

from qport.errors import QportError
from qport.formats.recording import Recording
from qport.players.base import Figures, Player
from qport.players.vector import Entries, Group
from qport.rpc.session import Session
from qport.schema.observations import Mask, Observation
from qport_api.endings import ABANDONED, RUNNING, TERMINATED, TRUNCATED


def _open(session: Session) -> Recording:
    config = session.config
    assert config.record
    return Recording(config.record, config.features, config.actions, config.run)


class RecordingPlayer:
    """Records what another player plays."""

    def __init__(self, player: Player, session: Session) -> None:
        self.unseen = 0
        self._player = player
        self._actions: dict[int, int] = {}
        try:
            self._recording = _open(session)
        except QportError:
            player.close()
            raise

    def step(
        self,
        game: int,
        observation: Observation | None,
        reward: float,
        ending: int,
        legal: Mask,
        figures: Figures,
    ) -> int:
        action = self._player.step(game, observation, reward, ending, legal, figures)
        self.unseen = self._player.unseen
        self._recording.add(
            game, self._actions.pop(game, 0), observation, reward, ending, legal, figures
        )
        self._recording.flush(ended=ending != RUNNING)
        if ending == RUNNING:
            self._actions[game] = action
        return action

    def close(self) -> None:
        try:
            self._recording.close()
        finally:
            self._player.close()


class VectorRecorder:
    def __init__(self, session: Session) -> None:
        self._recording = _open(session)

    def add(self, group: Group, entries: Entries) -> None:
        """Take an answered step, while the group still holds the actions that led to it."""
        endings = np.where(entries.terminated, TERMINATED, entries.truncated * TRUNCATED)
        if entries.abandoned is not None:
            endings[entries.abandoned] = ABANDONED
        masks = [None] * len(endings) if entries.legal is None else entries.legal.tolist()
        columns = group.ids, group.actions, entries.observations, entries.rewards, endings
        rows = zip(*(column.tolist() for column in columns), masks, strict=True)
        for place, (game, action, observation, reward, ending, legal) in enumerate(rows):
            figures = None
            if ending != RUNNING:
                figures = {name: values[place] for name, values in entries.figures.items()}
            self._recording.add(game, action, observation, reward, ending, legal, figures)
        self._recording.flush(ended=bool(endings.any()))

    def close(self) -> None:
        self._recording.close()
