"""Opens the doors, and shuts them cleanly."""

import asyncio
import logging
import signal
import sys
import threading
from contextlib import suppress

from qport_api import wire
from qport_api.v1 import checkpoints_pb2, learner_pb2, snapshots_pb2, tables_pb2
from qport_server.capacity import Capacity
from qport_server.doors.grpc import GrpcDoor
from qport_server.doors.websocket import PATH, WebDoor
from qport_server.hosting.catalog import Catalog
from qport_server.hosting.turn import use_many_threads
from qport_server.services.calls import Services
from qport_server.services.checkpoints import CheckpointService
from qport_server.services.learner import LearnerService
from qport_server.services.snapshots import SnapshotService
from qport_server.services.tables import TableService
from qport_server.startup.ports import Addresses, ListenError, free_addresses, listen_on
from qport_server.startup.warm_up import WarmUp
from qport_server.storage.folder import DataFolder
from qport_server.storage.room import MOST_OPEN_FILES

log = logging.getLogger(__name__)


def run(
    addresses: Addresses, folder: DataFolder, capacity: Capacity, stop_with_stdin: bool
) -> None:
    """Serve until told to stop."""
    with suppress(KeyboardInterrupt):
        asyncio.run(_load_and_host(addresses, folder, capacity, stop_with_stdin))


async def _load_and_host(
    addresses: Addresses, folder: DataFolder, capacity: Capacity, stop_with_stdin: bool
) -> None:
    _allow_many_files()
    use_many_threads()
    with WarmUp() as warm_up:
        catalog = Catalog(folder, capacity, warm_up.ready)
        print(f"Data folder: {folder.path} (tables: {len(catalog.hosts)})", flush=True)
        specs = (host.table.spec for host in catalog.hosts.values())
        await warm_up.before_listening(spec.settings.algorithm for spec in specs)
        await _host(catalog, addresses, folder, stop_with_stdin)


async def _host(
    catalog: Catalog, addresses: Addresses, folder: DataFolder, stop_with_stdin: bool
) -> None:
    access = None
    if addresses.hosts:
        # Imported late, since most servers need no cryptography.
        from qport_server.doors.access import Access

        access = Access(folder.path, addresses.hosts)
    tls = access.key_and_certificate if access else None
    services = _services(catalog, access.token if access else None)
    grpc_door, web_door = GrpcDoor(services), WebDoor(services, addresses.origins)
    try:
        for address in free_addresses(addresses.listen):
            port = grpc_door.bind(address, tls)
    except OSError as error:
        raise ListenError(addresses.listen, "--listen", error) from None
    await _open_web_door(web_door, addresses, tls)
    if access:
        access.write_scripts(port)
        print(
            f"Clients need TLS and a token. Copy {access.invite} to their machines, "
            "and there run `source invite/env.sh`."
        )

    stop = _stop_request(stop_with_stdin)
    await grpc_door.open()
    syncing = asyncio.create_task(catalog.keep_synced())
    print(f"Listening on {addresses.listen.rpartition(':')[0]}:{port}", flush=True)
    await stop.wait()

    await asyncio.gather(grpc_door.shut(), web_door.shut())
    await services.streams_ended()
    syncing.cancel()
    await catalog.close()


def _services(catalog: Catalog, token: str | None) -> Services:
    implementations = {
        learner_pb2.DESCRIPTOR.services_by_name["LearnerService"]: LearnerService(catalog),
        snapshots_pb2.DESCRIPTOR.services_by_name["SnapshotService"]: SnapshotService(catalog),
        tables_pb2.DESCRIPTOR.services_by_name["TableService"]: TableService(catalog),
        checkpoints_pb2.DESCRIPTOR.services_by_name["CheckpointService"]: CheckpointService(
            catalog
        ),
    }
    return Services(implementations, catalog.capacity.streams, token)


async def _open_web_door(
    door: WebDoor, addresses: Addresses, tls: tuple[bytes, bytes] | None
) -> None:
    if not addresses.web and addresses.listen != wire.DEFAULT_ADDRESS:
        return
    address = addresses.web or wire.DEFAULT_WEB_ADDRESS
    try:
        sockets = listen_on(address)
    except OSError as error:
        if addresses.web:
            raise ListenError(address, "--web", error) from None
        # Nobody asked for it, so games on gRPC are still served.
        log.warning("The WebSocket door stays shut. %s", ListenError(address, "--web", error))
        return
    await door.open(sockets, tls)
    host, port = address.rpartition(":")[0], sockets[0].getsockname()[1]
    print(f"Engines and browsers connect to {'wss' if tls else 'ws'}://{host}:{port}{PATH}")


def _stop_request(stop_with_stdin: bool) -> asyncio.Event:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()

    def request(*_: object) -> None:
        with suppress(RuntimeError):  # The loop has closed already.
            loop.call_soon_threadsafe(stop.set)

    def wait_for_stdin() -> None:
        sys.stdin.buffer.raw.read()  # type: ignore[union-attr]
        request()

    signal.signal(signal.SIGINT, request)
    signal.signal(signal.SIGTERM, request)
    if stop_with_stdin:
        threading.Thread(target=wait_for_stdin, daemon=True).start()
    return stop


def _allow_many_files() -> None:
    """Each connection takes a file descriptor and each table three, and macOS allows 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MOST_OPEN_FILES)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
