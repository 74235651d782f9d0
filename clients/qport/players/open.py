"""Opens the player that a session's configuration asks for."""

from collections.abc import Sequence
from typing import TypeVar

from qport.formats.recording import Recording
from qport.players import exits
from qport.players.base import BasePlayer
from qport.players.local.single import LocalNetworkPlayer, LocalTablePlayer
from qport.players.local.vector import LocalVectorPlayer
from qport.players.single import Player
from qport.players.vector import VectorPlayer
from qport.players.waiting import WaitingPlayer, WaitingVectorPlayer
from qport.rpc.session import Session

AnyPlayer = TypeVar("AnyPlayer", bound=BasePlayer)


def open_player(session: Session) -> Player:
    local = LocalNetworkPlayer if session.has_network else LocalTablePlayer
    kind = local if session.config.local else WaitingPlayer
    return _started(kind(session))


def open_vector_player(session: Session, sizes: Sequence[int]) -> VectorPlayer:
    """`sizes` are the numbers of games in the groups that take turns."""
    kind = LocalVectorPlayer if session.config.local else WaitingVectorPlayer
    return _started(kind(session, sizes))


def _started(player: AnyPlayer) -> AnyPlayer:
    config = player.session.config
    exits.watch(player)
    if config.record:
        try:
            player.recording = Recording(config.record, config.features, config.actions, config.run)
        except BaseException:
            player.close()
            raise
        player.on_close.callback(player.recording.close)
    return player
