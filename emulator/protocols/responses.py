"""OpenAI's Responses."""

import uuid
from collections.abc import Sequence
from typing import Any

from pydantic import AliasChoices, AliasPath, Field
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.protocols.base import ApiProtocol, ReplyChunk, ReplyReader
from tokenpace.emulator.protocols.fields import (
    Fields,
    OpenAiToolChoice,
    OutputConfig,
    RequestBody,
    TokenLimit,
    ToolDefinition,
    TopLogprobs,
    function_json,
    message_of,
    openai_tool_fields,
    read_openai_tools,
    same_names,
    sampling_json,
)
from tokenpace.emulator.protocols.logprobs import token_logprobs
from tokenpace.emulator.protocols.openai_choices import OPENAI_ROOT
from tokenpace.emulator.protocols.openai_usage import OpenAiUsage
from tokenpace.emulator.protocols.request import ANY_OBJECT, ChatMessage, ChatRequest, Json, ToolUse, as_text
from tokenpace.emulator.protocols.writer import ReplyPart, ReplyWriter, TextEvents, WriteStep
from tokenpace.emulator.records.event import Channel, Delta

_CHANNELS: dict[str, Channel] = {
    "response.output_text.delta": "answer",
    "response.refusal.delta": "answer",
    "response.reasoning.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "tool",
    "response.custom_tool_call_input.delta": "tool",
    "response.mcp_call_arguments.delta": "tool",
    "response.code_interpreter_call_code.delta": "tool",
    "response.shell_call_command.delta": "tool",
}
_FINISH_REASONS = {"max_output_tokens": "length", "max_tokens": "length", "content_filter": "content_filter"}
_INCOMPLETE_REASONS = {"length": "max_output_tokens", "content_filter": "content_filter"}
_SAMPLING_NAMES = same_names("temperature", "top_p")
_LOGPROBS = "message.output_text.logprobs"
# For each kind of item: its id's prefix, its events' name, and the field that holds its text.
_ITEMS = {
    "message": ("msg", "output_text", "text"),
    "reasoning": ("rs", "reasoning_summary_text", "text"),
    "function_call": ("fc", "function_call_arguments", "arguments"),
    "custom_tool_call": ("ctc", "custom_tool_call_input", "input"),
}
_PART_EVENTS = {"answer": "content_part", "reasoning": "reasoning_summary_part"}
_INDEXES: dict[str, Json] = {"answer": {"content_index": 0}, "reasoning": {"summary_index": 0}, "tool": {}}


class _InputItem(Fields):
    type: str = "message"
    id: str = ""
    role: str = "user"
    content: str | list[Json] = ""
    call_id: str = ""
    name: str = ""
    arguments: Any = Field(default="", validation_alias=AliasChoices("arguments", "input"))
    output: Any = ""

    def add_to(self, request: ChatRequest) -> None:
        messages = request.messages
        if self.type == "message":
            messages.append(message_of(self.role, self.content))
        elif self.type == "item_reference":
            messages.append(ChatMessage("assistant", reference=self.id))
        elif self.type in ("function_call", "custom_tool_call"):
            # The calls of one turn are items of their own, and belong with what that turn said.
            said = messages.pop() if _ends_with_assistant(messages) else ChatMessage("assistant")
            call = ToolUse(self.call_id, self.name, as_text(self.arguments))
            messages.append(said._replace(calls=(*said.calls, call)))
        elif self.type.endswith("_output"):
            output = self.output if isinstance(self.output, list) else as_text(self.output)
            messages.append(message_of("tool", output, call_id=self.call_id))
        elif self.type != "reasoning":
            request.unread.append(f"an input of type {self.type:.40}")


class _StoredPrompt(Fields):
    id: str
    variables: Json = {}


