"""An `Engine` whose one model runs on transformers' continuous batching, in processes of its own."""

from collections.abc import Callable
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any, cast

from tokenpace.emulator.errors import InputError, require_extra
from tokenpace.emulator.installation import install_command
from tokenpace.emulator.progress import OnProgress, Progress, ignore_progress
from tokenpace.emulator.records.call import Role
from tokenpace.routing import modes
from tokenpace.routing.backends.interface import BLOCK_TOKENS, Backend
from tokenpace.routing.backends.kv_memory import blocks_for
from tokenpace.routing.batching.batcher import Batcher
from tokenpace.routing.checkpoints.checkpoint import Checkpoint, open_checkpoint
from tokenpace.routing.checkpoints.tokenizer import ModelTokenizer
from tokenpace.routing.engine.engine import Engine
from tokenpace.routing.loading.model import Model
from tokenpace.routing.loading.selection import DEFAULT_KV_BYTES
from tokenpace.routing.paged.messages import RankSetup, RanksReady
from tokenpace.routing.paged.ranks import Ranks
from tokenpace.routing.paged.relay import RankPolicy, Relay
from tokenpace.routing.settings import Generation, ModelSpec

_MOST_DEFAULT_CONTEXTS = 16
_POLL_S = 0.2


class PagedEngine(Engine):
    """Requests go through `start`. Its processes end with `close`, or else with this one."""

    def __init__(self, generation: Generation, on_progress: OnProgress = ignore_progress) -> None:
        require_extra("torch", "Paged attention")
        self._prepare(modes.Resources(generation, lambda role: self._load(generation, role, on_progress), Batcher()))
        [(role, model)] = self.models.items()
        self.policy = RankPolicy(model, role)
        self.settings["tensor_parallel"] = count = generation.models.tensor_parallel
        device = self._ready.device_name
        self._relay = Relay(self._ranks, self.policy, device and f"{count} × {device}")
        self._batcher = cast(Batcher, self._relay)

    def on_failure(self, callback: Callable[[str], None]) -> None:
        """It is given the reason when a rank has failed or died. The engine is of no more use then."""
        self._relay.on_failure = callback

    def close(self) -> None:
        self._relay.close()

    def _load(self, generation: Generation, role: Role, on_progress: OnProgress) -> Model:
        spec, count = generation.models.spec(role), generation.models.tensor_parallel
        _check_spec(spec, count)
        checkpoint = open_checkpoint(spec.name)
        config = checkpoint.text_config
        _check_heads(spec.name, config, count)
        tokenizer = ModelTokenizer(checkpoint)
        checkpoint.fetch_weights(on_progress)
        context_tokens = checkpoint.usable_context(spec.context_tokens)
        fp32 = spec.is_fp32_on_torch
        kv_tokens = spec.max_kv_tokens or _default_kv_tokens(config, context_tokens, 4 if fp32 else 2)
        setup = RankSetup(model=spec.name, fp32=fp32, vocabulary=tokenizer.size, kv_blocks=kv_tokens // BLOCK_TOKENS)
        self._ranks = Ranks(count, spec.device, setup)
        self._ready = self._wait_until_ready(checkpoint, count, on_progress)
        # The weights are in the ranks. All that a request asks of the backend here is the size of its context.
        backend = cast(Backend, SimpleNamespace(context_tokens=context_tokens))
        identity = f"{checkpoint.fingerprint()}-{self._ready.precision}-{spec.device}-paged-{count}"
        return Model(spec.name, self._ready.precision, tokenizer, backend, identity, max_kv_tokens=kv_tokens)

    def _wait_until_ready(self, checkpoint: Checkpoint, count: int, on_progress: OnProgress) -> RanksReady:
        loading = Progress(f"Loading {checkpoint.name}" + (f" in {count} processes" if count > 1 else ""))
        try:
            while not isinstance(ready := self._ranks.receive(_POLL_S), RanksReady):
                on_progress(loading)
        except BaseException:
            self._ranks.close(at_once=True)
            raise
        return ready


def paged_downloads(generation: Generation) -> dict[str, int]:
    """It needs the original weights, even where a converted model is at hand."""
    specs = [generation.models.spec(role) for role in modes.local_roles(generation)]
    sizes = {spec.name: open_checkpoint(spec.name).download_bytes() for spec in specs if not spec.is_onnx_file}
    return {name: size for name, size in sizes.items() if size}


def _check_spec(spec: ModelSpec, count: int) -> None:
    if spec.is_onnx_file or spec.provider or spec.precision not in (None, "fp32"):
        raise InputError(
            "Paged attention runs on transformers, in fp32 or an accelerator's own precision. Leave out the ONNX file, "
            "--provider and any other --precision."
        )
    if count > 1 and (":" in spec.device or spec.device == "mps"):
        raise InputError(
            f"The device {spec.device} cannot hold {count} ranks. Name a kind with several, such as cuda, or cpu. "
            "CUDA_VISIBLE_DEVICES chooses among GPUs."
        )
    if count > 1 and not find_spec("accelerate"):
        raise InputError(f"Tensor parallelism needs accelerate. To add it, run: {install_command('torch')}")


def _check_heads(name: str, config: dict[str, Any], count: int) -> None:
    heads = config.get("num_attention_heads") or config.get("n_head") or count
    kv_heads = config.get("num_key_value_heads") or heads
    if heads % count or kv_heads % count:
        divisors = [str(each) for each in range(1, kv_heads + 1) if not heads % each and not kv_heads % each]
        raise InputError(
            f"{name} has {heads} attention heads and {kv_heads} key-value heads, which do not divide among {count} "
            f"ranks. Give --tensor-parallel {' or '.join(divisors)}, or another model."
        )


def _default_kv_tokens(config: dict[str, Any], context_tokens: int, value_bytes: int) -> int:
    one_context = blocks_for(context_tokens) * BLOCK_TOKENS
    heads = config.get("num_attention_heads") or 1
    head_size = config.get("head_dim") or config.get("hidden_size", 0) // heads
    values = 2 * config.get("num_hidden_layers", 0) * (config.get("num_key_value_heads") or heads) * head_size
    fitting = DEFAULT_KV_BYTES // (values * value_bytes) if values else one_context
    # The whole cache is allocated at once, so a small model does not get all that would fit.
    return max(one_context, min(fitting, _MOST_DEFAULT_CONTEXTS * one_context))
