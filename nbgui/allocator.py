"""Settings of glibc's allocator, for flat memory and fast commands. Elsewhere these do nothing."""

import ctypes
import sys

M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
M_ARENA_MAX = -8  # from malloc.h


def use_one_arena() -> None:
    """Each thread would get an arena of its own, and what is freed in one is no use to the next job's thread."""
    _call("mallopt", M_ARENA_MAX, 1)


def reuse_freed_memory() -> None:
    """Keep freed blocks for reuse, which saves a command a tenth of its time on a large table, in page faults."""
    _call("mallopt", M_MMAP_THRESHOLD, 32 * 2**20)
    _call("mallopt", M_TRIM_THRESHOLD, 128 * 2**20)


def return_freed_memory() -> None:
    """Return the free memory at the top of the heap to the system."""
    _call("malloc_trim", 0)


def _call(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
