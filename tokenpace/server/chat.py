"""A request and its reply in no API's terms."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from emulator.errors import TokenpaceError
from emulator.records.event import Channel, Delta


class ApiError(TokenpaceError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class DroppedError(Exception):
    """The connection is to close with the response unfinished."""


class Tool(NamedTuple):
    name: str
    schema: Mapping[str, Any]


@dataclass
class ChatRequest:
    api: str
    body: dict[str, Any]
    model: str
    stream: bool
    messages: list[dict[str, str]] = field(default_factory=list)
    prompt: str | list[int] | None = None
    """A completion has this in place of messages."""
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    n: int = 1
    tool: Tool | None = None
    """The tool that a mock should call."""
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def conversation(self) -> list[dict[str, str]]:
        if self.prompt is None:
            return self.messages
        return [{"role": "user", "content": self.prompt if isinstance(self.prompt, str) else json.dumps(self.prompt)}]

    @property
    def last_user_message(self) -> str:
        return next((each["content"] for each in reversed(self.conversation) if each["role"] == "user"), "")


ACCEPTED = Delta("answer", "", 0)
"""What a source yields first, once nothing is left that could refuse the request."""


def finish_delta(choice: int, finish_reason: str, stop_string: str | None = None) -> Delta:
    return Delta("answer", "", 0, choice=choice, finish_reason=finish_reason, stop_string=stop_string)


@dataclass
class Part:
    """A stretch of one channel: some reasoning, some answer, or one tool call."""

    index: int
    channel: Channel
    tool_name: str | None
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:24])
    texts: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.texts)


@dataclass
class Choice:
    parts: list[Part] = field(default_factory=list)
    token_ids: list[int] = field(default_factory=list)
    finish_reason: str | None = None
    stop_string: str | None = None

    def text(self, channel: Channel) -> str:
        return "".join(part.text for part in self.parts if part.channel == channel)

    def add(self, delta: Delta) -> bool:
        """True if the delta begins a part."""
        if delta.finish_reason:
            self.finish_reason, self.stop_string = delta.finish_reason, delta.stop_string
            return False
        begins = not self.parts or self.parts[-1].channel != delta.channel or delta.tool_name is not None
        if begins:
            self.parts.append(Part(len(self.parts), delta.channel, delta.tool_name))
        self.parts[-1].texts.append(delta.text)
        if delta.token_ids:
            self.token_ids += delta.token_ids
        return begins


@dataclass
class Usage:
    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
