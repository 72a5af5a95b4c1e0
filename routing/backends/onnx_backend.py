"""The tuned path: a converted graph on ONNX Runtime, writing its KV cache in place."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from routing.backends.interface import BLOCK_TOKENS, SHARED_FEED_TOKENS, Feed, Floats, Output
from routing.backends.kv_cache import KvCache
from routing.backends.onnx_session import open_session, ort
from routing.onnx_convert.architecture import Architecture
from routing.onnx_convert.cache import EMBEDDINGS_FILE, GRAPH_FILE

SLOTS = 16


class OnnxBackend:
    max_feed_tokens = 128

    def __init__(self, folder: Path, shape: Architecture, context_tokens: int, provider: str | None = None) -> None:
        self.context_tokens = context_tokens
        self._session = open_session(folder / GRAPH_FILE, provider)
        self._table = np.asarray(np.load(folder / EMBEDDINGS_FILE, mmap_mode="r"))
        # Attention wants room for the padding too, even in a slot that is full.
        capacity = -(-context_tokens // BLOCK_TOKENS) * BLOCK_TOKENS + SHARED_FEED_TOKENS
        self._cache = KvCache(shape, SLOTS, capacity)
        self._cos, self._sin = shape.rope_tables(capacity)
        self._lengths: dict[int, int] = {}
        self._bindings: dict[range, ort.IOBinding] = {}
        self._vocabulary, self.hidden_size = self._table.shape

    def free_sequences(self) -> int:
        return SLOTS - len(self._lengths)

    def open(self) -> int:
        slot = min(set(range(SLOTS)) - self._lengths.keys())
        self._lengths[slot] = 0
        return slot

    def rewind(self, sequence: int, length: int) -> None:
        self._lengths[sequence] = min(length, self._lengths[sequence])

    def close(self, sequence: int) -> None:
        del self._lengths[sequence]
        self._cache.release(sequence)

    def save_blocks(self, sequence: int, first: int, count: int) -> list[int]:
        return [self._cache.save_block(sequence, index) for index in range(first, first + count)]

    def load_blocks(self, sequence: int, blocks: Sequence[int]) -> None:
        self._cache.load_blocks(sequence, blocks)
        self._lengths[sequence] = len(blocks) * BLOCK_TOKENS

    def drop_block(self, block: int) -> None:
        self._cache.drop_block(block)

    def forward(self, feeds: Sequence[Feed]) -> list[Output]:
        # Attention pads every slot of a call to the widest feed, so a long feed gets a call of its own.
        narrow = [feed for feed in feeds if len(feed.token_ids) <= SHARED_FEED_TOKENS]
        wide = [[feed] for feed in feeds if len(feed.token_ids) > SHARED_FEED_TOKENS]
        outputs: dict[int, Output] = {}
        for group in filter(None, [narrow, *wide]):
            outputs |= self._run(group)
        return [outputs[feed.sequence] for feed in feeds]

    def _run(self, feeds: list[Feed]) -> dict[int, Output]:
        slots = range(min(feed.sequence for feed in feeds), max(feed.sequence for feed in feeds) + 1)
        inputs = self._pack(feeds, slots)
        logits = np.empty((len(inputs["rows"]), self._vocabulary), np.float32)
        hidden = np.empty((len(inputs["rows"]), self.hidden_size), np.float32)
        binding = self._binding(slots)
        for name, value in inputs.items():
            binding.bind_cpu_input(name, value)
        _bind_output(binding, "logits", logits)
        _bind_output(binding, "hidden", hidden)
        self._session.run_with_iobinding(binding)

        outputs, row = {}, 0
        for feed in feeds:
            self._lengths[feed.sequence] += len(feed.token_ids)
            outputs[feed.sequence] = Output(logits[row : row + feed.rows], hidden[row : row + feed.rows])
            row += feed.rows
        return outputs

    def _pack(self, feeds: list[Feed], slots: range) -> dict[str, np.ndarray]:
        width = max(len(feed.token_ids) for feed in feeds)
        embeddings = self._embed([token for feed in feeds for token in feed.token_ids])
        to_slots = [[0] * width for _ in slots]
        new_tokens = [0] * len(slots)
        # A slot that sits this call out poses as idle with one cached token: attention allows no empty slot.
        last_positions = [0] * len(slots)
        to_packed: list[tuple[int, int]] = []
        rows: list[int] = []
        for feed in feeds:
            slot, start, count = feed.sequence - slots.start, len(to_packed), len(feed.token_ids)
            to_slots[slot][:count] = range(start, start + count)
            to_packed += [(slot, offset) for offset in range(count)]
            new_tokens[slot] = count
            last_positions[slot] = self._lengths[feed.sequence] + count - 1
            rows += range(start + count - feed.rows, start + count)
            for offset, vector in (feed.embeddings or {}).items():
                embeddings[start + offset] = vector
        return {
            "embeddings": embeddings,
            "to_slots": np.array(to_slots, np.int64),
            "to_packed": np.array(to_packed, np.int64),
            "new_tokens": np.array(new_tokens, np.int32),
            "last_positions": np.array(last_positions, np.int32),
            "longest": np.array(max(last_positions) + 1, np.int32),
            "rows": np.array(rows, np.int64),
        }

    def _embed(self, token_ids: list[int]) -> Floats:
        rows = self._table[token_ids]
        if rows.dtype == np.uint16:  # bfloat16 is the upper half of a float32.
            return (rows.astype(np.uint32) << 16).view(np.float32)
        return rows.astype(np.float32)

    def _binding(self, slots: range) -> ort.IOBinding:
        """Past and present are one buffer, so a step copies no cache. Binding is slow, hence kept."""
        if slots not in self._bindings:
            binding = self._bindings[slots] = self._session.io_binding()
            binding.bind_cpu_input("cos", self._cos)
            binding.bind_cpu_input("sin", self._sin)
            for name, tensor in self._cache.tensors.items():
                window = tensor[slots.start : slots.stop]
                binding.bind_input(f"past_{name}", "cpu", 0, np.float32, window.shape, window.ctypes.data)
                _bind_output(binding, f"present_{name}", window)
        return self._bindings[slots]


def _bind_output(binding: ort.IOBinding, name: str, target: Floats) -> None:
    binding.bind_output(name, "cpu", 0, np.float32, target.shape, target.ctypes.data)
