"""Builds an ONNX graph whose weights go straight to a file, so that none stays in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WEIGHTS_FILE = "weights.bin"
_ALIGNMENT = 65_536  # Windows maps files only at this granularity.
_INLINE_BYTES = 16_384
_CONTRIB_OPS = {
    "DynamicQuantizeMatMul", "GroupQueryAttention", "MatMulNBits", "QuickGelu", "SkipSimplifiedLayerNormalization",
}  # fmt: skip


class GraphWriter:
    def __init__(self, weights_file: BinaryIO, alignment: int = _ALIGNMENT) -> None:
        self._file, self._alignment = weights_file, alignment
        self._graph = onnx.GraphProto(name="tokenpace")

    def input(self, name: str, dtype: type, shape: list[int | str]) -> str:
        self._graph.input.append(_value_info(name, dtype, shape))
        return name

    def output(self, name: str, shape: list[int | str]) -> str:
        self._graph.output.append(_value_info(name, np.float32, shape))
        return name

    def constant(self, value: np.ndarray) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        if value.nbytes <= _INLINE_BYTES:
            self._graph.initializer.append(numpy_helper.from_array(value, name))
            return name
        self._file.write(bytes(-self._file.tell() % self._alignment))
        tensor = self._graph.initializer.add(
            name=name,
            dims=value.shape,
            data_type=helper.np_dtype_to_tensor_dtype(value.dtype),
            data_location=TensorProto.EXTERNAL,
        )
        for key, entry in {"location": WEIGHTS_FILE, "offset": self._file.tell(), "length": value.nbytes}.items():
            tensor.external_data.add(key=key, value=str(entry))
        self._file.write(np.ascontiguousarray(value).data)
        return name

    def fresh_name(self, kind: str) -> str:
        return f"{kind}_{len(self._graph.node)}"

    def node(self, op: str, *inputs: str, outputs: list[str] | None = None, **attributes: Any) -> str:
        """Add a node and return its first output."""
        name = self.fresh_name(op)
        outputs = outputs or [name]
        domain = "com.microsoft" if op in _CONTRIB_OPS else ""
        self._graph.node.append(helper.make_node(op, inputs, outputs, name, domain=domain, **attributes))
        return outputs[0]

    def serialize(self) -> bytes:
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self._graph, opset_imports=opsets, ir_version=10).SerializeToString()


@contextmanager
def writing_graph(path: Path, alignment: int = _ALIGNMENT) -> Iterator[GraphWriter]:
    """Its weights go into a file beside it."""
    with path.with_name(WEIGHTS_FILE).open("wb") as file:
        yield (graph := GraphWriter(file, alignment))
    path.write_bytes(graph.serialize())


def _value_info(name: str, dtype: type, shape: list[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
