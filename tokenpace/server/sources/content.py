"""What a mock says."""

import json
from collections.abc import Sequence
from itertools import cycle, islice
from typing import NamedTuple

from emulator.text.script import load_script
from emulator.text.tokenizing import Piece, Splitter
from emulator.timing.emulation import sample_text
from tokenpace.server.chat import ChatRequest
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

    def reply(self, request: ChatRequest, tokens_left: int | None) -> Reply:
        """`tokens_left` is how many tokens the request's limit leaves for it."""
        if request.tool:
            arguments = json.dumps(example_arguments(request.tool.schema))
            return self._truncated(arguments, tokens_left, "tool_calls")
        if self._kind == "echo":
            reply = self._truncated(request.last_user_message, tokens_left)
        elif self._kind == "script":
            turn = [message["role"] for message in request.messages].count("assistant")
            reply = self._truncated(self._script.reply(request.last_user_message, turn), tokens_left)
        elif tokens_left is None:
            reply = Reply(self._sample, "stop")
        else:
            reply = Reply(list(islice(cycle(self._repeating), tokens_left)), "length")
        return _until_stop(reply, request.stop) if request.stop else reply

    def _truncated(self, text: str, tokens_left: int | None, finish_reason: str = "stop") -> Reply:
        tokens_left = self._limit if tokens_left is None else tokens_left
        start = text[: max(1000, tokens_left * _CHARACTERS_PER_TOKEN_AT_MOST)]
        kept = []
        for piece in self._splitter.split(start):
            if (tokens_left := tokens_left - piece.tokens) < 0:
                break
            kept.append(Piece(piece.text, piece.tokens))
        return Reply(kept, "length" if tokens_left < 0 or len(start) < len(text) else finish_reason)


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
