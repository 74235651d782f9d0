import socket
from contextlib import suppress
from threading import Thread

from qport_api.wire import split_address


class Relay:
    """Passes connections on to a door of the server, by default gRPC's, and can lose replies."""

    def __init__(self, server, host="127.0.0.1", target=None):
        self.listener = socket.create_server((host, 0))
        self.address = f"{host}:{self.listener.getsockname()[1]}"
        self.losing, self.sockets = False, []
        door = split_address(target or server.address)
        Thread(target=self.accept, args=[door], daemon=True).start()

    def accept(self, target):
        with suppress(OSError):
            while True:
                client, server = self.listener.accept()[0], socket.create_connection(target)
                self.sockets += [client, server]
                Thread(target=self.copy, args=[client, server, False], daemon=True).start()
                Thread(target=self.copy, args=[server, client, True], daemon=True).start()

    def copy(self, source, sink, replies):
        with suppress(OSError), source:
            while data := source.recv(65_536):
                if not (replies and self.losing):
                    sink.sendall(data)

    def cut(self):
        broken, self.sockets = self.sockets, []
        for connection in broken:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.losing = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.sockets.append(self.listener)
        self.cut()
        self.listener.close()
