import pytest

from qport_api.settings import ALGORITHMS


@pytest.fixture(autouse=True)
def compiled_once(compiled):
    """Tables in this process load the code that is compiled already."""


@pytest.fixture(params=ALGORITHMS)
def algorithm(request):
    return ALGORITHMS[request.param]


@pytest.fixture(params=[name for name in ALGORITHMS if name != "network"])
def tabular(request):
    return ALGORITHMS[request.param]
