"""How long a person has nothing to read or hear in a turn."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from tokenpace.emulator.judging.evidence import Use, thresholds
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import Trace
from tokenpace.emulator.records.turn import Span, Turn
from tokenpace.emulator.text.tokenizing import APPROXIMATE
from tokenpace.emulator.text.words import sentence_ends
from tokenpace.emulator.timing.emulation import sample_text
from tokenpace.emulator.turns.calls import TurnCall, call_of
from tokenpace.emulator.turns.speech import first_sentence_ms
from tokenpace.emulator.turns.tree import TOOL_KINDS, Tree


class Waited(NamedTuple):
    first_ms: float
    """Until the first word."""
    total_ms: float
    """That, and every later moment at which the person has caught up with the reply."""


class _Words(NamedTuple):
    t_ms: float
    tokens: int


def is_lone_reply(turn: Turn) -> bool:
    return len(turn.spans) == 1


def waits(trace: Trace, use: Use) -> list[Waited]:
    runs = trace.runs_by_id()
    return [_waited(turn, runs, use) for turn in trace.turns]


def _waited(turn: Turn, runs: Mapping[str, Run], use: Use) -> Waited:
    shown = sorted(_shown(turn, runs, needs_sentence=use == "voice" and not turn.is_spoken))
    # One step of an agent is read by a program, which needs all of it.
    if not shown or (use == "agent" and is_lone_reply(turn)):
        return Waited(turn.total_ms, turn.total_ms)
    token_ms = 1000 / thresholds(use).tokens_per_s
    earlier_tokens = accumulate((each.tokens for each in shown), initial=0)
    # All the time before a token that was not spent on earlier ones was spent waiting.
    idle_ms = max(each.t_ms - tokens * token_ms for each, tokens in zip(shown, earlier_tokens, strict=False))
    return Waited(shown[0].t_ms, idle_ms)


def _shown(turn: Turn, runs: Mapping[str, Run], needs_sentence: bool) -> Iterator[_Words]:
    """The model's words. A tool's progress message is not among them: the person still waits for the reply."""
    tree = Tree(turn)
    writer: tuple[Span, TurnCall] | None = None
    for index, span in sorted(enumerate(turn.spans), key=lambda each: each[1].start_ms):
        if span.kind == "llm":
            run = runs.get(span.run or "")
            writer = (span, call_of(tree, index, run)) if run else None
        if span.output_ms is None or span.kind in TOOL_KINDS:
            continue
        if writer is None:
            yield _Words(span.output_ms, 0)
            continue
        call_span, call = writer
        from_ms = max(span.output_ms, call_span.start_ms + _sentence_ms(call) if needs_sentence else 0)
        for t_ms, tokens in _answer(call):
            yield _Words(max(from_ms, call_span.start_ms + t_ms), tokens)


def _answer(call: TurnCall) -> list[_Words]:
    if call.run.events:
        return [_Words(event.t_ms, event.tokens) for event in call.run.events if event.channel == "answer"]
    # At an even pace, the person waits longest for the first token or for the last.
    return [_Words(call.answer_ms, max(call.tokens - call.thinking_tokens - 1, 0)), _Words(call.busy_ms, 1)]


def _sentence_ms(call: TurnCall) -> float:
    """When a voice can begin. Without the time of each word, the answer is taken to come at an even pace."""
    text = call.run.text
    if text and call.run.events:
        return first_sentence_ms(call.run)
    tokens = call.tokens - call.thinking_tokens
    sentence_tokens = round(tokens * sentence_ends(text)[0] / len(text)) if text else _sample_sentence_tokens()
    share = min(1, max(sentence_tokens - 1, 0) / max(tokens - 1, 1))
    return call.answer_ms + share * (call.busy_ms - call.answer_ms)


@cache
def _sample_sentence_tokens() -> int:
    """The reply that a profile is judged on, so that a run with no text gets the verdict of its fit."""
    sample = sample_text("voice")
    return len(APPROXIMATE.split(sample[: sentence_ends(sample)[0]]))
