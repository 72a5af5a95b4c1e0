"""A draft head as an ONNX graph, for one sequence."""

from pathlib import Path

import numpy as np
from onnx import TensorProto
from tokenpace.routing.checkpoints.checkpoint import Checkpoint
from tokenpace.routing.drafting.head_file import TOKEN_IDS_FILE, HeadFile
from tokenpace.routing.onnx_convert.blocks import Blocks
from tokenpace.routing.onnx_convert.cache import GRAPH_FILE
from tokenpace.routing.onnx_convert.layer import EMBEDDINGS, Linear
from tokenpace.routing.onnx_convert.weights import HeldWeights, Weights
from tokenpace.routing.onnx_convert.writer import writing_graph


def write_head(folder: Path, head: HeadFile, large: Checkpoint, vocabulary: int, quantized: bool) -> None:
    shape, large_weights = head.shape(large), Weights(large.weight_files())
    embeddings, lm_head = vocabulary_tables(large_weights, vocabulary)
    hidden_size = embeddings.shape[1]
    weights = HeldWeights(head.tensors(shape, hidden_size, vocabulary))

    def read(*names: str) -> Linear:
        return Linear.read(weights, *names)

    fc = read("fc")
    token_ids = weights.stored("token_ids") if "token_ids" in weights else np.arange(len(lm_head))
    output = Linear(lm_head[token_ids].astype(np.float32))
    if "up.weight" in weights:  # Folded together, so that the logits cost a narrow multiply.
        output = Linear(output.weight @ weights.joined("up.weight"), output.weight @ weights.joined("up.bias"))
    np.save(folder / TOKEN_IDS_FILE, token_ids.astype(np.int64))

    with writing_graph(folder / GRAPH_FILE) as graph:
        blocks = Blocks(graph, shape.norm_epsilon, 8 if quantized else None)
        # The embedding's half of `fc` depends on the token alone, so it becomes a table.
        parts = np.array_split(embeddings, 16)
        table = np.concatenate([part.astype(np.float32) @ fc.weight[:, :hidden_size].T for part in parts])
        stored = graph.constant(table.astype(np.float16) if quantized else table)
        looked_up = graph.node("Gather", stored, graph.input("token_ids", np.int64, ["tokens"]))
        hidden = graph.input("hidden", np.float32, ["tokens", hidden_size])
        projected = blocks.linear(hidden, Linear(fc.weight[:, hidden_size:], fc.bias))
        residual = graph.node("Add", graph.node("Cast", looked_up, to=TensorProto.FLOAT), projected)

        first_axis, last_row = (graph.constant(np.array([value], np.int64)) for value in (0, -1))
        qkv = blocks.linear(residual, read(*(f"layers.0.self_attn.{part}_proj" for part in "qkv")))
        cached: list[list[int | str]] = [[1, shape.kv_heads, name, shape.head_size] for name in ("past", "present")]
        attended = graph.node(
            "GroupQueryAttention",
            *(graph.node("Unsqueeze", qkv, first_axis), "", ""),
            *(graph.input(f"past_{part}", np.float32, cached[0]) for part in ("key", "value")),
            graph.input("last_position", np.int32, [1]),
            graph.input("length", np.int32, []),
            *(graph.input(name, np.float32, ["capacity", shape.head_size // 2]) for name in ("cos", "sin")),
            outputs=["attended", *(graph.output(f"present_{part}", cached[1]) for part in ("key", "value"))],
            num_heads=shape.heads,
            kv_num_heads=shape.kv_heads,
            do_rotary=1,
        )
        # Earlier rows have now left their keys and values, which is all that they are for.
        attended, residual = (
            graph.node("Gather", rows, last_row) for rows in (graph.node("Squeeze", attended, first_axis), residual)
        )
        update = blocks.linear(attended, read("layers.0.self_attn.o_proj"))
        normed, residual = blocks.add_and_norm(
            residual, update, weights.joined("layers.0.post_attention_layernorm.weight")
        )
        mlp = read("layers.0.mlp.gate_proj", "layers.0.mlp.up_proj"), read("layers.0.mlp.down_proj")
        state = graph.node("Add", residual, blocks.mlp(normed, *mlp))
        blocks.linear(state, output, outputs=[graph.output("logits", [1, len(token_ids)])])
        widened = blocks.linear(state, read("up")) if "up.weight" in weights else state
        graph.node("Identity", widened, outputs=[graph.output("next_hidden", [1, hidden_size])])


def vocabulary_tables(weights: Weights, vocabulary: int) -> tuple[np.ndarray, np.ndarray]:
    """The large model's embeddings and its LM head, without padding, in their stored type."""
    embeddings = weights.stored(f"{EMBEDDINGS}.weight")[:vocabulary]
    return embeddings, weights.stored("lm_head.weight")[:vocabulary] if "lm_head.weight" in weights else embeddings
