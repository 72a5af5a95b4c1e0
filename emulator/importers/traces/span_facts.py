"""What a span says of itself, in our words, whichever tracer wrote it."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any, cast

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.importers.result_file import any_text
from tokenpace.emulator.importers.runs import MS_PER_UNIT
from tokenpace.emulator.importers.traces.reply_text import reply_text
from tokenpace.emulator.importers.traces.traced_span import TracedSpan, unix_ms
from tokenpace.emulator.importers.traces.tracer_names import TracerName, decoded, known_attributes, named
from tokenpace.emulator.importers.traces.usage import token_counts
from tokenpace.emulator.records.turn import Kind

CLOCK_SLACK_MS = 5

_TRANSPORT_KINDS = ("", "internal", "client", "server", "producer", "consumer", "unspecified")
_ERROR_CODES = ("2", "STATUS_CODE_ERROR", "ERROR")
_EVENTS_KEPT = 128
"""OpenTelemetry's SDKs keep this many of a span's events by default, and drop the oldest."""
_SHARED_BY_COPIES = ("model", "prompt_tokens", "cached_tokens", "output_tokens", "thinking_tokens", "text")


@dataclass(eq=False)
class SpanFacts:
    """Its start and its end are Unix times. Its other times count from its start."""

    name: str
    trace_id: str
    span_id: str
    parent_id: str
    start_ms: float
    end_ms: float | None
    kind: Kind = "other"
    error: str | None = None
    status_message: str | None = None
    failed: bool | None = None
    session: str | None = None
    continues: str | None = None
    """Set on a turn's span that only goes on with the turn before, after a tool."""
    tool_name: str | None = None
    model: str | None = None
    response_id: str | None = None
    text: str | None = None
    prompt_tokens: int | None = None
    uncached_tokens: int | None = None
    cached_tokens: int | None = None
    cache_written_tokens: int | None = None
    output_tokens: int | None = None
    thinking_tokens: int | None = None
    ttft_ms: float | None = None
    e2e_ms: float | None = None
    queue_ms: float | None = None
    first_audio_ms: float | None = None
    end_of_turn_ms: float | None = None
    """From the user's last word to the end of their span."""
    dropped_events: int | None = None

    @property
    def duration_ms(self) -> float:
        return 0 if self.end_ms is None else self.end_ms - self.start_ms

    def learn_from(self, copy: "SpanFacts") -> None:
        """Of two records of one call, one may have the times and the other the counts or the text."""
        for name in _SHARED_BY_COPIES:
            setattr(self, name, getattr(self, name) or getattr(copy, name))


def facts_of(span: TracedSpan) -> SpanFacts:
    if not span.start_ms and span.start_stamp_ms is None:
        raise InputError(f"The span {span.name!r:.60} needs a start time.")
    facts = SpanFacts(span.name, span.trace_id, span.span_id, span.parent_id, span.start_ms, span.end_ms)
    known = known_attributes(span.attributes)
    for row, value in known:
        if row.means == "usage":
            for name, count in token_counts(decoded(value)).items():
                setattr(facts, name, getattr(facts, name) or count or None)
        elif (read := _READERS.get(row.means)) and getattr(facts, row.means) is None:
            setattr(facts, row.means, read(decoded(value), row, facts))
    words = [str(decoded(value)) for row, value in known if row.means == "kind_attribute"]
    facts.kind = _kind(facts, words if span.span_kind.casefold() in _TRANSPORT_KINDS else [*words, span.span_kind])
    if facts.error or facts.failed or span.status_code.upper() in _ERROR_CODES:
        facts.error = (span.status_message or facts.status_message or facts.error or "It failed.")[-500:]
    if facts.kind == "tool" and facts.tool_name and facts.tool_name not in facts.name:
        facts.name = facts.tool_name
    if facts.kind == "llm":
        _read_output(facts, span, [(row, value) for row, value in known if row.means == "text"])
        _count_whole_prompt(facts)
        facts.ttft_ms = facts.ttft_ms or _first_token_event_ms(span, facts)
    return facts


def _kind(facts: SpanFacts, words: list[str]) -> Kind:
    """As the span describes itself. One that only wraps others may still call itself a model call."""
    for word in filter(None, words):
        row = named("kind_word", word)
        if row is None or row.detail:
            return cast(Kind, row.detail) if row else "other"
    if row := named("kind_span", facts.name):
        return cast(Kind, row.detail)
    if facts.output_tokens is not None or (facts.model and facts.ttft_ms):
        return "llm"
    return "tool" if facts.tool_name else "other"


