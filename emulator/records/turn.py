"""A turn is what a person waits through: spans on one clock, of which the model's are runs."""

from typing import Any, Literal, Self

from pydantic import ConfigDict, model_validator, with_config
from tokenpace.emulator.records.event import Count, Milliseconds, Record, SparseRecord
from tokenpace.emulator.records.run import Run
from typing_extensions import TypedDict

Kind = Literal["llm", "tool", "retrieval", "stt", "tts", "other"]


class Span(SparseRecord):
    """Its times count from the start of the turn."""

    kind: Kind
    name: str
    start_ms: Milliseconds
    end_ms: Milliseconds
    parent: Count | None = None
    """The index of the span that began it, which comes earlier in the list."""
    run: str | None = None
    """The id of a model call's run."""
    thinking_tokens: Count | None = None
    """For a model call whose run has no events to count them in."""
    words: str | None = None
    """What the user is shown while it runs."""
    output_ms: Milliseconds | None = None
    """When the user begins to see or hear it, if they do."""
    error: str | None = None

    @property
    def duration_ms(self) -> float:
        return self.end_ms - self.start_ms


@with_config(ConfigDict(extra="allow"))
class TurnSettings(TypedDict, total=False):
    lane: str
    """Tells apart the lanes of a race."""
    policy: dict[str, Any]
    look: dict[str, Any]
    label: dict[str, Any]
    """A lane's first turn says how it is shown, as a run does."""


class Turn(Record):
    total_ms: Milliseconds
    spans: list[Span]
    name: str = ""
    """The user's message, or the name of a recorded trace."""
    conversation: str | None = None
    """Turns with the same value follow one another, and share a context."""
    answer: Count | None = None
    """The index of the span whose output is the final answer."""
    notes: list[str] = []
    written: bool = False
    """It is from a written conversation, so `name` is the user's message and `conversation` names a lane."""
    settings: TurnSettings = TurnSettings()

    @model_validator(mode="after")
    def _check_spans(self) -> Self:
        for index, span in enumerate(self.spans):
            if span.end_ms < span.start_ms:
                raise ValueError(f"The span {span.name!r:.60} ends before it starts.")
            if span.parent is not None and span.parent >= index:
                raise ValueError(f"The parent of the span {span.name!r:.60} must be the index of an earlier span.")
        if self.answer is not None and self.answer >= len(self.spans):
            raise ValueError(f"A turn's answer must be the index of one of its spans; got {self.answer}.")
        return self

    @property
    def first_output(self) -> int | None:
        """The index of the first span that the user sees or hears."""
        outputs = [(span.output_ms, index) for index, span in enumerate(self.spans) if span.output_ms is not None]
        return min(outputs)[1] if outputs else None

    @property
    def first_output_ms(self) -> float | None:
        return None if (index := self.first_output) is None else self.spans[index].output_ms

    @property
    def answer_ms(self) -> float | None:
        return None if self.answer is None else self.spans[self.answer].output_ms

    @property
    def lane(self) -> str:
        """The same for the turns of one lane. Recorded turns are one lane, unless they were saved from a race."""
        return self.settings.get("lane") or (self.conversation or "" if self.written else "")

    @property
    def is_spoken(self) -> bool:
        return any(span.kind == "tts" for span in self.spans)

    @property
    def has_failed(self) -> bool:
        """An error that it recovered from shows only as time."""
        deciding = self.spans if self.answer is None else [self.spans[self.answer]]
        return any(span.error for span in deciding)


def turn_of_run(run: Run) -> Turn:
    """A lone run is the simplest turn."""
    end_ms = run.metrics.e2e_ms or 0
    output_ms = run.metrics.e2e_ms if run.metrics.ttft_ms is None else run.first_word_ms
    span = Span(kind="llm", name=run.model or "Model", start_ms=0, end_ms=end_ms, run=run.id, output_ms=output_ms)
    return Turn(total_ms=end_ms, spans=[span], answer=0)
