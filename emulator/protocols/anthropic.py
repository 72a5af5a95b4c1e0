"""Anthropic's Messages."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from pydantic import AliasChoices, AliasPath, Field
from tokenpace.emulator.protocols.base import ApiProtocol, ReplyChunk, ReplyReader
from tokenpace.emulator.protocols.fields import (
    Fields,
    OutputConfig,
    OutputFormat,
    RequestBody,
    Stops,
    Tokens,
    ToolDefinition,
    choose_tools,
    function_json,
    message_of,
    same_names,
    sampling_json,
)
from tokenpace.emulator.protocols.merging import merge
from tokenpace.emulator.protocols.request import ChatMessage, ChatRequest, Json, ToolUse, as_object, as_text
from tokenpace.emulator.protocols.writer import ReplyPart, ReplyWriter, WriteStep
from tokenpace.emulator.records.event import Delta

_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_use": "tool_calls",
}
_STOP_REASONS = {"length": "max_tokens", "tool_calls": "tool_use", "content_filter": "refusal", "refusal": "refusal"}
_DELTAS = {
    "answer": ("text_delta", "text"),
    "reasoning": ("thinking_delta", "thinking"),
    "tool": ("input_json_delta", "partial_json"),
}
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    529: "overloaded_error",
}
_SAMPLING_NAMES = same_names("temperature", "top_p", "top_k")
_NOT_CONTENT = ("tool_use", "tool_result", "thinking", "redacted_thinking")
_SIGNATURE = "tokenpace"
_USUAL_LIMIT = 4096


class _AnthropicTurn(Fields):
    role: str = "user"
    content: str | list[Json] = ""

    def messages(self) -> list[ChatMessage]:
        if isinstance(self.content, str):
            return [ChatMessage(self.role, self.content)]
        results, calls = [], []
        for block in self.content:
            if block.get("type") == "tool_result":
                results.append(message_of("tool", block.get("content"), call_id=str(block.get("tool_use_id"))))
            elif block.get("type") == "tool_use":
                calls.append(ToolUse(str(block.get("id")), str(block.get("name")), as_text(block.get("input", {}))))
        content = [block for block in self.content if block.get("type") not in _NOT_CONTENT]
        return results + ([message_of(self.role, content, calls=tuple(calls))] if content or not results else [])


class _AnthropicToolChoice(Fields):
    type: str = "auto"
    name: str = ""
    disable_parallel_tool_use: bool = False


class _AnthropicBody(RequestBody):
    messages: list[_AnthropicTurn] = Field(min_length=1)
    max_tokens: int = Field(ge=1)
    system: str | list[Json] = ""
    stop: Stops = Field(default=[], alias="stop_sequences")
    tools: list[ToolDefinition] = []
    tool_choice: _AnthropicToolChoice | None = None
    output_config: OutputConfig | None = None
    output_format: OutputFormat | None = None
    """Where the format stood while structured output was in beta."""


class _AnthropicUsage(Fields):
    input_tokens: Tokens = None
    cache_read_input_tokens: Tokens = None
    cache_creation_input_tokens: Tokens = None
    output_tokens: Tokens = None
    thinking_tokens: Tokens = Field(
        default=None, validation_alias=AliasPath("output_tokens_details", "thinking_tokens")
    )


class _AnthropicBlock(Fields):
    type: str = ""
    text: str = ""
    thinking: str = ""
    partial_json: str = ""
    name: str | None = None
    stop_reason: str = ""


class _AnthropicChunk(ReplyChunk):
    type: str = ""
    model: Any = Field(None, validation_alias=AliasPath("message", "model"))
    usage: _AnthropicUsage | None = Field(None, validation_alias=AliasChoices(AliasPath("message", "usage"), "usage"))
    content: _AnthropicBlock | None = Field(None, validation_alias=AliasChoices("delta", "content_block"))


class AnthropicReader(ReplyReader):
    chunk_type = _AnthropicChunk
    stop_is_final = True

    _fresh_tokens = _written_tokens = 0

    def _read(self, chunk: _AnthropicChunk) -> list[Delta]:
        usage, content = chunk.usage or _AnthropicUsage(), chunk.content or _AnthropicBlock()
        self._note_prompt(usage)
        if content.type in ("signature_delta", "redacted_thinking"):
            self.hid_reasoning = True
        if chunk.type == "message_delta":
            self.output_tokens, self.reasoning_tokens = usage.output_tokens, usage.thinking_tokens
            self.finish_reason = _FINISH_REASONS.get(content.stop_reason, content.stop_reason) or None
        self.ended = chunk.type == "message_stop"
        call = Delta("tool", content.partial_json, tool_name=content.name)
        return [Delta("reasoning", content.thinking), Delta("answer", content.text), call]

    def _note_prompt(self, usage: _AnthropicUsage) -> None:
        """Input tokens leave out those read from the cache or written to it. A later chunk may repeat only some."""
        self._fresh_tokens = usage.input_tokens or self._fresh_tokens
        self._written_tokens = usage.cache_creation_input_tokens or self._written_tokens
        if not self.cached_tokens and usage.cache_read_input_tokens is not None:
            self.cached_tokens = usage.cache_read_input_tokens
        self.prompt_tokens = self._fresh_tokens + self._written_tokens + (self.cached_tokens or 0) or None


class AnthropicWriter(ReplyWriter):
    def _events(self, step: WriteStep) -> str:
        events = []
        if step.is_first:
            start: Json = self.whole() | {"content": [], "stop_reason": None, "stop_sequence": None}
            events.append(self._named("message_start", message=start))
        if ended := step.ended_part:
            if ended.channel == "reasoning":
                signature = {"type": "signature_delta", "signature": _SIGNATURE}
                events.append(self._named("content_block_delta", index=ended.index, delta=signature))
            events.append(self._named("content_block_stop", index=ended.index))
        if part := step.part:
            if step.begins_part:
                events.append(self._named("content_block_start", index=part.index, content_block=_block(part, "")))
            kind, key = _DELTAS[part.channel]
            delta = {"type": kind, key: step.delta.text}
            events.append(self._named("content_block_delta", index=part.index, delta=delta))
        return "".join(events)

    def closing(self) -> str:
        return self._named("message_delta", delta=self._ending(), usage=self._usage()) + self._named("message_stop")

    def whole(self) -> Json:
        return {
            "id": f"msg_{self.id}",
            "type": "message",
            "role": "assistant",
            "model": self.request.model,
            "content": [_block(part, part.text) for part in self.choices[0].parts],
            **self._ending(),
            "usage": self._usage(),
        }

    @staticmethod
    def error_body(status: int, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def error_event(self, status: int, message: str) -> str:
        return self.event(self.error_body(status, message), "error")

    def _named(self, kind: str, **fields: object) -> str:
        return self.event({"type": kind, **fields}, kind)

    def _ending(self) -> Json:
        [choice] = self.choices
        reason = "stop_sequence" if choice.stop_string else _STOP_REASONS.get(choice.finish_reason or "", "end_turn")
        return {"stop_reason": reason, "stop_sequence": choice.stop_string}

    def _usage(self) -> Json:
        usage = self.usage
        return {
            "input_tokens": usage.prompt_tokens - usage.cached_tokens,
            "cache_read_input_tokens": usage.cached_tokens,
            "output_tokens": usage.output_tokens,
        }


class AnthropicApi(ApiProtocol):
    title = "Anthropic Messages"
    routes = ("/messages",)
    # The AI SDK's base URL has the version in it, and Anthropic's own clients add one.
    served = {"(?:/v1)?/v1(?P<route>/messages)": "reply", "(?:/v1)?/v1(?P<route>/messages/count_tokens)": "count"}
    host = "api.anthropic.com"
    telling_header = "anthropic-version"
    body_type = _AnthropicBody
    reader = AnthropicReader
    writer = AnthropicWriter

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def _write_request(self, request: ChatRequest) -> Json:
        tools = [function_json(tool, "input_schema") for tool in request.callable_tools.values()]
        kind = "any" if request.tool_choice == "required" else "auto"
        answer_format = {"format": {"type": "json_schema", "schema": request.output_schema}}
        return {
            "model": request.model,
            "stream": request.stream,
            "system": request.system or None,
            "messages": _turns([message for message in request.conversation if message.role != "system"]),
            "max_tokens": request.max_tokens or _USUAL_LIMIT,
            "stop_sequences": list(request.stop) or None,
            "tools": tools or None,
            "tool_choice": {"type": kind, "disable_parallel_tool_use": not request.parallel_calls} if tools else None,
            "output_config": None if request.output_schema is None else answer_format,
            **sampling_json(request, _SAMPLING_NAMES),
        }

    def _read_request(self, body: _AnthropicBody, route: str) -> ChatRequest:
        choice = body.tool_choice or _AnthropicToolChoice()
        answer_format = (body.output_config and body.output_config.format) or body.output_format
        system = [message_of("system", body.system)] if body.system else []
        request = body.request(
            _SAMPLING_NAMES,
            messages=system + [message for turn in body.messages for message in turn.messages()],
            output_schema=answer_format and answer_format.required_schema,
            parallel_calls=not choice.disable_parallel_tool_use,
        )
        request.unread += body.output_config.unread() if body.output_config else []
        # A tool with a type of its own, such as web_search_20250305, is Anthropic's and has no schema.
        built_in = {tool.name or tool.type for tool in body.tools if tool.type not in ("function", "custom")}
        request.unread += [f"the {name:.40} tool" for name in sorted(built_in)]
        request.tools = {tool.name: tool.offered() for tool in body.tools if tool.name and tool.name not in built_in}
        if choice.type != "tool":
            choose_tools(request, choice.type)
        elif choice.name in built_in:
            choose_tools(request, "none")
        else:
            choose_tools(request, "required", [choice.name])
        return request

    def recognises(self, document: Json) -> bool:
        kind = str(document.get("type"))
        is_whole = kind == "message" and "stop_reason" in document
        return is_whole or kind.startswith(("message_", "content_block_"))

    def assembled(self, chunks: list[Json]) -> Json:
        whole: Json = {}
        blocks: dict[int, Json] = {}
        for chunk in chunks:
            kind = chunk.get("type")
            if kind == "message_start":
                whole = chunk["message"]
            elif kind == "message_delta":
                merge(whole, chunk["delta"] | {"usage": chunk.get("usage")})
            elif kind == "content_block_start":
                blocks[chunk["index"]] = chunk["content_block"]
            elif kind == "content_block_delta":
                piece = {key: value for key, value in chunk["delta"].items() if key != "type"}
                merge(blocks[chunk["index"]], {"citations": [piece["citation"]]} if "citation" in piece else piece)
        for block in blocks.values():
            if "partial_json" in block:
                block["input"] = as_object(block.pop("partial_json"))
        return whole | {"content": list(blocks.values())}

    def as_chunks(self, whole: Json) -> list[Json]:
        blocks = [
            {"content_block": block | {"partial_json": as_text(block["input"]) if "input" in block else ""}}
            for block in whole["content"]
        ]
        end = {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": whole.get("usage")}
        return [{"type": "message_start", "message": whole}, *blocks, end, {"type": "message_stop"}]

    def describe(self, route: str, models: Sequence[str], document: Json) -> Json:
        if name := route.removeprefix("/models").removeprefix("/"):
            return _model(name)
        return {"data": list(map(_model, models)), "has_more": False, "first_id": models[0], "last_id": models[-1]}


def _model(name: str) -> Json:
    return {"id": name, "type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}


def _block(part: ReplyPart, text: str) -> Json:
    if part.channel == "answer":
        return {"type": "text", "text": text}
    if part.channel == "reasoning":
        return {"type": "thinking", "thinking": text, "signature": _SIGNATURE if text else ""}
    return {"type": "tool_use", "id": f"toolu_{part.id}", "name": part.tool_name, "input": as_object(text)}


def _turns(messages: list[ChatMessage]) -> list[Json]:
    """The results of one turn's calls go in one message."""
    turns: list[Json] = []
    for are_results, alike in groupby(messages, lambda message: message.role == "tool"):
        if are_results:
            results = [{"type": "tool_result", "tool_use_id": each.call_id, "content": each.text} for each in alike]
            turns.append({"role": "user", "content": results})
        else:
            turns += [{"role": message.role, "content": _content(message)} for message in alike]
    return turns


def _content(message: ChatMessage) -> str | list[Json]:
    if not message.calls:
        return message.text
    said: list[Json] = [{"type": "text", "text": message.text}] if message.text else []
    return said + [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": as_object(call.arguments)}
        for call in message.calls
    ]
