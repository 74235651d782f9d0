"""Tables on real files in this process, for tests that have to stop or break them at one spot."""

import asyncio
import shutil
from contextlib import suppress

from qport_api.v1 import learner_pb2 as pb
from qport_server.capacity import Capacity
from qport_server.hosting.catalog import Catalog
from qport_server.hosting.step_reader import StepReader
from qport_server.steps.learn import teach, update
from qport_server.steps.select import select_action
from qport_server.storage.folder import DataFolder
from qport_server.table import specs
from qport_server.table.history import RunLabel
from qport_server.table.table import Table
from support.harness import observation, open_request

# With these, a step from a state to itself adds exactly its reward.
COUNTING = {"actions": ["go"], "learning_rate": 1, "discount": 1}
TRAINING, EVALUATION = RunLabel(0, "", False), RunLabel(0, "", True)


def catalog_of(folder, **limits):
    folder.mkdir(exist_ok=True)
    return Catalog(DataFolder(folder), Capacity(**limits), lambda _: asyncio.sleep(0))


async def add_table(catalog, name="t", **settings):
    request = open_request(name, {"cell": 9}, **(settings or COUNTING))
    await catalog.add(Table.new(specs.new_spec(request), catalog.capacity))
    return catalog[name]


def add_one(table):
    here = observation(0)
    step = pb.Transition(observation=here, reward=1, next_observation=here)
    return update(table, pb.UpdateRequest(transition=step)).value


async def count_up(host, steps):
    for _ in range(steps):
        await host.write(add_one, 1, TRAINING)


def count(table):
    request = pb.SelectActionRequest(observation=observation(0), greedy=True)
    return select_action(table, request).values[0]


def as_if_killed(folder, name="killed"):
    """Return a copy of the folder as `kill -9` would leave it now."""

    def copy(source, target):
        with suppress(FileNotFoundError):  # A checkpoint's draft, which is being written.
            shutil.copy2(source, target)

    return shutil.copytree(folder, folder.with_name(name), copy_function=copy)


def numbered(rewards):
    """Steps of one game, which their rewards tell apart."""
    cells = pb.Observations(features=[0] * len(rewards))
    columns = {"actions": [0] * len(rewards), "game_ids": [1] * len(rewards)}
    return pb.LearnRequest(observations=cells, next_observations=cells, rewards=rewards, **columns)


async def add_many(host, rewards):
    await host.write(
        lambda table: teach(table, numbered(rewards), TRAINING), len(rewards), TRAINING
    )


async def kept(host, column="rewards"):
    reader = await StepReader.of(host)
    found = [value async for steps in reader.in_order() for value in getattr(steps, column)]
    assert len(found) == reader.total == len(host.table.kept_steps)
    return found
