"""A loopback proxy that holds every byte back, to stand for a slow network."""

import asyncio
import multiprocessing
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from qport_api.wire import split_address


@contextmanager
def delayed(server: str, round_trip: float) -> Iterator[str]:
    """Yield an address that reaches the server with this many seconds added to a round trip."""
    if not round_trip:
        yield server
        return
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # A process of its own, so that it shares no interpreter with the game being timed.
        proxy = multiprocessing.get_context("spawn").Process(
            target=_serve, args=(listener, server, round_trip / 2), daemon=True
        )
        proxy.start()
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            proxy.kill()
            proxy.join()


def _serve(listener: socket.socket, server: str, delay: float) -> None:
    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        far_reader, far_writer = await asyncio.open_connection(*split_address(server))
        await asyncio.gather(_carry(reader, far_writer, delay), _carry(far_reader, writer, delay))

    async def main() -> None:
        await (await asyncio.start_server(connect, sock=listener)).serve_forever()

    asyncio.run(main())


async def _carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    on_the_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def deliver() -> None:
        while (parcel := await on_the_way.get())[1]:
            await asyncio.sleep(parcel[0] - time.monotonic())
            writer.write(parcel[1])
        writer.close()

    delivering = asyncio.create_task(deliver())
    with suppress(ConnectionError):
        while data := await reader.read(2**20):
            on_the_way.put_nowait((time.monotonic() + delay, data))
    on_the_way.put_nowait((0.0, b""))
    await delivering
