"""What OpenAI's chat completions and its plain completions share: replies made of choices, and their options."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from pydantic import AliasChoices, AliasPath, Field
from tokenpace.emulator.protocols.base import ApiProtocol, ReplyChunk, ReplyReader
from tokenpace.emulator.protocols.fields import (
    Elapsed,
    Fields,
    RequestBody,
    Samples,
    TokenLimit,
    Tokens,
    same_names,
    sampling_json,
)
from tokenpace.emulator.protocols.openai_usage import OpenAiUsage
from tokenpace.emulator.protocols.request import SAMPLING, ChatRequest, Json, as_text
from tokenpace.emulator.protocols.writer import ReplyChoice, ReplyWriter
from tokenpace.emulator.records.event import Delta

OPENAI_ROOT = r"(?:/v1|/v1beta/openai|(?:/v1)?/openai(?:/v1|/deployments/(?P<model>[^/]+))?)"
"""OpenAI's own, Gemini's for OpenAI's clients, and Azure's."""

_SAMPLING_NAMES = same_names(*SAMPLING)


class ChoicesBody(RequestBody):
    max_completion_tokens: TokenLimit = None
    n: Samples = 1
    return_token_ids: bool = False
    stream_options: Json = {}

    def choices_request(self, **fields: Any) -> ChatRequest:
        limit = self.max_completion_tokens or self.max_tokens
        return self.request(
            _SAMPLING_NAMES, max_tokens=limit, n=self.n, returns_token_ids=self.return_token_ids, **fields
        )


class LlamaTimings(Fields):
    """llama.cpp sends these with or without usage."""

    cache_n: Tokens = None
    prompt_n: Tokens = None
    predicted_n: Tokens = None
    prompt_ms: Elapsed = 0
    predicted_ms: Elapsed = 0

    def note_in(self, reader: ReplyReader) -> None:
        reader.output_tokens = self.predicted_n or reader.output_tokens
        reader.server_ms = self.prompt_ms + self.predicted_ms or None
        if self.cache_n is not None and self.prompt_n is not None:
            reader.cached_tokens = self.cache_n
            reader.prompt_tokens = self.cache_n + self.prompt_n


class _ContentPart(Fields):
    """Mistral and Databricks send content as a list of these."""

    type: str = ""
    text: str = ""
    thinking: "str | list[_ContentPart]" = Field("", validation_alias=AliasChoices("thinking", "summary"))

    def delta(self) -> Delta:
        if self.type in ("thinking", "reasoning"):
            return Delta("reasoning", _joined(self.thinking) or self.text)
        return Delta("answer", self.text)


def _joined(parts: str | Sequence[_ContentPart]) -> str:
    return parts if isinstance(parts, str) else "".join(part.text or _joined(part.thinking) for part in parts)


class CalledFunction(Fields):
    name: str = ""
    arguments: Any = Field(default="", validation_alias=AliasChoices("arguments", "input"))


class ChatToolCall(Fields):
    id: str = ""
    function: CalledFunction | None = Field(default=None, validation_alias=AliasChoices("function", "custom"))


class _ChoiceDelta(Fields):
    content: str | list[_ContentPart] = ""
    refusal: str = ""
    reasoning: str = ""
    reasoning_content: str = Field("", validation_alias=AliasChoices("reasoning_content", "reasoning_text"))
    reasoning_details: tuple[_ContentPart, ...] = ()
    tool_calls: tuple[ChatToolCall, ...] = ()
    function_call: CalledFunction | None = None

    def deltas(self) -> list[Delta]:
        # Servers repeat one thought under several of these names.
        thought = self.reasoning_content or self.reasoning or _joined(self.reasoning_details)
        if isinstance(self.content, str):
            content = [Delta("answer", self.content or self.refusal)]
        else:
            content = [part.delta() for part in self.content]
        functions = filter(None, [call.function for call in self.tool_calls] or [self.function_call])
        calls = [Delta("tool", as_text(each.arguments), tool_name=each.name or None) for each in functions]
        return [Delta("reasoning", thought), *content, *calls]


class _StreamedChoice(Fields):
    index: int = 0
    delta: _ChoiceDelta | None = None
    text: str = ""
    token_ids: tuple[int, ...] = ()
    finish_reason: str | None = None
    error: Any = None


class _ChoicesChunk(ReplyChunk):
    choices: tuple[_StreamedChoice, ...] = ()
    usage: OpenAiUsage | None = Field(
        None, validation_alias=AliasChoices("usage", AliasPath("x_groq", "usage"), AliasPath("choices", 0, "usage"))
    )
    timings: LlamaTimings | None = None
    error: Any = Field(None, validation_alias=AliasPath("x_groq", "error"))


class ChoicesReader(ReplyReader):
    chunk_type = _ChoicesChunk

    def _read(self, chunk: _ChoicesChunk) -> list[Delta]:
        if chunk.timings:
            chunk.timings.note_in(self)
        if chunk.usage:
            chunk.usage.note_in(self)
        self.error = chunk.error
        choice = next((choice for choice in chunk.choices if choice.index == 0), None)
        if not choice:
            return []
        self.error = self.error or choice.error
        self.token_ids += choice.token_ids
        reason = choice.finish_reason or self.finish_reason
        self.finish_reason = "tool_calls" if reason == "function_call" else reason
        deltas = choice.delta.deltas() if choice.delta else []
        # A server may repeat the delta's content as `text`.
        return deltas if any(delta.text for delta in deltas) else [*deltas, Delta("answer", choice.text)]


class ChoicesWriter(ReplyWriter):
    id_prefix: ClassVar[str]
    whole_object: ClassVar[str]
    chunk_object: ClassVar[str]

    def closing(self) -> str:
        # Unasked, a chunk with no choices would break clients that read `choices[0]`.
        usage = self._head(self.chunk_object) | {"choices": [], "usage": self._usage()}
        return (self.event(usage) if asks_for_usage(self.request) else "") + self.frame("[DONE]")

    def whole(self) -> Json:
        scored = self.usage.prompt_logprobs
        choices = [
            {
                "index": index,
                **self._content(choice),
                "logprobs": self._logprobs(choice, choice.answer_deltas) if self._has_logprobs else None,
                "finish_reason": self._finish_reason(choice.finish_reason),
                **self._token_ids(choice.token_ids),
                **({"prompt_logprobs": scored[index // self.request.n]} if scored else {}),
            }
            for index, choice in enumerate(self.choices)
        ]
        return self._head(self.whole_object) | {"choices": choices, "usage": self._usage()}

    @abstractmethod
    def _content(self, choice: ReplyChoice) -> Json: ...

    @abstractmethod
    def _logprobs(self, choice: ReplyChoice, latest: list[Delta]) -> Json: ...

    def _finish_reason(self, reason: str | None) -> str | None:
        return reason

    def _head(self, kind: str) -> Json:
        return {"id": self.id_prefix + self.id, "object": kind, "created": self.created, "model": self.request.model}

    @property
    def _has_logprobs(self) -> bool:
        return self.request.top_logprobs is not None

    def _chunk(self, delta: Delta, content: Json) -> str:
        is_answer = delta.channel == "answer" and not delta.finish_reason
        logprobs = self._logprobs(self.choices[delta.choice], [delta]) if is_answer and self._has_logprobs else None
        choice = {"index": delta.choice, **content, "logprobs": logprobs}
        choice |= {"finish_reason": self._finish_reason(delta.finish_reason), **self._token_ids(delta.token_ids)}
        return self.event(self._head(self.chunk_object) | {"choices": [choice]})

    def _token_ids(self, token_ids: list[int] | None) -> Json:
        return {"token_ids": token_ids or []} if self.request.returns_token_ids else {}

    def _usage(self) -> Json:
        usage = self.usage
        return {
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.prompt_tokens + usage.output_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        }


class ChoicesApi(ApiProtocol):
    reader = ChoicesReader

    def recognises(self, document: Json) -> bool:
        return "choices" in document

    def relayed_body(self, request: ChatRequest, model: str, stream: bool, counted: bool = False) -> Json:
        body = super().relayed_body(request, model, stream)
        options = (request.body.get("stream_options") or {}) | {"include_usage": True}
        return body | {"stream_options": options} if counted else body

    def is_unasked(self, request: ChatRequest, chunk: Json) -> bool:
        return bool(chunk.get("usage")) and not chunk.get("choices") and not asks_for_usage(request)

    def _options(self, request: ChatRequest) -> Json:
        return {
            "model": request.model,
            "stream": request.stream,
            "stream_options": {"include_usage": True} if request.stream else None,
            "max_tokens": request.max_tokens,
            "min_tokens": request.min_tokens or None,
            "ignore_eos": request.ignore_eos or None,
            "stop": list(request.stop) or None,
            "n": request.n if request.n > 1 else None,
            "return_token_ids": request.returns_token_ids or None,
            **sampling_json(request, _SAMPLING_NAMES),
        }


def asks_for_usage(request: ChatRequest) -> bool:
    return bool((request.body.get("stream_options") or {}).get("include_usage"))
