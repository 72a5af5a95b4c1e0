"""From a reply's timed chunks, live or saved, to a run."""

import json
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from emulator.client.apis import ADAPTERS, Api
from emulator.records.event import Delta, Event
from emulator.records.run import Run, Status
from emulator.text.counting import count_chunks
from emulator.text.tokenizing import Splitter

_MAX_CHARACTERS = 20_000_000
_SAME_READ_MS = 0.5


class Reply:
    """Until it is closed, it counts as cancelled."""

    def __init__(self, api: Api) -> None:
        self.adapter = ADAPTERS[api]()
        self.adapter.chunk_type.model_rebuild()  # Or the first chunk would wait for it.
        self.status: Status = "cancelled"
        self.error: str | None = None
        self.received: list[tuple[float, Delta]] = []
        self._characters = 0

    @property
    def ended(self) -> bool:
        return self.adapter.ended or self.error is not None

    def feed(self, t_ms: float, data: str, event: str = "") -> list[Delta]:
        """The output in one event's data."""
        if self.ended or not data.strip() or event == "ping":
            return []
        if data.strip() == "[DONE]":
            self.adapter.ended = True
            return []
        try:
            chunk = json.loads(data)
            if chunk.get("error") or event == "error":
                self.fail(f"The server reported an error in mid-stream: {error_text(chunk)}")
                return []
            deltas = self.adapter.read(self.adapter.chunk_type.model_validate(chunk))
        except (ValueError, AttributeError, RecursionError):
            self.fail(f"The server sent a chunk that is not what its API defines: {data!r:.200}")
            return []
        deltas = [delta for delta in deltas if delta.text or delta.tool_name]
        self.received += [(t_ms, delta) for delta in deltas]
        self._characters += sum(len(delta.text) for delta in deltas)
        if self._characters > _MAX_CHARACTERS:
            self.fail(f"The reply is over the limit of {_MAX_CHARACTERS:,} characters.")
        return deltas

    def fail(self, error: str, status: Status = "failed") -> None:
        self.status, self.error = status, error

    def close(self) -> None:
        if self.error:
            return
        if self.adapter.ended or self.adapter.finish_reason:
            self.status = "complete"
        else:
            self.fail("The stream closed with no finish reason and no end marker, so it may be cut off.", "incomplete")

    def run(self, splitter: Splitter | None = None, **fields: Any) -> Run:
        adapter, notes = self.adapter, []
        reported = adapter.output_tokens
        if reported and adapter.reasoning_tokens and all(delta.channel != "reasoning" for _, delta in self.received):
            reported = max(reported - adapter.reasoning_tokens, 0)
            notes.append("The model reasoned without showing it. That time is in TTFT, and those tokens are left out.")
        texts = _join_surrogates([delta.text for _, delta in self.received])
        counts, estimated = count_chunks(texts, reported, splitter)
        if estimated:
            notes.append("The server reported no usage, so token counts are estimates. A tokenizer makes them exact.")
        if _looks_buffered([t_ms for t_ms, _ in self.received]):
            notes.append("The chunks came in a few bursts, as when a proxy buffers a stream. TTFT and pace are its.")
        return Run(
            status=self.status,
            error=self.error,
            finish_reason=adapter.finish_reason and error_text(adapter.finish_reason)[:40],
            prompt_tokens=adapter.prompt_tokens,
            cached_tokens=adapter.cached_tokens,
            events=[
                Event(t_ms=t_ms, text=text, tokens=tokens, source="remote", channel=delta.channel)
                for (t_ms, delta), text, tokens in zip(self.received, texts, counts, strict=True)
            ],
            tokens_estimated=estimated,
            notes=notes,
            **fields,
        )


def run_from_chunks(chunks: Iterable[tuple[float, str]], **fields: Any) -> Run:
    """Saved chunks, each a time in ms and an event's data, read as the API that finds most output in them."""
    replies = [Reply(api) for api in ADAPTERS]
    for t_ms, data in chunks:
        for reply in replies:
            reply.feed(t_ms, data)
    best = max(replies, key=lambda reply: len(reply.received))
    best.close()
    return best.run(origin="imported", **fields)


def error_text(document: Any) -> str:
    """The message in any of the shapes that servers give an error."""
    for key in ("error", "detail", "message"):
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


def _looks_buffered(times_ms: list[float]) -> bool:
    pauses = [later for earlier, later in pairwise(times_ms) if later - earlier > _SAME_READ_MS]
    return len(times_ms) >= 6 * (len(pauses) + 1) and times_ms[-1] / len(times_ms) > 2 * _SAME_READ_MS
