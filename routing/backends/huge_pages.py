"""Puts a model's weights on huge pages, where Linux offers them only on request.

A decode step reads every weight once, so with small pages it misses the TLB all the way, which costs most in a VM.
"""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_HUGE_PAGE = 2 << 20
_MADV_COLLAPSE = 25  # Since Linux 6.1. An older kernel refuses it, and nothing is lost.


@contextmanager
def huge_pages_for_new_memory() -> Iterator[None]:
    """Only pages that are nearly all in use are joined, so this commits little more memory."""
    before = _resident_huge_ranges()
    yield
    for start in _resident_huge_ranges() - before:
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(_HUGE_PAGE), _MADV_COLLAPSE)


def _resident_huge_ranges() -> set[int]:
    if sys.platform != "linux":
        return set()
    import resource

    found, libc = set(), ctypes.CDLL(None)
    pages = ctypes.create_string_buffer(_HUGE_PAGE // resource.getpagesize())
    with suppress(OSError):
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            span, permissions, _, _, _, *name = line.split()
            if permissions != b"rw-p" or name not in ([], [b"[heap]"]):
                continue
            first, end = (int(address, 16) for address in span.split(b"-"))
            for start in range(-(-first // _HUGE_PAGE) * _HUGE_PAGE, end - _HUGE_PAGE + 1, _HUGE_PAGE):
                failed = libc.mincore(ctypes.c_void_p(start), ctypes.c_size_t(_HUGE_PAGE), pages)
                if not failed and pages.raw.count(0) < len(pages) // 10:
                    found.add(start)
    return found
