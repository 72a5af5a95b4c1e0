"""Block quantisation in the layout of ONNX Runtime's MatMulNBits.

ONNX Runtime's own quantiser spans each block's full range. This one tries narrower ranges too, and keeps the one
with the least error where the activations are large.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from routing.backends.interface import Floats
from routing.machine import thread_count

_RANGES = {4: (1.0, 0.95, 0.9, 0.85, 0.8), 8: (1.0,)}
_WEIGHTS_PER_TASK = 65_536  # Small enough to stay in the processor's cache.


class Quantized(NamedTuple):
    blocks: NDArray[np.uint8]
    scales: Floats
    zero_points: NDArray[np.uint8]


def quantize(weight: Floats, activations: Floats, bits: int, block_size: int) -> tuple[Quantized, Floats]:
    """Quantise [outputs, inputs]. Also gives the bias that cancels the error on the mean activation."""
    outputs, inputs = weight.shape
    padding = -inputs % block_size

    def in_blocks(values: Floats) -> Floats:
        padded = np.pad(values, [(0, 0), (0, padding)]) if padding else values
        return padded.reshape(len(values), -1, block_size)

    importance = in_blocks(np.square(activations).mean(0, keepdims=True))[0] + np.float32(1e-12)
    mean = in_blocks(np.median(activations, axis=0, keepdims=True))[0]
    rows = max(1, _WEIGHTS_PER_TASK // inputs)
    with ThreadPoolExecutor(thread_count()) as pool:
        parts = pool.map(
            lambda start: _quantize_rows(in_blocks(weight[start : start + rows]), importance, mean, bits),
            range(0, outputs, rows),
        )
        blocks, scales, zero_points, bias = (np.concatenate(column) for column in zip(*parts, strict=True))
    return Quantized(blocks, scales, zero_points), bias


def _quantize_rows(blocks: Floats, importance: Floats, mean: Floats, bits: int) -> tuple[np.ndarray, ...]:
    top = 2**bits - 1
    low = np.minimum(blocks.min(-1, keepdims=True), 0)
    full_step = np.maximum(blocks.max(-1, keepdims=True) - low, np.float32(1e-12)) / top
    zero = np.rint(-low / full_step).clip(0, top)
    weighted = blocks * importance

    def levels_at(step: Floats) -> Floats:
        levels = blocks * (1 / step)
        np.rint(levels, out=levels)
        np.maximum(levels, -zero, out=levels)
        return np.minimum(levels, top - zero, out=levels)

    # For given levels, the best scale is a least-squares fit, and the best levels explain the most.
    explained, fitted = [], []
    for share in _RANGES[bits]:
        levels = levels_at(full_step * share)
        overlap = np.einsum("rbk,rbk->rb", weighted, levels)
        levels *= levels
        fitted.append(overlap / np.maximum(np.einsum("rbk,bk->rb", levels, importance), np.float32(1e-30)))
        explained.append(overlap * fitted[-1])
    best = np.argmax(explained, axis=0)
    scales = np.choose(best, fitted)
    levels = levels_at(full_step * np.array(_RANGES[bits], np.float32)[best][..., None])
    bias = np.einsum("rbk,bk->r", blocks - levels * scales[..., None], mean)
    levels += zero
    return _pack(levels.astype(np.uint8), bits), scales, _pack(zero[..., 0].astype(np.uint8), bits), bias


def _pack(values: NDArray[np.uint8], bits: int) -> NDArray[np.uint8]:
    if bits == 8:
        return values
    if values.shape[-1] % 2:
        values = np.concatenate([values, np.zeros_like(values[..., :1])], axis=-1)
    return (values[..., ::2] | (values[..., 1::2] << 4)).astype(np.uint8)
