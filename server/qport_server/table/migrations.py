"""Upgrades the arrays of a table that an older format stored, before a `Table` opens them.

An array comes from disk as bare 32-bit words: `arrays.open` gives it a type. A migration may
change, add or delete (`del arrays.by_name[name]`) any of them, and need not `touch` rows, because
the upgraded table is written whole to a new file.
"""

import json
from collections.abc import Callable

import numpy as np

from qport_api.v1.learner_pb2 import ALGORITHM_PLANNER, OpenTableRequest
from qport_server.capacity import Capacity
from qport_server.learners.planner import Planner, format_1
from qport_server.storage.arrays import TrackedArrays


def _split_memory_from_scores(arrays: TrackedArrays) -> None:
    """A game's row was: playing, heard, state, action, score, steps, then the learner's memory."""
    games = arrays.open("games", (-1,), np.float64)
    rows = games.used
    if rows.shape[1] > 6:
        arrays.open("memory", (1,), np.float64).replace(np.hstack([rows[:, :2], rows[:, 6:]]))
        for part, dtype in ("words", np.uint64), ("ends", np.int64):
            index = arrays.open(f"games.{part}", (), dtype)
            arrays.open(f"memory.{part}", (), dtype).replace(index.used)
    games.replace(rows[:, [0, 1, 4, 5]])


def _give_runs_a_surplus(arrays: TrackedArrays) -> None:
    for name in [name for name in arrays.by_name if name.endswith(".about")]:
        about = arrays.open(name, (1,), np.uint32)
        about.write_bytes(json.dumps([*json.loads(about.read_bytes()), 0]).encode())


def _plan_again(arrays: TrackedArrays) -> None:
    spec = OpenTableRequest.FromString(arrays.open("spec", (1,), np.uint32).read_bytes())
    if spec.settings.algorithm == ALGORITHM_PLANNER:
        cells, columns = format_1.take_stored(arrays, len(spec.actions))
        Planner(arrays, spec, Capacity()).load_former(cells, columns)


# What takes a table from each format to the next, in order.
MIGRATIONS: dict[int, list[Callable[[TrackedArrays], None]]] = {
    1: [_split_memory_from_scores, _give_runs_a_surplus, _plan_again]
}


def migrate(arrays: TrackedArrays, stored_format: int) -> None:
    for old_format, migrations in MIGRATIONS.items():
        if old_format >= stored_format:
            for migration in migrations:
                migration(arrays)
                arrays.unwatch()
