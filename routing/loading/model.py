"""A model as the engine uses it: a tokenizer, a backend, and the memory that its sequences share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tokenpace.emulator.records.call import Role
from tokenpace.emulator.records.run import ModelUsed
from tokenpace.routing.backends.interface import BLOCK_TOKENS, Backend
from tokenpace.routing.backends.kv_memory import KvMemory
from tokenpace.routing.checkpoints.tokenizer import ModelTokenizer

CUSTOM_PRECISION = "custom"
_DEFAULT_CONTEXTS = 8


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    precision: str
    tokenizer: ModelTokenizer
    backend: Backend
    identity: str = ""
    """Names these weights at this precision, for caches of what they computed."""
    notes: tuple[str, ...] = ()
    max_kv_tokens: int | None = None
    context_share: float = 0
    """The cache of a thousand tokens over the weights, in bytes. A step reads both."""

    def used_as(self, role: Role, step_ms: Sequence[float] = ()) -> ModelUsed:
        context_ms = round(step_ms[0] * self.context_share, 3) if step_ms else None
        return ModelUsed(
            role=role, name=self.name, precision=self.precision, step_ms=list(step_ms) or None, context_ms=context_ms
        )

    @cached_property
    def memory(self) -> KvMemory:
        return KvMemory(
            self.backend, self.max_kv_tokens or _DEFAULT_CONTEXTS * (self.backend.context_tokens + BLOCK_TOKENS)
        )
