"""A browser's record of a page's requests, a HAR. Only calls to a model are runs, and no header or URL is kept."""

import base64
import json
from contextlib import suppress
from itertools import accumulate
from typing import Annotated, Any

from pydantic import AfterValidator, AwareDatetime
from tokenpace.emulator.analysis.load import note_concurrency
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.importers.result_file import AnyText, Number, ResultFields, ResultFile, any_text, at
from tokenpace.emulator.importers.runs import failed, from_totals
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import check_run_count

NAME = "a browser's HAR"
# Up to version 4, the AI SDK wrote a line for each part: a code, and JSON. These are the same parts today.
_OLDER_UI_PARTS = {
    "0": '{"type": "text-delta", "delta": %s}',
    "g": '{"type": "reasoning-delta", "delta": %s}',
    "3": '{"type": "error", "errorText": %s}',
    "d": '{"type": "finish", "finishReason": "stop", "messageMetadata": %s}',
}
_UNTIMED = "This HAR has no time for each event, so it gives E2E but no TTFT or pace. Chrome's HAR has those times."
_NOT_STREAMED = "A reply that was not streamed gives E2E but no TTFT or pace."


class _HarEvent(ResultFields):
    time: Number
    """Unix seconds."""
    data: AnyText | None = None
    """Chrome leaves it out of a sanitised HAR."""


class _HarEntry(ResultFields):
    started: AwareDatetime = at("startedDateTime", default=...)
    total_ms: Annotated[float, AfterValidator(lambda ms: max(ms, 0))] = at("time", default=0)
    method: AnyText = at("request.method", default="")
    url: AnyText = at("request.url", default="")
    request_body: AnyText = at("request.postData.text", default="")
    status: int = at("response.status", default=0)
    network_error: AnyText = at("response._error", default="")
    media_type: AnyText = at("response.content.mimeType", default="")
    content: AnyText = at("response.content.text", default="")
    encoding: AnyText = at("response.content.encoding", default="")
    messages: list[_HarEvent] | None = at("_eventSourceMessages")

    @property
    def asks_a_model(self) -> bool:
        from tokenpace.emulator.protocols import PROTOCOLS

        routes = tuple(route for protocol in PROTOCOLS.values() for route in protocol.routes)
        path = self.url.partition("?")[0].rstrip("/")
        # Many sites have a route for messages that are no model's.
        is_others = path.endswith("/messages") and not path.endswith("/v1/messages")
        return self.method == "POST" and path.endswith(routes) and not is_others

    @property
    def is_stream(self) -> bool:
        is_marked = "event-stream" in self.media_type or "ndjson" in self.media_type
        return bool(self.messages) or is_marked or self.is_older_ui_stream

    @property
    def is_older_ui_stream(self) -> bool:
        return self.method == "POST" and self.content.startswith(('f:{"messageId"', '0:"'))

    def body(self) -> bytes:
        if self.encoding != "base64":
            return self.content.encode()
        try:
            return base64.b64decode(self.content)
        except ValueError:
            raise InputError("A response in the HAR is marked as base64, and is not.") from None

    def run_fields(self) -> dict[str, Any]:
        model = _json_object(self.request_body.encode()).get("model")
        return {
            "started_at_ms": 1000 * self.started.timestamp(),
            "model": any_text(model) if isinstance(model, str) else None,
        }


class _Archive(ResultFields):
    entries: list[_HarEntry] = at("log.entries", default=[])


def recognises(file: ResultFile) -> bool:
    return file.has("log.entries")


def read(file: ResultFile) -> list[Run]:
    entries = [entry for archive in file.records_as(_Archive) for entry in archive.entries]
    candidates = [entry for entry in entries if entry.asks_a_model or entry.is_stream]
    check_run_count(len(candidates))
    runs = [run for entry in candidates if (run := _run(entry))]
    advice = (
        "The APIs known are OpenAI's, Anthropic's, Gemini's, Ollama's and the AI SDK's. "
        'In Chrome, export the HAR "with sensitive data": a sanitised one lacks the events\' text.'
    )
    if not runs:
        raise InputError(f"None of this HAR's requests has a model's reply that can be read. {advice}")
    if unread := len(candidates) - len(runs):
        file.notes.append(f"Left out, with no model's reply that can be read: {unread:,} of the HAR's calls. {advice}")
    note_concurrency(runs)
    return runs


def _run(entry: _HarEntry) -> Run | None:
    fields = entry.run_fields()
    if entry.status >= 400 or (entry.status <= 0 and not entry.messages):
        cause = f"HTTP {entry.status}" if entry.status > 0 else entry.network_error or "No response came."
        fields |= {"http_status": entry.status if 400 <= entry.status < 600 else None, "ended_ms": entry.total_ms}
        return failed(cause, **fields) if entry.asks_a_model else None
    return _streamed_run(entry, fields) if entry.is_stream else _whole_run(entry, fields)


def _whole_run(entry: _HarEntry, fields: dict[str, Any]) -> Run | None:
    from tokenpace.emulator.client.reply import read_whole

    reply = read_whole(_json_object(entry.body()))
    if reply is None or not (reply.received or reply.reader.output_tokens):
        return None
    reader = reply.reader
    fields |= {"text": reply.text(), "prompt_tokens": reader.prompt_tokens, "cached_tokens": reader.cached_tokens}
    return from_totals(None, entry.total_ms, reader.output_tokens, notes=[_NOT_STREAMED], **fields)


def _streamed_run(entry: _HarEntry, fields: dict[str, Any]) -> Run | None:
    from tokenpace.emulator.client.reply import run_from_chunks

    messages = entry.messages or []
    chunks = [message.data for message in messages if message.data is not None] or _chunks_of_body(entry)
    times_ms = [1000 * message.time - fields["started_at_ms"] for message in messages]
    is_timed = bool(times_ms) and len(times_ms) == len(chunks) and times_ms[0] >= 0
    times_ms = list(accumulate(times_ms, max)) if is_timed else [0.0] * len(chunks)
    run = run_from_chunks(zip(times_ms, chunks, strict=True), **fields)
    if not run.events:
        return run if entry.asks_a_model and run.status == "failed" else None
    if is_timed:
        return run
    # The first byte may be only the headers, so it is no TTFT.
    metrics = from_totals(None, entry.total_ms, run.metrics.output_tokens).metrics
    return run.changed(events=[], metrics=metrics, notes=[_UNTIMED, *run.notes])


def _chunks_of_body(entry: _HarEntry) -> list[str]:
    import httpx2
    from tokenpace.emulator.client.framing import parse_events

    if entry.is_older_ui_stream:
        lines = (line.partition(":") for line in entry.content.split("\n"))
        return [_OLDER_UI_PARTS[code] % value for code, _, value in lines if code in _OLDER_UI_PARTS]
    if "ndjson" in entry.media_type:
        return entry.body().decode(errors="replace").split("\n")
    try:
        return [event.data for event in parse_events(entry.body() + b"\n\n")]
    except httpx2.SSEError as error:
        raise InputError(f"A stream in the HAR cannot be read: {error}") from None


def _json_object(data: bytes) -> dict[str, Any]:
    """A page's other requests may carry anything."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(data), dict):
            return value
    return {}
