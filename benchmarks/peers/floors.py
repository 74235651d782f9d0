"""What grpcio takes for a round trip that carries nothing. No waiting game can go faster."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from queue import SimpleQueue

import grpc

from benchmarks.peers.match import HOST, NO_PROXY, Children, Load, Match, players


def start(load: Load, stack: ExitStack, stream: bool) -> Match:
    [port] = Children(stack, 1, _serve)()
    return Match(players(stack, load, _on_a_stream if stream else _by_calls, port), None)


def _serve() -> Iterator[int]:
    server = grpc.server(ThreadPoolExecutor(1))
    echoes: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
        "Call": grpc.unary_unary_rpc_method_handler(_echo),
        "Stream": grpc.stream_stream_rpc_method_handler(_echo),
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Echo", echoes)])
    port = server.add_insecure_port(f"{HOST}:0")
    server.start()
    yield port


def _echo(request: object, _: object) -> object:
    return request


def _by_calls(port: int, _: int) -> Iterator[None]:
    with grpc.insecure_channel(f"{HOST}:{port}", NO_PROXY) as channel:
        call = channel.unary_unary("/Echo/Call", bytes, bytes)
        while True:
            call(b"")
            yield


def _on_a_stream(port: int, _: int) -> Iterator[None]:
    requests = SimpleQueue[bytes]()
    with grpc.insecure_channel(f"{HOST}:{port}", NO_PROXY) as channel:
        replies = channel.stream_stream("/Echo/Stream", bytes, bytes)(iter(requests.get, None))
        while True:
            requests.put(b"")
            next(replies)
            yield
