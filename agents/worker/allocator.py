"""Configures glibc's allocator, which by default keeps each thread's freed memory for that thread alone."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h
_VALUES_BY_PARAMETER = {
    _M_ARENA_MAX: 1,  # the threads mostly hold the GIL, so they rarely contend for it
    # Fetch responses would otherwise be returned to the kernel, and each new one would fault its pages in again.
    _M_MMAP_THRESHOLD: 32 << 20,  # the maximum
    _M_TRIM_THRESHOLD: 128 << 20,  # chosen by hand
}


def configure_allocator() -> None:
    """Call this before any thread starts. It does nothing with another C library."""
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in _VALUES_BY_PARAMETER.items():
            ctypes.CDLL(None).mallopt(parameter, value)
