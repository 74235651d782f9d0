"""Turns one WebSocket connection's messages into calls on LearnerService, and nothing else."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AsyncExitStack, aclosing
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message

from qport_api.columns import pack
from qport_api.refusals import Refusal, invalid, quoted
from qport_api.v1 import learner_pb2
from qport_api.v1.web_pb2 import WebRequest, WebResponse
from qport_server.services.calls import Call, Services, parse, serialize

_METHODS = {
    field.name: method
    for field in WebRequest.DESCRIPTOR.oneofs_by_name["call"].fields
    for method in learner_pb2.DESCRIPTOR.services_by_name["LearnerService"].methods
    if method.input_type is field.message_type
}
# JSON is slow in Python, so more than this goes to a thread and lets other games play.
_QUICK_JSON_BYTES = 16_384


class WebCalls:
    """A Refusal that is raised ends the connection. One for a single call is only its reply."""

    def __init__(self, services: Services, call: Call) -> None:
        self._services, self._call = services, call
        self._admitted = False
        self._streams: dict[str, AsyncGenerator[bytes]] = {}
        self._ending = AsyncExitStack()
        self._next_request: Message = WebRequest()

    async def answer(self, data: bytes, text: bool) -> bytes:
        request = await _convert(_from_json, data) if text else parse(WebRequest, data)
        if not self._admitted:
            self._services.check_token(request.token)
            self._admitted = True
        if (name := request.WhichOneof("call")) is None:
            raise invalid(f"The message holds no request. Set one of {', '.join(_METHODS)}.")
        method = _METHODS[name]
        if method.client_streaming:
            self._next_request = getattr(request, name)
            reply = await anext(self._streams.get(name) or await self._open_stream(name))
        else:
            try:
                reply = await self._services.methods[method](getattr(request, name), self._call)
            except Refusal as refusal:
                return refusal_reply(refusal, text)
        response = pack(WebResponse, **{name: serialize(reply)})
        return await _convert(_to_json, response) if text else response

    async def close(self) -> None:
        await self._ending.aclose()

    async def _open_stream(self, name: str) -> AsyncGenerator[bytes]:
        self._ending.enter_context(self._services.open_stream())
        replies = self._services.methods[_METHODS[name]](self._requests(), self._call)
        self._streams[name] = await self._ending.enter_async_context(aclosing(replies))
        return self._streams[name]

    async def _requests(self) -> AsyncIterator[Message]:
        """A method reads one request for each reply that it is asked for."""
        while True:
            yield self._next_request


def refusal_reply(refusal: Refusal, text: bool) -> bytes:
    response = WebResponse(refusal=refusal.as_message()).SerializeToString()
    return _to_json(response) if text else response


async def _convert(convert: Callable[[bytes], Any], data: bytes) -> Any:
    return (
        convert(data) if len(data) < _QUICK_JSON_BYTES else await asyncio.to_thread(convert, data)
    )


def _from_json(data: bytes) -> WebRequest:
    try:
        return json_format.Parse(data, WebRequest())
    except (json_format.ParseError, UnicodeDecodeError) as error:
        raise invalid(
            f"The text {quoted(data[:99].decode(errors='replace'))} is not a WebRequest in JSON: "
            f"{ascii(' '.join(str(error).split())[:300])[1:-1]} Write it as web.proto says."
        ) from None


def _to_json(response: bytes) -> bytes:
    # Zeros are written too, so that a reader needs no defaults.
    return json_format.MessageToJson(
        WebResponse.FromString(response), indent=None, always_print_fields_with_no_presence=True
    ).encode()
