import pytest

from external.engines import programs


@pytest.fixture(scope="session")
def godot_project():
    programs.build_godot()


@pytest.fixture(scope="session")
def csharp_program():
    programs.build_csharp()
