"""Keeps the process's memory close to what its tables need.

Left alone, glibc hoards the buffers of large requests, which costs 100 MB or more.
"""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
# Its mallopt parameters.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def limit_hoarding() -> None:
    if _GLIBC:
        _GLIBC.mallopt(_MMAP_THRESHOLD, 2**20)
        _GLIBC.mallopt(_TRIM_THRESHOLD, 8 * 2**20)
        _GLIBC.mallopt(_ARENA_MAX, 2)


def return_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)
