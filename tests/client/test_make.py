import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform == "win32", reason="The stand-in for Python is a shell script.")
def test_a_python_that_is_too_old_is_named_and_leaves_nothing_behind(tmp_path):
    shutil.copy(Path(__file__).parents[2] / "Makefile", tmp_path)
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 9, 0)")
    old = tmp_path / "old-python"
    old.write_text(f'#!/bin/sh\nPYTHONPATH="{tmp_path}" exec "{sys.executable}" "$@"\n')
    old.chmod(0o755)

    def make(python):
        command = ["make", ".venv/installed", f"PYTHON={python}"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert "needs Python 3.11 or newer, and this is 3.9" in make(old).stderr
    assert not (tmp_path / ".venv").exists()

    # An environment that the old one made earlier goes. This Python skips the slow install.
    (tmp_path / ".venv/bin").mkdir(parents=True)
    shutil.copy(old, tmp_path / ".venv/bin/python")
    new = tmp_path / "new-python"
    new.write_text(
        f'#!/bin/sh\n[ "$1" = -c ] && exec "{sys.executable}" "$@"\n'
        f'exec "{sys.executable}" "$@" --without-pip\n'
    )
    new.chmod(0o755)
    make(new)
    assert (tmp_path / ".venv/bin/python").resolve() == Path(sys.executable).resolve()
