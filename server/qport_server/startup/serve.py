"""Starts the gRPC server, and stops it cleanly."""

import asyncio
import gc
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from qport_api import wire
from qport_api.v1 import learner_pb2, snapshots_pb2, tables_pb2
from qport_server.capacity import Capacity
from qport_server.doors.grpc import Router
from qport_server.hosting.catalog import Catalog
from qport_server.services.learner import LearnerService
from qport_server.services.snapshots import SnapshotService
from qport_server.services.tables import TableService
from qport_server.startup.warm_up import warm_up
from qport_server.storage.folder import DataFolder


class ListenError(Exception):
    pass


async def serve(
    listen: str, hosts: Sequence[str], folder: DataFolder, capacity: Capacity, stop_with_stdin: bool
) -> None:
    """If `hosts` names this machine for others, then every client needs TLS and the token."""
    _allow_many_files()
    access = None
    if hosts:
        from qport_server.doors.access import Access

        access = Access(folder.path, hosts)
    catalog = Catalog(folder, capacity)
    print(f"Data folder: {folder.path} (tables: {len(catalog.hosts)})", flush=True)
    warm_up()
    # What is loaded by now stays for good, and walking it would pause every game.
    gc.freeze()

    server = grpc.aio.server(options=wire.SERVER_OPTIONS)
    learner = LearnerService(catalog)
    services = {
        learner_pb2.DESCRIPTOR.services_by_name["LearnerService"]: learner,
        snapshots_pb2.DESCRIPTOR.services_by_name["SnapshotService"]: SnapshotService(catalog),
        tables_pb2.DESCRIPTOR.services_by_name["TableService"]: TableService(catalog),
    }
    router = Router(capacity.streams, access.token if access else None)
    for descriptor, implementation in services.items():
        router.add(descriptor, implementation)
    server.add_generic_rpc_handlers([router])
    names = [descriptor.full_name for descriptor in services]
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    for name in names:
        await checks.set(name, health_pb2.HealthCheckResponse.SERVING)
    reflection.enable_server_reflection(
        [*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    try:
        if access:
            port = server.add_secure_port(listen, access.credentials)
        else:
            port = server.add_insecure_port(listen)
    except RuntimeError:
        raise ListenError(
            f"Cannot listen on {listen}: the port is taken, or the address is not this machine's. "
            "Stop the other server, or pass another --listen."
        ) from None
    if access:
        access.write_scripts(port)
        print(
            f"Clients need TLS and a token. Copy {access.invite} to their machines, "
            "and there run `source invite/env.sh`."
        )

    stop = _stop_request(stop_with_stdin)
    await server.start()
    syncing = asyncio.create_task(catalog.keep_synced())
    print(f"Listening on {listen.rpartition(':')[0]}:{port}", flush=True)
    await stop.wait()

    catalog.stopping = True
    await checks.enter_graceful_shutdown()
    await server.stop(grace=0.2)
    await asyncio.sleep(0.01)  # Lets the cancelled streams start recording their episodes.
    await asyncio.gather(*learner.chores)
    syncing.cancel()
    await catalog.close()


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
        wanted = 20_000 if hard == resource.RLIM_INFINITY else min(hard, 20_000)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
