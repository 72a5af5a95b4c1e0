"""Where words and sentences end, so that a pause never falls inside one."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
"""Han and kana are written without spaces, so each character counts as a word, as word processors count them."""

# A no-break space holds a word together, and so does the space in "1 200" or "94 €".
_WORD = re.compile(rf"(?:[^\s{UNSPACED}]|[\u00a0\u202f]|(?<=\d) (?=\d{{3}}|[€£$%]))+")
_COMPOUND = re.compile(r"\w\W+\w")
_SENTENCE_END = re.compile(r"[.!?…][\"'”’)*_]*(?=\s)|[。！？\n]")
_NO_SENTENCE_END = re.compile(r"(?:\b(?:Mrs?|Ms|Dr|Prof|St|vs|e\.g|i\.e)|(?:^|\n)\s*\d+)\.$")


def count_words(text: str) -> int:
    unspaced = len(re.findall(f"[{UNSPACED}]", text))
    return unspaced + sum(any(map(str.isalnum, word)) for word in re.split(f"[\\s{UNSPACED}]+", text))


def sentence_ends(text: str) -> list[int]:
    """The offset after each piece that would be handed to a voice. The last is the end of the text."""
    ends = [0]
    for match in _SENTENCE_END.finditer(text):
        sentence = text[ends[-1] : match.end()]
        if any(map(str.isalnum, sentence)) and not _NO_SENTENCE_END.search(sentence):
            ends.append(match.end())
    if len(ends) > 1 and not any(map(str.isalnum, text[ends[-1] :])):
        ends.pop()
    return [*ends[1:], len(text)]


def whole_words(texts: Sequence[str], pauses: Sequence[int]) -> list[str]:
    """The same text in as many pieces, with no word on both sides of a pause. Each pause follows that many pieces.

    A word that a pause would split waits until after it, unless it is the first, which would leave nothing on show.
    """
    text = "".join(texts)
    cuts = [0, *accumulate(map(len, texts))]
    words = [match.span() for match in _WORD.finditer(text)]
    for pause in pauses:
        word = bisect_left(words, (cuts[pause], 0)) - 1
        if word < 0 or words[word][1] < cuts[pause]:
            continue
        start, end = words[word]
        if end == cuts[pause]:
            # Until a space follows, showing text word by word would hold back the "40" of "17:40".
            if text[end : end + 1].isspace() and _COMPOUND.search(text, start, end):
                next_piece = bisect_left(cuts, end + 1)
                cuts[pause:next_piece] = [end + 1] * (next_piece - pause)
        elif text[:start].strip():
            first_held = bisect_left(cuts, start)
            cuts[first_held : pause + 1] = [start] * (pause + 1 - first_held)
        else:
            first_whole = bisect_left(cuts, end)
            cuts[pause:first_whole] = [end] * (first_whole - pause)
    return [text[cuts[index] : cuts[index + 1]] for index in range(len(texts))]
