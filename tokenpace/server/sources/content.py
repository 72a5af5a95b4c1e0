"""What a mock says."""

import json
from collections.abc import Sequence
from itertools import cycle, islice
from typing import NamedTuple

from emulator.text.script import load_script
from emulator.text.tokenizing import Piece, Splitter
from emulator.timing.emulation import sample_text
from tokenpace.server.exchange import Ask
from tokenpace.server.settings import ServerSettings
from tokenpace.server.sources.arguments import example_arguments

_CHARACTERS_PER_TOKEN_AT_MOST = 8


class Reply(NamedTuple):
    pieces: Sequence[Piece]
    finish_reason: str
    stop_string: str | None = None


class Replies:
    def __init__(self, settings: ServerSettings, splitter: Splitter) -> None:
        self._kind, self._splitter, self._limit = settings.content, splitter, settings.max_reply_tokens
        self._script = settings.script or load_script()
        # Each piece counts as one token, so that any number of tokens can be met exactly.
        self._sample = [Piece(piece.text) for piece in splitter.split(settings.text or sample_text("prose"))]
        self._repeating = [*self._sample, Piece("\n\n")]

    def reply(self, ask: Ask, room: int | None) -> Reply:
        """`room` is how many tokens the request's limit leaves for it."""
        if ask.tool:
            arguments = json.dumps(example_arguments(ask.tool.schema))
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
