"""What ONNX Runtime's integer kernels take for the 1.7B model's weights, by block size and by the step's width."""

import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import numpy as np
import typer
from tokenpace.routing.backends.huge_pages import huge_pages_for_new_memory
from tokenpace.routing.backends.onnx_session import open_session
from tokenpace.routing.machine import describe_machine
from tokenpace.routing.onnx_convert.kernels import fastest_kernel
from tokenpace.routing.onnx_convert.quantize import in_blocks, in_columns
from tokenpace.routing.onnx_convert.writer import GraphWriter, writing_graph

_KERNELS = {
    **{f"4 bits, blocks of {size}": (4, size) for size in (32, 64, 128, 256)},
    **{f"8 bits, blocks of {size}": (8, size) for size in (128, 256)},
    "8 bits, columns": (8, 0),
}
_WIDTHS = (1, 2, 4, 8, 16)
_HIDDEN, _INNER, _MODEL_WEIGHTS = 2048, 8192, 1.71e9
_PAIRS = 8  # Of matrices: far more than the processor's cache holds, as a model's are.


def _write_chain(graph: GraphWriter, bits: int, block_size: int) -> None:
    rng = np.random.default_rng(0)
    value = graph.input("rows", np.float32, ["width", _HIDDEN])
    for outputs, inputs in [(_INNER, _HIDDEN), (_HIDDEN, _INNER)] * _PAIRS:
        weight = (rng.random((outputs, inputs), np.float32) - 0.5) * np.float32((12 / inputs) ** 0.5)
        ones = np.ones(inputs, np.float32)
        if block_size:
            *parts, _ = in_blocks(weight, ones, ones, bits, block_size)
            shape = {"N": outputs, "K": inputs, "bits": bits, "block_size": block_size, "accuracy_level": 4}
            value = graph.node("MatMulNBits", value, *map(graph.constant, parts), outputs=None, **shape)
        else:
            *parts, _ = in_columns(weight, ones)
            value = graph.node("DynamicQuantizeMatMul", value, *map(graph.constant, parts))
    graph.node("Identity", value, outputs=[graph.output("product", ["width", _HIDDEN])])


def main(rounds: int = 15) -> None:
    sessions = {}
    times_s: defaultdict[tuple[str, int], list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, kernel in _KERNELS.items():
            Path(folder, name).mkdir()
            with writing_graph(path := Path(folder, name, "chain.onnx")) as graph:
                _write_chain(graph, *kernel)
            with huge_pages_for_new_memory():
                sessions[name] = open_session(path, None)
        for width in _WIDTHS * rounds:
            rows = np.random.default_rng(0).standard_normal((width, _HIDDEN), np.float32)
            for name, session in sessions.items():
                started = time.perf_counter()
                session.run(None, {"rows": rows})
                times_s[name, width].append(time.perf_counter() - started)
    to_model_ms = 1000 * _MODEL_WEIGHTS / (2 * _PAIRS * _HIDDEN * _INNER)
    print(f"| Tokens in the step | {' | '.join(map(str, _WIDTHS))} |\n|---|" + "--:|" * len(_WIDTHS))
    for name in sessions:
        print(f"| {name} | {' | '.join(f'{median(times_s[name, width]) * to_model_ms:.0f}' for width in _WIDTHS)} |")
    print(f"\nFor 8-bit weights, this machine uses {fastest_kernel()}.\n{describe_machine()}")


if __name__ == "__main__":
    typer.run(main)
