"""Plays slow environments, each in a thread of its own, so that none waits for another."""

import threading
import time
from collections.abc import Sequence
from queue import SimpleQueue

from qport.rpc.session import Session, SessionConfig
from qport.training.game import Game
from qport.training.loop import play
from qport.training.spaces import AnyEnv
from qport.training.tally import SharedTally


def play_in_threads(
    game: Game, envs: Sequence[AnyEnv], config: SessionConfig, tally: SharedTally
) -> None:
    outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

    def play_one(place: int, env: AnyEnv) -> None:
        try:
            with Session(config.for_worker(place)) as session:
                play([env], session, tally, game.figures, game.max_steps)
        except BaseException as error:
            outcomes.put(error)
        else:
            outcomes.put(None)

    # Daemons, because Ctrl-C cannot reach a thread. The caller closes the environments.
    for place, env in enumerate(envs):
        threading.Thread(target=play_one, args=(place, env), daemon=True).start()
    try:
        for _ in envs:
            while outcomes.empty():  # An untimed wait can miss Ctrl-C.
                time.sleep(0.05)
            if error := outcomes.get():
                raise error
    finally:
        tally.stop()
