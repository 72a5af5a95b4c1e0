"""Markdown as a flat list of steps for the player, each with its place in the source. Never HTML.

Here the whole text is parsed before any is shown, so an open fence or a half-written table never changes its look.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import accumulate
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from pygments import token as kinds
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.text.words import UNSPACED

MarkdownStep = list[Any]
Highlighter = Callable[[str, str], Iterable[tuple[str, str]]]
"""From code and its fence's info, pieces of the code with their styles."""

MAX_MARKDOWN_CHARACTERS = 200_000
_CODE_STYLES = {
    kinds.Comment: "comment",
    kinds.String: "string",
    kinds.Number: "number",
    kinds.Keyword: "keyword",
    kinds.Operator.Word: "keyword",
    kinds.Name.Function: "name",
    kinds.Name.Class: "name",
    kinds.Name.Builtin: "name",
    kinds.Name.Tag: "name",
}
_TASK = re.compile(r"\[([ xX])\](?: +|$)")
_CJK = re.compile(f"[{UNSPACED}\\uac00-\\ud7a3\\u3001-\\u303f\\uff01-\\uff60]")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


@lru_cache(maxsize=4)
def markdown_steps(source: str) -> list[MarkdownStep]:
    if len(source) > MAX_MARKDOWN_CHARACTERS:
        raise InputError(f"Markdown is limited to {MAX_MARKDOWN_CHARACTERS:,} characters. Switch it off for this text.")
    offsets = utf16_offsets(source)
    return [[offsets[offset], *rest] for offset, *rest in steps_of(source, new_parser().parse(source), highlight)]


def new_parser() -> MarkdownIt:
    parser = MarkdownIt("js-default")
    parser.inline.ruler2.before("balance_pairs", "cjk_emphasis", _allow_cjk_emphasis)
    return parser


def _allow_cjk_emphasis(state: StateInline) -> None:
    """CommonMark wants a space beside the stars of **「this」**, and these scripts have no spaces to give."""
    for delimiters in (state.delimiters, *(meta["delimiters"] for meta in state.tokens_meta if meta)):
        for delimiter in delimiters:
            if chr(delimiter.marker) not in "*~":
                continue
            before = _beside(state.tokens, delimiter.token, -1)[-1:]
            after = _beside(state.tokens, delimiter.token, 1)[:1]
            if _CJK.search(before + after):
                delimiter.open = bool(after.strip())
                delimiter.close = bool(before.strip())


def _beside(tokens: list[Token], index: int, direction: int) -> str:
    """The text next to a run of markers, each of which is a token. A link or code counts as a letter."""
    marker = tokens[index].content
    while 0 <= index < len(tokens) and tokens[index].type == "text" and tokens[index].content == marker:
        index += direction
    if not 0 <= index < len(tokens) or tokens[index].type.endswith("break"):
        return ""
    return tokens[index].content if tokens[index].type.startswith("text") else "a"


def plain_text(source: str, start: int = 0, end: int | None = None) -> str:
    """What that part of the source says, on one line and without its marks."""
    end = len(source) if end is None else end
    pieces = [
        detail[0][max(0, start - offset) : end - offset] if action == "text" else " "
        for offset, action, *detail in _uncoloured_steps(source)
        if offset < end
    ]
    return " ".join("".join(pieces).split())


@lru_cache(maxsize=4)
def _uncoloured_steps(source: str) -> list[MarkdownStep]:
    return steps_of(source, new_parser().parse(source), lambda code, _: [(code, "")])


def steps_of(source: str, tokens: Iterable[Token], highlighter: Highlighter) -> list[MarkdownStep]:
    builder = _Builder(source, highlighter)
    for token in tokens:
        builder.add(token)
    return builder.steps


def utf16_offsets(source: str) -> list[int]:
    """JavaScript counts a character beyond U+FFFF as two."""
    return [0, *accumulate(2 if character > "\uffff" else 1 for character in source)]


