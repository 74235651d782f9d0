"""Syncs recent commits, closes the files of idle tables, and keeps all within their disk."""

import asyncio
import logging
import time
from collections.abc import Collection
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial

from qport_api.refusals import Refusal
from qport_server.hosting.malloc import return_freed_memory
from qport_server.hosting.writer import Host
from qport_server.storage.errors import StorageError
from qport_server.storage.room import Room

log = logging.getLogger(__name__)

# Short enough that, with the sync itself, a power cut loses under a second.
_SYNC_SECONDS = 0.4
_IDLE_SECONDS = 5
_RETRY_SECONDS = 30


async def keep_synced(hosts: Collection[Host], room: Room) -> None:
    with ThreadPoolExecutor(8, "sync") as threads:
        while True:
            share_disk(hosts, room)
            idle_since = time.monotonic() - (_SYNC_SECONDS if room.full else _IDLE_SECONDS)
            busy = [host for host in hosts if host.file.is_open]
            for host in busy:
                host.weigh()
                host.file.watch()
                if host.file.last_write < idle_since:
                    host.start_chore("rest", partial(_rest, host))
            syncs = [_sync(host, threads) for host in busy if host.file.unsynced]
            await asyncio.gather(asyncio.sleep(_SYNC_SECONDS), *syncs)


def share_disk(hosts: Collection[Host], room: Room) -> None:
    room.measure()
    steps = {host: host.table.kept_steps.disk_bytes for host in hosts}
    checkpoints = {host: host.checkpoints.disk_bytes for host in hosts}
    room.steps.divide(steps.values(), room.free_bytes)
    room.checkpoints.divide(checkpoints.values(), room.free_bytes)
    for host in hosts:
        if steps[host] > room.steps.level:
            # Well below the level, which moves a little with every write to the disk.
            host.start_chore("trim steps", partial(_trim, host, room.steps.level * 7 // 8))
        if checkpoints[host] > room.checkpoints.level:
            host.start_chore("trim", partial(host.checkpoints.trim, room.checkpoints.level))


async def _trim(host: Host, most_bytes: int) -> None:
    try:
        await host.write(lambda table: table.kept_steps.trim(most_bytes))
    except Refusal:
        # Even deleting takes room. Each failure is logged, and makes the table load again.
        await asyncio.sleep(_RETRY_SECONDS)
    else:
        await _rest(host)


async def _sync(host: Host, threads: Executor) -> None:
    try:
        await asyncio.get_running_loop().run_in_executor(threads, host.file.sync)
    except StorageError as error:
        log.error(
            "Could not sync %s (%s), so it takes no more steps until it can be. %s",
            host.file.path,
            error,
            error.advice,
        )


async def _rest(host: Host) -> None:
    try:
        await host.rest()
    except StorageError as error:
        log.error("Could not sync %s (%s). %s", host.file.path, error, error.advice)
    await asyncio.to_thread(return_freed_memory)
