"""This module tunes glibc's memory allocator, to train faster and to predict in less memory.

Each training step can free and allocate a gigabyte of tensors.
"""

import ctypes
import platform
from functools import cache

# These are the numbers of `mallopt`'s parameters in glibc's `malloc.h`.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def keep_freed_memory() -> None:
    """Make glibc keep freed memory for reuse, which avoids page faults.

    By default it returns each large tensor's memory to the kernel, only to fault it in again.
    """
    if _has_glibc():
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 64 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def return_freed_memory() -> None:
    """Make glibc return the free pages in the middle of its heap to the kernel.

    oneDNN caches a small kernel for each new tensor shape. Each lands between large freed tensors,
    and so keeps the heap from shrinking.
    """
    if _has_glibc():
        ctypes.CDLL(None).malloc_trim(0)


@cache
def _has_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"
