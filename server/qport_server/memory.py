"""Hands freed memory back to the system."""

import ctypes
import platform

# After large requests, glibc keeps over 100 MB for reuse. Other allocators give it back unasked.
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)
