"""Reads each API's chunks into one shape."""

import json
from typing import Any

from emulator.client.endpoint import Api
from emulator.client.framing import EventStream, JsonLines, Message
from emulator.errors import TokenpaceError
from emulator.importers.fields import Record, part
from emulator.records.event import Delta

_FINISH_REASONS = {"end_turn": "stop", "stop_sequence": "stop", "max_tokens": "length", "tool_use": "tool_calls"}


class Decoder:
    """One reply's state. `feed` gives the output in some more bytes; the rest is noted in the attributes."""

    def __init__(self, api: Api) -> None:
        self._framing = JsonLines() if api == "ollama" else EventStream()
        self._read = {"ollama": self._read_ollama, "anthropic": self._read_anthropic}.get(api, self._read_openai)
        self.ended = False
        self.error: str | None = None
        self.finish_reason: str | None = None
        self.prompt_tokens: int | None = None
        self.cached_tokens: int | None = None
        self.output_tokens: int | None = None
        self.reasoning_tokens: int | None = None

    def feed(self, data: bytes) -> list[Delta]:
        try:
            return self._decode(self._framing.feed(data))
        except TokenpaceError as error:
            self.fail(str(error))
            return []

    def close(self) -> list[Delta]:
        return [] if self.ended else self._decode(self._framing.close())

    def _decode(self, messages: list[Message]) -> list[Delta]:
        deltas = []
        for message in messages:
            if self.ended or not message.data.strip() or message.event == "ping":
                continue
            if message.data.strip() == "[DONE]":
                self.ended = True
                continue
            try:
                chunk = json.loads(message.data)
                if chunk.get("error") or message.event == "error":
                    self.fail(f"The server reported an error in mid-stream: {error_text(chunk)}")
                else:
                    deltas += [_checked(delta) for delta in self._read(chunk) if delta.text or delta.tool_name]
            except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
                self.fail(f"The server sent a chunk that is not what its API defines: {message.data!r:.200}")
        return deltas

    def fail(self, error: str) -> None:
        self.error, self.ended = error, True

    def _finish(self, reason: Any) -> None:
        if reason:
            self.finish_reason = _FINISH_REASONS.get(reason, f"{reason!s:.40}".encode(errors="replace").decode())

    def _read_openai(self, chunk: Record) -> list[Delta]:
        if usage := part(chunk, "usage") or part(chunk, "x_groq", "usage"):
            self.prompt_tokens, self.output_tokens = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
            self.cached_tokens = _count(part(usage, "prompt_tokens_details"), "cached_tokens")
            self.reasoning_tokens = _count(part(usage, "completion_tokens_details"), "reasoning_tokens")
        deltas = []
        for choice in chunk.get("choices") or ():
            if not choice.get("index"):
                self._finish(choice.get("finish_reason"))
                delta = part(choice, "delta")
                deltas.append(Delta("reasoning", delta.get("reasoning_content") or delta.get("reasoning") or ""))
                deltas.append(Delta("answer", delta.get("content") or delta.get("refusal") or choice.get("text") or ""))
                for call in (part(call, "function") for call in delta.get("tool_calls") or ()):
                    deltas.append(Delta("tool", call.get("arguments") or "", tool_name=call.get("name")))
        return deltas

    def _read_anthropic(self, chunk: Record) -> list[Delta]:
        usage = part(chunk, "message", "usage") or part(chunk, "usage")
        if fresh := _count(usage, "input_tokens"):
            # Anthropic's input tokens leave out the cached ones.
            self.cached_tokens = _count(usage, "cache_read_input_tokens")
            self.prompt_tokens = fresh + (self.cached_tokens or 0) + (_count(usage, "cache_creation_input_tokens") or 0)
        delta, block = part(chunk, "delta"), part(chunk, "content_block")
        if chunk.get("type") == "message_delta":
            self.output_tokens = _count(usage, "output_tokens")
            self._finish(delta.get("stop_reason"))
        self.ended = chunk.get("type") == "message_stop"
        return [
            Delta("reasoning", delta.get("thinking") or ""),
            Delta("answer", delta.get("text") or block.get("text") or ""),
            Delta("tool", delta.get("partial_json") or "", tool_name=block.get("name")),
        ]

    def _read_ollama(self, chunk: Record) -> list[Delta]:
        if chunk.get("done"):
            self.ended = True
            self._finish(chunk.get("done_reason") or "stop")
            self.prompt_tokens, self.output_tokens = _count(chunk, "prompt_eval_count"), _count(chunk, "eval_count")
        message = part(chunk, "message")
        calls = [part(call, "function") for call in message.get("tool_calls") or ()]
        return [
            Delta("reasoning", message.get("thinking") or chunk.get("thinking") or ""),
            Delta("answer", message.get("content") or chunk.get("response") or ""),
            *(Delta("tool", json.dumps(call.get("arguments", {})), tool_name=call.get("name")) for call in calls),
        ]


def error_text(document: Any) -> str:
    """The message in any of the shapes that servers give an error."""
    for key in ("error", "detail", "message"):
        if isinstance(document, dict) and document.get(key):
            document = document[key]
    return " ".join(str(document).encode(errors="replace").decode().split())


def _count(usage: Record, key: str) -> int | None:
    value = usage.get(key)
    return value if type(value) is int and 0 <= value <= 10**8 else None


def _checked(delta: Delta) -> Delta:
    """Raises unless it holds text. Half a surrogate pair, which JSON can spell, waits for `join_surrogates`."""
    if not isinstance(delta.text, str) or not isinstance(delta.tool_name, str | None):
        raise TypeError
    return delta


def join_surrogates(texts: list[str]) -> list[str]:
    """A server that counts in UTF-16 can cut an emoji in two. It then goes to the chunk that completes it."""
    joined, held = [], ""
    for text in texts:
        text, held = held + text, ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, held = text[:-1], text[-1]
        joined.append(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    return joined
