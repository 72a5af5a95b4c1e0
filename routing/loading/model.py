"""Loads a model onto the backend that suits it, and keeps the few that are in use."""

import threading
import time
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from emulator.errors import InputError, require_extra
from emulator.files import hub
from emulator.progress import OnProgress, Progress, ignore_progress
from routing.backends.interface import BLOCK_TOKENS, Backend, Feed
from routing.backends.onnx_backend import OnnxBackend
from routing.backends.onnx_session import full_provider_name
from routing.backends.plain_onnx import PlainOnnxBackend
from routing.contention import heavy_work
from routing.engine.memory import KvMemory, blocks_for
from routing.loading.checkpoint import Checkpoint, open_checkpoint
from routing.loading.tokenizer import ModelTokenizer
from routing.onnx_convert.architecture import read_architecture, why_unsupported
from routing.onnx_convert.cache import converted_folder, ensure_converted
from routing.settings import ModelSpec, Precision

_INT4_FROM_PARAMETERS = 10**9
_MAX_LOADED = 3
_DEFAULT_CONTEXTS = 8
_DEFAULT_KV_BYTES = 1_250_000_000


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    precision: str
    tokenizer: ModelTokenizer
    backend: Backend
    identity: str = ""
    """Names these weights at this precision, for caches of what they computed."""
    load_ms: float = 0
    """Download, conversion, loading and warm-up. None of it is part of any run's TTFT."""
    notes: tuple[str, ...] = ()
    max_kv_tokens: int | None = None

    @cached_property
    def memory(self) -> KvMemory:
        return KvMemory(
            self.backend, self.max_kv_tokens or _DEFAULT_CONTEXTS * (self.backend.context_tokens + BLOCK_TOKENS)
        )


def download_bytes(spec: ModelSpec) -> int:
    """What loading this model would download."""
    if spec.is_onnx_file:
        return 0
    checkpoint = open_checkpoint(spec.name)
    if not _why_torch(checkpoint, spec) and converted_folder(checkpoint, _precision(checkpoint, spec)).is_dir():
        return 0
    return checkpoint.download_bytes()


