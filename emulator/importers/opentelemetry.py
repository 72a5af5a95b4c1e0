"""The OpenTelemetry spans that are calls to a model, as runs.

The attributes are those of the gen_ai conventions, vLLM, OpenInference and the Vercel AI SDK.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AliasChoices, Field

from emulator.analysis.load import note_concurrency
from emulator.errors import InputError
from emulator.files.sheet import column_key
from emulator.importers.result_file import AnyText, Fields, ResultFile
from emulator.importers.runs import failed, from_totals
from emulator.importers.spans import Span, has_spans, read_spans
from emulator.records.run import Run
from emulator.records.trace import check_run_count
from emulator.validation import validate

NAME = "OpenTelemetry spans"
_KIND_ATTRIBUTES = ("openinference.span.kind", "gen_ai.operation.name", "llm.request.type", "voice.stage.type")
_MODEL_KINDS = ("llm", "chat", "completion", "text_completion", "generate_content", "call_llm")
_FIRST_TOKEN_EVENTS = ("First Token Stream Event", "ai.stream.firstChunk", "llm.content.completion.chunk")
_NO_TTFT = "Some spans have no time for the first token, so they give E2E but no TTFT or pace."
_REASONING = "Output tokens include reasoning. If that was not streamed, it is in TTFT, and the pace is too high."

# OTLP JSON writes a whole number in a string.
_Amount = Annotated[float, Field(ge=0, lt=1e15, allow_inf_nan=False)] | None


def _named(*names: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*names))


class _Call(Fields):
    model: AnyText | None = _named("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "ai.model.id")
    ttft_s: _Amount = _named(
        "gen_ai.response.time_to_first_chunk", "gen_ai.latency.time_to_first_token", "gen_ai.server.time_to_first_token"
    )
    ttft_ms: _Amount = _named("ai.response.msToFirstChunk")
    e2e_s: _Amount = _named("gen_ai.latency.e2e")
    queue_s: _Amount = _named("gen_ai.latency.time_in_queue")
    prompt_tokens: int | None = _named(
        "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt", "ai.usage.inputTokens"
    )
    output_tokens: int | None = _named(
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
        "ai.usage.outputTokens",
    )
    cached_tokens: int | None = _named(
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.cached_tokens",
        "llm.token_count.prompt_details.cache_read",
        "ai.usage.cachedInputTokens",
    )
    reasoning_tokens: int | None = _named(
        "gen_ai.usage.reasoning.output_tokens",
        "llm.token_count.completion_details.reasoning",
        "ai.usage.reasoningTokens",
    )


def recognises(file: ResultFile) -> bool:
    return has_spans(file)


def read(file: ResultFile) -> list[Run]:
    spans = read_spans(file)
    calls = model_calls(spans)
    if not calls:
        raise InputError(
            f"None of its {len(spans):,} spans is a call to a model, such as one whose gen_ai.operation.name is chat."
        )
    check_run_count(len(calls))
    runs = [run_of_span(span) for span in calls]
    note_concurrency(runs)
    return runs


def is_model_call(span: Span) -> bool:
    if operation := span.attribute("ai.operationId"):
        return str(operation).endswith((".doStream", ".doGenerate"))
    if kind := span.attribute(*_KIND_ATTRIBUTES):
        return column_key(str(kind)) in _MODEL_KINDS
    return span.attribute("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens") is not None


def model_calls(spans: Sequence[Span]) -> list[Span]:
    """A framework, a client and a server may each time the same call. The outermost with a TTFT stands for it."""
    parents = {(span.trace_id, span.span_id): span.parent_id for span in spans if span.span_id}
    calls = [span for span in spans if is_model_call(span)]
    calls_by_id = {(span.trace_id, span.span_id): span for span in calls}
    inner_calls: defaultdict[int, list[Span]] = defaultdict(list)
    outermost = []
    for span in calls:
        ancestors = {span.span_id}
        parent_id = span.parent_id
        while parent_id and parent_id not in ancestors and (span.trace_id, parent_id) not in calls_by_id:
            ancestors.add(parent_id)
            parent_id = parents.get((span.trace_id, parent_id), "")
        if parent_id and parent_id not in ancestors:
            inner_calls[id(calls_by_id[span.trace_id, parent_id])].append(span)
        else:
            outermost.append(span)
    chosen = []
    while outermost:
        span = outermost.pop()
        inner = inner_calls[id(span)]
        if not inner or (len(inner) == 1 and run_of_span(span).metrics.ttft_ms is not None):
            chosen.append(span)
        else:
            outermost += inner
    return sorted(chosen, key=lambda span: span.start_ms)


def run_of_span(span: Span) -> Run:
    call = validate(_Call, span.attributes, f"The span {span.name!r:.60}")
    fields: dict[str, Any] = {
        "started_at_ms": span.start_ms,
        "model": call.model,
        "prompt_tokens": call.prompt_tokens,
        "cached_tokens": call.cached_tokens,
        "queue_ms": call.queue_s and 1000 * call.queue_s,
    }
    if call.cached_tokens and call.cached_tokens > (call.prompt_tokens or 0):
        # Some instrumentations of Anthropic's API count only the tokens that were not cached.
        fields["prompt_tokens"] = call.cached_tokens + (call.prompt_tokens or 0)
    if span.error:
        return failed(span.error.encode(errors="replace").decode(), **fields)
    if span.end_ms is None or span.end_ms < span.start_ms:
        return failed("The span has no end after its start.", "incomplete", **fields)
    e2e_ms = 1000 * call.e2e_s if call.e2e_s else span.end_ms - span.start_ms
    ttft_ms = 1000 * call.ttft_s if call.ttft_s else call.ttft_ms or _first_token_event_ms(span, e2e_ms)
    if ttft_ms is None:
        fields["notes"] = [_NO_TTFT]
    elif call.reasoning_tokens:
        fields["notes"] = [_REASONING]
    return from_totals(ttft_ms, e2e_ms, call.output_tokens, **fields)


def _first_token_event_ms(span: Span, e2e_ms: float) -> float | None:
    """Some frameworks stamp the event after the span has ended, which tells nothing."""
    times = [each.time_ms for each in span.events or [] if each.name in _FIRST_TOKEN_EVENTS and each.time_ms]
    return min((time - span.start_ms for time in times if 0 <= time - span.start_ms <= e2e_ms), default=None)
