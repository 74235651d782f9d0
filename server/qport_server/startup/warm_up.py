"""Runs every compiled function once, so that no client's first step waits for the compiler."""

import signal
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from qport_api.jit import cache_folder
from qport_api.v1 import learner_pb2 as pb
from qport_server.capacity import Capacity
from qport_server.learners import LEARNERS
from qport_server.steps.learn import update
from qport_server.steps.play import PlayStream
from qport_server.table import specs
from qport_server.table.table import Table


def warm_up() -> None:
    if folder := cache_folder(Path(__file__).parents[1]):
        with FileLock(folder / "compiled.lock"):
            if not (folder / "compiled").exists() and _compile_in_child():
                (folder / "compiled").touch()
    _play_a_little()


def _compile_in_child() -> bool:
    """The compiler keeps 100 MB once it has run, which the server would never get back."""
    print("Compiling the learners. Only the first start has to.", flush=True)
    child = subprocess.run([sys.executable, "-m", __name__], capture_output=True)
    if child.returncode == -signal.SIGINT:
        raise KeyboardInterrupt
    return child.returncode == 0


def _play_a_little() -> None:
    for algorithm in LEARNERS:
        request = pb.OpenTableRequest(
            features=[pb.Feature(name="cell", count=2)],
            actions=["left", "right"],
            settings=pb.Settings(algorithm=algorithm),  # type: ignore[arg-type]
        )
        table = Table.new(specs.new_spec(request), Capacity())
        playing = PlayStream(table, pb.PlayRequest())
        playing.step(pb.PlayRequest(features=[0], legal=[True, True]))
        playing.step(pb.PlayRequest(features=[1], rewards=[1], terminated=[True]))
        PlayStream(table, pb.PlayRequest(evaluate=True)).step(pb.PlayRequest(features=[0]))
        step = pb.Transition(observation=pb.Observation(features=[0]), terminated=True)
        update(table, pb.UpdateRequest(transition=step, game_id=1))
        table.catch_up()
        for _, array in table.arrays.changed():
            array.take_change()


if __name__ == "__main__":
    _play_a_little()
