"""Ollama's own API, which streams JSON Lines."""

import hashlib
import time
from collections.abc import Sequence

from pydantic import AliasChoices, Field
from tokenpace.emulator.protocols.base import ApiProtocol, EmbeddingRequest, ReplyChunk, ReplyReader
from tokenpace.emulator.protocols.fields import (
    Dimensions,
    Elapsed,
    Fields,
    ModelName,
    OpenFields,
    RequestBody,
    Stops,
    Tokens,
    ToolDefinition,
    nested_tools,
    read_openai_tools,
    same_names,
    sampling_json,
    without_nulls,
)
from tokenpace.emulator.protocols.openai_choices import ChatToolCall
from tokenpace.emulator.protocols.request import (
    ANY_OBJECT,
    DEFAULT_MODEL,
    SAMPLING,
    ChatMessage,
    ChatRequest,
    Json,
    ToolUse,
    as_object,
    as_text,
)
from tokenpace.emulator.protocols.writer import ReplyPart, ReplyWriter, WriteStep
from tokenpace.emulator.records.event import Delta
from tokenpace.emulator.validation import validate

CHAT, GENERATE = "/api/chat", "/api/generate"
LLAMA_SAMPLING_NAMES = same_names(*SAMPLING, "repeat_last_n") | {"repetition_penalty": "repeat_penalty"}

_EPOCH = "1970-01-01T00:00:00Z"
_DETAILS = {"format": "gguf", "family": "tokenpace", "families": [], "parameter_size": "", "quantization_level": ""}
_VERSION = "0.12.0"  # Clients look at it before they use tools, schemas or thinking.


class _OllamaMessage(Fields):
    role: str = "user"
    content: str = ""
    thinking: str = ""
    images: list[str] = []
    tool_calls: tuple[ChatToolCall, ...] = ()
    call_id: str = Field(default="", validation_alias=AliasChoices("tool_call_id", "tool_name"))

    def message(self) -> ChatMessage:
        named = [(call.id, call.function) for call in self.tool_calls if call.function]
        calls = tuple(ToolUse(id or each.name, each.name, as_text(each.arguments or {})) for id, each in named)
        images = tuple({"type": "image", "image": image} for image in self.images)
        return ChatMessage(self.role, self.content, calls, self.call_id, images)


class _OllamaOptions(OpenFields):
    num_predict: int = -1
    stop: Stops = []


class _OllamaBody(RequestBody):
    stream: bool = True
    messages: list[_OllamaMessage] = []
    prompt: str = ""
    system: str = ""
    images: list[str] = []
    raw: bool = False
    format: str | Json = ""
    tools: list[ToolDefinition] = []
    options: _OllamaOptions | None = None


class _OllamaEmbeddingBody(Fields):
    model: ModelName = DEFAULT_MODEL
    input: str | list[str] = Field(validation_alias=AliasChoices("input", "prompt"))
    dimensions: Dimensions = None


class _OllamaChunk(ReplyChunk):
    message: _OllamaMessage | None = None
    response: str = ""
    thinking: str = ""
    done: bool = False
    done_reason: str = ""
    total_duration: Elapsed = 0
    prompt_eval_count: Tokens = None
    prompt_eval_cached_count: Tokens = None
    eval_count: Tokens = None


class OllamaReader(ReplyReader):
    chunk_type = _OllamaChunk

    def _read(self, chunk: _OllamaChunk) -> list[Delta]:
        message = chunk.message or _OllamaMessage(content=chunk.response, thinking=chunk.thinking)
        calls = [Delta("tool", call.arguments, tool_name=call.name) for call in message.message().calls]
        if chunk.done or chunk.done_reason:
            self.ended = True
            self.finish_reason = chunk.done_reason or "stop"
            self.prompt_tokens, self.output_tokens = chunk.prompt_eval_count, chunk.eval_count
            self.cached_tokens = chunk.prompt_eval_cached_count
            self.server_ms = chunk.total_duration / 1e6 or None
        return [Delta("reasoning", message.thinking), Delta("answer", message.content), *calls]


class OllamaWriter(ReplyWriter):
    """A call is sent whole, once it has been written."""

    stream_headers = {"content-type": "application/x-ndjson"}

    def _events(self, step: WriteStep) -> str:
        events = ""
        if step.ended_part and step.ended_part.channel == "tool":
            events += self.event(self._chunk(calls=[step.ended_part]))
        if step.part and step.part.channel != "tool":
            text = step.delta.text
            events += self.event(self._chunk(text) if step.part.channel == "answer" else self._chunk(thinking=text))
        return events

    def closing(self) -> str:
        return self.event(self._chunk() | self._ending())

    def whole(self) -> Json:
        [choice] = self.choices
        return self._chunk(choice.text("answer"), choice.text("reasoning"), choice.calls) | self._ending()

    def frame(self, data: str, name: str = "") -> str:
        return data + "\n"

    @staticmethod
    def error_body(status: int, message: str) -> Json:
        return {"error": message}

    def _chunk(self, text: str = "", thinking: str = "", calls: Sequence[ReplyPart] = ()) -> Json:
        created_at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.created))
        head = {"model": self.request.model, "created_at": created_at, "done": False}
        if self.request.route == GENERATE:
            return head | without_nulls({"response": text, "thinking": thinking or None})
        called = [{"function": {"name": part.tool_name, "arguments": as_object(part.text)}} for part in calls]
        message = {"role": "assistant", "content": text, "thinking": thinking or None, "tool_calls": called or None}
        return head | {"message": without_nulls(message)}

    def _ending(self) -> Json:
        usage = self.usage
        reason = self.choices[0].finish_reason
        cached = {"prompt_eval_cached_count": usage.cached_tokens} if usage.cached_tokens else {}
        # Clients divide the tokens by these times, and the first token's own step is inside the wait.
        step_ms = (usage.e2e_ms - usage.ttft_ms) / max(usage.output_tokens - 1, 1)
        return cached | {
            "done": True,
            "done_reason": reason if reason in ("length", "load") else "stop",
            "total_duration": round(usage.e2e_ms * 1e6),
            "load_duration": 0,
            "prompt_eval_count": usage.prompt_tokens,
            "prompt_eval_duration": max(round(usage.ttft_ms * 1e6), 1),
            "eval_count": usage.output_tokens,
            "eval_duration": max(round(step_ms * usage.output_tokens * 1e6), 1),
        }


