"""One request's state inside the engine, and what a policy may do with it."""

import random
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from emulator.errors import InputError
from emulator.runs import Event, Run, Source, Status
from routing.backends.interface import Feed, Output
from routing.engine.text_stream import TextStream
from routing.machine import describe_machine
from routing.model import Model
from routing.settings import Sampling


class Need(NamedTuple):
    """A forward pass that a request waits for. The engine batches the needs that name one model."""

    role: str
    feed: Feed


class Choice(NamedTuple):
    token_id: int
    source: Source
    score: float | None = None
    small_token_id: int | None = None


class Update(NamedTuple):
    request_id: str
    events: list[Event]
    run: Run | None = None
    """Set in a request's last update."""


class Policy(Protocol):
    """How a request gets its next tokens. It yields the forward passes that it needs and is sent their outputs."""

    @property
    def models(self) -> Mapping[str, Model]:
        """By role: small or large."""

    def choose(self, request: "Request") -> Generator[Need, Output, list[Choice]]: ...


@dataclass(eq=False)
class Request:
    prompt_ids: Sequence[int]
    policy: Policy
    sampling: Sampling
    on_update: Callable[[Update], None] | None = None
    clock: Callable[[], float] = time.perf_counter
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:16])

    def __post_init__(self) -> None:
        models = list(self.policy.models.values())
        self.tokenizer = models[0].tokenizer
        context_tokens = min(model.backend.context_tokens for model in models)
        _check_prompt(self.prompt_ids, context_tokens, self.tokenizer.size)
        self.max_tokens = min(self.sampling.max_tokens, context_tokens - len(self.prompt_ids))
        self.token_ids = list(self.prompt_ids)
        self.events: list[Event] = []
        self.random = random.Random(self.sampling.seed)
        self.spent_ms: defaultdict[str, float] = defaultdict(float)
        """Time by component since the last event."""
        self.queue_ms: float | None = None
        self.concurrency = 1
        self.finish_reason: str | None = None
        self._end_ids = frozenset[int]().union(*(model.tokenizer.end_ids for model in models))
        self._text = TextStream(self.tokenizer.decode, self.prompt_ids, self.sampling.stop)
        self._sequences: dict[str, int] = {}
        self._tokens_read: defaultdict[str, int] = defaultdict(int)
        self._started_at_ms = time.time() * 1000
        self._started = self.clock()

    def elapsed_ms(self) -> float:
        return (self.clock() - self._started) * 1000

    def fits(self) -> bool:
        backends = [model.backend for model in self.policy.models.values()]
        return all(backend.free_sequences() >= backends.count(backend) for backend in backends)

    def admit(self) -> None:
        self.queue_ms = self.elapsed_ms()
        self._sequences = {role: model.backend.open() for role, model in self.policy.models.items()}

    def read(self, role: str) -> Generator[Need, Output, Output]:
        """Have a model read all the tokens that it has not seen, in as few steps as it allows."""
        limit = self.policy.models[role].backend.max_feed_tokens
        while True:
            chunk = self.token_ids[self._tokens_read[role] : self._tokens_read[role] + limit]
            self._tokens_read[role] += len(chunk)
            caught_up = self._tokens_read[role] == len(self.token_ids)
            output = yield Need(role, Feed(self._sequences[role], chunk, rows=int(caught_up)))
            if caught_up:
                # Some models pad their logits beyond the tokenizer.
                return Output(output.logits[:, : self.tokenizer.size], output.hidden)

    def commit(self, choices: list[Choice]) -> None:
        t_ms = self.elapsed_ms()
        for choice in choices:
            if choice.token_id in self._end_ids:
                self.finish_reason = "stop"
            else:
                self._append(choice, t_ms)
            if self.finish_reason:
                return

    def finish(self, status: Status, error: str | None = None) -> Run:
        models = self.policy.models
        for role, sequence in self._sequences.items():
            models[role].backend.close(sequence)
        self._sequences.clear()
        if held := self._text.flush():
            self.events.append(Event(t_ms=self.elapsed_ms(), text=held, tokens=0, source=self.events[-1].source))
        cut_short = self.finish_reason == "length" and self.max_tokens < self.sampling.max_tokens
        return Run(
            id=self.id,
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
            concurrency=self.concurrency,
            notes=[f"The reply ended at the context's limit of {len(self.token_ids)} tokens."] if cut_short else [],
        )

    def _append(self, choice: Choice, t_ms: float) -> None:
        self.token_ids.append(choice.token_id)
        text = self._text.push(choice.token_id)
        if self._text.stopped:
            self.finish_reason = "stop"
        elif len(self.token_ids) - len(self.prompt_ids) == self.max_tokens:
            self.finish_reason = "length"
            text += self._text.flush()
        overruled = choice.small_token_id if choice.source == "large" else None
        self.events.append(
            Event(
                t_ms=t_ms,
                text=text,
                token_ids=[choice.token_id],
                source=choice.source,
                score=choice.score,
                small_token_id=choice.small_token_id,
                small_text=None if overruled is None else self.tokenizer.decode([overruled], keep_special=True),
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
