"""Which of ONNX Runtime's two kernels for 8-bit weights suits this processor. It is timed once, and the choice kept.

"blocks" is MatMulNBits, with a scale for every 64 or 128 values, and is the more exact. "columns" is
DynamicQuantizeMatMul, with one scale for each output. Without VNNI, it takes under half the time in a wide step.
"""

import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from tokenpace.emulator.errors import TokenpaceError
from tokenpace.emulator.files.cache import cache_path, digest, write_cached
from tokenpace.emulator.files.reading import read_text
from tokenpace.routing.arrays import Floats
from tokenpace.routing.machine import describe_machine
from tokenpace.routing.settings import Kernel

KERNELS: tuple[Kernel, ...] = ("blocks", "columns")
TIMED_WIDTHS = (1, 4, 8)

_SIZE = 1024
_ROUNDS = 15
_WORTH_IT_ALONE = 0.9
_WORTH_ITS_ROUNDING = 0.58
"""The less exact kernel must take at most these shares of the other's time: for one token, and over all widths."""


@cache
def fastest_kernel() -> Kernel:
    import onnxruntime

    path = cache_path("step-costs", f"kernel-{digest((describe_machine(), onnxruntime.__version__), 16)}.txt")
    with suppress(TokenpaceError):
        if (kept := read_text(path)) in KERNELS:
            return kept
    kernel = choose_kernel(kernel_costs_ms())
    with suppress(TokenpaceError):  # A full disk costs only another timing.
        write_cached(path, kernel)
    return kernel


def choose_kernel(costs_ms: dict[Kernel, list[float]]) -> Kernel:
    blocks, columns = costs_ms["blocks"], costs_ms["columns"]
    return (
        "columns"
        if columns[0] <= _WORTH_IT_ALONE * blocks[0] and sum(columns) <= _WORTH_ITS_ROUNDING * sum(blocks)
        else "blocks"
    )


def kernel_costs_ms() -> dict[Kernel, list[float]]:
    """One matrix on one thread, at each of `TIMED_WIDTHS`. They take turns, and the quickest round counts."""
    import onnxruntime

    rng = np.random.default_rng(0)
    weight = rng.standard_normal((_SIZE, _SIZE), np.float32)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    quickest = {kernel: [np.inf] * len(TIMED_WIDTHS) for kernel in KERNELS}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        sessions = {
            each: onnxruntime.InferenceSession(_write(Path(folder, each), weight, each), options) for each in KERNELS
        }
        for place, width in list(enumerate(TIMED_WIDTHS)) * _ROUNDS:
            rows = {"rows": rng.standard_normal((width, _SIZE), np.float32)}
            for kernel, session in sessions.items():
                started = time.perf_counter()
                session.run(None, rows)
                quickest[kernel][place] = min(quickest[kernel][place], (time.perf_counter() - started) * 1000)
    return quickest


def _write(folder: Path, weight: Floats, kernel: Kernel) -> str:
    # Imported here, since a kept choice needs none of them.
    from tokenpace.routing.onnx_convert.blocks import Blocks
    from tokenpace.routing.onnx_convert.layer import Linear
    from tokenpace.routing.onnx_convert.writer import writing_graph

    folder.mkdir()
    with writing_graph(path := folder / "product.onnx") as graph:
        rows = graph.input("rows", np.float32, ["width", _SIZE])
        Blocks(graph, 0, 8, kernel).linear(rows, Linear(weight), outputs=[graph.output("product", ["width", _SIZE])])
    return str(path)
