"""What a mock says."""

import json
from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import Any, NamedTuple

from emulator.emulation import sample_text
from emulator.script import load_script
from emulator.tokenizing import Piece, Splitter
from tokenpace.server.exchange import Ask
from tokenpace.server.settings import ServerSettings

_EXAMPLES = {"string": "example", "number": 1.5, "integer": 1, "boolean": True, "null": None}
_SCHEMA_DEPTH = 5
_SCHEMA_PROPERTIES = 12
_CHARACTERS_PER_TOKEN_AT_MOST = 8


class Reply(NamedTuple):
    pieces: Sequence[Piece]
    finish_reason: str
    stop_string: str | None = None


class Content:
    def __init__(self, settings: ServerSettings, splitter: Splitter) -> None:
        self._kind, self._splitter, self._limit = settings.content, splitter, settings.max_reply_tokens
        self._script = settings.script or load_script()
        # Each piece counts as one token, so that any number of tokens can be met exactly.
        self._sample = [Piece(piece.text) for piece in splitter.split(settings.text or sample_text("prose"))]
        self._repeating = [*self._sample, Piece("\n\n")]

    def reply(self, ask: Ask, room: int | None) -> Reply:
        """`room` is how many tokens the request's limit leaves for it."""
        if ask.tool:
            arguments = json.dumps(example_of({"type": "object", **ask.tool.schema}, ask.tool.schema))
            return self._within(arguments, room, "tool_calls")
        if self._kind == "echo":
            reply = self._within(ask.last_said, room)
        elif self._kind == "script":
            turn = sum(message["role"] == "assistant" for message in ask.messages)
            reply = self._within(self._script.reply(ask.last_said, turn), room)
        elif room is None:
            reply = Reply(self._sample, "stop")
        else:
            reply = Reply(list(islice(cycle(self._repeating), room)), "length")
        return _until_stop(reply, ask.stop) if ask.stop else reply

    def _within(self, text: str, room: int | None, finish_reason: str = "stop") -> Reply:
        room = self._limit if room is None else room
        start = text[: max(1000, room * _CHARACTERS_PER_TOKEN_AT_MOST)]
        kept = []
        for piece in self._splitter.split(start):
            if (room := room - piece.tokens) < 0:
                break
            kept.append(Piece(piece.text, piece.tokens))
        return Reply(kept, "length" if room < 0 or len(start) < len(text) else finish_reason)


def example_of(schema: Any, root: Mapping[str, Any], depth: int = 0) -> Any:
    """A value that fits a JSON Schema's types, enums and required properties."""
    if not isinstance(schema, dict) or depth > _SCHEMA_DEPTH:
        return None
    if isinstance(reference := schema.get("$ref"), str) and isinstance(named := root.get("$defs"), dict):
        return example_of(named.get(reference.rpartition("/")[2]), root, depth + 1)
    for key in ("enum", "examples", "anyOf", "oneOf", "allOf"):
        if isinstance(options := schema.get(key), list) and options:
            return example_of(options[0], root, depth + 1) if key.endswith("Of") else options[0]
    if "const" in schema:
        return schema["const"]
    kind = schema.get("type", "object" if "properties" in schema else "string")
    kind = str(kind[0] if isinstance(kind, list) and kind else kind)
    if kind == "array":
        return [example_of(schema.get("items", {}), root, depth + 1)]
    if kind != "object":
        return schema.get("minimum", _EXAMPLES.get(kind))
    properties, required = schema.get("properties"), schema.get("required")
    names = (
        [name for name in properties if not isinstance(required, list) or name in required]
        if isinstance(properties, dict)
        else []
    )
    return {
        name: example_of(schema["properties"][name], root, depth + 1)
        for name in names[: _SCHEMA_PROPERTIES if depth else None]
    }


def _until_stop(reply: Reply, stops: Sequence[str]) -> Reply:
    text = "".join([piece.text for piece in reply.pieces])
    found = [(index, stop) for stop in stops if (index := text.find(stop)) >= 0]
    if not found:
        return reply
    left, stop = min(found)
    kept = []
    for piece in reply.pieces:
        if left <= 0:
            break
        kept.append(piece._replace(text=piece.text[:left]))
        left -= len(piece.text)
    return Reply(kept, "stop", stop)
