"""One request's state inside the engine, and what a policy may do with it."""

import random
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from emulator.errors import InputError
from emulator.records.event import Event, Source
from emulator.records.run import Run, Status
from routing.backends.interface import BLOCK_TOKENS, Floats, Output
from routing.engine.context import Context
from routing.engine.text_stream import TextStream
from routing.loading.model import Model
from routing.machine import describe_machine
from routing.settings import Sampling


class Choice(NamedTuple):
    token_id: int
    source: Source
    score: float | None = None
    small_token_id: int | None = None
    fallback: bool | None = None
    drafter: str | None = None
    rejected_token_ids: list[int] | None = None
    small_steps: int | None = None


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


Need = str | Future[Any]
Choosing = Generator[Need, Any, list[Choice]]


class Policy(Protocol):
    """How a request gets its next tokens.

    It yields a role, and is sent that model's output for the text so far; or a future, and is sent its result.
    """

    @property
    def models(self) -> Mapping[str, Model]:
        """By role: small or large."""

    def choose(self, request: "Request") -> Choosing: ...


@dataclass(eq=False)
class Request:
    prompt_ids: Sequence[int]
    policy: Policy
    sampling: Sampling
    on_update: Callable[[Update], None] | None = None
    clock: Callable[[], float] = time.perf_counter
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    embeddings: Mapping[int, Floats] = field(default_factory=dict)
    """Vectors that replace the embeddings at these positions of the prompt."""
    reuses_prefix: bool = False
    sample: int = 0

    def __post_init__(self) -> None:
        models = list(self.policy.models.values())
        self.tokenizer = models[0].tokenizer
        context_tokens = min(model.backend.context_tokens for model in models)
        _check_prompt(self.prompt_ids, context_tokens, self.tokenizer.size)
        self.max_tokens = min(self.sampling.max_tokens, context_tokens - len(self.prompt_ids))
        for model in models:
            _check_memory(len(self.prompt_ids), self.max_tokens, model, models.count(model))
            _check_embeddings(self.embeddings, len(self.prompt_ids), model)
        self.token_ids = list(self.prompt_ids)
        self.draft: list[int] = []
        self.contexts = {
            role: Context(model.memory, self.token_ids, self.draft, self.embeddings, self.reuses_prefix)
            for role, model in self.policy.models.items()
        }
        self.events: list[Event] = []
        self.random = random.Random(None if self.sampling.seed is None else self.sampling.seed + self.sample)
        self.spent_ms: defaultdict[str, float] = defaultdict(float)
        """Time by component since the last event."""
        self.queue_ms: float | None = None
        self.batch_size = self.concurrency = 1
        """Requests running now, and at most so far."""
        self.policy_state: Any = None
        self.finish_reason: str | None = None
        self.end_ids = set(self.sampling.stop_token_ids)
        if not self.sampling.ignore_eos:
            self.end_ids.update(*(model.tokenizer.end_ids for model in models))
        self._text = TextStream(self.tokenizer.decode, self.prompt_ids, self.sampling.stop)
        self._cached_tokens = 0
        self.need: Need
        self._begin_token()
        self._started_at_ms = time.time() * 1000
        self._started = self.clock()

    @property
    def tokens_left(self) -> int:
        return self.max_tokens - (len(self.token_ids) - len(self.prompt_ids))

    def elapsed_ms(self) -> float:
        return (self.clock() - self._started) * 1000

    def samples(self) -> list["Request"]:
        """This request, and one more under the same id for each further sample."""
        return [self, *(replace(self, sample=sample) for sample in range(1, self.sampling.n))]

    def admit(self) -> None:
        for context in self.contexts.values():
            context.open()
        if self.queue_ms is None:
            self.queue_ms, self._cached_tokens = self.elapsed_ms(), next(iter(self.contexts.values())).read

    def reserve(self, more_tokens: int = 0) -> bool:
        """Hold room in every model for all the tokens so far."""
        return all(each.memory.grow(each.sequence, each.length + more_tokens) for each in self.contexts.values())

    def drop_draft(self, keeping: int) -> None:
        """The models forget all but its first tokens, which the policy then chooses."""
        self.draft.clear()
        for context in self.contexts.values():
            context.rewind(len(self.token_ids) + keeping)

    def shares_memory_with(self, other: "Request") -> bool:
        return not set(self.policy.models.values()).isdisjoint(other.policy.models.values())

    def release(self, keep_prefix: bool) -> None:
        for context in self.contexts.values():
            if keep_prefix:
                context.keep_prefix()
            context.close()

    def advance(self, result: object) -> None:
        """Hand the policy what it needed, and commit any tokens that it then chooses."""
        if isinstance(result, Output):  # Some models pad their logits beyond the tokenizer.
            result = Output(result.logits[:, : self.tokenizer.size], result.hidden)
        try:
            self.need = self._choosing.send(result.result() if isinstance(result, Future) else result)
        except StopIteration as chosen:
            t_ms = self.elapsed_ms()
            for choice in chosen.value:
                if choice.token_id in self.end_ids:
                    self.finish_reason = "stop"
                else:
                    self._append(choice, t_ms)
                if self.finish_reason:
                    return
            self._begin_token()

    def deliver(self, events: list[Event], run: Run | None = None) -> Update:
        update = Update(self.id, events, run, self.sample)
        if self.on_update:
            self.on_update(update)
        return update

    def finish(self, status: Status, error: str | None = None) -> Run:
        models = self.policy.models
        if held := self._text.flush():
            self.events.append(Event(t_ms=self.elapsed_ms(), text=held, tokens=0, source=self.events[-1].source))
        cut_short = self.finish_reason == "length" and self.max_tokens < self.sampling.max_tokens
        return Run(
            id=f"{self.id}-{self.sample}" if self.sample else self.id,
            started_at_ms=self._started_at_ms,
            status=status,
            error=error,
            finish_reason=self.finish_reason,
            prompt_tokens=len(self.prompt_ids),
            events=self.events,
            model=" + ".join(model.name for model in models.values()),
            precision=" + ".join(model.precision for model in models.values()),
            machine=describe_machine(),
            queue_ms=self.queue_ms,
            cached_tokens=self._cached_tokens,
            concurrency=self.concurrency,
            notes=[f"The reply ended at the context's limit of {len(self.token_ids)} tokens."] if cut_short else [],
        )

    def _begin_token(self) -> None:
        self._choosing = self.policy.choose(self)
        self.need = next(self._choosing)

    def _append(self, choice: Choice, t_ms: float) -> None:
        self.token_ids.append(choice.token_id)
        text = self._text.push(choice.token_id)
        if self._text.stopped:
            self.finish_reason = "stop"
        elif not self.tokens_left:
            self.finish_reason = "length"
            text += self._text.flush()
        overruled = choice.small_token_id if choice.source == "large" else None
        rejected = choice.rejected_token_ids
        self.events.append(
            Event(
                t_ms=t_ms,
                text=text,
                token_ids=[choice.token_id],
                source=choice.source,
                score=choice.score,
                fallback=choice.fallback,
                small_token_id=choice.small_token_id,
                small_text=None if overruled is None else self.tokenizer.decode([overruled], keep_special=True),
                drafter=choice.drafter,
                rejected_token_ids=rejected,
                rejected_text=self.tokenizer.decode(rejected, keep_special=True) if rejected else None,
                small_steps=choice.small_steps,
                component_ms={component: round(ms, 3) for component, ms in self.spent_ms.items()},
            )
        )
        self.spent_ms.clear()


