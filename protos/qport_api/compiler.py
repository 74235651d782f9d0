"""Compiles plain functions with numba, and keeps the machine code for the next start."""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile `function` on its first call. It runs without the GIL."""
    users_folder = numba.config.CACHE_DIR  # type: ignore[attr-defined]
    folder = _cache_folder(Path(function.__code__.co_filename).parent)
    numba.config.CACHE_DIR = folder  # type: ignore[attr-defined]
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
    finally:
        numba.config.CACHE_DIR = users_folder  # type: ignore[attr-defined]


def inlined(function: Function) -> Function:
    """Let compiled code call `function`, which stays plain Python for everyone else."""
    register_jitable(forceinline=True, error_model="numpy")(function)
    return function


@cache
def _cache_folder(package: Path) -> str:
    """Name the folder after every source that the package's compiled code can call.

    numba's cache notices a change only in the file of the function that it compiled.
    """
    shared = Path(__file__).parent
    top = next((folder for folder in package.parents if folder.name == "qport_server"), package)
    digest = hashlib.sha256()
    for path in sorted({*top.rglob("*.py"), *shared.glob("*.py")}):
        digest.update(path.read_bytes())
    root = os.environ.get("QPORT_CACHE") or platformdirs.user_cache_dir("qport")
    return str(Path(root, digest.hexdigest()[:16]))
