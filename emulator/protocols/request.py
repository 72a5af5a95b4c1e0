"""A request in no API's terms."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
Prompt = str | list[int]
ToolChoice = Literal["auto", "none", "required"]

DEFAULT_MODEL = "tokenpace"
ANY_OBJECT: Json = {"type": "object"}
"""The schema of a request that asks for JSON and says no more."""


class OfferedTool(NamedTuple):
    name: str
    schema: Mapping[str, Any]
    description: str = ""
    takes_text: bool = False
    """Its input is free text and not JSON. `schema` is then that of a string."""
    strict: bool = False


class ToolUse(NamedTuple):
    id: str
    name: str
    arguments: str


class ChatMessage(NamedTuple):
    role: str
    """system, user, assistant, or tool for a tool's result."""
    text: str = ""
    calls: tuple[ToolUse, ...] = ()
    call_id: str = ""
    """Of a result."""
    attachments: tuple[Json, ...] = ()
    """Images and other parts that are not text, as their API has them."""
    reference: str = ""
    """It only stands for the stored message of this id."""


@dataclass
class ChatRequest:
    model: str = DEFAULT_MODEL
    stream: bool = True
    messages: list[ChatMessage] = field(default_factory=list)
    prompts: list[Prompt] = field(default_factory=list)
    """A completion has these in place of messages."""
    max_tokens: int | None = None
    min_tokens: int = 0
    ignore_eos: bool = False
    stop: tuple[str, ...] = ()
    n: int = 1
    sampling: Json = field(default_factory=dict)
    """Those of `SAMPLING` that were given."""
    tools: dict[str, OfferedTool] = field(default_factory=dict)
    """By name, the tools that the caller runs. Those that a provider runs itself are in `unread`."""
    tool_choice: ToolChoice = "auto"
    allowed_tools: tuple[str, ...] = ()
    """If there are any, no other may be called."""
    parallel_calls: bool = True
    output_schema: Mapping[str, Any] | None = None
    top_logprobs: int | None = None
    """How many alternatives to give for each token. None asks for no logprobs at all."""
    returns_token_ids: bool = False
    only_loads: bool = False
    """It asks for no reply, only that the model be made ready."""
    continues: list[str] = field(default_factory=list)
    """The ids of stored replies or conversations that come before its messages."""
    unread: list[str] = field(default_factory=list)
    """What it holds beyond these fields, by its API's names."""

    route: str = ""
    """How its URL ends: one of its API's `routes`."""
    body: Json = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    query: str = ""
    """These three are as they came, in a request that was read."""

    @property
    def choices(self) -> int:
        return self.n * max(len(self.prompts), 1)

    @property
    def conversation(self) -> list[ChatMessage]:
        """The messages, or the prompts as a user's."""
        return self.messages or [ChatMessage("user", as_text(prompt)) for prompt in self.prompts]

    @property
    def as_prompts(self) -> list[Prompt]:
        return self.prompts or ["\n\n".join(message.text for message in self.messages)]

    @property
    def system(self) -> str:
        return "\n\n".join(message.text for message in self.messages if message.role == "system")

    @property
    def last_user_message(self) -> str:
        return next((message.text for message in reversed(self.conversation) if message.role == "user"), "")

    @property
    def questions(self) -> list[str]:
        conversation = self.conversation
        return [conversation[index].text for index in _question_places(conversation)]

    @property
    def since_question(self) -> list[ChatMessage]:
        """The calls, results and other messages that have followed the last question."""
        return self.messages[max(_question_places(self.messages), default=-1) + 1 :]

    @property
    def tool_results(self) -> int:
        return sum(message.role == "tool" for message in self.since_question)

    @property
    def callable_tools(self) -> dict[str, OfferedTool]:
        if self.tool_choice == "none":
            return {}
        return {name: self.tools[name] for name in self.allowed_tools or self.tools if name in self.tools}

    @property
    def prompt_text(self) -> str:
        """All that a model would read: the messages, and the tools' definitions, calls and results."""
        texts = [as_text(tool._asdict()) for tool in self.tools.values()]
        for message in self.conversation:
            texts += [message.text, *(f"{call.name} {call.arguments}" for call in message.calls)]
        return valid_unicode("\n".join(filter(None, texts)))

    def tool_name(self, result: ChatMessage) -> str:
        """For the APIs that tie a result to its call by name."""
        calls = (call for message in reversed(self.messages) for call in message.calls)
        return next((call.name for call in calls if call.id == result.call_id), result.call_id)


SAMPLING = (
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "seed",
    "repetition_penalty",
    "presence_penalty",
    "frequency_penalty",
)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def as_object(text: str) -> Json:
    """Empty for text that is no JSON object, such as arguments that the token limit cut off."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def valid_unicode(text: str) -> str:
    """A tool's output may be cut in the middle of a character."""
    return text.encode(errors="replace").decode()


def _question_places(messages: list[ChatMessage]) -> list[int]:
    """A user's message that follows a tool's result at once belongs to that result, as a screenshot does."""
    places = []
    previous_role = ""
    for index, message in enumerate(messages):
        if message.role == "user" and previous_role != "tool":
            places.append(index)
        elif message.role in ("user", "system"):
            continue
        previous_role = message.role
    return places
