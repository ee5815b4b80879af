"""Keeps the daemon small under glibc, which otherwise holds on to what each command's thread has freed."""

import ctypes
import platform

_M_ARENA_MAX = -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_one_heap() -> None:
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def release_free_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)
