"""The AI SDK's UI message stream, which an app's own route sends to `useChat`. It has no whole replies."""

import uuid
from itertools import groupby
from typing import Any

from pydantic import AliasChoices, AliasPath, Field
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.protocols.base import ApiProtocol, ReplyChunk, ReplyReader
from tokenpace.emulator.protocols.fields import Fields, RequestBody, TokenLimit, Tokens, ToolDefinition
from tokenpace.emulator.protocols.request import ChatMessage, ChatRequest, Json, ToolUse, as_object, as_text
from tokenpace.emulator.protocols.writer import ReplyPart, ReplyWriter, WriteStep
from tokenpace.emulator.records.event import Delta

_ROUTE = "/api/ui-stream"
_FINISH_REASONS = ("stop", "length", "content-filter", "tool-calls", "error")
_OWN_TYPES = ("start", "finish", "abort", "start-step", "finish-step", "message-metadata")
_OWN_PREFIXES = ("text-", "reasoning-", "tool-input-", "tool-output-", "source-", "data-")


class _UiPart(Fields):
    type: str = ""
    text: str = ""
    url: str = ""
    tool_name: str = Field("", alias="toolName")
    call_id: str = Field("", alias="toolCallId")
    state: str = ""
    input: Any = {}
    output: Any = Field("", validation_alias=AliasChoices("output", "errorText"))

    def call(self) -> ToolUse:
        return ToolUse(self.call_id, self.tool_name or self.type.removeprefix("tool-"), as_text(self.input))


class _UiMessage(Fields):
    role: str = "user"
    parts: list[_UiPart] = []
    content: Any = ""

    def messages(self) -> list[ChatMessage]:
        """An assistant's message holds all its steps, each with its calls and their results."""
        steps = groupby(self.parts, lambda part: part.type == "step-start")
        messages = [message for is_mark, parts in steps if not is_mark for message in self._step(list(parts))]
        return messages or [ChatMessage(self.role, as_text(self.content))]

    def _step(self, parts: list[_UiPart]) -> list[ChatMessage]:
        text = "".join(part.text for part in parts if part.type == "text")
        files = tuple({"type": "file", "url": part.url} for part in parts if part.type == "file")
        calls = [part for part in parts if part.call_id]
        answered = [part for part in calls if part.state.startswith("output-")]
        results = [ChatMessage("tool", as_text(part.output), call_id=part.call_id) for part in answered]
        return [ChatMessage(self.role, text, tuple(part.call() for part in calls), attachments=files), *results]


class _UiStreamBody(RequestBody):
    id: Any = None
    trigger: Any = None
    message_id: Any = Field(None, alias="messageId")
    messages: list[_UiMessage] = []
    message: _UiMessage | None = None
    """From an app that sends only the last."""
    prompt: str = ""
    """From `useCompletion`."""
    system: str = ""
    tools: dict[str, ToolDefinition] = {}
    """By name, those that the page runs."""
    max_tokens: TokenLimit = Field(None, validation_alias=AliasChoices("maxOutputTokens", "max_tokens"))
    include_usage: bool = Field(False, alias="includeUsage")


class _UiUsage(Fields):
    input: Tokens = Field(None, alias="inputTokens")
    output: Tokens = Field(None, alias="outputTokens")
    cached: Tokens = Field(None, alias="cachedInputTokens")
    reasoning: Tokens = Field(None, alias="reasoningTokens")


class _UiChunk(ReplyChunk):
    type: str = ""
    delta: str = Field("", validation_alias=AliasChoices("delta", "inputTextDelta"))
    call_id: str = Field("", alias="toolCallId")
    tool_name: str = Field("", alias="toolName")
    input: Any = {}
    finish_reason: str = Field("stop", alias="finishReason")
    model: Any = Field(None, validation_alias=AliasPath("messageMetadata", "model"))
    usage: Any = Field(
        None,
        validation_alias=AliasChoices(
            AliasPath("messageMetadata", "usage"), AliasPath("messageMetadata", "totalUsage")
        ),
    )


class UiStreamReader(ReplyReader):
    chunk_type = _UiChunk
    stop_is_final = True

    _streamed_calls: frozenset[str] = frozenset()

    def _read(self, chunk: _UiChunk) -> list[Delta]:
        if isinstance(chunk.usage, dict):  # An app may put anything in a message's metadata.
            usage = _UiUsage.model_validate(chunk.usage)
            self.prompt_tokens, self.cached_tokens = usage.input, usage.cached
            self.output_tokens, self.reasoning_tokens = usage.output, usage.reasoning
        match chunk.type:
            case "text-delta":
                return [Delta("answer", chunk.delta)]
            case "reasoning-delta":
                return [Delta("reasoning", chunk.delta)]
            case "tool-input-start":
                self._streamed_calls |= {chunk.call_id}
                return [Delta("tool", "", tool_name=chunk.tool_name)]
            case "tool-input-delta":
                return [Delta("tool", chunk.delta)]
            case "tool-input-available" if chunk.call_id not in self._streamed_calls:
                return [Delta("tool", as_text(chunk.input), tool_name=chunk.tool_name)]
            case "finish":
                self.finish_reason = chunk.finish_reason.replace("-", "_")
            case "abort":
                self.finish_reason = "abort"
        return []