class OllamaApi(ApiProtocol):
    title = "Ollama"
    routes = (CHAT, GENERATE)
    served = {
        f"(?P<route>{CHAT}|{GENERATE})": "reply",
        "(?P<route>/api/embed|/api/embeddings)": "embed",
        "(?P<route>/api/(?:tags|ps|show|version))": "describe",
    }
    json_lines = True
    body_type = _OllamaBody
    reader = OllamaReader
    writer = OllamaWriter

    def path(self, base: str, given_route: str, model: str, route: str) -> str:
        return base.removesuffix("/v1").removesuffix("/api") + route

    def _write_request(self, request: ChatRequest) -> Json:
        options = {"num_predict": request.max_tokens or -1, "stop": list(request.stop) or None}
        body = {
            "model": request.model,
            "stream": request.stream,
            "format": "json" if request.output_schema == ANY_OBJECT else request.output_schema,
            "options": without_nulls(options) | sampling_json(request, LLAMA_SAMPLING_NAMES),
        }
        if request.route == GENERATE:
            # With thinking on, Ollama moves a reasoning model's tokens out of `response`, even in a raw request.
            raw = {"raw": True, "think": False} if request.prompts else {}
            return body | raw | {"prompt": request.as_prompts[0]}
        messages = [_turn(request, each) for each in request.conversation]
        return body | {"messages": messages, "tools": nested_tools(request) or None}

    def _read_request(self, body: _OllamaBody, route: str) -> ChatRequest:
        options = body.options or _OllamaOptions()
        request = body.request(
            {},
            max_tokens=options.num_predict if options.num_predict > 0 else None,
            stop=tuple(options.stop),
            sampling=options.sampling(LLAMA_SAMPLING_NAMES),
            output_schema=body.format if isinstance(body.format, dict) else ANY_OBJECT if body.format else None,
        )
        request.unread += options.unread(LLAMA_SAMPLING_NAMES.values())
        if route == CHAT:
            request.messages = [message.message() for message in body.messages]
            read_openai_tools(request, body.tools)
        elif body.raw and body.prompt:
            request.prompts = [body.prompt]
        elif body.prompt:
            system = [ChatMessage("system", body.system)] if body.system else []
            request.messages = [*system, _OllamaMessage(content=body.prompt, images=body.images).message()]
        request.only_loads = not (request.messages or request.prompts)
        return request

    def recognises(self, document: Json) -> bool:
        return "done_reason" in document or ("done" in document and ("message" in document or "response" in document))

    def describe(self, route: str, models: Sequence[str], document: Json) -> Json:
        if route == "/api/version":
            return {"version": _VERSION, "server": "tokenpace"}
        if route == "/api/show":
            shown = {"modelfile": "", "template": "", "details": _DETAILS, "model_info": {}, "modified_at": _EPOCH}
            return shown | {"capabilities": ["completion", "tools", "thinking"]}
        return {"models": list(map(_model, models[:1] if route == "/api/ps" else models))}

    def read_embedding_request(self, document: Json, route: str) -> EmbeddingRequest:
        body = validate(_OllamaEmbeddingBody, document)
        inputs = [body.input] if isinstance(body.input, str) else body.input
        return EmbeddingRequest(body.model, inputs, body.dimensions or 768)

    def embeddings_body(self, document: Json, route: str, vectors: list[list[float]], tokens: int) -> Json:
        if route == "/api/embeddings":
            return {"embedding": vectors[0]}
        return {"model": document.get("model") or DEFAULT_MODEL, "embeddings": vectors, "prompt_eval_count": tokens}


def _turn(request: ChatRequest, message: ChatMessage) -> Json:
    calls = [{"function": {"name": call.name, "arguments": as_object(call.arguments)}} for call in message.calls]
    tool_name = request.tool_name(message) if message.role == "tool" else None
    turn = {"role": message.role, "content": message.text, "tool_calls": calls or None, "tool_name": tool_name}
    return without_nulls(turn)


def _model(name: str) -> Json:
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()
    return {"name": name, "model": name, "modified_at": _EPOCH, "size": 0, "digest": digest, "details": _DETAILS}