def _check_prompt(prompt_ids: Sequence[int], context_tokens: int, vocabulary: int) -> None:
    if not prompt_ids:
        raise InputError("The prompt is empty. Write something for the model to answer or continue.")
    if len(prompt_ids) >= context_tokens:
        raise InputError(
            f"The prompt has {len(prompt_ids)} tokens and the context holds {context_tokens}, reply included. "
            "Shorten the prompt or raise the context."
        )
    if not 0 <= min(prompt_ids) <= max(prompt_ids) < vocabulary:
        raise InputError(f"The prompt has token ids outside the vocabulary, which runs from 0 to {vocabulary - 1}.")


def _check_memory(prompt_tokens: int, max_tokens: int, model: Model, roles: int) -> None:
    room = model.memory.blocks // roles * BLOCK_TOKENS
    # The last token is never fed.
    if prompt_tokens + max_tokens - 1 > room:
        raise InputError(
            f"A prompt of {prompt_tokens} tokens and a reply of up to {max_tokens} can never fit in {room} tokens of "
            "KV memory. Lower max tokens, or raise --max-kv-tokens."
        )


def _check_embeddings(embeddings: Mapping[int, Floats], prompt_tokens: int, model: Model) -> None:
    """A bad vector would fail every request in its batch."""
    for position, vector in embeddings.items():
        size = getattr(model.backend, "hidden_size", len(vector))
        if not 0 <= position < prompt_tokens or np.shape(vector) != (size,):
            raise InputError(
                f"An embedding needs {size} values and a position from 0 to {prompt_tokens - 1}; "
                f"got the shape {np.shape(vector)} at {position}."
            )
