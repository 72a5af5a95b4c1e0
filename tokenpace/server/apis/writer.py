"""What the APIs' replies share."""

import json
import time
import uuid
from abc import ABC, abstractmethod
from typing import ClassVar

from emulator.records.event import Delta
from tokenpace.server.chat import ApiError, ChatRequest, Choice, Json, Part, Usage

_OPENAI_ERRORS = {
    401: ("invalid_request_error", "invalid_api_key"),
    429: ("requests", "rate_limit_exceeded"),
}
# ASCII only: some clients split lines at U+2028.
compact_json = json.JSONEncoder(separators=(",", ":")).encode
json_string = json.encoder.encode_basestring_ascii
"""Nearly every event only adds text to a part. Writing it around this costs a quarter of encoding it all."""


class Writer(ABC):
    """One reply. For a stream, each method gives the events to send."""

    count_route: ClassVar[str] = ""
    """Where the API counts a prompt's tokens, if it does."""

    def __init__(self, request: ChatRequest, usage: Usage) -> None:
        self.request = request
        self.usage = usage
        self.id = uuid.uuid4().hex[:24]
        self.created = int(time.time())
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
