"""A run is one response as timed events. Emulated and measured streams both become runs."""

import time
import uuid
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from emulator.errors import TokenpaceError

Status = Literal["complete", "cancelled", "incomplete", "failed"]
Source = Literal["emulated", "small", "large", "draft", "remote"]
Channel = Literal["answer", "reasoning", "tool"]
Milliseconds = Annotated[float, Field(ge=0, le=1e15)]
Count = Annotated[int, Field(ge=0, le=10**9)]

COMPONENTS = ("small", "router", "draft", "large", "network")


class _Record(BaseModel):
    # Fields that another tool added survive a load and a save.
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


class Event(_Record):
    t_ms: Milliseconds
    text: str = ""
    tokens: Count = 1
    token_ids: list[int] | None = None
    source: Source = "emulated"
    channel: Channel = "answer"
    score: float | None = None
    small_token_id: int | None = None
    small_text: str | None = None
    component_ms: dict[str, Annotated[float, Field(ge=0, le=1e12)]] | None = None
    fallback: bool | None = None
    """The small model wrote it because the call to the large one failed."""
    drafter: str | None = None
    """Who guessed an accepted draft token."""
    rejected_token_ids: list[int] | None = None
    rejected_text: str | None = None
    """The rest of the draft, from the guess that this token replaced."""
    small_steps: Count | None = None
    """Marks the first token of a speculative step, with the small model's steps that went into its draft."""

    @property
    def escalated(self) -> bool:
        return self.source == "large" and self.score is not None

    @model_serializer(mode="wrap")
    def _without_unknowns(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in serialize(self).items() if value is not None}


class Metrics(_Record):
    ttft_ms: Milliseconds | None = None
    first_answer_ms: Milliseconds | None = None
    e2e_ms: Milliseconds | None = None
    tpot_ms: Milliseconds | None = None
    tokens_per_s: float | None = None
    output_tokens: Count = 0

    @classmethod
    def from_totals(cls, ttft_ms: float, e2e_ms: float, tokens: int, first_answer_ms: float | None) -> Self:
        tpot_ms = (e2e_ms - ttft_ms) / (tokens - 1) if tokens > 1 else None
        return cls(
            ttft_ms=ttft_ms,
            first_answer_ms=first_answer_ms,
            e2e_ms=e2e_ms,
            tpot_ms=tpot_ms,
            tokens_per_s=1000 / tpot_ms if tpot_ms else None,
            output_tokens=tokens,
        )

    @classmethod
    def from_events(cls, events: Sequence[Event]) -> Self:
        output = [event for event in events if event.tokens or event.text]
        if not output:
            return cls()
        first_answer_ms = next((event.t_ms for event in output if event.channel == "answer"), None)
        return cls.from_totals(output[0].t_ms, output[-1].t_ms, sum(event.tokens for event in output), first_answer_ms)


class Run(_Record):
    """`text` and `metrics` follow from the events. Only a run with no events keeps the ones it was given."""

    id: str = Field(default_factory=lambda: uuid.uuid4().hex[:16])
    started_at_ms: float | None = Field(default_factory=lambda: time.time() * 1000)
    status: Status = "complete"
    error: str | None = None
    finish_reason: str | None = None
    prompt_tokens: Count | None = None
    text: str = ""
    events: list[Event] = []
    metrics: Metrics = Metrics()

    model: str | None = None
    precision: str | None = None
    machine: str | None = None
    settings: dict[str, Any] = {}
    queue_ms: Milliseconds | None = None
    concurrency: Count | None = None
    cached_tokens: Count | None = None
    tokens_estimated: bool = False
    notes: list[str] = []

    @model_validator(mode="after")
    def _derive_from_events(self) -> Self:
        for earlier, later in pairwise(self.events):
            if later.t_ms < earlier.t_ms:
                raise ValueError(f"Events must be in time order, but {later.t_ms} ms follows {earlier.t_ms} ms.")
        if self.events:
            self.text = "".join(event.text for event in self.events if event.channel == "answer")
            self.metrics = Metrics.from_events(self.events)
        return self

    @property
    def prefill_tokens(self) -> int:
        """The part of the prompt that no cache supplied."""
        return max(0, (self.prompt_tokens or 0) - (self.cached_tokens or 0))

    def changed(self, **values: Any) -> Self:
        return type(self)(**{**dict(self), **values})

    def raise_if_failed(self) -> None:
        if self.status == "failed":
            raise TokenpaceError(self.error or "The run failed.")

    def gaps_ms(self) -> list[float]:
        """The inter-token latencies: one gap for each event after the first."""
        return [later - earlier for earlier, later in pairwise(event.t_ms for event in self.events if event.tokens)]

    def escalated_tokens(self) -> int:
        return sum(event.tokens for event in self.events if event.escalated)

    def component_ms(self, component: str) -> float:
        return sum(event.component_ms.get(component, 0) for event in self.events if event.component_ms)
