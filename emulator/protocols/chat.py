"""OpenAI's chat completions, which most other servers speak too, with the models and embeddings beside them."""

import base64
import struct
from collections.abc import Sequence

from pydantic import Field
from tokenpace.emulator.protocols.base import EmbeddingRequest
from tokenpace.emulator.protocols.completions import Prompts, prompt_list
from tokenpace.emulator.protocols.fields import (
    Dimensions,
    Fields,
    ModelName,
    OpenAiToolChoice,
    OutputFormat,
    ToolDefinition,
    TopLogprobs,
    message_of,
    nested_tools,
    openai_tool_fields,
    read_openai_tools,
)
from tokenpace.emulator.protocols.logprobs import token_logprobs
from tokenpace.emulator.protocols.merging import merged
from tokenpace.emulator.protocols.openai_choices import (
    OPENAI_ROOT,
    CalledFunction,
    ChatToolCall,
    ChoicesApi,
    ChoicesBody,
    ChoicesWriter,
)
from tokenpace.emulator.protocols.request import (
    ANY_OBJECT,
    DEFAULT_MODEL,
    ChatMessage,
    ChatRequest,
    Json,
    ToolUse,
    as_text,
)
from tokenpace.emulator.protocols.writer import ReplyChoice, ReplyPart, WriteStep
from tokenpace.emulator.records.event import Delta
from tokenpace.emulator.validation import validate


class _OpenAiTurn(Fields):
    role: str = "user"
    content: str | list[Json] = ""
    tool_calls: list[ChatToolCall] = []
    tool_call_id: str = ""
    function_call: CalledFunction | None = None

    def message(self) -> ChatMessage:
        named = [(call.id, call.function) for call in self.tool_calls] or [("", self.function_call)]
        calls = tuple(ToolUse(id, each.name, as_text(each.arguments)) for id, each in named if each)
        role = "tool" if self.role == "function" else self.role
        return message_of(role, self.content, calls=calls, call_id=self.tool_call_id)


class _ChatBody(ChoicesBody):
    messages: list[_OpenAiTurn] = Field(min_length=1)
    response_format: OutputFormat | None = None
    logprobs: bool = False
    top_logprobs: TopLogprobs = None
    tools: list[ToolDefinition] = []
    tool_choice: str | OpenAiToolChoice = "auto"
    parallel_tool_calls: bool = True
    functions: list[ToolDefinition] = []
    function_call: str | OpenAiToolChoice | None = None
    """The older names of `tools` and `tool_choice`."""


class _OpenAiEmbeddingBody(Fields):
    model: ModelName = DEFAULT_MODEL
    input: Prompts
    dimensions: Dimensions = None


class ChatWriter(ChoicesWriter):
    id_prefix = "chatcmpl-"
    whole_object, chunk_object = "chat.completion", "chat.completion.chunk"

    def _events(self, step: WriteStep) -> str:
        delta, part = step.delta, step.part
        fields: Json = {"role": "assistant"} if step.is_first else {}
        if part and part.channel == "tool":
            call = self._call(part, delta.text, step.begins_part)
            index = len(self.choices[delta.choice].calls) - 1
            fields |= self._calls([call | {"index": index}])
        elif part:
            fields["reasoning_content" if part.channel == "reasoning" else "content"] = delta.text
        return self._chunk(delta, {"delta": fields})

    def _logprobs(self, choice: ReplyChoice, latest: list[Delta]) -> Json:
        return {"content": token_logprobs(latest, self.request.top_logprobs or 0), "refusal": None}

    def _content(self, choice: ReplyChoice) -> Json:
        calls = [self._call(part, part.text, True) for part in choice.calls]
        message = {"role": "assistant", "content": choice.text("answer") or (None if calls else ""), "refusal": None}
        if reasoning := choice.text("reasoning"):
            message["reasoning_content"] = reasoning
        return {"message": message | (self._calls(calls) if calls else {})}

    def _call(self, part: ReplyPart, text: str, is_named: bool) -> Json:
        kind, field = ("custom", "input") if self.takes_text(part) else ("function", "arguments")
        if not is_named:
            return {kind: {field: text}}
        return {"id": part.call_id, "type": kind, kind: {"name": part.tool_name, field: text}}

    def _calls(self, calls: list[Json]) -> Json:
        return {"function_call": calls[0]["function"]} if self._has_old_names else {"tool_calls": calls}

    def _finish_reason(self, reason: str | None) -> str | None:
        return "function_call" if reason == "tool_calls" and self._has_old_names else reason

    @property
    def _has_old_names(self) -> bool:
        return bool(self.request.body.get("functions")) and not self.request.body.get("tools")