def _count_whole_prompt(facts: SpanFacts) -> None:
    """Anthropic's API counts the cache's tokens apart from the prompt's, and so do some tracers of it."""
    cached = facts.cached_tokens or 0
    if facts.prompt_tokens is None and facts.uncached_tokens is not None:
        facts.prompt_tokens = facts.uncached_tokens + cached + (facts.cache_written_tokens or 0)
    elif (apart := cached + (facts.cache_written_tokens or 0)) > (facts.prompt_tokens or 0):
        facts.prompt_tokens = (facts.prompt_tokens or 0) + apart


def _first_token_event_ms(span: TracedSpan, facts: SpanFacts) -> float | None:
    """The earliest chunk that is left is the first only if none was dropped. Some exports do not say how many were."""
    is_full = len(span.events) == _EVENTS_KEPT and (facts.output_tokens or math.inf) > _EVENTS_KEPT
    facts.dropped_events = facts.dropped_events or span.dropped_events or int(is_full)
    meanings = ["first_token_event"] if facts.dropped_events else ["first_token_event", "chunk_event"]
    times_ms = (each.time_ms for each in span.events if any(named(means, each.label) for means in meanings))
    return min(filter(None, (_since_start(time_ms, facts) for time_ms in times_ms)), default=None)


def _since_start(time_ms: float | None, facts: SpanFacts) -> float | None:
    """Some frameworks stamp the first token after the span has ended, which tells nothing."""
    if time_ms is None or not facts.start_ms < time_ms <= (facts.end_ms or 0):
        return None
    return min(round(time_ms - facts.start_ms, 3), facts.duration_ms)


def _read_output(facts: SpanFacts, span: TracedSpan, outputs: list[tuple[TracerName, Any]]) -> None:
    texts = []
    for row, value in outputs:
        if isinstance(value, str) and not row.detail:
            texts.append(value)
        else:
            texts.append(_read_whole_reply(facts, decoded(value)) or reply_text(value))
    for event in span.events:
        if named("text_event", event.label):
            texts.append(reply_text(event.attributes.get("message") or {"role": "assistant"} | event.attributes))
    facts.text = _label(next(filter(None, texts), None))


def _read_whole_reply(facts: SpanFacts, output: Any) -> str | None:
    """An output that is an API's whole reply has the counts too, which the span may lack."""
    if not isinstance(output, dict):
        return None
    from tokenpace.emulator.client.reply import read_whole

    if (reply := read_whole(output)) is None:
        return None
    facts.model = facts.model or _label(reply.reader.model)
    if not facts.output_tokens:
        facts.prompt_tokens = facts.prompt_tokens or reply.reader.prompt_tokens
        facts.cached_tokens = facts.cached_tokens or reply.reader.cached_tokens
        facts.output_tokens, facts.thinking_tokens = reply.reader.output_tokens, reply.reader.reasoning_tokens
    return reply.text()


def _label(value: Any, *_: Any) -> str | None:
    return any_text(value) if value and type(value) in (str, int) else None


def _error(value: Any, *_: Any) -> str | None:
    """Jaeger writes true or false, and Zipkin the message."""
    said = str(value).lower()
    return "It failed." if said == "true" else None if said in ("false", "0") else _label(value)


def _amount(value: Any) -> float | None:
    """OTLP writes a whole number in a string, and LiveKit writes -1 for a time that it lacks."""
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and 0 <= float(value) <= 1e9:
            return float(value)
    return None


def _count(value: Any, *_: Any) -> int | None:
    return None if (amount := _amount(value)) is None else round(amount)


def _time_ms(value: Any, row: TracerName, facts: SpanFacts) -> float | None:
    if row.detail != "date":
        ms = (_amount(value) or 0) * MS_PER_UNIT[row.detail]
        # Two tracers may give one name different units. A first token that is after the end is in the other's.
        if row.means == "ttft_ms" and facts.end_ms and ms > facts.duration_ms:
            ms = facts.duration_ms if ms <= facts.duration_ms + CLOCK_SLACK_MS else 0
        return ms or None
    try:
        return _since_start(unix_ms(value), facts)
    except ValueError:
        return None


def _failed(value: Any, row: TracerName, _: SpanFacts) -> bool | None:
    return str(value).casefold() == row.detail.casefold() or None


_READERS: dict[str, Callable[[Any, TracerName, SpanFacts], Any]] = {
    **dict.fromkeys(("status_message", "session", "continues", "tool_name", "model", "response_id"), _label),
    **{each.name: _count for each in fields(SpanFacts) if each.name.endswith(("_tokens", "_events"))},
    **{each.name: _time_ms for each in fields(SpanFacts) if each.name.endswith("_ms")},
    "error": _error,
    "failed": _failed,
}
