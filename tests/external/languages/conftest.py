import pytest

from external.languages.driver import LANGUAGES, Driver


@pytest.fixture
def start_driver():
    """Start a client in a language. It reads the environment as it is at that moment."""
    started = []

    def start(language):
        started.append(Driver(language))
        return started[-1]

    yield start
    for driver in started:
        driver.kill()


@pytest.fixture(params=LANGUAGES)
def language(request):
    return request.param


@pytest.fixture
def client(server, start_driver, language):
    """A client of the shared server, in each language."""
    return start_driver(language)
