"""Upgrades the arrays of a table that an older format stored, before a `Table` opens them.

An array comes from disk as bare 32-bit words: `arrays.open` gives it a type. A migration may
change, add or delete (`del arrays.by_name[name]`) any of them, and need not `touch` rows, because
the upgraded table is written whole to a new file.
"""

from collections.abc import Callable

from qport_server.storage.arrays import TrackedArrays

# What takes a table from each format to the next, in order.
MIGRATIONS: dict[int, list[Callable[[TrackedArrays], None]]] = {1: []}


def migrate(arrays: TrackedArrays, stored_format: int) -> None:
    for old_format, migrations in MIGRATIONS.items():
        if old_format >= stored_format:
            for migration in migrations:
                migration(arrays)
                arrays.unwatch()