class UiStreamWriter(ReplyWriter):
    """It names no message id, so the page's own stays, also when a reply continues after a tool's result."""

    stream_headers = {"content-type": "text/event-stream", "x-vercel-ai-ui-message-stream": "v1"}

    def _events(self, step: WriteStep) -> str:
        events: list[Json] = [{"type": "start"}, {"type": "start-step"}] if step.is_first else []
        if step.ended_part:
            events.append(_end_of(step.ended_part))
        if part := step.part:
            if step.begins_part:
                events.append(_part_event(part, "start"))
            field = "inputTextDelta" if part.channel == "tool" else "delta"
            events.append(_part_event(part, "delta") | {field: step.delta.text})
        return "".join(map(self.event, events))

    def closing(self) -> str:
        reason = (self.choices[0].finish_reason or "").replace("_", "-")
        finish: Json = {"type": "finish", "finishReason": reason if reason in _FINISH_REASONS else "other"}
        if self.request.body.get("includeUsage"):  # Unasked, it could fail the page's own schema for metadata.
            usage = self.usage
            counts = {"inputTokens": usage.prompt_tokens, "cachedInputTokens": usage.cached_tokens}
            counts |= {"outputTokens": usage.output_tokens, "reasoningTokens": usage.reasoning_tokens}
            finish["messageMetadata"] = {"model": self.request.model, "usage": counts}
        return self.event({"type": "finish-step"}) + self.event(finish) + self.frame("[DONE]")

    def error_event(self, status: int, message: str) -> str:
        return self.event({"type": "error", "errorText": message})


class UiStreamApi(ApiProtocol):
    title = "AI SDK UI message stream"
    routes = (_ROUTE,)
    served = {f"(?P<route>{_ROUTE})": "reply"}
    body_type = _UiStreamBody
    reader = UiStreamReader
    writer = UiStreamWriter

    def path(self, base: str, given_route: str, model: str, route: str) -> str:
        """An app's route may be anywhere, so only a bare host or an OpenAI base gets the mock's."""
        given = base + given_route
        return given.removesuffix("/v1") + route if not given or given.endswith("/v1") else given

    def relayed_body(self, request: ChatRequest, model: str, stream: bool, counted: bool = False) -> Json:
        return request.body

    def _write_request(self, request: ChatRequest) -> Json:
        tools = request.callable_tools
        offered = {name: {"description": tool.description, "parameters": tool.schema} for name, tool in tools.items()}
        return {
            "id": uuid.uuid4().hex,
            "trigger": "submit-message",
            "model": request.model,
            "messages": _ui_messages(request.conversation),
            "tools": offered or None,
            "maxOutputTokens": request.max_tokens,
            "includeUsage": True,
        }

    def _read_request(self, body: _UiStreamBody, route: str) -> ChatRequest:
        given = body.messages or [body.message or _UiMessage(content=body.prompt)]
        if not (body.messages or body.message or body.prompt):
            raise InputError("messages needs a value.")
        system = [ChatMessage("system", body.system)] if body.system else []
        tools = {name: tool.offered()._replace(name=name) for name, tool in body.tools.items()}
        messages = system + [message for each in given for message in each.messages()]
        return body.request({}, stream=True, messages=messages, tools=tools)

    def recognises(self, document: Json) -> bool:
        kind = str(document.get("type"))
        return kind in _OWN_TYPES or kind.startswith(_OWN_PREFIXES) or "errorText" in document


def _part_event(part: ReplyPart, stage: str) -> Json:
    if part.channel != "tool":
        return {"type": f"{'text' if part.channel == 'answer' else 'reasoning'}-{stage}", "id": part.id}
    named = {} if stage == "delta" else {"toolName": part.tool_name}
    return {"type": f"tool-input-{stage}", "toolCallId": part.call_id, **named}


def _end_of(part: ReplyPart) -> Json:
    if part.channel == "tool":
        return _part_event(part, "available") | {"input": as_object(part.text)}
    return _part_event(part, "end")


def _ui_messages(messages: list[ChatMessage]) -> list[Json]:
    results = {message.call_id: message.text for message in messages if message.role == "tool"}
    written = []
    for message in messages:
        if message.role == "tool":
            continue
        parts: list[Json] = [{"type": "text", "text": message.text}] if message.text or not message.calls else []
        for call in message.calls:
            state = {"state": "output-available", "output": results[call.id]} if call.id in results else {}
            called = {"type": f"tool-{call.name}", "toolCallId": call.id, "input": as_object(call.arguments)}
            parts.append(called | {"state": "input-available"} | state)
        written.append({"id": uuid.uuid4().hex, "role": message.role, "parts": parts})
    return written