class _ResponsesBody(RequestBody):
    input: str | list[_InputItem] | None = None
    instructions: str = ""
    prompt: _StoredPrompt | None = None
    previous_response_id: str = ""
    conversation: str = Field("", validation_alias=AliasChoices(AliasPath("conversation", "id"), "conversation"))
    max_tokens: TokenLimit = Field(default=None, alias="max_output_tokens")
    text: OutputConfig | None = None
    include: list[str] = []
    top_logprobs: TopLogprobs = None
    tools: list[ToolDefinition] = []
    tool_choice: str | OpenAiToolChoice = "auto"
    parallel_tool_calls: bool = True


class _ResponseState(Fields):
    status: str = ""
    usage: OpenAiUsage | None = None
    error: Any = None
    reason: str | None = Field(default=None, validation_alias=AliasPath("incomplete_details", "reason"))


class _ResponsesChunk(ReplyChunk):
    model: Any = Field(None, validation_alias=AliasPath("response", "model"))
    type: str = ""
    delta: Any = None
    response: _ResponseState | None = None
    tool_name: str | None = Field(None, validation_alias=AliasPath("item", "name"))


class ResponsesReader(ReplyReader):
    chunk_type = _ResponsesChunk

    def _read(self, chunk: _ResponsesChunk) -> list[Delta]:
        if chunk.type in _CHANNELS and isinstance(chunk.delta, str):
            return [Delta(_CHANNELS[chunk.type], chunk.delta)]
        if chunk.type == "response.output_item.added" and chunk.tool_name:
            return [Delta("tool", "", tool_name=chunk.tool_name)]
        if chunk.type in ("response.completed", "response.incomplete", "response.failed"):
            self._end(chunk.type.removeprefix("response."), chunk.response or _ResponseState())
        return []

    def _end(self, event: str, response: _ResponseState) -> None:
        self.ended = True
        if response.usage:
            response.usage.note_in(self)
        # Some servers end every reply with `response.completed`, and tell the rest in its status.
        status = response.status if event == "completed" else event
        if status == "failed":
            self.error = response.error or "It gave no reason."
        elif status in ("incomplete", "cancelled"):
            self.finish_reason = _FINISH_REASONS.get(response.reason or "", "abort")
        else:
            self.finish_reason = "stop"


