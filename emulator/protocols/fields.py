"""The JSON that several APIs share."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.protocols.request import (
    ANY_OBJECT,
    DEFAULT_MODEL,
    ChatMessage,
    ChatRequest,
    Json,
    OfferedTool,
    ToolChoice,
)

# A count that makes no sense is unknown, and is no reason to lose the reply.
Tokens = Annotated[int | None, BeforeValidator(lambda n: n if type(n) is int and 0 <= n <= 10**8 else None)]
Elapsed = Annotated[float, BeforeValidator(lambda n: n if type(n) in (int, float) and 0 <= n < 10**18 else 0)]
TokenLimit = Annotated[int, Field(ge=1)] | None
TopLogprobs = Annotated[int, Field(ge=0, le=20)] | None
Samples = Annotated[int, Field(ge=1, le=128)]
Dimensions = Annotated[int, Field(ge=1, le=8192)] | None
ModelName = Annotated[str, Field(max_length=1000)]
Stops = Annotated[
    list[Annotated[str, Field(max_length=1000)]],
    Field(max_length=64),
    BeforeValidator(lambda stop: [stop] if isinstance(stop, str) else stop),
    AfterValidator(lambda stops: list(filter(None, stops))),
]

# These change nothing in a reply.
_BOOKKEEPING = {
    "user",
    "metadata",
    "store",
    "stream_options",
    "service_tier",
    "safety_identifier",
    "prompt_cache_key",
    "keep_alive",
}


class Fields(BaseModel, defer_build=True):
    """JSON in which a null means the same as a missing field."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        return without_nulls(data) if isinstance(data, dict) else data


class OpenFields(Fields):
    """It knows which fields it was given and did not read."""

    model_config = ConfigDict(extra="allow")

    def sampling(self, names: Mapping[str, str]) -> Json:
        """`names` has the API's name for each of `SAMPLING` that it takes."""
        given = self.model_extra or {}
        return {name: given[own] for name, own in names.items() if own in given}

    def unread(self, read: Iterable[str] = ()) -> list[str]:
        known = {*read, *_BOOKKEEPING}
        return [name for name, value in (self.model_extra or {}).items() if value and name not in known]


class RequestBody(OpenFields):
    model: ModelName = DEFAULT_MODEL
    stream: bool = False
    max_tokens: TokenLimit = None
    stop: Stops = []
    ignore_eos: bool = False
    min_tokens: int = Field(default=0, ge=0)
    """Both are vLLM's. The mock takes them in every API."""

    def request(self, sampling_names: Mapping[str, str], **fields: Any) -> ChatRequest:
        shared: Json = {
            "model": self.model,
            "stream": self.stream,
            "max_tokens": self.max_tokens,
            "min_tokens": self.min_tokens,
            "ignore_eos": self.ignore_eos,
            "stop": tuple(self.stop),
            "sampling": self.sampling(sampling_names),
            "unread": self.unread(sampling_names.values()),
        }
        return ChatRequest(**shared | fields)


class OutputFormat(Fields):
    type: str = "text"
    answer_schema: Json | None = Field(default=None, alias="schema")
    json_schema: "OutputFormat | None" = None
    """Chat completions put the schema one level down."""

    @property
    def required_schema(self) -> Json | None:
        if self.type not in ("json_schema", "json_object"):
            return None
        return (self.json_schema or self).answer_schema or ANY_OBJECT


class OutputConfig(OpenFields):
    format: OutputFormat | None = None


class ToolDefinition(Fields):
    """A tool, or a choice of one. Chat completions put its fields one level down."""

    type: str = "function"
    name: str = ""
    description: str = ""
    parameters: Any = Field(default=None, validation_alias=AliasChoices("parameters", "input_schema"))
    strict: bool = False
    format: Json = {}
    inner: "ToolDefinition | None" = Field(default=None, validation_alias=AliasChoices("function", "custom"))

    def offered(self, takes_text: bool = False) -> OfferedTool:
        own = self.inner or self
        schema = own.parameters if isinstance(own.parameters, dict) else {}
        if takes_text:
            grammar = own.format.get("grammar") or own.format
            pattern = {"pattern": grammar.get("definition")} if grammar.get("syntax") == "regex" else {}
            schema = {"type": "string", **pattern}
        return OfferedTool(own.name, schema, own.description, takes_text, own.strict)


class OpenAiToolChoice(ToolDefinition):
    mode: str = "auto"
    tools: list[ToolDefinition] = []
    allowed_tools: "OpenAiToolChoice | None" = None


def read_openai_tools(
    request: ChatRequest, tools: Iterable[ToolDefinition], choice: str | OpenAiToolChoice = "auto"
) -> None:
    for definition in tools:
        tool = definition.offered(takes_text=definition.type == "custom")
        if definition.type in ("function", "custom") and tool.name:
            request.tools[tool.name] = tool
        else:
            request.unread.append(f"the {definition.type:.40} tool")
    if isinstance(choice, str):
        choose_tools(request, choice)
    elif choice.type == "allowed_tools":
        allowed = choice.allowed_tools or choice
        names = [tool.offered().name for tool in allowed.tools if tool.type in ("function", "custom")]
        choose_tools(request, allowed.mode if names else "none", names)
    elif choice.type in ("function", "custom"):
        choose_tools(request, "required", [choice.offered().name])
    else:
        choose_tools(request, "none" if choice.type not in ("auto", "required", "any") else choice.type)


def choose_tools(request: ChatRequest, mode: str, names: Iterable[str] = ()) -> None:
    choices: dict[str, ToolChoice] = {"none": "none", "required": "required", "any": "required"}
    request.tool_choice = choices.get(mode.lower(), "auto")
    request.allowed_tools = tuple(names)
    for name in request.allowed_tools:
        if name not in request.tools:
            raise InputError(f"The choice of tool names {name!r:.80}, which is not among the tools.")


def function_json(tool: OfferedTool, schema_name: str = "parameters") -> Json:
    described = {"name": tool.name, "description": tool.description or None, "strict": tool.strict or None}
    return without_nulls(described | {schema_name: tool.schema})


def nested_tools(request: ChatRequest) -> list[Json]:
    return [{"type": "function", "function": function_json(tool)} for tool in request.callable_tools.values()]


def openai_tool_fields(request: ChatRequest, tools: list[Json]) -> Json:
    if not tools:
        return {}
    choice = "required" if request.tool_choice == "required" else None
    return {"tools": tools, "tool_choice": choice, "parallel_tool_calls": None if request.parallel_calls else False}


def message_of(role: str, content: Any, **fields: Any) -> ChatMessage:
    """`content` is text, or a list of parts of which some are text."""
    parts = content if isinstance(content, list) else [{"text": content or ""}]
    texts = [part["text"] for part in parts if isinstance(part.get("text"), str)]
    others = tuple(part for part in parts if not isinstance(part.get("text"), str))
    return ChatMessage("system" if role == "developer" else role, "\n".join(texts), attachments=others, **fields)


def sampling_json(request: ChatRequest, names: Mapping[str, str]) -> Json:
    return {names[name]: value for name, value in request.sampling.items() if name in names}


def same_names(*names: str) -> dict[str, str]:
    return {name: name for name in names}


def without_nulls(document: Json) -> Json:
    return {name: value for name, value in document.items() if value is not None}
