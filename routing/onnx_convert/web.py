"""The converter's target for onnxruntime-web: one sequence, from token ids to the last token's logits.

In WebAssembly `MatMulNBits` has no fast kernel, so int8 goes through `DynamicQuantizeMatMul`. assets/live/model.js
feeds the graph.
"""

from pathlib import Path
from typing import Literal

import numpy as np
import onnx
from onnx import TensorProto, helper
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.progress import OnProgress
from tokenpace.routing.arrays import Floats
from tokenpace.routing.checkpoints.checkpoint import Checkpoint
from tokenpace.routing.onnx_convert.architecture import Architecture, read_architecture, why_unsupported
from tokenpace.routing.onnx_convert.blocks import Blocks
from tokenpace.routing.onnx_convert.cache import GRAPH_FILE, converted_folder, ensure_written
from tokenpace.routing.onnx_convert.decoder import DecoderBuilder
from tokenpace.routing.onnx_convert.layer import EMBEDDINGS, Linear, rescale_inputs
from tokenpace.routing.onnx_convert.weights import Weights
from tokenpace.routing.onnx_convert.writer import GraphWriter, writing_graph

WebPrecision = Literal["fp32", "int8"]

CONTEXT_TOKENS = 2048
_WEB_VERSION = 1  # Raise it when this graph changes.
_ALIGNMENT = 64  # Padding is part of the download.


def ensure_converted_for_web(checkpoint: Checkpoint, precision: WebPrecision, on_progress: OnProgress) -> Path:
    if reason := why_unsupported(checkpoint.config):
        raise InputError(f"{checkpoint.name} cannot be converted for a browser, because of {reason}.")

    def write(folder: Path) -> None:
        checkpoint.fetch_weights(on_progress)
        with writing_graph(folder / GRAPH_FILE, _ALIGNMENT) as graph:
            builder = _WebDecoderBuilder(graph, read_architecture(checkpoint.config), precision)
            builder.build(checkpoint, f"Converting {checkpoint.name} for browsers", on_progress)

    folder = Path(f"{converted_folder(checkpoint, precision)}-web{_WEB_VERSION}")
    ensure_written(folder, checkpoint.name, write, on_progress)
    return folder


def widened(graph: bytes) -> bytes:
    """The graph for the same int8 download, with the weights turned to floats as it loads.

    In WebAssembly a step is then faster, and the weights take four times the memory.
    """
    model = onnx.load_from_string(graph)
    nodes = []
    for node in model.graph.node:
        if node.op_type != "DynamicQuantizeMatMul":
            nodes.append(node)
            continue
        value, rounded, scales, *bias = filter(None, node.input)
        floats, product, scaled = (f"{node.name}_{part}" for part in ("floats", "product", "scaled"))
        nodes += [
            helper.make_node("Cast", [rounded], [floats], to=TensorProto.FLOAT),
            helper.make_node("MatMul", [value, floats], [product]),
            helper.make_node("Mul", [product, scales], [scaled] if bias else node.output),
            *(helper.make_node("Add", [scaled, each], node.output) for each in bias),
        ]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model.SerializeToString()


class _WebBlocks(Blocks):
    def linear(self, value: str, linear: Linear, bits: int | None = None, outputs: list[str] | None = None) -> str:
        if self._bits is None:
            return super().linear(value, linear, outputs=outputs)
        bias = [] if linear.bias is None else ["", self._graph.constant(linear.bias)]
        return self._graph.node("DynamicQuantizeMatMul", value, *self.columns(linear.weight), *bias, outputs=outputs)

    def _project_down(self, value: str, down: Linear, bits: int | None) -> str:
        """The kernel rounds all of its rows on one scale, and here the first token's is a thousand times the rest."""
        if self._bits is None or down.bias is not None:
            return self.linear(value, down)
        graph = self._graph
        lengths = graph.node("ReduceL2", value, graph.constant(np.array([1], np.int64)))
        return graph.node("Mul", self.linear(graph.node("Div", value, lengths), down), lengths)

    def columns(self, weight: Floats) -> tuple[str, str]:
        """[outputs, inputs] as int8 [inputs, outputs], and a scale for each output."""
        scales = np.maximum(np.abs(weight).max(axis=1), np.float32(1e-12)) / np.float32(127)
        rounded = np.rint(weight / scales[:, None]).astype(np.int8)
        return self._graph.constant(rounded.T), self._graph.constant(scales)


class _WebDecoderBuilder(DecoderBuilder):
    _blocks: _WebBlocks

    def __init__(self, graph: GraphWriter, shape: Architecture, precision: WebPrecision) -> None:
        super().__init__(graph, shape, precision)
        self._blocks = _WebBlocks(graph, shape.norm_epsilon, self._bits)
        self._rope = [graph.constant(table) for table in shape.rope_tables(CONTEXT_TOKENS)]
        self._first_axis = graph.constant(np.array([0], np.int64))

    def _declare(self) -> None:
        graph = self._graph
        graph.input("token_ids", np.int32, ["tokens"])
        graph.input("last_position", np.int32, [1])
        graph.input("length", np.int32, [])
        graph.output("logits", [1, "vocabulary"])
        graph.output("hidden", [1, self._shape.hidden_size])

    def _attend(self, qkv: str, index: int) -> str:
        """Attention in onnxruntime-web takes nine inputs, and cannot write its cache in place."""
        graph, shape = self._graph, self._shape
        parts = ("key", "value")
        past, present = ([1, shape.kv_heads, length, shape.head_size] for length in ("past", "length"))
        attended = graph.node(
            "GroupQueryAttention",
            *(graph.node("Unsqueeze", qkv, self._first_axis), "", ""),
            *(graph.input(f"past_{part}_{index}", np.float32, past) for part in parts),
            *("last_position", "length", *self._rope),
            outputs=[graph.fresh_name("attended"), *(graph.output(f"present_{p}_{index}", present) for p in parts)],
            num_heads=shape.heads,
            kv_num_heads=shape.kv_heads,
            do_rotary=1,
            local_window_size=shape.windows[index] or -1,
        )
        return graph.node("Squeeze", attended, self._first_axis)

    def _head(self, normed: str, head: Linear, weights: Weights) -> None:
        """It also looks up the embeddings, so that a table that is tied to the head is downloaded once."""
        graph = self._graph
        hidden = graph.node("Gather", normed, graph.constant(np.array([-1], np.int64)), outputs=["hidden"])
        if self._bits is None:
            self._blocks.linear(hidden, head, outputs=["logits"])
            table = graph.constant(weights.joined(f"{EMBEDDINGS}.weight"))
            graph.node("Gather", table, "token_ids", outputs=["embeddings"])
            return
        balance = graph.constant(rescale_inputs(head).astype(np.float32))
        columns = self._blocks.columns(head.weight)
        graph.node("DynamicQuantizeMatMul", graph.node("Div", hidden, balance), *columns, outputs=["logits"])
        if self._shape.tied_embeddings:
            graph.node("Div", self._rows_of(*columns), balance, outputs=["embeddings"])
        else:
            own = self._blocks.columns(weights.joined(f"{EMBEDDINGS}.weight"))
            graph.node("Identity", self._rows_of(*own), outputs=["embeddings"])

    def _rows_of(self, rounded: str, scales: str) -> str:
        graph = self._graph
        columns = graph.node("Cast", graph.node("Gather", rounded, "token_ids", axis=1), to=TensorProto.FLOAT)
        return graph.node("Transpose", graph.node("Mul", columns, graph.node("Gather", scales, "token_ids")))
