"""OpenAI's chat completions, which most other servers speak too."""

from typing import Any

from pydantic import AliasChoices, AliasPath, Field

from emulator.client.apis.base import BaseAdapter, Conversation, Fields, Tokens
from emulator.records.event import Delta


class _Usage(Fields):
    prompt_tokens: Tokens = None
    completion_tokens: Tokens = None
    cached: Tokens = Field(None, validation_alias=AliasPath("prompt_tokens_details", "cached_tokens"))
    reasoning: Tokens = Field(None, validation_alias=AliasPath("completion_tokens_details", "reasoning_tokens"))


class _ToolCall(Fields):
    name: str | None = Field(None, validation_alias=AliasPath("function", "name"))
    arguments: str | None = Field(None, validation_alias=AliasPath("function", "arguments"))


class _Message(Fields):
    content: str = ""
    refusal: str = ""
    reasoning: str = ""
    reasoning_content: str = ""
    tool_calls: list[_ToolCall] = []


class _Choice(Fields):
    index: int = 0
    delta: _Message | None = None
    text: str = ""
    finish_reason: str | None = None


class _Chunk(Fields):
    choices: list[_Choice] = []
    usage: _Usage | None = Field(None, validation_alias=AliasChoices("usage", AliasPath("x_groq", "usage")))


class Adapter(BaseAdapter):
    title = "OpenAI chat"
    routes = ("/chat/completions",)
    chunk_type = _Chunk

    @staticmethod
    def body(messages: Conversation, max_tokens: int | None, route: str) -> dict[str, Any]:
        return {"messages": list(messages), "max_tokens": max_tokens, "stream_options": {"include_usage": True}}

    def read(self, chunk: _Chunk) -> list[Delta]:
        if (usage := chunk.usage) and usage.model_fields_set:
            self.prompt_tokens, self.cached_tokens = usage.prompt_tokens, usage.cached
            self.output_tokens, self.reasoning_tokens = usage.completion_tokens, usage.reasoning
        deltas = []
        for choice in chunk.choices:
            if choice.index == 0:
                self.finish_reason = choice.finish_reason or self.finish_reason
                message = choice.delta or _Message()
                deltas.append(Delta("reasoning", message.reasoning_content or message.reasoning))
                deltas.append(Delta("answer", message.content or message.refusal or choice.text))
                deltas += [Delta("tool", call.arguments or "", tool_name=call.name) for call in message.tool_calls]
        return deltas
