"""The gRPC door: every service, with the standard ones for health and reflection."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, nullcontext, suppress
from typing import Any, TypeAlias

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from qport_api import wire
from qport_api.refusals import REASON_KEY, Refusal
from qport_api.v1.learner_pb2 import Reason
from qport_server.services.calls import Call, Services, parse, serialize

_Context = grpc.aio.ServicerContext[Any, Any]
_Handler: TypeAlias = "grpc.RpcMethodHandler[Any, Any]"

_HANDLER_KINDS: dict[tuple[bool, bool], Callable[..., Any]] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}
_GRACE_SECONDS = 0.2


class GrpcDoor(grpc.GenericRpcHandler):
    """Frames calls for the services, and turns their refusals into statuses."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._handlers: dict[str, _Handler] = {}
        for method, answer in services.methods.items():
            kind = _HANDLER_KINDS[method.client_streaming, method.server_streaming]
            path = f"/{method.containing_service.full_name}/{method.name}"
            self._handlers[path] = kind(self._handler(method, answer), None, serialize)
        # asyncio keeps only weak references to tasks.
        self._endings: set[asyncio.Task[None]] = set()
        self._health = health.aio.HealthServicer()
        self._server = grpc.aio.server(handlers=[self], options=wire.SERVER_OPTIONS)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = [*services.names, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._server)

    def bind(self, address: str, key_and_certificate: tuple[bytes, bytes] | None) -> int:
        """Take an address, with TLS if given its PEM files, and return the port."""
        try:
            if key_and_certificate:
                credentials = grpc.ssl_server_credentials([key_and_certificate])
                return self._server.add_secure_port(address, credentials)
            return self._server.add_insecure_port(address)
        except RuntimeError as error:
            raise OSError(str(error)) from error

    async def open(self) -> None:
        for name in self._services.names:
            await self._health.set(name, health_pb2.HealthCheckResponse.SERVING)
        await self._server.start()

    async def shut(self) -> None:
        # gRPC warns of each call that ends after the stop, as one that records its episodes does.
        logging.getLogger("grpc._cython.cygrpc").setLevel(logging.ERROR)
        await self._health.enter_graceful_shutdown()
        await self._server.stop(_GRACE_SECONDS)

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> "_Handler | None":
        """gRPC asks this for each call, before it reads the request."""
        handler = self._handlers.get(handler_call_details.method)
        if handler is not None and self._services.needs_token:
            given = dict(handler_call_details.invocation_metadata or ()).get("authorization", "")
            try:
                self._services.check_token(str(given).removeprefix("Bearer "))
            except Refusal as refusal:
                return _turning_away(refusal)
        return handler

    def _handler(self, method: MethodDescriptor, answer: Callable[..., Any]) -> Callable[..., Any]:
        kind = GetMessageClass(method.input_type)
        is_stream = method.client_streaming or method.server_streaming

        async def handle(data: bytes, context: _Context) -> Any:
            call = Call(context.peer, lambda refusal: self._end(context, refusal))
            try:
                with self._services.open_stream() if is_stream else nullcontext():
                    given = _read(kind, context) if method.client_streaming else parse(kind, data)
                    if not method.server_streaming:
                        return await answer(given, call)
                    async with aclosing(answer(given, call)) as replies:
                        async for reply in replies:
                            await context.write(reply)
            except Refusal as refusal:
                with suppress(grpc.aio.UsageError):  # `end` has ended the call already.
                    await _abort(context, refusal)
            except grpc.aio.InternalError:
                pass  # The client left while a reply was being written.

        return handle

    def _end(self, context: _Context, refusal: Refusal) -> None:
        async def abort() -> None:
            with suppress(grpc.aio.BaseError):  # gRPC's abort always raises.
                await _abort(context, refusal)

        task = asyncio.create_task(abort())
        self._endings.add(task)
        task.add_done_callback(self._endings.discard)


async def _read(kind: type[Message], context: _Context) -> AsyncIterator[Message]:
    # The next request is read only once this one is answered, which is the backpressure.
    while (data := await context.read()) is not grpc.aio.EOF:
        yield parse(kind, data)


def _turning_away(refusal: Refusal) -> _Handler:
    async def handle(_: object, context: _Context) -> None:
        await _abort(context, refusal)

    return grpc.stream_stream_rpc_method_handler(handle)


async def _abort(context: _Context, refusal: Refusal) -> None:
    metadata = ((REASON_KEY, Reason.Name(refusal.reason)),)
    await context.abort(grpc.StatusCode[refusal.code], str(refusal), metadata)
