"""A run is one response as timed events. Emulated and measured streams both become runs."""

import time
import uuid
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator, with_config
from tokenpace.emulator.errors import TokenpaceError
from tokenpace.emulator.records.call import Mode, ModelCall, Role
from tokenpace.emulator.records.event import Count, Event, Milliseconds, Record
from tokenpace.emulator.records.measured import Load, Summary
from tokenpace.emulator.records.recording import RecordedExchange
from typing_extensions import TypedDict

Status = Literal["complete", "cancelled", "incomplete", "failed"]
Origin = Literal["emulated", "local", "remote", "imported"]


@with_config(ConfigDict(extra="allow"))
class RunSettings(TypedDict, total=False):
    """What a run was asked for. We write only these keys, and keep any that another tool added."""

    mode: Mode
    chat: bool
    max_tokens: int
    temperature: float
    top_k: int
    top_p: float
    repetition_penalty: float
    stop: list[str]
    stop_token_ids: list[int]
    ignore_eos: bool
    router: str
    threshold: float
    target_tps: float
    quality: float
    remote_model: str
    draft: str
    draft_length: int | None
    draft_head: str
    endpoint: str
    api: str
    cached: bool
    """A measurement sent its prompts unvaried, so that a prefix cache could serve them."""
    tensor_parallel: int
    """Set when the run was served from a paged cache: the processes that held the model."""
    profile: dict[str, Any]
    tokenizer: str
    seed: int | None
    twin_of: str
    told_decisions: bool
    policy: dict[str, Any]
    look: dict[str, Any]
    label: dict[str, Any]
    """How the player shows the run. Each is checked against its own model where it is played."""


class ModelUsed(Record):
    role: Role
    name: str
    precision: str | None = None
    """A model on a server has none."""
    step_ms: Annotated[list[Annotated[float, Field(gt=0, le=1e9)]], Field(min_length=1, max_length=64)] | None = None
    """What a step of 1, 2, 3 and more tokens took when it was timed alone. Of a server, only the first is known."""
    context_ms: Milliseconds | None = None
    """What every thousand tokens of context add to such a step."""


class Metrics(Record):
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


class Run(Record):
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
    """A label for people, as `precision` is. Programs read `model_names` and `profile_name`."""
    precision: str | None = None
    models: list[ModelUsed] = []
    """Of a local run."""
    profile_name: str | None = None
    """Of an emulated run."""
    prompt_id: str | None = None
    """The same for a run and its reruns. An import does not tell its prompts."""
    machine: str | None = None
    variant: str | None = None
    """What else sets a benchmark's row apart from others of its model and machine, such as "threads 4"."""
    load: Load | None = None
    planned_runs: Count | None = None
    """How many requests its whole measurement was to finish. With fewer, that measurement was stopped."""
    summary: Summary | None = None
    """With one, this is no single request: its metrics are the typical ones of all that were complete."""
    stands_for: Annotated[float, Field(gt=0, le=1e9)] | None = None
    """Where a file lists only a sample: how many requests of this run's status it stands for."""
    ended_ms: Milliseconds | None = None
    """When a run that is not complete was given up. That may be long after its last output."""
    settings: RunSettings = RunSettings()
    queue_ms: Milliseconds | None = None
    concurrency: Count | Annotated[float, Field(ge=0, le=1e9)] | None = None
    """The mean number of requests that were in flight during it, itself included."""
    cached_tokens: Count | None = None
    tokens_estimated: bool = False
    notes: list[str] = []
    http_status: int | None = Field(default=None, ge=400, le=599)
    """Of a request that a server refused."""
    recording: RecordedExchange | None = None
    """Of a run that `serve --record` saved."""

    origin: Origin = "imported"
    mode: Mode | None = None
    """Of a local run, or of the run that an emulated one imitates."""
    calls: list[ModelCall] = []
    """The model calls behind the tokens of a run that has a mode."""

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
    def model_names(self) -> list[str]:
        return [each.name for each in self.models] or ([self.model] if self.model else [])

    @property
    def token_events(self) -> list[Event]:
        """Without those that only mark a pause or release held text."""
        return [event for event in self.events if event.tokens]

    @property
    def has_decisions(self) -> bool:
        """Its calls tell which of two models was chosen at each point."""
        return self.mode not in (None, "small", "large") and bool(self.calls)

    @property
    def first_word_ms(self) -> float | None:
        """When the answer began, which is after any thinking. None if the reply never came to one."""
        if self.events or self.metrics.first_answer_ms is not None:
            return self.metrics.first_answer_ms
        return self.metrics.ttft_ms

    @property
    def thinking_tokens(self) -> int:
        """Those that were streamed. With only totals, they are what fits between the first token and the answer."""
        if self.events:
            return sum(event.tokens for event in self.events if event.channel == "reasoning")
        metrics = self.metrics
        if metrics.ttft_ms is None or metrics.first_answer_ms is None or not metrics.tpot_ms:
            return 0
        return max(0, round(min((metrics.first_answer_ms - metrics.ttft_ms) / metrics.tpot_ms, 10**9)))

    @property
    def prefill_tokens(self) -> int:
        """The part of the prompt that no cache supplied."""
        return max(0, (self.prompt_tokens or 0) - (self.cached_tokens or 0))

    @property
    def duration_ms(self) -> float:
        """How long it was in flight."""
        return max(self.ended_ms or 0, self.metrics.e2e_ms or 0)

    def changed(self, **values: Any) -> Self:
        return type(self)(**{**dict(self), **values})

    def as_emulated(self, **values: Any) -> Self:
        """With other times it is no longer what was measured, so all that tells of the measured ones goes."""
        return self.changed(
            origin="emulated", mode=None, calls=[], summary=None, recording=None, queue_ms=None, **values
        )

    def raise_if_failed(self) -> None:
        if self.status == "failed":
            raise TokenpaceError(self.error or "The run failed.")

    def gaps_ms(self) -> list[float]:
        """The inter-token latencies: one gap for each event after the first."""
        return [later.t_ms - earlier.t_ms for earlier, later in pairwise(self.token_events)]

    def escalated_tokens(self) -> int:
        return sum(event.tokens for event in self.events if event.escalated)

    def calls_to(self, model: Role) -> list[ModelCall]:
        return [call for call in self.calls if call.model == model]

    def component_ms(self, component: str) -> float:
        return sum(event.component_ms.get(component, 0) for event in self.events if event.component_ms)
