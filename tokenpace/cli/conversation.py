"""`tokenpace emulate --conversation`: one profile streams it, and several race through it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import typer

from tokenpace.cli.saving import deliver
from tokenpace.cli.terminal import format_table, say, show_event, warn
from tokenpace.emulator.records.event import Event
from tokenpace.emulator.records.trace import Trace, with_their_runs
from tokenpace.emulator.records.turn import Turn
from tokenpace.emulator.text.plurals import counted
from tokenpace.emulator.timing.pacing import paced
from tokenpace.jobs.conversation import ConversationRequest, play_conversation
from tokenpace.reports.formatting import duration
from tokenpace.reports.turns import race_table, turn_table, waterfalls
from tokenpace.reports.waterfall import one_line


def show_conversation(request: ConversationRequest, instant: bool, out: Path | None, as_json: bool) -> None:
    lanes, description = play_conversation(request)
    for paragraph in description:
        say(f"{paragraph}\n")
    for lane in lanes:
        first = lane.turns[0]
        warn(f"{first.conversation}: {note}" if len(lanes) > 1 else note for note in first.notes)
    count = len(lanes[0].turns)
    played = 0
    try:
        for index in range(count):
            cues = list(_streamed(lanes[0], index) if len(lanes) == 1 else _raced(lanes, index))
            cues.sort(key=lambda cue: cue.t_ms)
            for cue in cues if instant else paced(cues):
                if not as_json:
                    show_event(cue)
            played += 1
    except KeyboardInterrupt:
        say(f"\nStopped after {played} of {counted(count, 'turn')}.")
        if not played:
            raise typer.Exit(1) from None
        lanes = [with_their_runs(lane.runs, lane.turns[:played]) for lane in lanes]
    if not as_json and len(lanes) > 1:
        say(format_table(race_table({str(lane.turns[0].conversation): lane.turns for lane in lanes})))
    elif not as_json:
        turns = lanes[0].turns
        say("\n".join([*waterfalls(turns, range(len(turns))), "", format_table(turn_table(lanes[0]))]))
    if not as_json and any(turn.is_spoken for turn in lanes[0].turns):
        say("To hear it, save it with --out voice.json, and run: tokenpace export voice.json --out voice.html")
    runs = [run for lane in lanes for run in lane.runs]
    deliver(runs, out, as_json, [turn for lane in lanes for turn in lane.turns])
    if played < count:
        raise typer.Exit(1)


def _question(turn: Turn) -> Event:
    return Event(t_ms=0, text=f"User: {turn.name}\n" if turn.name else "")


def _streamed(lane: Trace, index: int) -> Iterator[Event]:
    """What the terminal prints, and when."""
    turn = lane.turns[index]
    runs = lane.runs_by_id()
    yield _question(turn)
    for span in turn.spans:
        if span.words:
            yield Event(t_ms=span.start_ms, text=f"[{span.words}]\n")
        if span.run is None:
            continue
        events = runs[span.run].events
        if events[0].channel == "reasoning":
            yield Event(t_ms=span.start_ms + events[0].t_ms, text="[Thinking…]\n")
        if answer := [event for event in events if event.channel == "answer"]:
            yield Event(t_ms=span.start_ms + answer[0].t_ms, text="Assistant: ")
            yield from (Event(t_ms=span.start_ms + event.t_ms, text=event.text) for event in answer)
            yield Event(t_ms=span.start_ms + answer[-1].t_ms, text="\n")
    yield Event(t_ms=turn.total_ms + 1e-3, text="\n")


def _raced(lanes: Sequence[Trace], index: int) -> Iterator[Event]:
    """A line for each thing that a lane's user begins to see or hear. The lanes start each turn together."""
    turns = [lane.turns[index] for lane in lanes]
    width = max(len(turn.conversation or "") for turn in turns)
    yield _question(turns[0])
    for lane, turn in zip(lanes, turns, strict=True):
        texts = {run.id: run.text for run in lane.runs}
        said = ""
        moments = []
        for span in turn.spans:
            said = texts[span.run] if span.run else said
            if span.output_ms is not None:
                moments.append((span.output_ms, f"[{span.words}]" if span.words else said))
        for t_ms, text in [*moments, (turn.total_ms, "(done)")]:
            yield Event(t_ms=t_ms, text=f"{duration(t_ms):>10}  {turn.conversation:{width}}  {one_line(text, 60)}\n")
    yield Event(t_ms=max(turn.total_ms for turn in turns), text="\n")
