"""This module tunes glibc's memory allocator, to speed up training on a CPU.

Each training step can free and allocate a gigabyte of tensors.
"""

import ctypes
import platform

# These are the numbers of `mallopt`'s parameters in glibc's `malloc.h`.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def keep_freed_memory() -> None:
    """Make glibc keep freed memory for reuse, which avoids page faults.

    By default it returns each large tensor's memory to the kernel, only to fault it in again.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 64 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
