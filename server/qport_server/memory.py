"""Keeps the process's memory close to what its tables need."""

import ctypes
import platform

# glibc's mallopt parameters.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def return_freed_memory() -> None:
    """Stop glibc from hoarding the buffers of large requests, which costs 100 MB or more."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 2**20)
        mallopt(_TRIM_THRESHOLD, 8 * 2**20)
        mallopt(_ARENA_MAX, 1)
