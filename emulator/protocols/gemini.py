"""Gemini's own API, which names the model in the route."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any
from urllib.parse import quote

from pydantic import AliasPath, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel
from tokenpace.emulator.protocols.base import ApiProtocol, EmbeddingRequest, ReplyChunk, ReplyReader, has_version
from tokenpace.emulator.protocols.fields import (
    Dimensions,
    Fields,
    OpenFields,
    Samples,
    Stops,
    TokenLimit,
    Tokens,
    choose_tools,
    sampling_json,
    without_nulls,
)
from tokenpace.emulator.protocols.merging import merged
from tokenpace.emulator.protocols.request import (
    ANY_OBJECT,
    DEFAULT_MODEL,
    ChatMessage,
    ChatRequest,
    Json,
    OfferedTool,
    ToolUse,
    as_object,
    as_text,
)
from tokenpace.emulator.protocols.writer import ReplyPart, ReplyWriter, TokenUsage, WriteStep
from tokenpace.emulator.records.event import Delta
from tokenpace.emulator.validation import validate

_FILTERS = ("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")
_FINISH_REASONS = {"STOP": "stop", "MAX_TOKENS": "length"} | dict.fromkeys(_FILTERS, "content_filter")
_OWN_REASONS = {"length": "MAX_TOKENS", "content_filter": "SAFETY"}
_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
    529: "UNAVAILABLE",
}
_SAMPLING_NAMES = {
    name: to_camel(name) for name in ("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty")
}
_STREAM, _WHOLE = ":streamGenerateContent", ":generateContent"
_MODEL_PATH = r"/v1(?:beta1?|alpha)?(?:/[^:]*?)?/models/(?P<model>.+)"
_SIGNATURE = "dG9rZW5wYWNl"  # "tokenpace", in base 64.
_SIZES = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")


class _GoogleFields(OpenFields):
    """Google takes each name in camel case or with underscores."""

    model_config = ConfigDict(alias_generator=to_camel)

    @model_validator(mode="before")
    @classmethod
    def _in_camel_case(cls, data: Any) -> Any:
        return _camel_keys(data) if isinstance(data, dict) else data


class _GeminiFunction(_GoogleFields):
    """A call, or its result."""

    id: str = ""
    name: str = ""
    args: Any = {}
    response: Any = {}


class _GeminiPart(_GoogleFields):
    text: str = ""
    thought: bool = False
    thought_signature: Any = None
    function_call: _GeminiFunction | None = None
    function_response: _GeminiFunction | None = None

    def delta(self) -> Delta:
        if call := self.function_call:
            return Delta("tool", as_text(call.args), tool_name=call.name)
        return Delta("reasoning" if self.thought else "answer", self.text)


class _GeminiContent(_GoogleFields):
    role: str = "user"
    parts: list[_GeminiPart] = []

    @model_validator(mode="before")
    @classmethod
    def _one_part_as_a_list(cls, data: Any) -> Any:
        is_one = isinstance(data, dict) and isinstance(data.get("parts"), dict)
        return data | {"parts": [data["parts"]]} if is_one else data

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if not part.thought)

    def messages(self) -> list[ChatMessage]:
        answered = [part.function_response for part in self.parts if part.function_response]
        results = [ChatMessage("tool", _result_text(each.response), call_id=each.id or each.name) for each in answered]
        called = [part.function_call for part in self.parts if part.function_call]
        calls = tuple(ToolUse(each.id or each.name, each.name, as_text(each.args)) for each in called)
        others = tuple({"type": name, name: getattr(part, name)} for part in self.parts for name in part.unread())
        said = ChatMessage("assistant" if self.role == "model" else "user", self.text, calls, attachments=others)
        return results + ([said] if said.text or others or not results else [])


class _FunctionDeclaration(_GoogleFields):
    name: str
    description: str = ""
    parameters: Json = {}
    parameters_json_schema: Json = {}


class _GeminiTool(_GoogleFields):
    function_declarations: list[_FunctionDeclaration] = []


class _FunctionCalling(_GoogleFields):
    mode: str = "AUTO"
    allowed_function_names: list[str] = []


class _GeminiToolConfig(_GoogleFields):
    function_calling_config: _FunctionCalling | None = None


class _GenerationConfig(_GoogleFields):
    max_output_tokens: TokenLimit = None
    stop_sequences: Stops = []
    candidate_count: Samples = 1
    response_mime_type: str = ""
    response_schema: Json | None = None
    response_json_schema: Json | None = None

    @property
    def output_schema(self) -> Json | None:
        if self.response_mime_type != "application/json":
            return None
        return self.response_json_schema or _json_schema(self.response_schema) or ANY_OBJECT


class _GeminiBody(_GoogleFields):
    contents: list[_GeminiContent] = Field(min_length=1)
    system_instruction: _GeminiContent | None = None
    generation_config: _GenerationConfig | None = None
    tools: list[_GeminiTool] = []
    tool_config: _GeminiToolConfig | None = None
    ignore_eos: bool = False
    min_tokens: int = Field(default=0, ge=0)


class _GeminiCountBody(_GoogleFields):
    generate_content_request: Json | None = None


class _GeminiEmbeddingBody(_GoogleFields):
    content: _GeminiContent
    output_dimensionality: Dimensions = None


class _GeminiEmbeddingBatch(_GoogleFields):
    requests: list[_GeminiEmbeddingBody] = Field(min_length=1, max_length=100)


class _GeminiUsage(Fields):
    prompt: Tokens = Field(None, alias="promptTokenCount")
    cached: Tokens = Field(None, alias="cachedContentTokenCount")
    answer: Tokens = Field(None, alias="candidatesTokenCount")
    thoughts: Tokens = Field(None, alias="thoughtsTokenCount")


class _GeminiCandidate(Fields):
    index: int = 0
    parts: list[_GeminiPart] | None = Field(None, validation_alias=AliasPath("content", "parts"))
    finish_reason: str = Field("FINISH_REASON_UNSPECIFIED", alias="finishReason")


class _GeminiChunk(ReplyChunk):
    model: Any = Field(None, alias="modelVersion")
    candidates: tuple[_GeminiCandidate, ...] = ()
    usage: _GeminiUsage | None = Field(None, alias="usageMetadata")
    block_reason: str | None = Field(None, validation_alias=AliasPath("promptFeedback", "blockReason"))


class GeminiReader(ReplyReader):
    chunk_type = _GeminiChunk

    def _read(self, chunk: _GeminiChunk) -> list[Delta]:
        if usage := chunk.usage:
            self.prompt_tokens = usage.prompt or self.prompt_tokens
            self.cached_tokens = usage.cached or self.cached_tokens
            self.reasoning_tokens = usage.thoughts or self.reasoning_tokens
            if usage.answer:
                self.output_tokens = usage.answer + (self.reasoning_tokens or 0)
        if chunk.block_reason:
            self.finish_reason = "content_filter"
        candidate = next((each for each in chunk.candidates if each.index == 0), None)
        if not candidate:
            return []
        if candidate.finish_reason != "FINISH_REASON_UNSPECIFIED":
            self.finish_reason = _FINISH_REASONS.get(candidate.finish_reason, "error")
        return [part.delta() for part in candidate.parts or ()]


class GeminiWriter(ReplyWriter):
    """A call is sent whole, once it has been written. Without `alt=sse`, a stream is one JSON array."""

    def __init__(self, request: ChatRequest, usage: TokenUsage) -> None:
        super().__init__(request, usage)
        self._is_array = "alt=sse" not in request.query
        self._began = False
        config = _camel_keys(_camel_keys(request.body).get("generationConfig"))
        self._shows_thoughts = bool(_camel_keys(config.get("thinkingConfig")).get("includeThoughts"))
        if self._is_array:
            self.stream_headers = {"content-type": "application/json"}

    def _events(self, step: WriteStep) -> str:
        parts = []
        if step.ended_part and step.ended_part.channel == "tool":
            parts += self._parts(step.ended_part, step.ended_part.text)
        if step.part and step.part.channel != "tool":
            parts += self._parts(step.part, step.delta.text)
        return self.event(self._reply([_candidate(step.delta.choice, parts)])) if parts else ""

    def closing(self) -> str:
        return self.event(self._finished([[{"text": ""}]] * len(self.choices)))

    def whole(self) -> Json:
        return self._finished(
            [[each for part in choice.parts for each in self._parts(part, part.text)] for choice in self.choices]
        )

    def frame(self, data: str, name: str = "") -> str:
        if not self._is_array:
            return super().frame(data)
        opening, self._began = ",\r\n" if self._began else "[", True
        return opening + data

    def last_frame(self) -> str:
        return "]" if self._is_array else ""

    @staticmethod
    def error_body(status: int, message: str) -> Json:
        name = _STATUSES.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
        return {"error": {"code": status, "message": message, "status": name}}

    def _parts(self, part: ReplyPart, text: str) -> list[Json]:
        if part.channel == "tool":
            return [{"functionCall": {"name": part.tool_name, "args": as_object(text)}, "thoughtSignature": _SIGNATURE}]
        if part.channel == "reasoning":
            return [{"text": text, "thought": True}] if self._shows_thoughts else []
        return [{"text": text}]

    def _reply(self, candidates: list[Json]) -> Json:
        return {"candidates": candidates, "modelVersion": self.request.model, "responseId": self.id}

    def _finished(self, parts: list[list[Json]]) -> Json:
        usage = self.usage
        candidates = [
            _candidate(index, parts[index]) | {"finishReason": _OWN_REASONS.get(choice.finish_reason or "", "STOP")}
            for index, choice in enumerate(self.choices)
        ]
        counts = {
            "promptTokenCount": usage.prompt_tokens,
            "cachedContentTokenCount": usage.cached_tokens or None,
            "candidatesTokenCount": usage.output_tokens - usage.reasoning_tokens,
            "thoughtsTokenCount": usage.reasoning_tokens or None,
            "totalTokenCount": usage.prompt_tokens + usage.output_tokens,
        }
        return self._reply(candidates) | {"usageMetadata": without_nulls(counts)}


class GeminiApi(ApiProtocol):
    title = "Gemini"
    routes = (_STREAM, _WHOLE)
    served = {
        f"{_MODEL_PATH}(?P<route>{_STREAM}|{_WHOLE})": "reply",
        f"{_MODEL_PATH}(?P<route>:countTokens)": "count",
        f"{_MODEL_PATH}(?P<route>:embedContent|:batchEmbedContents)": "embed",
        "/v1(?:beta|alpha)(?P<route>/models(?:/[^:]+)?)": "describe",
    }
    host = "generativelanguage.googleapis.com"
    telling_header = "x-goog-api-key"
    body_type = _GeminiBody
    reader = GeminiReader
    writer = GeminiWriter

    def path(self, base: str, given_route: str, model: str, route: str) -> str:
        root = base.partition("/models/")[0].removesuffix("/models")
        root += "" if has_version(root) else "/v1beta"
        if route.startswith("/models"):
            return root + route
        if given_route not in self.routes:
            base = f"{root}/models/{quote(model.removeprefix('models/'), safe='')}"
        return base + route + ("?alt=sse" if route == _STREAM else "")

    def streaming_route(self, route: str) -> str:
        return _STREAM

    def headers(self, key: str) -> dict[str, str]:
        # Vertex AI takes an OAuth token, and Google's begin so.
        return {"x-goog-api-key": key} if key and not key.startswith("ya29.") else super().headers(key)

    def relayed_body(self, request: ChatRequest, model: str, stream: bool, counted: bool = False) -> Json:
        return request.body

    def _write_request(self, request: ChatRequest) -> Json:
        schema = request.output_schema
        config = {
            "maxOutputTokens": request.max_tokens,
            "stopSequences": list(request.stop) or None,
            "candidateCount": request.n if request.n > 1 else None,
            "responseMimeType": None if schema is None else "application/json",
            "responseJsonSchema": None if schema == ANY_OBJECT else schema,
            **sampling_json(request, _SAMPLING_NAMES),
        }
        functions = [
            {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.schema}
            for tool in request.callable_tools.values()
        ]
        is_forced = functions and request.tool_choice == "required"
        return {
            "contents": _contents(request),
            "systemInstruction": {"parts": [{"text": request.system}]} if request.system else None,
            "generationConfig": without_nulls(config),
            "tools": [{"functionDeclarations": functions}] if functions else None,
            "toolConfig": {"functionCallingConfig": {"mode": "ANY"}} if is_forced else None,
        }

    def _read_request(self, body: _GeminiBody, route: str) -> ChatRequest:
        config = body.generation_config or _GenerationConfig()
        system = [ChatMessage("system", body.system_instruction.text)] if body.system_instruction else []
        request = ChatRequest(
            stream=route == _STREAM,
            messages=system + [message for content in body.contents for message in content.messages()],
            max_tokens=config.max_output_tokens,
            min_tokens=body.min_tokens,
            ignore_eos=body.ignore_eos,
            stop=tuple(config.stop_sequences),
            n=config.candidate_count,
            sampling=config.sampling(_SAMPLING_NAMES),
            output_schema=config.output_schema,
            unread=body.unread(["model"]) + config.unread(_SAMPLING_NAMES.values()),
        )
        for tool in body.tools:
            request.unread += [f"the {name:.40} tool" for name in tool.model_extra or ()]
            for function in tool.function_declarations:
                schema = function.parameters_json_schema or _json_schema(function.parameters)
                request.tools[function.name] = OfferedTool(function.name, schema, function.description)
        if calling := body.tool_config and body.tool_config.function_calling_config:
            choose_tools(request, calling.mode, calling.allowed_function_names)
        return request

    def recognises(self, document: Json) -> bool:
        return any(name in document for name in ("candidates", "promptFeedback", "usageMetadata"))

    def assembled(self, chunks: list[Json]) -> Json:
        for chunk in chunks:
            for candidate in chunk.get("candidates") or ():
                candidate.setdefault("index", 0)
        # Each chunk repeats the usage so far, with lists that must not be joined.
        usage = [chunk.pop("usageMetadata") for chunk in chunks if "usageMetadata" in chunk]
        whole = merged(chunks) | ({"usageMetadata": usage[-1]} if usage else {})
        for candidate in whole.get("candidates") or ():
            if parts := candidate.get("content", {}).get("parts"):
                candidate["content"]["parts"] = _joined_parts(parts)
        return whole

    def counted_request(self, document: Json) -> ChatRequest:
        return self.read_request(validate(_GeminiCountBody, document).generate_content_request or document)

    def count_body(self, tokens: int) -> Json:
        return {"totalTokens": tokens}

    def describe(self, route: str, models: Sequence[str], document: Json) -> Json:
        if name := route.removeprefix("/models").removeprefix("/"):
            return _model(name)
        return {"models": list(map(_model, models))}

    def read_embedding_request(self, document: Json, route: str) -> EmbeddingRequest:
        batch = validate(_GeminiEmbeddingBatch, {"requests": [document]} if route == ":embedContent" else document)
        dimensions = batch.requests[0].output_dimensionality or 3072
        return EmbeddingRequest(DEFAULT_MODEL, [each.content.text for each in batch.requests], dimensions)

    def embeddings_body(self, document: Json, route: str, vectors: list[list[float]], tokens: int) -> Json:
        embeddings = [{"values": vector} for vector in vectors]
        return {"embedding": embeddings[0]} if route == ":embedContent" else {"embeddings": embeddings}


def _camel_keys(document: Any) -> Json:
    fields = document.items() if isinstance(document, dict) else ()
    return {to_camel(name) if "_" in name else name: value for name, value in fields}


def _json_schema(schema: Any) -> Any:
    """Google's own schemas have types in capitals, and sizes as strings."""
    if not isinstance(schema, dict):
        return schema
    converted = _camel_keys(schema)
    for name, value in converted.items():
        if name == "type" and isinstance(value, str):
            converted[name] = value.lower()
        elif name in _SIZES and str(value).isdecimal():
            converted[name] = int(value)
        elif name == "items":
            converted[name] = _json_schema(value)
        elif name == "anyOf":
            converted[name] = list(map(_json_schema, value))
        elif name == "properties":
            converted[name] = {key: _json_schema(each) for key, each in value.items()}
    return converted


