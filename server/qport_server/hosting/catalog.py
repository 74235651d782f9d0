"""Every table that the server holds, by name."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from qport_api.refusals import Refusal, listed, past_limit, stopping
from qport_api.v1.learner_pb2 import REASON_NO_TABLE
from qport_server.capacity import Capacity
from qport_server.hosting.malloc import limit_hoarding
from qport_server.hosting.stored import cannot_read, cannot_store, load_table
from qport_server.hosting.syncing import keep_synced
from qport_server.hosting.writer import Host
from qport_server.storage.backups import set_checkpoints_aside
from qport_server.storage.database import FORMAT
from qport_server.storage.errors import FolderError, NewerFormat, StorageError
from qport_server.storage.folder import DataFolder
from qport_server.storage.room import Room
from qport_server.storage.table_file import TableFile
from qport_server.table.specs import check_table_name
from qport_server.table.table import Table

log = logging.getLogger(__name__)


class Catalog:
    """Loads the data folder's tables, and adds and deletes them.

    `warm_up` returns once a learner, given by its Algorithm, is ready to answer.
    """

    def __init__(
        self, folder: DataFolder, capacity: Capacity, warm_up: Callable[[int], Awaitable[None]]
    ) -> None:
        self.capacity, self.warm_up = capacity, warm_up
        self.hosts: dict[str, Host] = {}
        self._folder, self._room = folder, Room(folder.path, capacity)
        self._unreadable: dict[str, Refusal] = {}
        # The names that are being added or deleted. Each event is set when that is over.
        self._changing: dict[str, asyncio.Event] = {}
        limit_hoarding()
        for name, path in folder.tables().items():
            self._load(name, TableFile(path, self._room))
        # Only now, so that a folder which also holds a newer format is left untouched.
        for host in self.hosts.values():
            if host.file.format < FORMAT:
                _upgrade(host)

    def __getitem__(self, name: str) -> Host:
        if host := self.hosts.get(name):
            return host
        self._check_usable(name)
        raise Refusal(
            REASON_NO_TABLE,
            f'There is no table "{name}". The server has {listed(sorted(self.hosts))}. '
            "Check the name, or create the table by opening it.",
        )

    async def add(self, table: Table) -> bool:
        """Store a new table and start hosting it. Return False if its name is taken."""
        return await asyncio.shield(self._add(table))

    async def delete(self, name: str) -> None:
        await asyncio.shield(self._delete(name))

    async def keep_synced(self) -> None:
        await keep_synced(self.hosts.values(), self._room)

    async def close(self) -> None:
        reason = stopping()
        for host in list(self.hosts.values()):
            try:
                await host.close(reason)
            except StorageError as error:
                log.error("Could not sync %s (%s). %s", host.file.path, error, error.advice)

    async def _add(self, table: Table) -> bool:
        await self.warm_up(table.spec.settings.algorithm)
        async with self._changing_alone(table.name):
            if table.name in self.hosts:
                return False
            self._check_usable(table.name)
            if len(self.hosts.keys() | self._changing.keys()) > self.capacity.tables:
                raise past_limit(
                    f"The server has {self.capacity.tables:,} tables, which is its limit. Remove "
                    "one with `qport delete`, or raise the server's --max-tables."
                )
            if not self.capacity.memory.claim(table.arrays, table.arrays.total_bytes()):
                raise past_limit(self.capacity.memory.shortage())
            file = TableFile(self._folder.path_of(table.name), self._room)
            try:
                # Of a table whose file was moved away.
                await asyncio.to_thread(set_checkpoints_aside, file.path)
                await asyncio.to_thread(file.create, table.arrays)
            except StorageError as error:
                raise cannot_store(file, error) from error
            self.hosts[table.name] = Host(table, file)
            return True

    async def _delete(self, name: str) -> None:
        async with self._changing_alone(name):
            host = self[name]
            message = f'Table "{name}" was deleted. Open it again to start a new one.'
            # Whoever opens it from now on waits, and then makes a new one.
            del self.hosts[name]
            try:
                await host.close(Refusal(REASON_NO_TABLE, message), delete=True)
            except StorageError as error:
                self.hosts[name] = host
                raise cannot_store(host.file, error) from error

    @asynccontextmanager
    async def _changing_alone(self, name: str) -> AsyncIterator[None]:
        while name in self._changing:
            await self._changing[name].wait()
        self._changing[name] = asyncio.Event()
        try:
            yield
        finally:
            self._changing.pop(name).set()

    def _check_usable(self, name: str) -> None:
        check_table_name(name)
        if refusal := self._unreadable.get(name):
            raise Refusal(refusal.reason, str(refusal))

    def _load(self, name: str, file: TableFile) -> None:
        try:
            self.hosts[name] = Host(load_table(file, self.capacity), file)
        except NewerFormat as error:
            raise FolderError(
                f"Cannot open {file.path}: {error}. Nothing was changed. Upgrade qport, or pass "
                "another --data."
            ) from None
        except StorageError as error:
            self._unreadable[name] = cannot_read(file, error)
            log.error("%s", self._unreadable[name])


def _upgrade(host: Host) -> None:
    try:
        host.file.create(host.table.arrays)
    except StorageError as error:
        log.error(
            "Could not upgrade %s (%s), so until then it can only be read. %s",
            host.file.path,
            error,
            error.advice,
        )
