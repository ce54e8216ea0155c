"""Fewer page faults: each step frees and allocates a gigabyte of tensors."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Stop glibc from handing each large tensor back to the kernel, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 64 * 2**20)
        libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
