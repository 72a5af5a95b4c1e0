"""Keys and values for a fixed number of slots. Memory is reserved whole and committed only as it is written."""

import mmap
import sys
from contextlib import suppress

import numpy as np

from routing.backends.interface import Floats
from routing.onnx_convert.architecture import Architecture


class KvCache:
    def __init__(self, shape: Architecture, slots: int, capacity: int) -> None:
        dimensions = (slots, shape.kv_heads, capacity, shape.head_size)
        self._slot_bytes = 4 * shape.kv_heads * capacity * shape.head_size
        names = [f"{part}_{layer}" for layer in range(shape.layers) for part in ("key", "value")]
        self._buffers = [_reserve(slots * self._slot_bytes) for _ in names]
        self.tensors: dict[str, Floats] = {
            name: np.frombuffer(buffer, np.float32).reshape(dimensions)
            for name, buffer in zip(names, self._buffers, strict=True)
        }

    def release(self, slot: int) -> None:
        """Give the slot's whole pages back to the system."""
        start = -(-slot * self._slot_bytes // mmap.PAGESIZE) * mmap.PAGESIZE
        end = (slot + 1) * self._slot_bytes // mmap.PAGESIZE * mmap.PAGESIZE
        if sys.platform != "win32" and end > start:
            for buffer in self._buffers:
                buffer.madvise(mmap.MADV_DONTNEED, start, end - start)


def _reserve(size: int) -> mmap.mmap:
    if sys.platform == "win32":
        return mmap.mmap(-1, size)
    buffer = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    if sys.platform == "linux":
        # With huge pages, the first token would commit the whole context of every head.
        with suppress(OSError):
            buffer.madvise(mmap.MADV_NOHUGEPAGE)
    return buffer
