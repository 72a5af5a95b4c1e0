"""What each API's module supplies."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.protocols.fields import Fields, without_nulls
from tokenpace.emulator.protocols.merging import merged
from tokenpace.emulator.protocols.request import ChatRequest, Json, Prompt
from tokenpace.emulator.protocols.writer import ReplyWriter
from tokenpace.emulator.records.event import Delta
from tokenpace.emulator.validation import checked_unicode, validate

Service = Literal["reply", "count", "embed", "describe"]
"""What a route does. To describe is to answer with no model's work, as in listing the models."""


class ReplyChunk(Fields):
    model: Any = None


@dataclass
class ReplyReader(ABC):
    """Reads one reply, and notes what the server says of it."""

    chunk_type: ClassVar[type[ReplyChunk]]
    stop_is_final: ClassVar[bool] = False
    """A plain stop means that no call awaits its result. Most APIs have servers that also end a call with one."""

    ended: bool = False
    finish_reason: str | None = None
    model: str | None = None
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    """All that the model wrote, with its reasoning, shown or not."""
    reasoning_tokens: int | None = None
    hid_reasoning: bool = False
    """The stream shows that the model reasoned, though it may not say for how many tokens."""
    token_ids: list[int] = field(default_factory=list)
    server_ms: float | None = None
    """The server's own time."""
    error: Any = None
    """The server's report of a failure, where its API has a place of its own for one."""
    _called_a_tool: bool = False

    def read(self, document: Json) -> list[Delta]:
        """The output in one chunk."""
        chunk = self.chunk_type.model_validate(document)
        if chunk.model and isinstance(chunk.model, str):
            self.model = chunk.model
        deltas = [delta for delta in self._read(chunk) if delta.text or delta.tool_name]
        self._called_a_tool |= any(delta.tool_name for delta in deltas)
        if self.finish_reason == "stop" and self._called_a_tool and not self.stop_is_final:
            self.finish_reason = "tool_calls"
        return deltas

    @abstractmethod
    def _read(self, chunk: Any) -> list[Delta]:
        """The chunk is of `chunk_type`. Deltas may be empty."""


class EmbeddingRequest(NamedTuple):
    model: str
    inputs: Sequence[Prompt]
    dimensions: int


class ApiProtocol(ABC):
    title: ClassVar[str]
    routes: ClassVar[tuple[str, ...]]
    """How the URL of a request for a reply ends. The first is the default."""
    served: ClassVar[Mapping[str, Service]]
    """Patterns of whole paths. A group `route` holds how the path ends, and a group `model` the model's name."""
    host: ClassVar[str | None] = None
    telling_header: ClassVar[str] = ""
    """Only its clients send this. It shows whose list is wanted at /v1/models, which several APIs share."""
    json_lines: ClassVar[bool] = False
    body_type: ClassVar[type[Fields]]
    reader: ClassVar[type[ReplyReader]]
    writer: ClassVar[type[ReplyWriter]]

    def path(self, base: str, given_route: str, model: str, route: str) -> str:
        """Where `route` is, on a server whose URL was given as `base` and `given_route`. It may have a query."""
        is_whole = given_route and not given_route.startswith("/api/")
        return base + ("" if is_whole or has_version(base) else "/v1") + route

    def streaming_route(self, route: str) -> str:
        return route if route in self.routes else self.routes[0]

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def write_request(self, request: ChatRequest) -> Json:
        """It leaves out what the API has no place for."""
        return without_nulls(self._write_request(request))

    def read_request(self, document: Json, route: str = "") -> ChatRequest:
        route = route or self.routes[0]
        try:
            request = self._read_request(validate(self.body_type, document), route)
        except (AttributeError, LookupError, TypeError):
            raise InputError(f"The request's messages or tools are not as {self.title} defines them.") from None
        for message in request.conversation:
            if message.role != "tool":
                checked_unicode(message.text)
        request.body, request.route = document, route
        return request

    def relayed_body(self, request: ChatRequest, model: str, stream: bool, counted: bool = False) -> Json:
        """A request that was read, for another server of this API. `counted` asks for usage, if that is a choice."""
        return request.body | {"model": model} | ({} if stream == request.stream else {"stream": stream})

    def is_unasked(self, request: ChatRequest, chunk: Json) -> bool:
        """Whether a chunk is there only because of `counted`."""
        return False

    @abstractmethod
    def _write_request(self, request: ChatRequest) -> Json: ...

    @abstractmethod
    def _read_request(self, body: Any, route: str) -> ChatRequest: ...

    @abstractmethod
    def recognises(self, document: Json) -> bool:
        """Whether an event or a whole reply is this API's."""

    def assembled(self, chunks: list[Json]) -> Json:
        """A stream's chunks as the whole reply, with every field kept, known to us or not."""
        return merged(chunks)

    def as_chunks(self, whole: Json) -> list[Json]:
        """A whole reply as chunks that the reader takes."""
        return [whole]

    def count_body(self, tokens: int) -> Json:
        return {"input_tokens": tokens}

    def counted_request(self, document: Json) -> ChatRequest:
        """The body is a request's, but it needs no limit, even in an API that otherwise requires one."""
        return self.read_request({"max_tokens": 1, **document})

    def describe(self, route: str, models: Sequence[str], document: Json) -> Json:
        """The answer at a route that describes."""
        raise NotImplementedError

    def read_embedding_request(self, document: Json, route: str) -> EmbeddingRequest:
        raise NotImplementedError

    def embeddings_body(self, document: Json, route: str, vectors: list[list[float]], tokens: int) -> Json:
        raise NotImplementedError


def has_version(path: str) -> bool:
    # An Azure deployment has its version in the query.
    return "/openai/deployments/" in path or any(part[:1] == "v" and part[1:2].isdigit() for part in path.split("/"))
