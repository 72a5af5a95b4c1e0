"""Markdown as an app shows it, which parses the text so far again whenever more comes.

The steps are those of `markdown.py` and one more. [offset, "back", count] takes back the last `count` units that were
shown, where a unit is a UTF-16 character of text, the opening of a block or its close.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from os.path import commonprefix
from typing import Any, NamedTuple

from markdown_it.token import Token

from tokenpace.emulator.errors import InputError
from tokenpace.scene.markdown import MarkdownStep, highlight, line_starts, new_parser, steps_of, utf16_offsets
from tokenpace.scene.open_markers import with_markers_closed, without_undecided_line

Part = tuple[Any, ...]
"""A step without its offset."""

MAX_PARTIAL_CHARACTERS = 20_000

# A long list or table is parsed again for each of its words. The most work that is allowed takes a few seconds.
_MOST_WORK = 800_000
_MOST_WORK_A_CHARACTER = 400
_CODE = "code block"
_UNSEEN_WHILE_EMPTY = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "td", "tr", "tbody"}
# After a letter these characters change nothing that is shown already, so they need no parse each.
_PLAIN_TEXT = re.compile(r"[^\r\n*_`~\[\]()!<>|\\&;#]*[^\s*_`~\[\]()!<>|\\&;#]")
_PLAIN_CODE = re.compile(r"[^\r\n]+")
_SETTLING_START = re.compile(r"(?<=\n)[ \t]*\r?\n(?=[^\r\n]*?[^\W\d_])")
_BLOCK_PARSER = new_parser().disable("inline")
_INLINE_PARSER = new_parser()


class _Parsed(NamedTuple):
    parts: list[Part]
    settled: int
    """How much of the text no later character can change."""
    work: int


@lru_cache(maxsize=8)
def partial_steps(source: str, close_markers: bool, ended: bool = True) -> list[MarkdownStep]:
    if len(source) > MAX_PARTIAL_CHARACTERS:
        raise InputError(
            f"Markdown is parsed as it arrives for up to {MAX_PARTIAL_CHARACTERS:,} characters, and this text has "
            f"{len(source):,}. Shorten it, or have it parsed whole."
        )
    return _Reparser(source, close_markers, ended).steps()


class _Reparser:
    def __init__(self, source: str, close_markers: bool, ended: bool) -> None:
        self._source = source
        self._close_markers = close_markers
        self._ended = ended
        self._offsets = utf16_offsets(source)
        environment: dict[str, Any] = {}
        whole = steps_of(source, _INLINE_PARSER.parse(source, environment), highlight)
        # A link's definition changes the text that refers to it, however far back.
        self._may_settle = not environment.get("references")
        self._colours = {
            offset + index: step[2] for offset, *step in whole if step[0] == "text" for index in range(len(step[1]))
        }
        self._start = 0
        self._work = 0

    def steps(self) -> list[MarkdownStep]:
        steps: list[MarkdownStep] = []
        shown: list[Part] = []
        offset = 0
        while offset < len(self._source):
            previous = offset
            offset, parsed = self._next(previous, shown)
            taken_back, added = _difference(shown, parsed.parts)
            if taken_back:
                steps.append([self._offsets[offset] - 1, "back", taken_back])
            steps += self._placed(added, previous, offset)
            shown = parsed.parts
            if parsed.settled and self._may_settle:
                self._start += parsed.settled
                shown = self._parse(offset).parts
        return steps

    def _next(self, offset: int, shown: list[Part]) -> tuple[int, _Parsed]:
        """The end of a stretch that only adds its own characters, or else the next character."""
        plain = _PLAIN_CODE if shown and shown[-1][-1] == _CODE else _PLAIN_TEXT
        stretch = plain.match(self._source, offset, len(self._source) - 1)
        if stretch and offset and self._source[offset - 1].isalpha():
            parsed = self._parse(stretch.end())
            taken_back, added = _difference(shown, parsed.parts)
            if not taken_back and [part[:2] for part in added] in ([], [("text", stretch.group())]):
                return stretch.end(), parsed
        return offset + 1, self._parse(offset + 1)

    def _parse(self, end: int) -> _Parsed:
        is_final = self._ended and end == len(self._source)
        parsed = _parse(self._source[self._start : end], self._close_markers and not is_final)
        self._work += parsed.work
        if self._work > min(_MOST_WORK, _MOST_WORK_A_CHARACTER * len(self._source)):
            raise InputError(
                "This text has too long a list, table or paragraph to parse again at every word. "
                "Shorten that part, or have the Markdown parsed whole."
            )
        return parsed

    def _placed(self, parts: list[Part], previous: int, end: int) -> Iterator[MarkdownStep]:
        """The player shows a step once it is past its offset, and a text's characters one by one from there."""
        due = self._offsets[end] - 1
        for index, part in enumerate(parts):
            if part[0] != "text":
                yield [due, *part]
                continue
            _, text, style = part
            after = sum(len(later[1]) for later in parts[index + 1 :] if later[0] == "text")
            position = end - after - len(text)
            was_held = position < 0 or self._source[position:previous].strip(" ")
            is_as_written = not was_held and self._source.startswith(text, position)
            if not is_as_written:
                yield [due, "back", 0]  # The text waits behind this step, and then comes all at once.
            for piece, colour in self._coloured(text, position) if style == _CODE else [(text, style)]:
                yield [self._offsets[position] if is_as_written else due + 1 - _units(text), "text", piece, colour]
                position += len(piece)

    def _coloured(self, code: str, position: int) -> Iterator[tuple[str, str]]:
        """Code has the colours that it will end with. Colouring it again at every word would take minutes."""
        for colour, run in groupby(enumerate(code, position), lambda each: self._colours.get(each[0], "")):
            yield "".join(character for _, character in run), colour


