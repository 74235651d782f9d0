"""Runs every compiled function once, so that no client's first step waits for the compiler."""

from qport_api.v1 import learner_pb2 as pb
from qport_server import specs
from qport_server.capacity import Capacity
from qport_server.learners import LEARNERS
from qport_server.playing import Playing
from qport_server.table import Table
from qport_server.teaching import update


def warm_up() -> None:
    for algorithm in LEARNERS:
        request = pb.OpenTableRequest(
            features=[pb.Feature(name="cell", count=2)],
            actions=["left", "right"],
            settings=pb.Settings(algorithm=algorithm),  # type: ignore[arg-type]
        )
        table = Table.new(specs.new_spec(request), Capacity())
        playing = Playing(table, pb.PlayRequest())
        playing.step(pb.PlayRequest(features=[0], legal=[True, True]))
        playing.step(pb.PlayRequest(features=[1], rewards=[1], terminated=[True]))
        step = pb.Transition(observation=pb.Observation(features=[0]), terminated=True)
        update(table, pb.UpdateRequest(transition=step, game_id=1))
        table.cells.take_change()
