"""What the APIs share."""

import json
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, Field

from emulator.records.event import Delta
from emulator.validation import checked_unicode
from tokenpace.server.chat import ApiError, ChatRequest, Choice, Part, Tool, Usage

Json = dict[str, Any]
StopString = Annotated[str, Field(max_length=1000)]
Stops = Annotated[list[StopString], Field(max_length=64)]
TokenLimit = Annotated[int, Field(ge=1)] | None
TopLogprobs = Annotated[int, Field(ge=0, le=20)] | None

DEFAULT_MODEL = "tokenpace"

_OPENAI_ERRORS = {
    401: ("invalid_request_error", "invalid_api_key"),
    429: ("requests", "rate_limit_exceeded"),
}
_JSON_MODE_SCHEMA = {"type": "object", "properties": {"answer": {"type": "string"}}}
# ASCII only: some clients split lines at U+2028.
compact_json = json.JSONEncoder(separators=(",", ":")).encode
json_string = json.encoder.encode_basestring_ascii
"""Nearly every event only adds text to a part. Writing it around this costs a quarter of encoding it all."""


class OutputFormat(BaseModel):
    type: str = "text"
    answer_schema: Json | None = Field(default=None, alias="schema")
    json_schema: "OutputFormat | None" = None
    """Chat completions put the schema one level down."""

    @property
    def required_schema(self) -> Json | None:
        if self.type not in ("json_schema", "json_object"):
            return None
        return (self.json_schema or self).answer_schema or _JSON_MODE_SCHEMA


class OutputConfig(BaseModel):
    format: OutputFormat | None = None


class Message(BaseModel):
    role: str = "user"
    type: str = "message"
    content: str | list[Json] | None = None
    tool_calls: Any = None
    arguments: Any = None
    output: Any = None

    @property
    def tool_data(self) -> list[Any]:
        """The calls and results in it, wherever its API puts them."""
        blocks = self.content if isinstance(self.content, list) else []
        data = [self.tool_calls, self.arguments, self.output]
        data += [block.get("input") or block.get("content") for block in blocks]
        return [each for each in data if each]

    @property
    def text(self) -> str:
        """Images and other parts that are not text are left out."""
        blocks: list[Json] = self.content if isinstance(self.content, list) else [{"text": self.content}]
        return checked_unicode("\n".join(block["text"] for block in blocks if isinstance(block.get("text"), str)))

    @property
    def is_tool_result(self) -> bool:
        blocks = self.content if isinstance(self.content, list) else []
        kinds = [self.role, self.type, *(block.get("type") for block in blocks)]
        return any(kind in kinds for kind in ("tool", "function_call_output", "tool_result"))


class Body(BaseModel):
    """Each API gives these fields its own names and rules. Those that a mock has no use for are ignored."""

    model: str = Field(default=DEFAULT_MODEL, max_length=1000)
    stream: bool | None = False
    tools: list[Json] | None = None
    tool_choice: str | Json | None = None
    max_tokens: TokenLimit = None
    stop: StopString | Stops | None = None

    def answer_format(self) -> OutputFormat | None:
        return None

    def logprobs_wanted(self) -> int | None:
        return None

    def chat_request(self, api: str, document: Json, messages: Sequence[Message], system: Any = None) -> ChatRequest:
        turns = [Message(role="system", content=system)] if system else []
        turns += [each for each in messages if each.type == "message"]
        tool_data = [*(self.tools or ()), *(data for each in messages for data in each.tool_data)]
        answer_format = self.answer_format()
        return ChatRequest(
            api,
            document,
            self.model,
            bool(self.stream),
            [{"role": turn.role.replace("developer", "system"), "content": turn.text} for turn in turns],
            max_tokens=self.max_tokens,
            stop=tuple(filter(None, [self.stop] if isinstance(self.stop, str) else self.stop or ())),
            tool=_tool_to_call(self, messages) if messages else None,
            tool_text="".join(f"\n{_as_text(data)}" for data in tool_data),
            output_schema=answer_format.required_schema if answer_format else None,
            top_logprobs=self.logprobs_wanted(),
        )


class Writer(ABC):
    """One reply. For a stream, each method gives the events to send."""

    count_route: ClassVar[str] = ""
    """Where the API counts a prompt's tokens, if it does."""

    def __init__(self, request: ChatRequest, usage: Usage) -> None:
        self.request, self.usage = request, usage
        self.id, self.created = uuid.uuid4().hex[:24], int(time.time())
        self.choices = [Choice() for _ in range(request.n)]

    @staticmethod
    @abstractmethod
    def read(document: Json) -> ChatRequest: ...

    @staticmethod
    def count_body(tokens: int) -> Json:
        return {"input_tokens": tokens}

    def collect(self, delta: Delta) -> bool:
        """Adds a delta to the reply. True if it begins a part."""
        self.usage.output_tokens += delta.tokens
        if delta.channel == "reasoning":
            self.usage.reasoning_tokens += delta.tokens
        return self.choices[delta.choice].add(delta)

    def add(self, delta: Delta) -> str:
        parts = self.choices[delta.choice].parts
        previous = parts[-1] if parts else None
        return self.events(delta, previous, self.collect(delta))

    @abstractmethod
    def events(self, delta: Delta, previous: Part | None, begins_part: bool) -> str:
        """For a delta that has just been added to its choice. The delta before it went to the part `previous`."""

    @abstractmethod
    def whole(self) -> Json: ...

    def body(self) -> bytes:
        return json.dumps(self.whole()).encode()

    def closing(self) -> str:
        return ""

    @staticmethod
    def error_body(error: ApiError) -> Json:
        usual = ("server_error" if error.status >= 500 else "invalid_request_error", None)
        kind, code = _OPENAI_ERRORS.get(error.status, usual)
        return {"error": {"message": str(error), "type": kind, "param": None, "code": code}}

    def error_event(self, error: ApiError) -> str:
        return event(self.error_body(error))


def event(data: Json, name: str = "") -> str:
    return (f"event: {name}\n" if name else "") + f"data: {compact_json(data)}\n\n"


def _as_text(data: Any) -> str:
    """A result may be a list of blocks, of which images are left out as they are in messages."""
    if isinstance(data, list) and all(isinstance(block, dict) and "function" not in block for block in data):
        data = "\n".join(str(block.get("text", "")) for block in data)
    text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # A tool's output may be cut in the middle of a character.


def _tool_to_call(body: Body, messages: Sequence[Message]) -> Tool | None:
    """The one asked for. Left to choose, a mock calls the first tool, and answers once it has the result."""
    choice = body.tool_choice if isinstance(body.tool_choice, dict) else {"type": body.tool_choice or "auto"}
    answered = messages[-1].is_tool_result
    if choice.get("type") == "none" or (choice.get("type") == "auto" and answered):
        return None
    wanted = _function(choice).get("name")
    for function in map(_function, body.tools or ()):
        if isinstance(name := function.get("name"), str) and wanted in (None, name):
            schema = function.get("parameters") or function.get("input_schema")
            return Tool(name, schema if isinstance(schema, dict) else {})
    if wanted:
        raise ApiError(400, f"tool_choice names {wanted!r:.80}, which is not among the tools.")
    return None


def _function(tool: Json) -> Json:
    return tool["function"] if isinstance(tool.get("function"), dict) else tool
