"""Picks the player that a session's configuration asks for."""

from collections.abc import Sequence

from qport.players.base import Player
from qport.players.local.player import LocalPlayer
from qport.players.recorded import RecordingPlayer, VectorRecorder
from qport.players.vector import VectorPlayer
from qport.players.waiting import WaitingPlayer
from qport.rpc.session import Session


def open_player(session: Session) -> Player:
    player: Player = LocalPlayer(session) if session.config.local else WaitingPlayer(session)
    return RecordingPlayer(player, session) if session.config.record else player


def open_vector_player(session: Session, sizes: Sequence[int]) -> VectorPlayer:
    """`sizes` are the numbers of games in the groups that take turns."""
    return VectorPlayer(session, sizes, VectorRecorder(session) if session.config.record else None)