def load_model(spec: ModelSpec, on_progress: OnProgress = ignore_progress) -> Model:
    started = time.perf_counter()
    on_progress(Progress(f"Opening {spec.name}"))
    full_provider_name(spec.provider)  # Refuse a missing provider before any download.
    checkpoint = _checkpoint(spec)
    tokenizer = ModelTokenizer(checkpoint)
    config = checkpoint.config
    trained_context = config.get("max_position_embeddings") or config.get("n_positions") or spec.context_tokens
    context_tokens = min(spec.context_tokens, trained_context)

    backend: Backend
    precision: str
    notes: tuple[str, ...] = ()
    max_kv_tokens = spec.max_kv_tokens
    if spec.is_onnx_file:
        backend = PlainOnnxBackend(path := Path(spec.name), tokenizer.size, context_tokens, spec.provider)
        precision, identity = "as exported", f"{path.resolve()}-{path.stat().st_mtime_ns}"
        notes = (f"{path.name} has no KV cache, so every step reads the whole text again.",)
    elif reason := _why_torch(checkpoint, spec):
        require_extra("torch", f"The ONNX path does not cover {reason}, so {spec.name}")
        from routing.backends.torch_backend import check_device, load_torch_model, precision_of
        from routing.backends.torch_packed import best_torch_backend

        check_device(spec.device)
        checkpoint.fetch_weights(on_progress)
        on_progress(Progress(f"Loading {spec.name}"))
        module = load_torch_model(checkpoint, spec.device, spec.device == "cpu" or spec.precision == "fp32")
        backend, precision = best_torch_backend(module, context_tokens), precision_of(module)
        identity = f"{checkpoint.fingerprint()}-{precision}-{spec.device}"
        notes = (f"{spec.name} runs on transformers in {precision}: the ONNX path does not cover {reason}.",)
    else:
        precision = _precision(checkpoint, spec)
        folder = ensure_converted(checkpoint, precision, on_progress)
        identity = folder.name
        on_progress(Progress(f"Loading {spec.name}"))
        shape = read_architecture(config)
        backend = OnnxBackend(folder, shape, context_tokens, spec.provider)
        one_context = blocks_for(context_tokens) * BLOCK_TOKENS
        max_kv_tokens = max_kv_tokens or max(one_context, _DEFAULT_KV_BYTES // shape.kv_bytes_per_token)

    on_progress(Progress(f"Warming up {spec.name}"))
    _warm_up(backend)
    load_ms = (time.perf_counter() - started) * 1000
    return Model(spec.name, precision, tokenizer, backend, identity, load_ms, notes, max_kv_tokens)


@lru_cache(maxsize=16)
def check_same_tokens(small: ModelSpec, large: ModelSpec) -> None:
    """Needs no weights, so a wrong pair is refused before the long download."""
    if ModelTokenizer(_checkpoint(small)).vocabulary != ModelTokenizer(_checkpoint(large)).vocabulary:
        raise InputError(
            f"{small.name} and {large.name} map tokens to different ids, so one cannot continue the other's "
            "text. Choose two models that share a tokenizer."
        )


class ModelStore:
    """Loads each model once. Beyond a few, the least recently used is dropped when its last run ends."""

    def __init__(self) -> None:
        self._models: dict[ModelSpec, Model] = {}
        self._lookup = threading.Lock()
        self._loading = threading.Lock()

    def __contains__(self, spec: ModelSpec) -> bool:
        return spec in self._models

    def get(self, spec: ModelSpec, on_progress: OnProgress = ignore_progress) -> Model:
        if model := self._touch(spec):
            return model
        while not self._loading.acquire(timeout=0.25):
            on_progress(Progress("Waiting for another model to load"))
        try:
            if not (model := self._touch(spec)):
                with heavy_work():
                    model = load_model(spec, on_progress)
            with self._lookup:
                self._models[spec] = model
                if len(self._models) > _MAX_LOADED:
                    del self._models[next(iter(self._models))]
            return model
        finally:
            self._loading.release()

    def _touch(self, spec: ModelSpec) -> Model | None:
        with self._lookup:
            if spec in self._models:
                self._models[spec] = self._models.pop(spec)
            return self._models.get(spec)


def _checkpoint(spec: ModelSpec) -> Checkpoint:
    """For an ONNX file, the one that has its tokenizer."""
    if not spec.is_onnx_file:
        return open_checkpoint(spec.name)
    if not Path(spec.name).is_file():
        raise InputError(f"There is no ONNX file {spec.name!r:.200}.")
    if not spec.tokenizer and not Path(spec.name).with_name("tokenizer.json").is_file():
        raise InputError(f"{spec.name} has no tokenizer.json beside it. Name its tokenizer with --tokenizer.")
    if path := hub.local_path(spec.tokenizer or spec.name):
        return Checkpoint(str(path), path if path.is_dir() else path.parent, None)
    return open_checkpoint(spec.tokenizer or "")


def _why_torch(checkpoint: Checkpoint, spec: ModelSpec) -> str | None:
    return f"the device {spec.device}" if spec.device != "cpu" else why_unsupported(checkpoint.config)


def _precision(checkpoint: Checkpoint, spec: ModelSpec) -> Precision:
    return spec.precision or ("int4" if _parameters(checkpoint.config) >= _INT4_FROM_PARAMETERS else "int8")


def _parameters(config: dict[str, Any]) -> int:
    shape = read_architecture(config)
    layer = 2 * (shape.heads + shape.kv_heads) * shape.head_size + 3 * config.get("intermediate_size", 0)
    return shape.hidden_size * (shape.layers * layer + config.get("vocab_size", 0))


def _warm_up(backend: Backend) -> None:
    """The first prefill and the first decode allocate memory and touch every weight."""
    sequence = backend.open()
    for width in (min(16, backend.context_tokens - 1), 1):
        backend.forward([Feed(sequence, [0] * width)])
    backend.close(sequence)
