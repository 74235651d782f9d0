import pytest

from external.languages.driver import Driver, Program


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
