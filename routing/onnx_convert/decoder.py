"""The decoder as an ONNX graph.

Tokens of all sequences travel packed, as [tokens, hidden], so no matrix multiply sees padding. Only attention
needs [slots, width, ...]: `to_slots` gathers the packed rows into that shape, and `to_packed` gathers them back.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from onnx import TensorProto
from tokenpace.emulator.progress import OnProgress, Progress
from tokenpace.routing.arrays import Floats
from tokenpace.routing.checkpoints.checkpoint import Checkpoint
from tokenpace.routing.onnx_convert.activations import Activations, activations_of
from tokenpace.routing.onnx_convert.architecture import Architecture
from tokenpace.routing.onnx_convert.blocks import Blocks
from tokenpace.routing.onnx_convert.layer import EMBEDDINGS, Layer, Linear, rescale_inputs
from tokenpace.routing.onnx_convert.weights import Weights
from tokenpace.routing.onnx_convert.writer import GraphWriter
from tokenpace.routing.settings import Kernel, Precision

# In int4, two parts keep 8 bits. By the Fisher information of SmolLM2-1.7B, they cause the most error for their size:
# the query, key and value projections of all but the last layers, and the last MLP.
_EIGHT_BIT_ATTENTION_DEPTH = 0.8
_RESCORED_TOKENS = 64


class DecoderBuilder:
    def __init__(
        self, graph: GraphWriter, shape: Architecture, precision: Precision, kernel: Kernel = "blocks"
    ) -> None:
        self._graph = graph
        self._shape = shape
        self._bits = {"fp32": None, "int8": 8, "int4": 4}[precision]
        self._blocks = Blocks(graph, shape.norm_epsilon, self._bits, kernel)

    def build(self, checkpoint: Checkpoint, stage: str, on_progress: OnProgress) -> None:
        shape, weights = self._shape, Weights(checkpoint.weight_files())
        activations = activations_of(checkpoint, on_progress) if self._bits else {}
        self._declare()
        residual, update = "embeddings", None
        for index, layer in enumerate(self._layers(weights, activations)):
            on_progress(Progress(stage, index / (shape.layers + 1)))
            normed, residual = self._blocks.add_and_norm(residual, update, layer.attention_norm)
            normed, residual = self._blocks.add_and_norm(
                residual, self._attention(normed, layer, index), layer.mlp_norm
            )
            update = self._blocks.mlp(normed, layer.gate_and_up, layer.down, 8 if index == shape.layers - 1 else None)

        on_progress(Progress(stage, shape.layers / (shape.layers + 1)))
        final_norm = weights.joined("model.norm.weight")
        normed, _ = self._blocks.add_and_norm(residual, update, final_norm)
        head = Linear.read(weights, EMBEDDINGS if shape.tied_embeddings else "lm_head")
        head.typical = activations.get("head")
        self._head(normed, head, weights)

    def _layers(self, weights: Weights, activations: Activations) -> Iterator[Layer]:
        """Each is read while the one before it is quantised, since reading uses only one core."""

        def read(index: int, spent: Layer | None) -> Layer:
            layer = Layer.read(weights, index, spent)
            if self._bits:
                for name, linear in layer.projections.items():
                    linear.typical = activations[f"{index}.{name}"]
                layer.balance(self._shape)
            return layer

        with ThreadPoolExecutor(1) as reader:
            coming, layer = reader.submit(read, 0, None), None
            for index in range(1, self._shape.layers + 1):
                spent, layer = layer, coming.result()
                if index < self._shape.layers:
                    coming = reader.submit(read, index, spent)
                yield layer

    def _head(self, normed: str, head: Linear, weights: Weights) -> None:
        hidden = self._graph.node("Gather", normed, "rows", outputs=["hidden"])
        if self._bits == 4:
            self._rescore(self._blocks.linear(hidden, head), hidden, head.weight)
        elif self._blocks.runs_in_columns():
            balance = self._graph.constant(rescale_inputs(head).astype(np.float32))
            self._blocks.linear(self._graph.node("Div", hidden, balance), head, outputs=["logits"])
        else:
            self._blocks.linear(hidden, head, outputs=["logits"])

    def _rescore(self, rough: str, hidden: str, weight: Floats) -> None:
        """The head's errors reach the choice of token unfiltered, so the likeliest tokens get exact logits."""
        graph = self._graph
        count, last_axis = (graph.constant(np.array([value], np.int64)) for value in (_RESCORED_TOKENS, -1))
        likeliest = graph.fresh_name("likeliest")
        graph.node("TopK", rough, count, outputs=[graph.fresh_name("values"), likeliest], sorted=0)
        # The table is mapped from disk, so only the rows that are looked up take memory.
        rows = graph.node(
            "Cast", graph.node("Gather", graph.constant(weight.astype(np.float16)), likeliest), to=TensorProto.FLOAT
        )
        exact = graph.node("MatMul", rows, graph.node("Unsqueeze", hidden, last_axis))
        graph.node(
            "ScatterElements", rough, likeliest, graph.node("Squeeze", exact, last_axis), outputs=["logits"], axis=1
        )

    def _declare(self) -> None:
        graph, shape = self._graph, self._shape
        graph.input("embeddings", np.float32, ["tokens", shape.hidden_size])
        graph.input("to_slots", np.int64, ["slots", "width"])
        graph.input("to_packed", np.int64, ["tokens", 2])
        graph.input("new_tokens", np.int32, ["slots"])
        graph.input("last_positions", np.int32, ["slots"])
        graph.input("longest", np.int32, [])
        graph.input("rows", np.int64, ["rows"])
        # Inputs rather than constants, so that one conversion serves any context length.
        graph.input("cos", np.float32, ["capacity", shape.head_size // 2])
        graph.input("sin", np.float32, ["capacity", shape.head_size // 2])
        graph.output("logits", ["rows", "vocabulary"])
        graph.output("hidden", ["rows", shape.hidden_size])

    def _attention(self, normed: str, layer: Layer, index: int) -> str:
        shape = self._shape
        qkv = self._blocks.linear(
            normed, layer.qkv, 8 if index + 1 <= _EIGHT_BIT_ATTENTION_DEPTH * shape.layers else None
        )
        if layer.head_norms:
            qkv = self._norm_each_head(qkv, *layer.head_norms)
        return self._blocks.linear(self._attend(qkv, index), layer.out)

    def _attend(self, qkv: str, index: int) -> str:
        graph, shape = self._graph, self._shape
        cache_shape: list[int | str] = ["slots", shape.kv_heads, "capacity", shape.head_size]
        past = [graph.input(f"past_{part}_{index}", np.float32, cache_shape) for part in ("key", "value")]
        present = [graph.output(f"present_{part}_{index}", cache_shape) for part in ("key", "value")]
        slotted = graph.node("Gather", qkv, "to_slots")
        attended = graph.node(
            "GroupQueryAttention",
            *(slotted, "", "", *past, "last_positions", "longest", "cos", "sin", *[""] * 7, "new_tokens"),
            outputs=[graph.fresh_name("attended"), *present],
            num_heads=shape.heads,
            kv_num_heads=shape.kv_heads,
            do_rotary=1,
            local_window_size=shape.windows[index] or -1,
        )
        return graph.node("GatherND", attended, "to_packed")

    def _norm_each_head(self, qkv: str, query_scale: Floats, key_scale: Floats) -> str:
        graph, shape = self._graph, self._shape
        by_head = graph.node("Reshape", qkv, graph.constant(np.array([0, -1, shape.head_size], np.int64)))
        query, key, value = parts = [graph.fresh_name(part) for part in "qkv"]
        sizes = graph.constant(np.array([shape.heads, shape.kv_heads, shape.kv_heads], np.int64))
        graph.node("Split", by_head, sizes, outputs=parts, axis=1)
        normed = (self._blocks.norm(query, query_scale), self._blocks.norm(key, key_scale), value)
        return graph.node("Flatten", graph.node("Concat", *normed, axis=1))


def embedding_table(checkpoint: Checkpoint) -> np.ndarray:
    """It stays outside the graph and is mapped from disk in its own type, at half the size of float32."""
    table = Weights(checkpoint.weight_files()).stored(f"{EMBEDDINGS}.weight")
    return table.view(np.uint16) if table.dtype.name == "bfloat16" else table
