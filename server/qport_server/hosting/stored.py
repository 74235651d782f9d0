"""A table together with its file. Whatever goes wrong, the table goes back to what is stored."""

import logging
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakSet

from qport_api.refusals import Refusal, past_limit
from qport_api.v1 import learner_pb2 as pb
from qport_server.capacity import Capacity
from qport_server.storage.errors import DamagedFile, StorageError
from qport_server.storage.folder import file_name, table_name
from qport_server.storage.table_file import TableFile
from qport_server.table.migrations import migrate
from qport_server.table.table import Table

Result = TypeVar("Result")
log = logging.getLogger(__name__)


class StoredTable:
    """Runs jobs and commits them, one call at a time, in whichever thread the host picks."""

    def __init__(self, table: Table, file: TableFile) -> None:
        self.table, self.file = table, file
        # How many jobs have run, and how many of the first of them are committed or discarded.
        self.jobs = self._settled_jobs = 0
        self._committed_jobs: tuple[Table | None, int] = None, 0
        # Once set, it is what every job gets.
        self.closed: Refusal | None = None
        self._discarded = False
        self._rolled_back: WeakSet[Table] = WeakSet()
        self._interruption = Refusal(pb.REASON_CANNOT_STORE, "")
        table.capacity.memory.hold(table.arrays, table.arrays.total_bytes())

    @property
    def behind(self) -> bool:
        """Whether the next job has to wait for more than its own work."""
        return self._discarded or self.table.owes_work

    def run(self, job: Callable[[Table], Result]) -> Result:
        self._check_open()
        if self.table.owes_work:
            self._guarded(Table.catch_up)
        return self._guarded(job)

    def commit(self) -> None:
        if self.closed or self._discarded:
            raise self.closed or self._interruption
        try:
            self.file.save(self.table.arrays)
        except Exception as error:
            raise self._discard(error) from error
        self._settled_jobs, self._committed_jobs = self.jobs, (self.table, self.jobs)

    def settle(self) -> Table:
        """Return the table, once its file holds all of it. Work that it owes stays owed."""
        self.notice_replacement()
        self._check_open()
        self.commit()
        return self.table

    def replace(self, table: Table) -> None:
        """Put another table in a settled one's place. Its streams may move over."""
        self.file.replace_all(self.table.arrays, table.arrays)
        self._rolled_back.add(self.table)
        self._adopt(table)

    def holds(self, table: Table, job: int) -> bool:
        """Whether that job on that table is known to be committed."""
        return self._committed_jobs[0] is table and self._committed_jobs[1] >= job

    def check_current(self, table: Table) -> None:
        """Refuse to go on with a table whose uncommitted changes were thrown away."""
        if table is not self.table and table not in self._rolled_back:
            raise self._interruption

    def notice_replacement(self) -> None:
        """Take up a file that somebody has put in the table's place."""
        if not self._discarded and self.file.was_replaced():
            log.warning("%s was replaced, and is read again.", self.file.path)
            self._discarded = True
            self._interruption = self._went_back("its file was replaced")

    def _check_open(self) -> None:
        if self.closed:
            raise self.closed
        if self._discarded:
            self._reload()

    def _guarded(self, job: Callable[[Table], Result]) -> Result:
        table = self.table
        # With nothing uncommitted, any change shows without a look beforehand.
        before = None if self._settled_jobs == self.jobs else _fingerprint(table)
        self.jobs += 1
        try:
            return job(table)
        except Refusal as refusal:
            if table.arrays.has_changes() and _fingerprint(table) != before:
                raise self._discard(refusal) from None
            raise
        except Exception as error:
            raise self._discard(error) from error

    def _discard(self, error: Exception) -> Refusal:
        """Have the next job start from what is stored. Return what to tell this job's client."""
        self._discarded = True
        self._interruption = self._went_back("another request failed")
        if isinstance(error, Refusal):
            return error
        if isinstance(error, StorageError):
            refusal = self._interruption = cannot_store(self.file, error)
        elif isinstance(error, MemoryError):
            refusal = past_limit("The server is out of memory. Delete a table, or give it more.")
        else:
            log.error('A request on table "%s" failed.', self.table.name, exc_info=error)
            return Refusal(
                pb.REASON_SERVER_FAULT,
                f"The server failed ({type(error).__name__}), and went back to what it had stored. "
                "Nothing was changed. Please report this, with the server's log.",
            )
        log.error("%s", refusal)
        return refusal

    def _went_back(self, cause: str) -> Refusal:
        return Refusal(
            pb.REASON_CANNOT_STORE,
            f'Table "{self.table.name}" went back to what its file holds, because {cause}. Nothing '
            "was learned. Send the request again.",
        )

    def _reload(self) -> None:
        try:
            self._adopt(load_table(self.file, self.table.capacity))
        except StorageError as error:
            raise cannot_read(self.file, error) from error

    def _adopt(self, table: Table) -> None:
        table.capacity.memory.release(self.table.arrays)
        table.capacity.memory.hold(table.arrays, table.arrays.total_bytes())
        self.table, self._discarded, self._settled_jobs = table, False, self.jobs


def load_table(file: TableFile, capacity: Capacity) -> Table:
    try:
        arrays = file.load()
        migrate(arrays, file.format)
        table = Table(arrays, capacity)
    except (ValueError, KeyError, IndexError) as error:
        raise DamagedFile(error) from error
    except MemoryError as error:
        raise StorageError("out of memory", "Give the server more memory.") from error
    if file.path.name != file_name(table.name):
        raise DamagedFile(f'it holds table "{table.name}", and must keep that file name')
    return table


def cannot_store(file: TableFile, error: StorageError) -> Refusal:
    return Refusal(
        pb.REASON_CANNOT_STORE,
        f"The server could not store the change in {file.path.name} ({error}), so nothing was "
        f"learned. {error.advice} Then send the request again.",
    )


def cannot_read(file: TableFile, error: StorageError) -> Refusal:
    if isinstance(error, DamagedFile):
        return Refusal(
            pb.REASON_TABLE_DAMAGED,
            f"The table's file, {file.path}, is damaged ({error}) and was left as it is. Stop the "
            "server, and either move the file away or restore it with `qport-server --data "
            f"{file.path.parent} --restore BACKUP --table {table_name(file.path)}`.",
        )
    return Refusal(
        pb.REASON_CANNOT_STORE, f"The server cannot read {file.path} ({error}). {error.advice}"
    )


def _fingerprint(table: Table) -> list[object]:
    return [table.transitions, *table.arrays.fingerprint()]