@lru_cache(maxsize=512)
def _parse(text: str, close_markers: bool) -> _Parsed:
    """Cached for a chat's reply, which is asked for again as it grows."""
    if close_markers:
        text = without_undecided_line(text)
    environment: dict[str, Any] = {}
    tokens = _BLOCK_PARSER.parse(text, environment)
    filled = [token for token in tokens if token.content or token.type in ("fence", "hr")]
    work = len(tokens) + len(text) // 50
    for token in filled:
        if token.type == "inline":
            is_last = token is filled[-1]
            content = with_markers_closed(token.content) if close_markers and is_last else token.content
            token.children = _inline(content, environment) if environment else _cached_inline(content)
            work += _inline_work(content) if is_last or environment else len(token.children)
    parts = _parts(steps_of(text, tokens, lambda code, _: [(code, _CODE)]))
    return _Parsed(parts, _settled(text, tokens), work)


def _inline_work(content: str) -> int:
    """Weighed by their cost. At each bracket the parser looks far ahead for the end of a link."""
    return len(content) // 10 + 4 * sum(map(content.count, "*_`~")) + 40 * content.count("[")


def _inline(content: str, environment: dict[str, Any]) -> list[Token]:
    return _INLINE_PARSER.parseInline(content, environment)[0].children or []


@lru_cache(maxsize=512)
def _cached_inline(content: str) -> list[Token]:
    return _inline(content, {})


def _parts(steps: list[MarkdownStep]) -> list[Part]:
    """Texts of one style are joined. Blocks stay open at the end, and those that show nothing yet are left out."""
    parts: list[Part] = []
    for _, *part in steps:
        if part[0] == "text" and parts and parts[-1][0] == "text" and parts[-1][2] == part[2]:
            part[1] = parts.pop()[1] + part[1]
        parts.append(tuple(part))
    while parts and (parts[-1][0] == "close" or (parts[-1][0] == "open" and parts[-1][1] in _UNSEEN_WHILE_EMPTY)):
        parts.pop()
    return parts


def _settled(text: str, tokens: list[Token]) -> int:
    """A block that follows an empty line and shows a letter in its first line can no longer join the one before."""
    blocks = [token.map for token in tokens if token.level == 0 and token.map]
    if len(blocks) < 2 or blocks[-1][0] < 2:
        return 0
    starts = line_starts(text)
    start = _SETTLING_START.match(text, starts[blocks[-1][0] - 1])
    return start.end() if start else 0


def _difference(before: list[Part], after: list[Part]) -> tuple[int, list[Part]]:
    """How many units to take back from `before`, and the parts to add then."""
    pairs = enumerate(zip(before, after, strict=False))
    same = next((index for index, (old, new) in pairs if old != new), min(len(before), len(after)))
    removed = before[same:]
    added = after[same:]
    taken_back = sum(_units(part[1]) if part[0] == "text" else 1 for part in removed)
    if removed and added and removed[0][0] == added[0][0] == "text" and removed[0][2] == added[0][2]:
        _, text, style = added.pop(0)
        kept = commonprefix([removed[0][1], text])  # noqa: RUF071
        taken_back -= _units(kept)
        if text != kept:
            added.insert(0, ("text", text.removeprefix(kept), style))
    return taken_back, added


def _units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2