class ResponsesWriter(ReplyWriter):
    _sent = 0

    def _events(self, step: WriteStep) -> str:
        events = []
        if step.is_first:
            begun: Json = self.whole() | {"status": "in_progress", "output": [], "usage": None}
            events += [self._named(f"response.{kind}", response=begun) for kind in ("created", "in_progress")]
        if step.ended_part:
            events += self._end_item(step.ended_part)
        if part := step.part:
            if step.begins_part:
                item = self._item(part, False)
                events.append(self._named("response.output_item.added", output_index=part.index, item=item))
                if kind := _PART_EVENTS.get(part.channel):
                    events.append(self._part_event(part, f"{kind}.added", part=self._content(part, False)))
            fields = {"delta": step.delta.text, **self._logprobs(part, step.delta)}
            events.append(self._part_event(part, f"{_ITEMS[self._kind(part)][1]}.delta", **fields))
        return "".join(events)

    def _text_events(self, choice: int, json_strings: list[bytes]) -> TextEvents:
        """Each event has a number as well as its text."""
        part = self.choices[0].parts[-1]
        start = 'event: response.output_text.delta\ndata: {"type":"response.output_text.delta"'
        place = f'"item_id":"{self._id(part)}","output_index":{part.index},"content_index":0'
        middles = [b'%d,"delta":%b' % numbered for numbered in enumerate(json_strings, self._sent)]
        self._sent += len(middles)
        return TextEvents(f'{start},{place},"sequence_number":'.encode(), middles, b',"logprobs":[]}\n\n')

    def closing(self) -> str:
        response = self.whole()
        return self._named(f"response.{response['status']}", response=response)

    def whole(self) -> Json:
        usage, body = self.usage, self.request.body
        reason = _INCOMPLETE_REASONS.get(self.choices[0].finish_reason or "")
        return {
            "id": f"resp_{self.id}",
            "object": "response",
            "created_at": self.created,
            "model": self.request.model,
            "status": "incomplete" if reason else "completed",
            "incomplete_details": {"reason": reason} if reason else None,
            "error": None,
            "output": [self._item(part, True) for part in self.choices[0].parts],
            "parallel_tool_calls": self.request.parallel_calls,
            "previous_response_id": body.get("previous_response_id"),
            "tool_choice": body.get("tool_choice") or "auto",
            "tools": body.get("tools") or [],
            "usage": {
                "input_tokens": usage.prompt_tokens,
                "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
                "output_tokens": usage.output_tokens,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
                "total_tokens": usage.prompt_tokens + usage.output_tokens,
            },
        }

    def stored(self) -> dict[str, list[ChatMessage]]:
        """A later response does not inherit this one's instructions."""
        body, parts = self.request.body, self.choices[0].parts
        if body.get("store") is False:
            return {}
        earlier = self.request.messages[bool(body.get("instructions")) :]
        turns = earlier + [part.message for part in parts if part.channel != "reasoning"]
        conversation = body.get("conversation")
        names = [f"resp_{self.id}", conversation.get("id") if isinstance(conversation, dict) else conversation]
        items = {self._id(part): [part.message] for part in parts}
        return items | {name: turns for name in names if name}

    def error_event(self, status: int, message: str) -> str:
        failure = {"code": "server_error", "message": message}
        return self._named("response.failed", response=self.whole() | {"status": "failed", "error": failure})

    def _end_item(self, part: ReplyPart) -> list[str]:
        _, name, field = _ITEMS[self._kind(part)]
        whole = {field: part.text} | ({"name": part.tool_name} if field == "arguments" else {})
        events = [self._part_event(part, f"{name}.done", **whole, **self._logprobs(part))]
        if kind := _PART_EVENTS.get(part.channel):
            events.append(self._part_event(part, f"{kind}.done", part=self._content(part, True)))
        return [*events, self._named("response.output_item.done", output_index=part.index, item=self._item(part, True))]

    def _part_event(self, part: ReplyPart, kind: str, /, **fields: object) -> str:
        place = {"item_id": self._id(part), "output_index": part.index, **_INDEXES[part.channel]}
        return self._named(f"response.{kind}", **place, **fields)

    def _named(self, kind: str, **fields: object) -> str:
        self._sent += 1
        return self.event({"type": kind, "sequence_number": self._sent - 1, **fields}, kind)

    def _logprobs(self, part: ReplyPart, only: Delta | None = None) -> Json:
        if part.channel != "answer":
            return {}
        wanted = self.request.top_logprobs
        return {"logprobs": [] if wanted is None else token_logprobs([only] if only else part.deltas, wanted)}

    def _content(self, part: ReplyPart, done: bool) -> Json:
        text = part.text if done else ""
        if part.channel == "reasoning":
            return {"type": "summary_text", "text": text}
        logprobs = self._logprobs(part) if done else {"logprobs": []}
        return {"type": "output_text", "text": text, "annotations": [], **logprobs}

    def _item(self, part: ReplyPart, done: bool) -> Json:
        kind = self._kind(part)
        item = {"type": kind, "id": self._id(part), "status": "completed" if done else "in_progress"}
        if part.channel == "tool":
            return {**item, "call_id": part.call_id, "name": part.tool_name, _ITEMS[kind][2]: part.text if done else ""}
        content = [self._content(part, True)] if done else []
        return (
            {**item, "summary": content} if kind == "reasoning" else {**item, "role": "assistant", "content": content}
        )

    def _kind(self, part: ReplyPart) -> str:
        if part.channel == "tool":
            return "custom_tool_call" if self.takes_text(part) else "function_call"
        return "message" if part.channel == "answer" else "reasoning"

    def _id(self, part: ReplyPart) -> str:
        return f"{_ITEMS[self._kind(part)][0]}_{part.id}"


