"""One request's state inside the engine. It carries out its policy's decisions, and ends as a run."""

import logging
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tokenpace.emulator.files.cache import digest
from tokenpace.emulator.records.call import ModelCall, Role
from tokenpace.emulator.records.event import Event
from tokenpace.emulator.records.run import ModelUsed, Run, RunSettings, Status
from tokenpace.emulator.text.plurals import counted
from tokenpace.routing.arrays import Floats
from tokenpace.routing.backends.interface import Output
from tokenpace.routing.batching.checks import check_embeddings, check_memory, check_token_ids
from tokenpace.routing.batching.context import Context
from tokenpace.routing.batching.pace_check import missed_pace_note
from tokenpace.routing.batching.policy import Choice, Emit, Forward, Policy
from tokenpace.routing.batching.prompt_logprobs import PromptLogprobs
from tokenpace.routing.batching.text_stream import TextStream
from tokenpace.routing.contention import SHARED_NOTE, ran_alone
from tokenpace.routing.machine import describe_machine
from tokenpace.routing.settings import Sampling

_log = logging.getLogger(__name__)


class Update(NamedTuple):
    request_id: str
    events: list[Event]
    run: Run | None = None
    """Set in a request's last update, for each sample."""
    sample: int = 0

    @property
    def text(self) -> str:
        return "".join(event.text for event in self.events)

    @property
    def token_ids(self) -> list[int]:
        return [token_id for event in self.events for token_id in event.token_ids or ()]

    @property
    def finish_reason(self) -> str | None:
        """stop, length, cancelled or failed; None until the last update."""
        return (self.run.finish_reason or self.run.status) if self.run else None


