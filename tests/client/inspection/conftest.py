from functools import partial

import pytest

from support.episodes import record_run


@pytest.fixture
def record(server):
    return partial(record_run, server)
