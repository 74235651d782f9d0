"""What lies behind every door: the methods, the token and the limit on streams.

A method takes a request, or an async iterator of them, and its `Call`. It returns a reply, or
yields several. A reply may be a message or its bytes, as `qport_api.columns.pack` makes them.
"""

import asyncio
import hmac
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message

from qport_api.refusals import Refusal, invalid, past_limit
from qport_api.v1.learner_pb2 import REASON_BAD_TOKEN

Request = TypeVar("Request", bound=Message)


class Call(NamedTuple):
    """What a method knows of its caller."""

    # Where it connects from, as in "ipv4:127.0.0.1:40000".
    peer: Callable[[], str]
    # Ends a stream that is waiting for its client.
    end: Callable[[Refusal], None]


class Services:
    """If there is a token, every call must carry it."""

    def __init__(
        self, services: Mapping[ServiceDescriptor, object], max_streams: int, token: str | None
    ) -> None:
        self.methods: dict[MethodDescriptor, Callable[..., Any]] = {
            method: getattr(service, re.sub(r"\B([A-Z])", r"_\1", method.name).lower())
            for descriptor, service in services.items()
            for method in descriptor.methods
        }
        self.names = [descriptor.full_name for descriptor in services]
        self.needs_token = token is not None
        self._token = (token or "").encode()
        self._max_streams, self._streams = max_streams, 0
        self._stream_ended = asyncio.Event()

    def check_token(self, given: str | None) -> None:
        if self.needs_token and not hmac.compare_digest((given or "").encode(), self._token):
            cause = "This server needs a token, and the call carried none."
            if given:
                cause = "The call's token is not this server's."
            raise Refusal(
                REASON_BAD_TOKEN,
                f"{cause} Nothing was read or changed. Set QPORT_TOKEN to the token in the "
                "server's invite folder, as `source invite/env.sh` does.",
            )

    @contextmanager
    def open_stream(self) -> Iterator[None]:
        if self._streams >= self._max_streams:
            raise past_limit(
                f"The server has {self._max_streams:,} streams open, which is its limit. "
                "Put many games on one stream, or raise the server's --max-streams."
            )
        self._streams += 1
        try:
            yield
        finally:
            self._streams -= 1
            self._stream_ended.set()

    async def streams_ended(self) -> None:
        """Wait, once the doors are shut, until each stream has recorded its episodes."""
        while self._streams:
            self._stream_ended.clear()
            await self._stream_ended.wait()


def parse(kind: type[Request], data: bytes) -> Request:
    try:
        return kind.FromString(data)
    except DecodeError:
        raise invalid(
            f"The {len(data):,} bytes sent are not a {kind.DESCRIPTOR.full_name}. "
            "Generate the client from this server's protos."
        ) from None


def serialize(reply: Message | bytes) -> bytes:
    return reply if isinstance(reply, bytes) else reply.SerializeToString()