class ResponsesApi(ApiProtocol):
    title = "OpenAI Responses"
    routes = ("/responses",)
    served = {
        f"{OPENAI_ROOT}(?P<route>/responses)": "reply",
        f"{OPENAI_ROOT}(?P<route>/responses/input_tokens)": "count",
        f"{OPENAI_ROOT}(?P<route>/conversations)": "describe",
    }
    body_type = _ResponsesBody
    reader = ResponsesReader
    writer = ResponsesWriter

    def _write_request(self, request: ChatRequest) -> Json:
        # Left unsaid, `strict` is on in this API alone.
        tools = [
            {"type": "function", "strict": False} | function_json(tool) for tool in request.callable_tools.values()
        ]
        answer_format: Json = {"type": "json_schema", "name": "reply", "schema": request.output_schema, "strict": False}
        if request.output_schema == ANY_OBJECT:
            answer_format = {"type": "json_object"}
        return {
            "model": request.model,
            "stream": request.stream,
            "input": [item for message in request.conversation for item in _input_items(message)],
            "max_output_tokens": request.max_tokens,
            **openai_tool_fields(request, tools),
            "text": None if request.output_schema is None else {"format": answer_format},
            **sampling_json(request, _SAMPLING_NAMES),
        }

    def _read_request(self, body: _ResponsesBody, route: str) -> ChatRequest:
        answer_format = body.text and body.text.format
        request = body.request(
            _SAMPLING_NAMES,
            messages=[ChatMessage("system", body.instructions)] if body.instructions else [],
            continues=list(filter(None, [body.previous_response_id, body.conversation])),
            output_schema=answer_format and answer_format.required_schema,
            top_logprobs=(body.top_logprobs or 0) if _LOGPROBS in body.include else None,
            parallel_calls=body.parallel_tool_calls,
        )
        if body.input is None and not (body.prompt or request.continues):
            raise InputError("input needs a value, unless there is a prompt, a conversation or a previous response.")
        if body.prompt:  # Its text is at OpenAI. Its name and what is filled into it are all that is known.
            request.unread.append("the stored prompt")
            filled = [body.prompt.id, *map(as_text, body.prompt.variables.values())]
            request.messages.append(ChatMessage("user" if body.input is None else "system", "\n".join(filled)))
        for item in [_InputItem(content=body.input)] if isinstance(body.input, str) else body.input or ():
            item.add_to(request)
        read_openai_tools(request, body.tools, body.tool_choice)
        return request

    def recognises(self, document: Json) -> bool:
        return str(document.get("type")).startswith("response.") or document.get("object") == "response"

    def assembled(self, chunks: list[Json]) -> Json:
        return next((chunk["response"] for chunk in reversed(chunks) if "response" in chunk), {})

    def as_chunks(self, whole: Json) -> list[Json]:
        chunks: list[Json] = []
        for item in whole.get("output") or ():
            if item.get("type") not in _ITEMS:
                continue
            _, name, field = _ITEMS[item["type"]]
            parts = item.get("content") or item.get("summary") or [item]
            text = "".join(part.get(field) or part.get("refusal") or "" for part in parts)
            chunks.append({"type": "response.output_item.added", "item": item})
            chunks.append({"type": f"response.{name}.delta", "delta": text})
        return [*chunks, {"type": "response.completed", "response": whole}]

    def count_body(self, tokens: int) -> Json:
        return {"object": "response.input_tokens", "input_tokens": tokens}

    def describe(self, route: str, models: Sequence[str], document: Json) -> Json:
        metadata = document.get("metadata") or {}
        return {"id": f"conv_{uuid.uuid4().hex}", "object": "conversation", "created_at": 0, "metadata": metadata}


def _ends_with_assistant(messages: list[ChatMessage]) -> bool:
    return bool(messages) and messages[-1].role == "assistant" and not messages[-1].reference


def _input_items(message: ChatMessage) -> list[Json]:
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.call_id, "output": message.text}]
    said: list[Json] = [{"role": message.role, "content": message.text}] if message.text or not message.calls else []
    return said + [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
        for call in message.calls
    ]
