"""LearnerService through the WebSocket door, with the interface of gRPC's stub."""

import copy
import socket
import threading
from contextlib import suppress
from functools import partialmethod

import grpc
from google.protobuf import json_format
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from qport_api.refusals import REASON_KEY
from qport_api.v1.learner_pb2 import Reason
from qport_api.v1.web_pb2 import WebRequest, WebResponse

DOORS = ["grpc", "binary", "json"]


def through(door, server):
    """Return the server, with the calls that games make going through this door."""
    if door != "grpc":
        server = copy.copy(server)
        server.learner = WebStub(server, text=door == "json")
    return server


def open_socket(server, path="/v1", **options):
    address = f"ws://{server.web_address}{path}"
    return connect(address, proxy=None, max_size=None, ping_interval=None, **options)


class Refused(grpc.RpcError):
    def __init__(self, refusal):
        super().__init__(refusal.message)
        self.refusal = refusal

    def code(self):
        return grpc.StatusCode[self.refusal.code]

    def details(self):
        return self.refusal.message

    def trailing_metadata(self):
        return [(REASON_KEY, Reason.Name(self.refusal.reason))]


class Line:
    """One connection."""

    def __init__(self, server, text):
        self.socket, self._text = open_socket(server).__enter__(), text

    def send(self, call, request):
        message = WebRequest(**{call: request})
        self.socket.send(
            json_format.MessageToJson(message) if self._text else message.SerializeToString()
        )

    def receive(self, call):
        data = self.socket.recv()
        assert isinstance(data, str) == self._text
        reply = (
            json_format.Parse(data, WebResponse()) if self._text else WebResponse.FromString(data)
        )
        if reply.HasField("refusal"):
            raise Refused(reply.refusal)
        assert reply.WhichOneof("reply") == call
        return getattr(reply, call)


class WebStream:
    def __init__(self, line, call, requests):
        self._line, self._call, self._done = line, call, False
        # Released for each request that is sent, and once more after the last.
        self._sent, self._unanswered = threading.Semaphore(0), []
        threading.Thread(target=self._send, args=[requests], daemon=True).start()

    def _send(self, requests):
        with suppress(ConnectionClosed):
            for request in requests:
                self._unanswered.append(True)
                self._sent.release()
                self._line.send(self._call, request)
        self._sent.release()

    def __iter__(self):
        return self

    def __next__(self):
        self._sent.acquire()
        try:
            if not self._unanswered:
                raise StopIteration
            self._unanswered.pop()
            return self._line.receive(self._call)
        except (StopIteration, Refused):
            self._done = True
            self._line.socket.close()
            raise

    def done(self):
        return self._done

    def cancel(self):
        """Break the connection, as a crash does."""
        self._done = True
        self._line.socket.socket.shutdown(socket.SHUT_RDWR)


class WebStub:
    def __init__(self, server, text):
        self._server, self._text = server, text
        self._line = Line(server, text)

    def __del__(self):
        if hasattr(self, "_line"):  # Not if the server was away.
            self._line.socket.close()

    def _once(self, call, request):
        self._line.send(call, request)
        return self._line.receive(call)

    def _stream(self, call, requests):
        return WebStream(Line(self._server, self._text), call, requests)

    OpenTable = partialmethod(_once, "open_table")
    SelectAction = partialmethod(_once, "select_action")
    Update = partialmethod(_once, "update")
    Play = partialmethod(_stream, "play")
    Learn = partialmethod(_stream, "learn")
