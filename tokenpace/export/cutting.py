"""A race made to fit a length of time. Its text is cut, and all that is kept plays at its own time."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.records.event import Event
from tokenpace.emulator.records.playable import playable_events
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import Trace, with_their_runs
from tokenpace.emulator.text.plurals import counted
from tokenpace.emulator.text.words import UNSPACED, count_words, sentence_ends
from tokenpace.emulator.turns.tree import Tree
from tokenpace.export.clip import seconds_to_play
from tokenpace.reports.formatting import seconds
from tokenpace.scene.open_markers import with_markers_closed
from tokenpace.scene.race import race
from tokenpace.scene.scene import Lane
from tokenpace.scene.turn_lanes import call_events
from tokenpace.scene.turn_race import lane_traces
from tokenpace.setup.display import DisplayPolicy
from tokenpace.setup.setup import MAX_LANES, look_of, policy_of

_WORD_END = re.compile(rf"\S(?=\s)|[{UNSPACED}]")
_WORD_START = re.compile(rf"(?<!\w)\w|[{UNSPACED}]")
_A_FEW_WORDS_MS = 500
_LEAST_SHARE_IN_SENTENCES = 0.7
"""A cut goes back to the end of a sentence if that keeps this much of what fits."""


class Shortened(NamedTuple):
    trace: Trace
    note: str


class _Answer(NamedTuple):
    events: list[Event]
    start_ms: float
    """When its events' clock starts, on the scene's."""
    policy: DisplayPolicy

    @property
    def text(self) -> str:
        return "".join(event.text for event in self.events if event.channel == "answer")

    def characters_by(self, limit_ms: float) -> int | None:
        """How many are sure to be on the screen by then, or None if the reply has ended."""
        policy = self.policy
        limit_ms -= self.start_ms + (policy.max_delay_ms if policy.kind == "adaptive" else 0)
        character_ms = 1000 / policy.characters_per_s if policy.kind == "typewriter" else 0
        word_ms = 60_000 / policy.words_per_minute if policy.kind == "reading" else 0
        text = self.text
        count = 0
        shown_ms = 0.0
        for event in self.events:
            shown_ms = max(shown_ms, event.t_ms)
            for _ in event.text if event.channel == "answer" else "":
                shown_ms += character_ms + (word_ms if word_ms and _WORD_START.match(text, count) else 0)
                if shown_ms > limit_ms:
                    return count
                count += 1
            if shown_ms > limit_ms:
                return count
        return None


def shortened(trace: Trace, limit_ms: float) -> Shortened | None:
    """None if it fits as it is. Every lane is cut at the same place, so that the race stays fair."""
    return _shortened_turns(trace, limit_ms) if trace.turns else _shortened_replies(trace.runs[:MAX_LANES], limit_ms)


def _shortened_replies(runs: Sequence[Run], limit_ms: float) -> Shortened | None:
    answers = [_Answer(playable_events(run), 0, policy_of(run)) for run in runs]
    room = _common_room(answers, limit_ms)
    if room is None:
        return None
    kept = _all_cut(answers, room, look_of(runs[0]).markdown)
    if not kept:
        raise _too_short(limit_ms, max(map(_first_word_ms, answers)), "its first word")
    cut = [_with_events(run, events) for run, events in zip(runs, kept, strict=True)]
    words = max(count_words(run.text) for run in cut)
    return Shortened(Trace(cut, []), f"To fit the length, the text is cut after {counted(words, 'word')}.")


def _shortened_turns(trace: Trace, limit_ms: float) -> Shortened | None:
    """The turns that fit, and as much of the next one's answer as does. Speech is never cut."""
    scene = race(*trace)
    lanes = lane_traces(*trace)[:MAX_LANES]
    count = max(len(lane.turns) for lane in scene.lanes)
    for index in range(count):
        playing = [(lane, shown) for lane, shown in zip(lanes, scene.lanes, strict=True) if index < len(shown.turns)]
        turns = [shown.turns[index] for _, shown in playing]
        answers = [_answer_of(lane, shown, index) for lane, shown in playing]
        room = _common_room(answers, limit_ms)
        end_ms = max(turn.start_ms + turn.length_ms for turn in turns)
        if room is None and end_ms <= limit_ms:
            continue
        spoken = any(turn.spoken for turn in turns)
        whole_room = max(len(answer.text) for answer in answers)
        kept = None if spoken else _all_cut(answers, whole_room if room is None else room, scene.look.markdown)
        if not kept and index == 0:
            needed_ms = end_ms if spoken else max(map(_first_word_ms, answers)) or end_ms
            raise _too_short(limit_ms, needed_ms, "the end of its first turn" if spoken else "its first answer")
        cut = [Trace(lane.runs, lane.turns[:index]) for lane in lanes if index >= len(lane.turns) or not kept]
        cut += [_ending_with(lane, index, events) for (lane, _), events in zip(playing, kept or (), strict=False)]
        whole = with_their_runs(
            [run for lane in cut for run in lane.runs], [each for lane in cut for each in lane.turns]
        )
        where = f"in turn {index + 1}" if kept else f"after turn {index}"
        return Shortened(whole, f"To fit the length, the conversation is cut {where} of {count}.")
    return None


