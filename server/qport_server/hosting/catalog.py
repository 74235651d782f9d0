"""Every table that the server holds, by name."""

import asyncio
import logging
import sqlite3
from concurrent.futures import ThreadPoolExecutor

from qport_api.refusals import Refusal, listed, past_limit
from qport_api.v1.learner_pb2 import REASON_NO_TABLE, REASON_STOPPING, REASON_TABLE_DAMAGED
from qport_server.capacity import Capacity
from qport_server.hosting.malloc import limit_hoarding
from qport_server.hosting.writer import Host, disk_fault
from qport_server.storage.folder import DataFolder, FolderError
from qport_server.storage.table_file import FORMAT, DamagedFile, NewerFormat, TableFile
from qport_server.table.migrations import migrate
from qport_server.table.specs import check_table_name
from qport_server.table.table import Table

log = logging.getLogger(__name__)

# Short enough that, with the sync itself, a power cut loses under a second.
_SYNC_SECONDS = 0.4


class Catalog:
    def __init__(self, folder: DataFolder, capacity: Capacity) -> None:
        self.capacity = capacity
        self.hosts: dict[str, Host] = {}
        self._folder = folder
        self._damaged: dict[str, str] = {}
        self._naming = asyncio.Lock()
        limit_hoarding()
        for name, path in folder.tables().items():
            self._load(name, TableFile(path))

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
        with ThreadPoolExecutor(8, "sync") as syncing:
            while True:
                tending = [host.tend(syncing) for host in self.hosts.values() if host.needs_tending]
                await asyncio.gather(asyncio.sleep(_SYNC_SECONDS), *tending)

    async def close(self) -> None:
        reason = Refusal(REASON_STOPPING, "The server is stopping. Wait for it to return.")
        for host in list(self.hosts.values()):
            await host.close(reason)

    async def _add(self, table: Table) -> bool:
        async with self._naming:
            if table.name in self.hosts:
                return False
            self._check_usable(table.name)
            if len(self.hosts) >= self.capacity.tables:
                raise past_limit(
                    f"The server has {len(self.hosts):,} tables, which is its limit. Remove one "
                    "with `qport delete`, or raise the server's --max-tables."
                )
            file = TableFile(self._folder.path_of(table.name))
            try:
                await asyncio.to_thread(file.create, table.arrays)
            except (sqlite3.Error, OSError) as error:
                raise disk_fault(file, error) from error
            self.hosts[table.name] = Host(table, file)
            return True

    async def _delete(self, name: str) -> None:
        async with self._naming:
            message = f'Table "{name}" was deleted. Open it again to start a new one.'
            try:
                await self[name].close(Refusal(REASON_NO_TABLE, message), delete=True)
            except OSError as error:
                raise disk_fault(TableFile(self._folder.path_of(name)), error) from error
            del self.hosts[name]

    def _check_usable(self, name: str) -> None:
        check_table_name(name)
        if name in self._damaged:
            raise Refusal(REASON_TABLE_DAMAGED, self._damaged[name])

    def _load(self, name: str, file: TableFile) -> None:
        try:
            arrays = file.load()
            if "spec" not in arrays.by_name:
                raise DamagedFile("it holds no table")
            migrate(arrays, file.format)
            table = Table(arrays, self.capacity)
            if file.path != self._folder.path_of(table.name):
                raise DamagedFile(f'it holds table "{table.name}", and must keep that file name')
            if file.format < FORMAT:
                file.upgrade(arrays)
            self.hosts[name] = Host(table, file)
        except NewerFormat as version:
            raise FolderError(
                f"{file.path} has format {version}, and this qport reads format {FORMAT}. "
                "Nothing was changed. Upgrade qport, or pass another --data."
            ) from None
        except (DamagedFile, ValueError, KeyError) as error:
            self._damaged[name] = (
                f'The file of table "{name}", {file.path}, is damaged ({error}) and was left as it '
                "is. Put a backup in its place, or move it away, and restart the server."
            )
            log.error("%s", self._damaged[name])
