"""From a response's bytes, cut anywhere, to its messages: server-sent events as WHATWG defines them, or JSON Lines."""

import codecs
import re
from typing import NamedTuple

from emulator.errors import TokenpaceError

MAX_MESSAGE_CHARACTERS = 8_000_000

# Only these end a line. `str.splitlines` also splits at U+2028 and others, which JSON may hold as they are.
_LINE_END = re.compile(r"\r\n|\r|\n")


class Message(NamedTuple):
    data: str
    event: str = ""


class _Lines:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._begun: list[str] = []
        self._after_cr = False
        self.pending_characters = 0

    def feed(self, data: bytes) -> list[str]:
        if not (text := self._decoder.decode(data)):
            return []
        if self._after_cr:
            text = text.removeprefix("\n")
        self._after_cr = text.endswith("\r")
        *lines, rest = _LINE_END.split(text)
        if lines:
            lines[0] = "".join([*self._begun, lines[0]])
            self._begun, self.pending_characters = [], 0
        self._begun.append(rest)
        self.pending_characters += len(rest)
        _check_size(self.pending_characters)
        return lines


class EventStream:
    def __init__(self) -> None:
        self._lines = _Lines()
        self._data: list[str] = []
        self._size = 0
        self._event = ""

    def feed(self, data: bytes) -> list[Message]:
        messages = []
        for line in self._lines.feed(data):
            name, _, value = line.partition(":")
            if not line:
                if self._data:
                    messages.append(Message("\n".join(self._data), self._event))
                self._data, self._size, self._event = [], 0, ""
            elif name == "data":
                self._data.append(value.removeprefix(" "))
                self._size += len(line)
                _check_size(self._size)
            elif name == "event":
                self._event = value.removeprefix(" ")
        return messages

    def close(self) -> list[Message]:
        """An event that no blank line ended is dropped."""
        return []


class JsonLines:
    def __init__(self) -> None:
        self._lines = _Lines()

    def feed(self, data: bytes) -> list[Message]:
        return [Message(line) for line in self._lines.feed(data)]

    def close(self) -> list[Message]:
        return [message for message in self.feed(b"\n") if message.data.endswith("}")]


def _check_size(characters: int) -> None:
    if characters > MAX_MESSAGE_CHARACTERS:
        raise TokenpaceError(f"One chunk of the reply is over the limit of {MAX_MESSAGE_CHARACTERS:,} characters.")