def line_starts(source: str) -> list[int]:
    return [0, *accumulate(map(len, _LINE.findall(source)))]


class _Builder:
    def __init__(self, source: str, highlighter: Highlighter) -> None:
        self._source = source
        self._highlighter = highlighter
        self._line_starts = line_starts(source)
        self._cursor = 0
        self._block_end = len(source)
        self.steps: list[MarkdownStep] = []

    def add(self, token: Token) -> None:
        if token.map:
            self._cursor = max(self._cursor, self._line_starts[token.map[0]])
            self._block_end = self._line_starts[min(token.map[1], len(self._line_starts) - 1)]
        if token.type == "inline":
            self._add_inline(self._without_task_box(token))
        elif token.type in ("fence", "code_block"):
            self._add_code(token)
        elif not token.hidden:
            if token.nesting >= 0:
                detail = token.attrGet("start") or str(token.attrGet("style") or "").partition(":")[2]
                self.steps.append([self._cursor, "open", token.tag, *([detail] if detail else [])])
            if token.nesting <= 0:
                self._close()

    def _close(self) -> None:
        self.steps.append([self._cursor, "close"])

    def _without_task_box(self, inline: Token) -> list[Token]:
        """An item that begins with [ ] or [x] is a task, and the player draws its box."""
        children = inline.children or []
        opened = [step for step in self.steps[-2:] if step[1:] != ["open", "p"]]
        box = _TASK.match(inline.content) and children and _TASK.match(children[0].content)
        if not (box and opened and opened[-1][1:] == ["open", "li"]):
            return children
        opened[-1].append("to do" if box[1] == " " else "done")
        self._cursor = max(self._cursor, self._source.find(box[0], self._cursor, self._block_end)) + box.end()
        return [children[0].copy(content=children[0].content[box.end() :]), *children[1:]]

    def _add_inline(self, children: list[Token]) -> None:
        styles: list[str] = []
        for child in children:
            if child.nesting > 0:
                styles.append(_link_style(child, "href") if child.tag == "a" else child.tag)
            elif child.nesting < 0:
                styles.pop()
                if child.tag == "a" and self._source.startswith("](", self._cursor):
                    self._cursor = max(self._cursor, self._source.find(")", self._cursor, self._block_end))
            elif child.type.endswith("break"):
                self._add_text("\n", "")
            elif child.type == "image":
                self._add_text(child.content or "image", _link_style(child, "src"))
            else:
                self._add_text(child.content, " ".join([*styles, *(["code"] if child.tag == "code" else [])]))

    def _add_code(self, token: Token) -> None:
        self.steps.append([self._cursor, "open", "pre"])
        if token.type == "fence" and token.map:
            self._cursor = self._line_starts[min(token.map[0] + 1, len(self._line_starts) - 1)]
        for text, style in self._highlighter(token.content.removesuffix("\n"), token.info):
            for line in _LINE.findall(text):
                self._add_text(line, style)
        self._close()

    def _add_text(self, text: str, style: str) -> None:
        """The parser gives no inline positions, so the text is looked up. One with an escape stays at the cursor."""
        if not text:
            return
        found = self._source.find(text, self._cursor, self._block_end)
        self.steps.append([max(found, self._cursor), "text", text, style])
        self._cursor = (
            found + len(text) if found >= 0 else min(self._cursor + len(text), max(self._block_end, self._cursor))
        )


def _link_style(token: Token, attribute: str) -> str:
    """The player shows the address on hover, so a page holds none that its owner could not see."""
    return f"link to={address}" if (address := token.attrGet(attribute)) else "link"


def highlight(code: str, info: str) -> Iterator[tuple[str, str]]:
    try:
        lexer = get_lexer_by_name((info.split() or ["text"])[0], stripnl=False, ensurenl=False)
    except ClassNotFound:
        yield code, ""
        return
    for kind, text in lexer.get_tokens(code):
        yield text, next((style for family, style in _CODE_STYLES.items() if kinds.is_token_subtype(kind, family)), "")
