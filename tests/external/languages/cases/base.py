import pytest

from external.languages.driver import Driver, Program
from support.harness import Server


class Cases:
    """Starts the drivers of a subclass's `program`, and stops them after each test."""

    program: Program

    @pytest.fixture
    def connect(self):
        """Start a client of the door at an address. It reads the environment as it then is."""
        started = []

        def start(address):
            started.append(Driver(self.program, address))
            return started[-1]

        yield start
        for driver in started:
            driver.kill()

    @pytest.fixture
    def client(self, connect, server):
        """A client of the shared server."""
        return connect(self.program.door(server))

    @pytest.fixture
    def own_server(self, start_server):
        """A server that the test may kill."""
        return start_server()

    @pytest.fixture
    def own_client(self, connect, own_server):
        return connect(self.program.door(own_server))

    @pytest.fixture(scope="class")
    @staticmethod
    def secure_server(shared_server, tmp_path_factory):
        server = Server(tmp_path_factory.mktemp("secure") / "data", "--secure", "localhost").start()
        yield server
        server.kill()

    @pytest.fixture
    def invited(self, connect, secure_server, monkeypatch):
        """Start a client with the server's invite, changed by these variables."""
        invite = secure_server.data / "access" / "invite"
        variables = {"QPORT_CA": invite / "ca.pem", "QPORT_TOKEN": (invite / "token").read_text()}
        door = self.program.door(secure_server)

        def start(address=door, **changes):
            for name, value in (variables | changes).items():
                monkeypatch.setenv(name, str(value))
            return connect(address)

        return start