@dataclass(eq=False)
class Request:
    prompt_ids: Sequence[int]
    policy: Policy
    sampling: Sampling
    on_update: Callable[[Update], object] | None = None
    clock: Callable[[], float] = time.perf_counter
    embeddings: Mapping[int, Floats] = field(default_factory=dict)
    """Vectors that replace the embeddings at these positions of the prompt."""
    reuses_prefix: bool = False
    awaits_sequel: bool = False
    """The next request is likely to go on with this text, so its cache stays where it is when it ends."""
    prompt_logprobs: PromptLogprobs | None = None
    """For a policy with one model."""
    warns_if_shared: bool = False
    """Whether its run gets a note if anything else used the processor meanwhile."""
    settings: RunSettings = field(default_factory=RunSettings)
    models: Sequence[ModelUsed] = ()
    """For the run's record. By default, the policy's own."""
    notes: Sequence[str] = ()
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    cancelled: threading.Event = field(default_factory=threading.Event)
    sample: int = 0

    def __post_init__(self) -> None:
        models = list(self.policy.models.values())
        self.models = self.models or [model.used_as(role) for role, model in self.policy.models.items()]
        self._tokenizer = models[0].tokenizer
        context_tokens = min(model.backend.context_tokens for model in models)
        check_token_ids(self.prompt_ids, context_tokens, self._tokenizer.size)
        self.max_tokens = min(self.sampling.max_tokens, context_tokens - len(self.prompt_ids))
        for model in models:
            check_memory(len(self.prompt_ids), self.max_tokens, model, models.count(model))
            check_embeddings(self.embeddings, len(self.prompt_ids), model)

        self.token_ids = list(self.prompt_ids)
        self.contexts = {
            role: Context(model.memory, self.token_ids, self.embeddings, self.reuses_prefix, self.prompt_logprobs)
            for role, model in self.policy.models.items()
        }
        self.seed = None if self.sampling.seed is None else self.sampling.seed + self.sample
        self.end_ids = frozenset(self.sampling.stop_token_ids)
        if not self.sampling.ignore_eos:
            self.end_ids = self.end_ids.union(*(model.tokenizer.end_ids for model in models))
        self.events: list[Event] = []
        self.batch_size = 1
        self._others = 0
        self._others_since_ms = self._others_area = 0.0
        """The other requests in flight, summed over time."""
        self.finish_reason: str | None = None
        self.waiting_for: Forward | Future[Any] | None = None
        """None when tokens have just been sent. The policy goes on in the next step, so that it cannot delay them."""
        self.calls: list[ModelCall] = []
        self._new_calls: list[ModelCall] = []
        self._queue_ms: float | None = None
        self._cached_tokens = 0
        self._text = TextStream(self._tokenizer.decode, self.prompt_ids, self.sampling.stop)
        self._started_at_ms = time.time() * 1000
        self._started = self.clock()
        self._decisions = self.policy.decode(self)
        self.advance(None)

    @property
    def label(self) -> str:
        return " + ".join(model.name for model in self.models)

    @property
    def tokens_written(self) -> int:
        return len(self.token_ids) - len(self.prompt_ids)

    @property
    def tokens_left(self) -> int:
        return self.max_tokens - self.tokens_written

    def unread(self, role: Role) -> int:
        return max(0, len(self.token_ids) - self.contexts[role].read)

    def elapsed_ms(self) -> float:
        return (self.clock() - self._started) * 1000

    def count_in_flight(self, requests: int) -> None:
        now_ms = self.elapsed_ms()
        self._others_area += self._others * (now_ms - self._others_since_ms)
        self._others, self._others_since_ms = requests - 1, now_ms

    def needs(self, role: Role) -> bool:
        return isinstance(self.waiting_for, Forward) and self.waiting_for.role == role

    def samples(self) -> list["Request"]:
        """This request, and one more under the same id for each further sample."""
        return [self, *(replace(self, sample=sample) for sample in range(1, self.sampling.n))]

    def admit(self) -> None:
        for context in self.contexts.values():
            context.open()
        if self._queue_ms is None:
            self._queue_ms = self.elapsed_ms()
            self._cached_tokens = next(iter(self.contexts.values())).read

    def reserve(self) -> bool:
        """Hold room in every model for all the tokens so far."""
        return all(each.memory.grow(each.sequence, each.length) for each in self.contexts.values())

    def shares_memory_with(self, other: "Request") -> bool:
        return not set(self.policy.models.values()).isdisjoint(other.policy.models.values())

    def release(self, keep_prefix: bool) -> None:
        for context in self.contexts.values():
            if keep_prefix:
                with suppress(MemoryError, OSError):  # The next request then reads its prompt again.
                    context.keep_prefix()
            context.close(park=keep_prefix and self.awaits_sequel)

    def advance(self, result: Output | Future[Any] | None) -> None:
        """Send the policy what it was waiting for, and carry out its next decision."""
        if isinstance(self.waiting_for, Forward) and isinstance(result, Output):
            self._record_call(self.waiting_for)
            # Some models pad their logits beyond the tokenizer.
            result = Output(result.logits[:, : self._tokenizer.size], result.hidden)
        decision = self._decisions.send(result.result() if isinstance(result, Future) else result)
        if isinstance(decision, Emit):
            self.waiting_for = None
            self._emit(decision)
            return
        self.waiting_for = decision
        if isinstance(decision, Forward):
            self.contexts[decision.role].begin_call(decision.draft, decision.rows)

    def deliver(self, update: Update) -> str | None:
        """Gives the error's message if the callback raises, which must not hold up the rest of the batch."""
        try:
            if self.on_update:
                self.on_update(update)
        except Exception as error:
            _log.debug("The callback of request %s failed", self.id, exc_info=error)
            return f"The on_update callback raised {error!r:.600}"
        return None

    def finish(self, status: Status, error: str | None = None) -> Run:
        self.count_in_flight(1)
        if held := self._text.flush():
            self.events.append(Event(t_ms=self.elapsed_ms(), text=held, tokens=0, source=self.events[-1].source))
        run = Run(
            id=f"{self.id}-{self.sample}" if self.sample else self.id,
            origin="local",
            mode=self.policy.mode,
            started_at_ms=self._started_at_ms,
            status=status,
            error=error,
            finish_reason=self.finish_reason,
            prompt_tokens=len(self.prompt_ids),
            events=self.events,
            calls=self.calls,
            model=self.label,
            precision=" + ".join(model.precision for model in self.models if model.precision),
            models=list(self.models),
            prompt_id=digest(list(self.prompt_ids), 12),
            machine=describe_machine(),
            settings={**self.settings, **self.sampling.model_dump(exclude={"n"})},  # type: ignore[typeddict-item]
            queue_ms=self._queue_ms,
            cached_tokens=self._cached_tokens,
            concurrency=round(1 + self._others_area / self._others_since_ms, 2) if self._others_area else 1,
            notes=list(self.notes),
        )
        if self.finish_reason == "length" and self.max_tokens < self.sampling.max_tokens:
            run.notes.append(f"The reply ended at the context's limit of {len(self.token_ids)} tokens.")
        if miss := missed_pace_note(run):
            run.notes.append(miss)
        if self.warns_if_shared and not ran_alone(run):
            run.notes.append(SHARED_NOTE)
        if fallbacks := sum(1 for event in self.events if event.fallback):
            run.notes.append(
                f"The large model's server failed, so the small model alone wrote {counted(fallbacks, 'token')}."
            )
        return run

    def _record_call(self, forward: Forward) -> None:
        context = self.contexts[forward.role]
        call = ModelCall(
            model=forward.role,
            position=self.tokens_written,
            tokens_read=context.call_tokens,
            tokens_drafted=min(len(forward.draft), forward.rows - 1),
            ms=round(context.call_ms, 3),
        )
        self._new_calls.append(call)

    def _emit(self, emit: Emit) -> None:
        t_ms = self.elapsed_ms()
        start = len(self.token_ids)
        calls, self._new_calls = self._new_calls, []
        if emit.remote_call:
            calls.append(emit.remote_call)
        spent_ms = _time_by_component(calls, emit.spent_ms)
        for choice in emit.choices:
            if choice.token_id in self.end_ids:
                self.finish_reason = "stop"
            else:
                self._append(choice, t_ms, spent_ms)
                spent_ms = {}
            if self.finish_reason:
                break
        for context in self.contexts.values():
            context.text_grew(start)
        # A call that gave only the end of the reply comes after the last token, so it is no part of the run's time.
        if written := len(self.token_ids) - start:
            self.calls += calls
            if calls and calls[-1].tokens_drafted:
                calls[-1].tokens_written = written

    def _append(self, choice: Choice, t_ms: float, spent_ms: dict[str, float]) -> None:
        self.token_ids.append(choice.token_id)
        text = self._text.push(choice.token_id)
        if self._text.stopped:
            self.finish_reason = "stop"
        elif not self.tokens_left:
            self.finish_reason = "length"
            text += self._text.flush()
        details = choice._asdict()
        event = Event(t_ms=t_ms, text=text, token_ids=[details.pop("token_id")], component_ms=spent_ms, **details)
        if choice.source == "large" and choice.small_token_id is not None:
            event.small_text = self._tokenizer.decode([choice.small_token_id], keep_special=True)
        if choice.rejected_token_ids:
            event.rejected_text = self._tokenizer.decode(choice.rejected_token_ids, keep_special=True)
        self.events.append(event)


def _time_by_component(calls: Sequence[ModelCall], other_ms: Mapping[str, float]) -> dict[str, float]:
    spent_ms = defaultdict(float, other_ms)
    for call in calls:
        spent_ms[call.model] += call.ms
        if call.network_ms:
            spent_ms["network"] += call.network_ms
    return {component: round(ms, 3) for component, ms in spent_ms.items()}
