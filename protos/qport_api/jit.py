"""Compiles plain functions with numba, and keeps the machine code for the next start."""

import hashlib
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOM_BYTES = 50 * 2**20
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Compile `function` on its first call. It runs without the GIL."""
    return _compile(function)


def in_place(function: Function) -> Function:
    """Like `compiled`, for a function that neither makes nor returns an array.

    It and all that it calls skip numba's counting of references, which can take most of a loop.
    """
    return _compile(function, _nrt=False)


def vectorized(function: Function) -> Function:
    """Like `in_place`, and free to add up in any order, so that a sum can use vector registers.

    The order is fixed when it is compiled, so results still repeat on one machine.
    """
    return _compile(function, _nrt=False, fastmath={"reassoc", "contract", "nsz"})


def inlined(function: Function) -> Function:
    """Let compiled code call `function`, which stays plain Python for everyone else."""
    register_jitable(forceinline=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    return function


@cache
def cache_folder(package: Path) -> Path | None:
    """Name the folder after every source that the package's compiled code can call.

    numba's cache notices a change only in the file of the function that it compiled. Return None
    if the folder is read-only or its disk is full, which numba would treat as fatal.
    """
    digest = hashlib.sha256(f"{numba.__version__} {sys.version} {package}".encode())
    for path in sorted({*package.rglob("*.py"), *Path(__file__).parent.rglob("*.py")}):
        digest.update(path.read_bytes())
    root = os.environ.get("QPORT_CACHE") or platformdirs.user_cache_dir("qport")
    folder = Path(root, digest.hexdigest()[:16])
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK) and shutil.disk_usage(folder).free > _ROOM_BYTES:
            return folder
    return None


class _ForgivingCache(FunctionCache):
    """numba does not sync its files, and stops at one that a power cut left empty or short."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        except Exception:  # Unpickling can raise anything.
            with suppress(OSError):
                self.flush()  # type: ignore[no-untyped-call]
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


def _compile(function: Function, **options: Any) -> Function:
    config: Any = numba.config
    top_package = sys.modules[function.__module__.partition(".")[0]]
    kept = cache_folder(Path(top_package.__path__[0]))
    users_own, config.CACHE_DIR = config.CACHE_DIR, str(kept)
    try:
        dispatcher = numba.njit(**_OPTIONS, **options)(function)
        if kept:
            dispatcher._cache = _ForgivingCache(function)  # type: ignore[no-untyped-call]
        return cast(Function, dispatcher)
    finally:
        config.CACHE_DIR = users_own
