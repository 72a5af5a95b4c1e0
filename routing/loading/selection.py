"""Picks the backend that suits a model, and loads it: a user's ONNX file, our converted graph, or transformers."""

import uuid
from functools import lru_cache
from pathlib import Path
from typing import Any

from tokenpace.emulator.errors import InputError, require_extra
from tokenpace.emulator.files import hub
from tokenpace.emulator.progress import OnProgress, Progress, ignore_progress
from tokenpace.routing.backends.interface import BLOCK_TOKENS, Backend, Feed
from tokenpace.routing.backends.kv_memory import blocks_for
from tokenpace.routing.backends.onnx_backend import OnnxBackend
from tokenpace.routing.backends.onnx_session import full_provider_name
from tokenpace.routing.backends.plain_onnx import PlainOnnxBackend
from tokenpace.routing.checkpoints.checkpoint import Checkpoint, open_checkpoint
from tokenpace.routing.checkpoints.tokenizer import ModelTokenizer
from tokenpace.routing.loading.model import CUSTOM_PRECISION, Model
from tokenpace.routing.onnx_convert.architecture import read_architecture, why_unsupported
from tokenpace.routing.onnx_convert.cache import bytes_to_download, ensure_converted, folder_for_this_machine
from tokenpace.routing.settings import ModelSpec, Precision

_INT4_FROM_PARAMETERS = 10**9
DEFAULT_KV_BYTES = 1_250_000_000
_BYTES_A_WEIGHT = {"fp32": 4, "int8": 1.06, "int4": 0.62}


def download_bytes(spec: ModelSpec) -> int:
    """What loading this model would download."""
    if spec.is_onnx_file:
        return 0
    checkpoint = open_checkpoint(spec.name)
    if _why_torch(checkpoint, spec):
        return checkpoint.download_bytes()
    return bytes_to_download(checkpoint, _precision(checkpoint, spec))


def is_prepared(spec: ModelSpec) -> bool:
    """Whether it loads with no download and no conversion."""
    if spec.is_onnx_file:
        return True
    checkpoint = open_checkpoint(spec.name)
    if _why_torch(checkpoint, spec):
        return not checkpoint.download_bytes()
    return folder_for_this_machine(checkpoint, _precision(checkpoint, spec)).is_dir()


def load_model(spec: ModelSpec, on_progress: OnProgress = ignore_progress, backend: Backend | None = None) -> Model:
    """With a `backend` of the user's own, the checkpoint supplies only the tokenizer."""
    require_extra("app", "Running a model")
    on_progress(Progress(f"Opening {spec.name}"))
    checkpoint = _checkpoint_of(spec)
    tokenizer = ModelTokenizer(checkpoint)
    if backend:
        return Model(spec.name, CUSTOM_PRECISION, tokenizer, backend, uuid.uuid4().hex, (), spec.max_kv_tokens)
    full_provider_name(spec.provider)  # A missing provider is refused before the weights are downloaded.
    spec = spec.changed(context_tokens=checkpoint.usable_context(spec.context_tokens))
    if spec.is_onnx_file:
        model = _load_onnx_file(spec, tokenizer)
    elif reason := _why_torch(checkpoint, spec):
        model = _load_on_torch(spec, checkpoint, tokenizer, reason, on_progress)
    else:
        model = _load_converted(spec, checkpoint, tokenizer, on_progress)
    on_progress(Progress(f"Warming up {spec.name}"))
    _warm_up(model.backend)
    return model


@lru_cache(maxsize=16)
def check_same_tokens(small: ModelSpec, large: ModelSpec) -> None:
    """Needs no weights, so a wrong pair is refused before the long download."""
    if ModelTokenizer(_checkpoint_of(small)).vocabulary != ModelTokenizer(_checkpoint_of(large)).vocabulary:
        raise InputError(
            f"{small.name} and {large.name} map tokens to different ids, so one cannot continue the other's "
            "text. Choose two models that share a tokenizer."
        )


def _load_onnx_file(spec: ModelSpec, tokenizer: ModelTokenizer) -> Model:
    path = Path(spec.name)
    backend = PlainOnnxBackend(path, tokenizer.size, spec.context_tokens, spec.provider)
    identity = f"{path.resolve()}-{path.stat().st_mtime_ns}"
    note = f"{path.name} has no KV cache, so every step reads the whole text again."
    return Model(spec.name, "as exported", tokenizer, backend, identity, (note,), spec.max_kv_tokens)


def _load_converted(
    spec: ModelSpec, checkpoint: Checkpoint, tokenizer: ModelTokenizer, on_progress: OnProgress
) -> Model:
    precision = _precision(checkpoint, spec)
    folder = ensure_converted(checkpoint, precision, on_progress)
    on_progress(Progress(f"Loading {spec.name}"))
    shape = read_architecture(checkpoint.config)
    one_context = blocks_for(spec.context_tokens) * BLOCK_TOKENS
    kv_tokens = spec.max_kv_tokens or max(one_context, DEFAULT_KV_BYTES // shape.kv_bytes_per_token)
    backend = OnnxBackend(folder, shape, spec.context_tokens, spec.provider)
    context_share = 1000 * shape.kv_bytes_per_token / (_parameters(checkpoint.config) * _BYTES_A_WEIGHT[precision])
    return Model(spec.name, precision, tokenizer, backend, folder.name, (), kv_tokens, context_share)


def _load_on_torch(
    spec: ModelSpec, checkpoint: Checkpoint, tokenizer: ModelTokenizer, reason: str, on_progress: OnProgress
) -> Model:
    require_extra("torch", f"The ONNX path does not cover {reason}, so {spec.name}")
    from tokenpace.routing.backends.torch_backend import check_device, load_torch_model, precision_of
    from tokenpace.routing.backends.torch_packed import best_torch_backend

    check_device(spec.device)
    checkpoint.fetch_weights(on_progress)
    on_progress(Progress(f"Loading {spec.name}"))
    module = load_torch_model(checkpoint, spec.device, spec.is_fp32_on_torch)
    precision = precision_of(module)
    identity = f"{checkpoint.fingerprint()}-{precision}-{spec.device}"
    note = f"{spec.name} runs on transformers in {precision}: the ONNX path does not cover {reason}."
    backend = best_torch_backend(module, spec.context_tokens)
    return Model(spec.name, precision, tokenizer, backend, identity, (note,), spec.max_kv_tokens)


def _warm_up(backend: Backend) -> None:
    """The first prefill and the first decode allocate memory and touch every weight."""
    sequence = backend.open()
    for width in (min(16, backend.context_tokens - 1), 1):
        backend.forward([Feed(sequence, [0] * width)])
    backend.close(sequence)


def _checkpoint_of(spec: ModelSpec) -> Checkpoint:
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
