"""Connects a service's methods to gRPC, and turns their refusals into statuses.

A method takes a request, or an async iterator of them, and the call's context. It returns a reply,
or yields several. A reply may be a message or its bytes, as `qport_api.columns.pack` makes them.
"""

import hmac
import re
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress
from typing import Any, TypeAlias

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from qport_api.refusals import REASON_KEY, Refusal, invalid, past_limit
from qport_api.v1.learner_pb2 import Reason

Context = grpc.aio.ServicerContext[Any, Any]
Handler: TypeAlias = "grpc.RpcMethodHandler[Any, Any]"

_HANDLER_KINDS: dict[tuple[bool, bool], Callable[..., Any]] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


def _turning_away(cause: str) -> Handler:
    async def handle(_: object, context: Context) -> None:
        await context.abort(
            grpc.StatusCode.UNAUTHENTICATED,
            f"{cause} Nothing was read or changed. Set QPORT_TOKEN to the token in the server's "
            "invite folder, as `source invite/env.sh` does.",
        )

    return grpc.stream_stream_rpc_method_handler(handle)


_NO_TOKEN = _turning_away("This server needs a token, and the call carried none.")
_WRONG_TOKEN = _turning_away("The call's token is not this server's.")


class Router(grpc.GenericRpcHandler):
    """If there is a token, every call to the services added here must carry it."""

    def __init__(self, max_streams: int, token: str | None) -> None:
        self._max_streams, self._streams = max_streams, 0
        self._authorization = f"Bearer {token}".encode() if token else None
        self._handlers: dict[str, Handler] = {}

    def add(self, service: ServiceDescriptor, implementation: object) -> None:
        for method in service.methods:
            answer = getattr(implementation, re.sub(r"\B([A-Z])", r"_\1", method.name).lower())
            kind = _HANDLER_KINDS[method.client_streaming, method.server_streaming]
            path = f"/{service.full_name}/{method.name}"
            self._handlers[path] = kind(self._handler(method, answer), None, _serialize)

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> "Handler | None":
        """gRPC asks this for each call, before it reads the request."""
        handler = self._handlers.get(handler_call_details.method)
        if handler is None or self._authorization is None:
            return handler
        given = dict(handler_call_details.invocation_metadata or ()).get("authorization")
        if not isinstance(given, str):
            return _NO_TOKEN
        return handler if hmac.compare_digest(given.encode(), self._authorization) else _WRONG_TOKEN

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
                with suppress(
                    grpc.aio.UsageError
                ):  # Deleting its table has ended the call already.
                    await context.abort(
                        grpc.StatusCode[refusal.code],
                        str(refusal),
                        ((REASON_KEY, Reason.Name(refusal.reason)),),
                    )
            except grpc.aio.InternalError:
                pass  # The client left while a reply was being written.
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