class ChatApi(ChoicesApi):
    title = "OpenAI chat"
    routes = ("/chat/completions",)
    served = {
        f"{OPENAI_ROOT}(?P<route>/chat/completions)": "reply",
        f"{OPENAI_ROOT}(?P<route>/embeddings)": "embed",
        f"{OPENAI_ROOT}(?P<route>/models(?:/.+)?)": "describe",
    }
    body_type = _ChatBody
    writer = ChatWriter

    def _write_request(self, request: ChatRequest) -> Json:
        return self._options(request) | {
            "messages": [_turn(message) for message in request.conversation],
            **openai_tool_fields(request, nested_tools(request)),
            "response_format": _response_format(request),
            "logprobs": request.top_logprobs is not None or None,
            "top_logprobs": request.top_logprobs,
        }

    def _read_request(self, body: _ChatBody, route: str) -> ChatRequest:
        request = body.choices_request(
            messages=[turn.message() for turn in body.messages],
            output_schema=body.response_format and body.response_format.required_schema,
            top_logprobs=(body.top_logprobs or 0) if body.logprobs else None,
            parallel_calls=body.parallel_tool_calls and not body.functions,
        )
        read_openai_tools(request, body.tools or body.functions, body.function_call or body.tool_choice)
        return request

    def assembled(self, chunks: list[Json]) -> Json:
        whole: Json = merged(chunks) | {"object": "chat.completion"}
        for choice in whole.get("choices", []):
            choice["message"] = {"role": "assistant", "content": None} | choice.pop("delta", {})
            for call in choice["message"].get("tool_calls") or ():
                call.pop("index", None)
        return whole

    def as_chunks(self, whole: Json) -> list[Json]:
        return [whole | {"choices": [choice | {"delta": choice.get("message")} for choice in whole["choices"]]}]

    def describe(self, route: str, models: Sequence[str], document: Json) -> Json:
        if name := route.removeprefix("/models").removeprefix("/"):
            return _model(name)
        return {"object": "list", "data": list(map(_model, models))}

    def read_embedding_request(self, document: Json, route: str) -> EmbeddingRequest:
        body = validate(_OpenAiEmbeddingBody, document)
        usual = 3072 if body.model.endswith("3-large") else 1536
        return EmbeddingRequest(body.model, prompt_list(body.input), body.dimensions or usual)

    def embeddings_body(self, document: Json, route: str, vectors: list[list[float]], tokens: int) -> Json:
        is_packed = document.get("encoding_format") == "base64"
        data = [
            {"object": "embedding", "index": index, "embedding": _packed(vector) if is_packed else vector}
            for index, vector in enumerate(vectors)
        ]
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return {"object": "list", "data": data, "model": document.get("model") or DEFAULT_MODEL, "usage": usage}


def _turn(message: ChatMessage) -> Json:
    turn: Json = {"role": message.role, "content": message.text}
    if message.role == "tool":
        turn["tool_call_id"] = message.call_id
    if message.calls:
        turn["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
    return turn


def _response_format(request: ChatRequest) -> Json | None:
    if request.output_schema == ANY_OBJECT:
        return {"type": "json_object"}
    schema = {"name": "reply", "schema": request.output_schema}
    return None if request.output_schema is None else {"type": "json_schema", "json_schema": schema}


def _model(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "tokenpace"}


def _packed(vector: list[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
