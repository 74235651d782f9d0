"""What a table takes from a checkpoint when it is rolled back, and what it keeps of its own."""

import secrets

from qport_server.storage.arrays import TrackedArrays
from qport_server.table.table import Table

# Requests may be in doubt, and episodes under way.
_KEPT = "clients", "games"
# These describe episodes that have ended or moved on since the checkpoint.
_FORGOTTEN = "memory", "interruptions"


def rolled_back(present: Table, checkpoint: TrackedArrays) -> Table:
    """Return the table that takes the present one's place, which is left as it is."""
    for name in list(checkpoint.by_name):
        if _family(name) in _KEPT + _FORGOTTEN:
            del checkpoint.by_name[name]
    for name, array in present.arrays.by_name.items():
        if _family(name) in _KEPT:
            checkpoint.by_name[name] = array.copy()
    table = Table(checkpoint, present.capacity)
    table.all_legal = present.all_legal  # Streams know it by its identity.
    table.interruptions.streams = present.interruptions.streams
    table.kept_steps.take_blocks_of(present.kept_steps)
    table.generation.rows[0] = 1 + secrets.randbits(63)
    return table


def _family(name: str) -> str:
    return name.partition(".")[0]
