"""Connects a service's methods to gRPC, and turns their refusals into statuses.

A method takes a request, or an async iterator of them, and the call's context. It returns a reply,
or yields several. A reply may be a message or its bytes, as `qport_api.columns.pack` makes them.
"""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from qport_server.refusals import Refusal, invalid, past_limit

Context = grpc.aio.ServicerContext[Any, Any]

_HANDLER_KINDS: dict[tuple[bool, bool], Callable[..., Any]] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


class Router:
    def __init__(self, server: grpc.aio.Server, max_streams: int) -> None:
        self._server, self._max_streams = server, max_streams
        self._streams = 0

    def add(self, service: ServiceDescriptor, implementation: object) -> None:
        handlers = {}
        for method in service.methods:
            answer = getattr(implementation, re.sub(r"\B([A-Z])", r"_\1", method.name).lower())
            kind = _HANDLER_KINDS[method.client_streaming, method.server_streaming]
            handlers[method.name] = kind(self._handler(method, answer), None, _serialize)
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(service.full_name, handlers)]
        )

    def _handler(self, method: MethodDescriptor, answer: Callable[..., Any]) -> Callable[..., Any]:
        kind = GetMessageClass(method.input_type)
        is_stream = method.client_streaming or method.server_streaming

        async def handle(data: bytes, context: Context) -> Any:
            self._streams += is_stream
            try:
                if is_stream and self._streams > self._max_streams:
                    raise past_limit(
                        f"The server has {self._max_streams:,} streams open, which is its limit. "
                        "Put many games on one stream, or raise the server's --max-streams."
                    )
                request = (
                    _requests(kind, context) if method.client_streaming else _parse(kind, data)
                )
                if not method.server_streaming:
                    return await answer(request, context)
                async with aclosing(answer(request, context)) as replies:
                    async for reply in replies:
                        await context.write(reply)
            except Refusal as refusal:
                await context.abort(refusal.code, str(refusal))
            finally:
                self._streams -= is_stream

        return handle


async def _requests(kind: type[Message], context: Context) -> AsyncIterator[Message]:
    # The next request is read only once this one is answered, which is what pushes back.
    while (data := await context.read()) is not grpc.aio.EOF:
        yield _parse(kind, data)


def _parse(kind: type[Message], data: bytes) -> Message:
    try:
        return kind.FromString(data)
    except DecodeError:
        raise invalid(
            f"The {len(data):,} bytes sent are not a {kind.DESCRIPTOR.full_name}. "
            "Generate the client from this server's protos."
        ) from None


def _serialize(reply: Message | bytes) -> bytes:
    return reply if isinstance(reply, bytes) else reply.SerializeToString()
