"""A stream's chunks as the one reply that its API would have given, with every field kept, known to us or not."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tokenpace.server.chat import Json

STREAMED_FIELDS = (
    "arguments",
    "content",
    "partial_json",
    "reasoning",
    "reasoning_content",
    "refusal",
    "text",
    "thinking",
)
"""The strings that arrive in pieces. Any other is repeated whole in each chunk that has it."""


def _merge(whole: Json, piece: Json) -> None:
    for key, value in piece.items():
        earlier = whole.get(key)
        if isinstance(value, dict) and isinstance(earlier, dict):
            _merge(earlier, value)
        elif isinstance(value, list):
            whole[key] = _merged_list(earlier or [], value)
        elif key in STREAMED_FIELDS and isinstance(value, str) and isinstance(earlier, str):
            whole[key] += value
        elif value or not earlier:
            whole[key] = value


def _merged_list(whole: list[Any], pieces: list[Any]) -> list[Any]:
    """Choices and tool calls say by their index which earlier one they continue."""
    for piece in pieces:
        index = piece.get("index") if isinstance(piece, dict) else None
        earlier = None if index is None else next((each for each in whole if each.get("index") == index), None)
        if earlier is None:
            whole.append(piece)
        else:
            _merge(earlier, piece)
    return whole


def _completion(chunks: list[Json]) -> Json:
    whole: Json = {}
    for chunk in chunks:
        _merge(whole, chunk)
    return whole


def _chat(chunks: list[Json]) -> Json:
    whole: Json = _completion(chunks) | {"object": "chat.completion"}
    for choice in whole.get("choices", []):
        choice["message"] = {"role": "assistant", "content": None} | choice.pop("delta", {})
        for call in choice["message"].get("tool_calls") or ():
            call.pop("index", None)
    return whole


def _anthropic(chunks: list[Json]) -> Json:
    whole: Json = {}
    blocks: dict[int, Json] = {}
    for chunk in chunks:
        kind = chunk.get("type")
        if kind == "message_start":
            whole = chunk["message"]
        elif kind == "message_delta":
            _merge(whole, chunk["delta"] | {"usage": chunk.get("usage")})
        elif kind == "content_block_start":
            blocks[chunk["index"]] = chunk["content_block"]
        elif kind == "content_block_delta":
            piece = {key: value for key, value in chunk["delta"].items() if key != "type"}
            _merge(blocks[chunk["index"]], {"citations": [piece["citation"]]} if "citation" in piece else piece)
    for block in blocks.values():
        with suppress(KeyError, ValueError):  # The arguments may be missing, or cut off by the token limit.
            block["input"] = json.loads(block.pop("partial_json"))
    return whole | {"content": list(blocks.values())}


def _responses(chunks: list[Json]) -> Json:
    return next((chunk["response"] for chunk in reversed(chunks) if "response" in chunk), {})


ASSEMBLERS: dict[str, Callable[[list[Json]], Json]] = {
    "chat": _chat,
    "completions": _completion,
    "anthropic": _anthropic,
    "responses": _responses,
}
