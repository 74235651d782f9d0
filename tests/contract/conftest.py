"""The contract holds whichever door a game comes through."""

import pytest

from support.web import DOORS, through


@pytest.fixture(params=DOORS)
def door(request):
    return request.param


@pytest.fixture
def server(server, door):
    return through(door, server)
