"""Reads a table's file as it stood, beside its writer."""

from pathlib import Path

from qport_server.storage import database
from qport_server.storage.arrays import TrackedArrays
from qport_server.storage.change_log import ChangeLog
from qport_server.storage.errors import explaining


class Pin:
    """Holds a file as it stood at one commit, while later ones go on. Close it soon."""

    def __init__(self, path: Path) -> None:
        with explaining():
            self._connection = database.connect(path, "mode=ro")
            self._connection.executescript("BEGIN; SELECT id FROM changes LIMIT 1;")

    def read(self) -> TrackedArrays:
        with explaining():
            return ChangeLog().replay(self._connection)

    def close(self) -> None:
        self._connection.close()
