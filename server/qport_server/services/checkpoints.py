"""CheckpointService: a table's earlier states, and the steps that it keeps."""

import asyncio
from collections.abc import AsyncIterator

from qport_api.columns import Bools, pack
from qport_api.endings import ABANDONED, TERMINATED, TRUNCATED
from qport_api.v1 import checkpoints_pb2 as pb
from qport_api.v1 import learner_pb2
from qport_server.hosting import retention
from qport_server.hosting.catalog import Catalog
from qport_server.hosting.step_reader import StepReader
from qport_server.learners.keys import decode_keys
from qport_server.learners.transitions import Observations, Transitions
from qport_server.services.calls import Call
from qport_server.table.table import Table


class CheckpointService:
    """A change is carried through even if its client leaves."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    async def save_checkpoint(
        self, request: pb.SaveCheckpointRequest, _: Call
    ) -> pb.SaveCheckpointResponse:
        checkpoints = self._catalog[request.table].checkpoints
        saved = await asyncio.shield(checkpoints.start(checkpoints.save(request.name)))
        return pb.SaveCheckpointResponse(checkpoint=saved)

    async def list_checkpoints(
        self, request: pb.ListCheckpointsRequest, _: Call
    ) -> pb.ListCheckpointsResponse:
        listed = await self._catalog[request.table].checkpoints.listed()
        game = retention.latest_game(listed)
        best, undo = retention.best(listed, game), retention.undo(listed)
        if request.checkpoint:
            listed = [retention.find(listed, request.checkpoint, request.table)]
        return pb.ListCheckpointsResponse(
            checkpoints=listed,
            best=best.number if best else 0,
            undo=undo.number if undo else 0,
            game=game,
        )

    async def delete_checkpoint(
        self, request: pb.DeleteCheckpointRequest, _: Call
    ) -> pb.DeleteCheckpointResponse:
        checkpoints = self._catalog[request.table].checkpoints
        await asyncio.shield(checkpoints.start(checkpoints.delete(request.checkpoint)))
        return pb.DeleteCheckpointResponse()

    async def roll_back(self, request: pb.RollBackRequest, _: Call) -> pb.RollBackResponse:
        checkpoints = self._catalog[request.table].checkpoints
        return await asyncio.shield(checkpoints.start(checkpoints.roll_back(request.checkpoint)))

    async def read_steps(self, request: pb.ReadStepsRequest, _: Call) -> AsyncIterator[bytes]:
        host = self._catalog[request.table]
        reader = await StepReader.of(host)
        if not request.sample:
            async for steps in reader.in_order():
                yield _reply(host.table, steps, reader.total)
        elif sample := await reader.sample(request.sample, request.seed):
            yield _reply(host.table, sample, len(sample.actions))


def _reply(table: Table, steps: Transitions, total: int) -> bytes:
    def flags(ending: int) -> Bools | None:
        flagged: Bools = steps.endings == ending
        return flagged if flagged.any() else None

    columns = pack(
        learner_pb2.LearnRequest,
        observations=_observations(table, steps.observations),
        actions=steps.actions.clip(min=0),
        rewards=steps.rewards,
        next_observations=_observations(table, steps.next_observations),
        terminated=flags(TERMINATED),
        truncated=flags(TRUNCATED),
        abandoned=flags(ABANDONED),
        game_ids=steps.games,
    )
    counted = pb.ReadStepsResponse(total=total).SerializeToString()
    return counted + pack(pb.ReadStepsResponse, steps=columns)


def _observations(table: Table, seen: Observations) -> bytes:
    legal = None if seen.legal.all() else seen.legal
    if table.spec.features:
        return pack(learner_pb2.Observations, features=seen.features, legal=legal)
    keys = learner_pb2.Observations(keys=decode_keys(seen.words))
    return keys.SerializeToString() + pack(learner_pb2.Observations, legal=legal)