def _answer_of(lane: Trace, shown: Lane, index: int) -> _Answer:
    turn = lane.turns[index]
    run_id = None if turn.answer is None else turn.spans[turn.answer].run
    run = next((run for run in lane.runs if run.id == run_id), None)
    events = call_events(Tree(turn), turn.answer, run) if run and turn.answer is not None else []
    return _Answer(events, shown.turns[index].start_ms, shown.policy)


def _ending_with(lane: Trace, index: int, events: list[Event]) -> Trace:
    """The lane up to that turn, which ends with these events of its answer."""
    turn = lane.turns[index]
    assert turn.answer is not None
    answer = turn.spans[turn.answer]
    end_ms = events[-1].t_ms
    spans = [
        span.model_copy(update={"end_ms": min(span.end_ms, end_ms)})
        if span.start_ms <= end_ms
        else span.model_copy(
            update={"start_ms": end_ms, "end_ms": end_ms, "output_ms": None, "words": None, "run": None}
        )
        for span in turn.spans
    ]
    own = [event.model_copy(update={"t_ms": max(0, event.t_ms - answer.start_ms)}) for event in events]
    runs = [_with_events(run, own) if run.id == answer.run else run for run in lane.runs]
    return Trace(runs, [*lane.turns[:index], turn.model_copy(update={"spans": spans, "total_ms": end_ms})])


def _with_events(run: Run, events: list[Event]) -> Run:
    return run if events == run.events else run.changed(events=events, status="complete", finish_reason="stop")


def _common_room(answers: Sequence[_Answer], limit_ms: float) -> int | None:
    return min((count for answer in answers if (count := answer.characters_by(limit_ms)) is not None), default=None)


def _all_cut(answers: Sequence[_Answer], room: int, is_markdown: bool) -> list[list[Event]] | None:
    """None if a lane would show no word."""
    kept = [_cut(answer, room, is_markdown) for answer in answers]
    return kept if all(kept) else None


def _cut(answer: _Answer, room: int, is_markdown: bool) -> list[Event]:
    text = answer.text
    length, ending = (len(text), "") if len(text) <= room else _cut_place(text, room, is_markdown)
    kept: list[Event] = []
    for event in answer.events if length else ():
        if event.channel == "answer" and len(event.text) >= length:
            tokens = min(event.tokens, max(1, round(event.tokens * length / len(event.text))))
            return [*kept, event.model_copy(update={"text": event.text[:length] + ending, "tokens": tokens})]
        kept.append(event)
        length -= len(event.text) if event.channel == "answer" else 0
    return kept


def _cut_place(text: str, room: int, is_markdown: bool) -> tuple[int, str]:
    """How many characters to keep, and what closes them. The closing marks need room too."""
    sentence_end = max((end for end in sentence_ends(text) if end <= room), default=0)
    word_end = max((word.end() for word in _WORD_END.finditer(text, 0, room)), default=0)
    in_sentences = sentence_end > _LEAST_SHARE_IN_SENTENCES * room
    kept = text[: sentence_end if in_sentences else word_end].rstrip()
    closers = ""
    if is_markdown and kept.count("```") % 2 == 0:
        line = kept.rpartition("\n")[2]
        closed = with_markers_closed(line)
        closers = closed.removeprefix(line) if closed.startswith(line) else ""
    return len(kept), closers + ("" if in_sentences else "…")


def _first_word_ms(answer: _Answer) -> float:
    return answer.start_ms + next((event.t_ms for event in answer.events if event.channel == "answer"), 0)


def _too_short(limit_ms: float, needed_ms: float, what: str) -> InputError:
    return InputError(
        f"The slowest lane needs {seconds(needed_ms)} to reach {what}, and a clip never speeds up its clock. "
        f"Give it at least {seconds_to_play(max(needed_ms, limit_ms) + _A_FEW_WORDS_MS)} seconds."
    )
