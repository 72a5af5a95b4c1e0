"""A link or a study goes to other people, so it keeps only the text that a lane can show, and plays the same."""

import json
import textwrap
from typing import Any, TypeVar

from tokenpace.emulator.records.event import Event, Record
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.text.tokenizing import Splitter, load_splitter
from tokenpace.emulator.timing.emulation import sample_text
from tokenpace.emulator.turns.entries import Entry, read_entries
from tokenpace.emulator.turns.speech import shown_runs
from tokenpace.emulator.validation import json_object
from tokenpace.setup.samples import CONVERSATIONS, sample_conversation
from tokenpace.setup.setup import Setup

Kind = TypeVar("Kind", bound=Record)


def without_hidden_text(setup: Setup) -> Setup:
    """Thinking is shown only beside the timer."""
    shows_thinking = setup.look.waiting == "timer"
    channels = ("answer", "reasoning") if shows_thinking else ("answer",)

    def as_played(run: Run, is_shown: bool = True) -> Run:
        events = [_event(event, is_shown and event.channel in channels) for event in run.events]
        return _own_fields(run, text=run.text if is_shown else "", events=events, settings={}, recording=None)

    lanes = [lane.changed(run=lane.run and as_played(lane.run)) for lane in setup.lanes]
    if recording := setup.recording:
        turns = [_own_fields(turn, spans=list(map(_own_fields, turn.spans))) for turn in recording.turns]
        shown = {run_id for turn in turns for run_id in shown_runs(turn)}
        recording = recording.changed(runs=[as_played(run, run.id in shown) for run in recording.runs], turns=turns)
    if setup.conversation and setup.conversation not in map(sample_conversation, CONVERSATIONS):
        setup = setup.changed(conversation=_conversation(setup, shows_thinking))
    text = sample_text() if all(lane.run for lane in lanes) else setup.text
    return setup.changed(text=text, lanes=lanes, recording=recording)


def _conversation(setup: Setup, shows_thinking: bool) -> str:
    """What a lane shows stays as it was typed. Of the rest, only its length is left."""
    setup.parsed_conversation()  # A line that is not understood may be one that was meant to be hidden.
    text = setup.conversation or ""
    lines = textwrap.dedent(text).split("\n")
    _, entries = read_entries(text)
    splitter = load_splitter(setup.tokenizer)
    hidden = ("system", "result") if shows_thinking else ("system", "result", "thinking")
    starts = [entry.line - 1 for entry in entries]
    kept = []
    for entry, start, end in zip(entries, starts, [*starts[1:], len(lines)], strict=True):
        if entry.label in hidden:
            tokens = _count(entry.text, splitter) if entry.tokens is None else entry.tokens
            kept.append(f"{entry.label.title()} ({tokens} tokens):")
        elif entry.label == "arguments":
            kept.append(f"Arguments: {_blank_arguments(entry, splitter)}")
        elif entry.label == "format":
            kept.append(lines[start])  # The author's description follows it.
        else:
            kept += lines[start:end]
    return "\n".join(kept)


def _blank_arguments(entry: Entry, splitter: Splitter) -> str:
    """The model takes time to write them, so they are replaced by as many tokens of filler."""

    def length(arguments: dict[str, Any]) -> int:
        return _count(json.dumps({"arguments": arguments}, ensure_ascii=False), splitter)

    arguments = json_object(entry.text, "Arguments")
    missing = length(arguments) - length({"x": 0})
    return json.dumps({"x" + " x" * missing: 0} if arguments else {})


def _count(text: str, splitter: Splitter) -> int:
    return sum(piece.tokens for piece in splitter.split(text))


def _own_fields(record: Kind, **changes: Any) -> Kind:
    """What another tool added to a record may hold anything."""
    kind = type(record)
    return kind(**{name: getattr(record, name) for name in kind.model_fields} | changes)


def _event(event: Event, is_shown: bool) -> Event:
    if is_shown:
        return _own_fields(event, token_ids=None)
    # An event with neither text nor tokens would no longer count as output.
    text = "…" if event.text and not event.tokens else ""
    return Event(t_ms=event.t_ms, text=text, tokens=event.tokens, source=event.source, channel=event.channel)