def _result_text(response: Any) -> str:
    """A result must be an object here, so clients put any other under one name."""
    is_wrapped = isinstance(response, dict) and list(response) in (["output"], ["result"])
    return as_text(next(iter(response.values())) if is_wrapped else response)


def _contents(request: ChatRequest) -> list[Json]:
    """The results of one turn's calls go in one message."""
    contents: list[Json] = []
    messages = [message for message in request.conversation if message.role != "system"]
    for are_results, alike in groupby(messages, lambda message: message.role == "tool"):
        if are_results:
            results = [{"name": request.tool_name(each), "response": {"output": each.text}} for each in alike]
            contents.append({"role": "user", "parts": [{"functionResponse": result} for result in results]})
            continue
        for message in alike:
            parts: list[Json] = [{"text": message.text}] if message.text or not message.calls else []
            parts += [
                {"functionCall": {"name": each.name, "args": as_object(each.arguments)}} for each in message.calls
            ]
            contents.append({"role": "model" if message.role == "assistant" else "user", "parts": parts})
    return contents


def _candidate(index: int, parts: list[Json]) -> Json:
    return {"content": {"role": "model", "parts": parts}, "index": index}


def _joined_parts(parts: list[Json]) -> list[Json]:
    joined = []
    for (is_text, _), alike in groupby(parts, lambda part: ("text" in part, part.get("thought"))):
        run = list(alike)
        joined += [merged(run)] if is_text else run
    return [part for part in joined if part != {"text": ""}]


def _model(name: str) -> Json:
    methods = ["generateContent", "countTokens", "embedContent"]
    return {"name": f"models/{name}", "displayName": name, "supportedGenerationMethods": methods}
