"""From a reply's timed chunks, live or saved, to a run."""

import json
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

from tokenpace.emulator.client.think_tags import separate_thoughts
from tokenpace.emulator.client.token_counts import Counting
from tokenpace.emulator.protocols import PROTOCOLS, Api, api_of
from tokenpace.emulator.protocols.request import Json
from tokenpace.emulator.records.event import Channel, Delta, Event
from tokenpace.emulator.records.run import Run, Status
from tokenpace.emulator.text.tokenizing import Splitter

_MAX_CHARACTERS = 20_000_000
_SAME_READ_MS = 0.5
_FAILURE_REASONS = (
    "abort",
    "aborted",
    "cancelled",
    "error",
    "network_error",
    "timeout",
    "insufficient_system_resource",
)


class Reply:
    """It is read in the API that its first telling event is in. Until it is closed, it counts as cancelled."""

    def __init__(self, expected: Sequence[Api] = ("chat",), redact: Callable[[str], str] = str) -> None:
        self._expected = expected
        self._redact = redact
        self.api = expected[0]
        self.is_recognised = False
        self.reader = PROTOCOLS[self.api].reader()
        for api in expected:
            PROTOCOLS[api].reader.chunk_type.model_rebuild()  # Or the first chunk would wait for it.
        self.status: Status = "cancelled"
        self.error: str | None = None
        self.received: list[tuple[float, Delta]] = []
        self._characters = 0

    @property
    def ended(self) -> bool:
        return self.reader.ended or self.error is not None

    def text(self, channel: Channel = "answer") -> str:
        """Thoughts between tags count as reasoning."""
        texts = [delta.text for _, delta in separate_thoughts(self.received) if delta.channel == channel]
        return "".join(_join_surrogates(texts))

    def feed(self, t_ms: float, data: str, event: str = "") -> list[Delta]:
        """The output in one event's data."""
        if self.ended or not data.strip() or event == "ping":
            return []
        if data.strip() == "[DONE]":
            self.reader.ended = True
            return []
        try:
            return self.feed_chunk(t_ms, json.loads(data), event)
        except (ValueError, AttributeError, TypeError, RecursionError):
            apis = " or ".join(PROTOCOLS[api].title for api in ([self.api] if self.is_recognised else self._expected))
            self.fail(f"The server sent a chunk that is not what its API ({apis}) defines: {self._redact(data)!r:.200}")
            return []

    def feed_chunk(self, t_ms: float, chunk: Json, event: str = "") -> list[Delta]:
        self._recognise(chunk)
        if chunk.get("error") or "error" in (event, chunk.get("type"), chunk.get("object")):
            deltas, error = [], chunk or "It gave no reason."
        else:
            deltas = self.reader.read(chunk)
            error = self.reader.error
        if error:
            self.fail(f"The server reported an error in mid-stream: {self._redact(error_text(error)):.500}")
        self.received += [(t_ms, delta) for delta in deltas]
        self._characters += sum(len(delta.text) for delta in deltas)
        if self._characters > _MAX_CHARACTERS:
            self.fail(f"The reply is over the limit of {_MAX_CHARACTERS:,} characters.")
        return deltas

    def _recognise(self, chunk: Json) -> None:
        if self.is_recognised or not (api := api_of(chunk)):
            return
        self.is_recognised = True
        if not PROTOCOLS[self.api].recognises(chunk):
            self.api, self.reader = api, PROTOCOLS[api].reader()

    def fail(self, error: str, status: Status = "failed") -> None:
        self.status, self.error = status, self._redact(error)

    def close(self) -> None:
        if self.error:
            return
        if self.reader.ended or self.reader.finish_reason:
            self.status = "complete"
        else:
            self.fail("The stream closed with no finish reason and no end marker, so it may be cut off.", "incomplete")

    def run(self, splitter: Splitter | None = None, **fields: Any) -> Run:
        reader, received = self.reader, separate_thoughts(self.received)
        texts = _join_surrogates([delta.text for _, delta in received])
        events = [
            Event(t_ms=t_ms, text=text, source="remote", channel=delta.channel)
            for (t_ms, delta), text in zip(received, texts, strict=True)
        ]
        counting = Counting(splitter)
        counting.count(events, reader)
        finish_reason = reader.finish_reason and self._redact(error_text(reader.finish_reason))[:40]
        problem = self._why_unusable(finish_reason) if self.status == "complete" else None
        return Run(
            status="failed" if problem else self.status,
            error=problem or self.error,
            finish_reason=finish_reason,
            prompt_tokens=reader.prompt_tokens,
            cached_tokens=reader.cached_tokens,
            events=events,
            tokens_estimated=counting.estimated,
            notes=counting.notes + _notes_on_chunks(events),
            **fields,
        )

    def _why_unusable(self, finish_reason: str | None) -> str | None:
        """A stream can end in good order and still measure nothing."""
        if (finish_reason or "").lower() in _FAILURE_REASONS:
            return f'The server gave the reply up, with the finish reason "{finish_reason}".'
        if self.received:
            return None
        if finish_reason == "length":
            return "The reply reached max tokens with no output, as when hidden reasoning uses them all. Raise it."
        return f'The reply has no output, so nothing was timed. Its finish reason is "{finish_reason or "none"}".'


def run_from_chunks(chunks: Iterable[tuple[float, str]], **fields: Any) -> Run:
    """Saved chunks of any API, each a time in ms and an event's data."""
    reply = Reply()
    for t_ms, data in chunks:
        reply.feed(t_ms, data)
    reply.close()
    return reply.run(origin="imported", **fields)


def read_whole(document: Any) -> Reply | None:
    """A reply that was not streamed. None if it is no API's."""
    if not isinstance(document, dict) or not (api := api_of(document)):
        return None
    reply = Reply([api])
    reply.is_recognised = True
    try:
        for chunk in PROTOCOLS[api].as_chunks(document):
            reply.feed_chunk(0, chunk)
    except (ValueError, AttributeError, LookupError, TypeError, RecursionError):
        return None
    reply.reader.ended = True
    reply.close()
    return reply


def error_text(document: Any) -> str:
    """The message in any of the shapes that servers give an error."""
    for key in ("error", "errorText", "detail", "message"):
        if isinstance(document, dict) and document.get(key):
            document = document[key]
    return " ".join(str(document).encode(errors="replace").decode().split())


def _join_surrogates(texts: list[str]) -> list[str]:
    """A server that counts in UTF-16 can cut an emoji in two. It then goes to the chunk that completes it."""
    joined, held = [], ""
    for text in texts:
        text, held = held + text, ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, held = text[:-1], text[-1]
        joined.append(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    return joined


def _notes_on_chunks(events: Sequence[Event]) -> list[str]:
    if _looks_buffered([event.t_ms for event in events]):
        return [
            "The chunks came in a few bursts, as when a proxy buffers a stream. "
            "TTFT and pace then describe the bursts, not the model."
        ]
    if events and events[0].tokens > max(4, sum(event.tokens for event in events) / 10):
        return ["The first chunk held over a tenth of the tokens, so the pace reads high. Ask for longer replies."]
    return []


def _looks_buffered(times_ms: list[float]) -> bool:
    pauses = [later for earlier, later in pairwise(times_ms) if later - earlier > _SAME_READ_MS]
    return len(times_ms) >= 6 * (len(pauses) + 1) and times_ms[-1] / len(times_ms) > 2 * _SAME_READ_MS
