"""When a turn is heard, and a written turn under a profile's voice budget."""

from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.turn import Kind, Turn
from tokenpace.emulator.text.words import sentence_ends
from tokenpace.emulator.timing.voice_budget import VoiceBudget
from tokenpace.emulator.turns.conversation import Completion, ScriptedTurn, Step


class Speech(NamedTuple):
    span: int
    """The index of its synthesis."""
    lag_ms: float
    """From the start of the synthesis to the user's ear."""
    heard_ms: float


def speeches(turn: Turn) -> list[Speech]:
    """Each synthesis that reaches the user, by itself or through the waits that are its children."""
    found = []
    for index, span in enumerate(turn.spans):
        synthesis = index if span.kind == "tts" or span.parent is None else span.parent
        if turn.spans[synthesis].kind == "tts" and span.output_ms is not None:
            found.append(Speech(synthesis, max(0, span.output_ms - turn.spans[synthesis].start_ms), span.output_ms))
    return found


def messages_heard_ms(turn: Turn) -> dict[int, float]:
    """When each message is first heard, by its span. Speech with no words of its own is the last call's before it."""
    heard_ms: dict[int, float] = {}
    calls = sorted((span.start_ms, index) for index, span in enumerate(turn.spans) if span.kind == "llm")
    for said in speeches(turn):
        speech = turn.spans[said.span]
        earlier = bisect_right(calls, (speech.start_ms, len(turn.spans)))
        if speech.parent is not None and turn.spans[speech.parent].kind == "llm":
            heard_ms.setdefault(speech.parent, said.heard_ms)
        elif speech.words:
            heard_ms[said.span] = said.heard_ms
        elif earlier:
            heard_ms.setdefault(calls[earlier - 1][1], said.heard_ms)
    return heard_ms


def shown_runs(turn: Turn) -> set[str]:
    """Their ids. Of a recorded turn, only the calls that are taken to have reached the user are shown."""
    heard_ms = messages_heard_ms(turn)
    return {
        span.run
        for index, span in enumerate(turn.spans)
        if span.run and (turn.written or span.output_ms is not None or index in heard_ms)
    }


def first_speech(turn: Turn) -> Speech | None:
    return min(speeches(turn), key=lambda speech: speech.heard_ms, default=None)


def first_sentence_ms(run: Run) -> float:
    """Speech is synthesised a sentence at a time. For a run that has events and text."""
    length = sentence_ends(run.text)[0]
    answer = [event for event in run.events if event.channel == "answer"]
    written = accumulate(len(event.text) for event in answer)
    return next(event.t_ms for event, characters in zip(answer, written, strict=True) if characters >= length)


def under_budget(exchange: ScriptedTurn, budget: VoiceBudget | None) -> ScriptedTurn:
    """Every message is spoken, and the budget's stages replace the written recognition, synthesis and their waits."""
    if budget is None:
        return exchange
    listening = [
        _stage("other", "network in", budget.network_in_ms),
        _stage("other", "end of turn", budget.end_of_turn_ms),
        _stage("stt", "recognition", budget.recognition_ms),
    ]
    speech = [
        _stage("tts", "synthesis", budget.synthesis_ms),
        _stage("other", "network out", budget.network_out_ms),
    ]
    parts: list[Completion | Step] = [stage for stage in listening if stage.ms]
    for part in _after_recognition(exchange.parts):
        parts.append(replace(part, speech=speech) if isinstance(part, Completion) and part.text else part)
    return replace(exchange, parts=parts)


def _stage(kind: Kind, name: str, ms: float) -> Step:
    return Step(kind, name, ms, words="", parallel=False)


def _after_recognition(parts: list[Completion | Step]) -> list[Completion | Step]:
    """Without the opening Recognition and the Waits that lead to it. A look-up among them stays."""
    first_call = next(index for index, part in enumerate(parts) if isinstance(part, Completion))
    opening = [part for part in parts[:first_call] if isinstance(part, Step)]
    recognised = max((index + 1 for index, step in enumerate(opening) if step.kind == "stt"), default=0)
    look_ups = [step for step in opening[:recognised] if step.kind == "retrieval"]
    rest = [*look_ups, *parts[recognised:]]
    if isinstance(rest[0], Step):
        rest[0] = replace(rest[0], parallel=False)  # The step that it ran beside is gone.
    return rest
