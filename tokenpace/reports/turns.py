"""Reports on turns: a list of them, and a what-if beside its original."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.tables import write_csv
from tokenpace.emulator.records.trace import Trace
from tokenpace.emulator.records.turn import Span, Turn
from tokenpace.emulator.timing.profile import Profile
from tokenpace.emulator.turns.changes import Changes
from tokenpace.reports.formatting import ABSENT, Table, duration
from tokenpace.reports.waterfall import LEGEND, one_line, waterfall

_MOST_LISTED = 50
_MOST_DRAWN = 4
_FIGURES = ["First output", "Answer", "Total"]


def chosen_turns(turns: Sequence[Turn], number: int | None) -> list[int]:
    """The indexes of those to draw: the one asked for, else all of a few, else the longest."""
    if number is not None:
        if not 1 <= number <= len(turns):
            raise InputError(f"--turn must be from 1 to {len(turns):,}, the number of turns; got {number}.")
        return [number - 1]
    if len(turns) <= _MOST_DRAWN:
        return list(range(len(turns)))
    return [max(range(len(turns)), key=lambda index: turns[index].total_ms)]


def waterfalls(turns: Sequence[Turn], chosen: Sequence[int], changed: Sequence[Turn] = ()) -> list[str]:
    """With `changed`, each turn is followed by its replay on the same scale."""
    names = _names(turns)
    lines = []
    for index in chosen:
        title = f"Turn {index + 1}: {one_line(names[index])}".removesuffix(": ")
        scale_ms = changed[index].total_ms if changed else 0
        lines += [title, *waterfall(turns[index], scale_ms), ""]
        if changed:
            lines += [f"Turn {index + 1}, changed", *waterfall(changed[index], turns[index].total_ms), ""]
    if len(chosen) < len(turns):
        return [*lines, LEGEND, f"There are {len(turns):,} turns. Draw another with --turn."]
    return [*lines, LEGEND]


def turn_table(trace: Trace) -> Table:
    runs = trace.runs_by_id()
    names = _names(trace.turns)
    rows = []
    for number, turn in enumerate(trace.turns[:_MOST_LISTED], 1):
        prompts = [runs[span.run].prompt_tokens or 0 for span in turn.spans if span.run in runs]
        context = f"{max(prompts):,}" if any(prompts) else ABSENT
        rows.append([f"{number} {one_line(names[number - 1], 40)}", *_figures(turn), context])
    return Table(_title("Turns", len(trace.turns)), ["", *_FIGURES, "Longest prompt"], rows)


def race_table(lanes: Mapping[str, Sequence[Turn]]) -> Table:
    """Each lane's turns, by its name."""
    rows = [
        [f"{index + 1} {name}", *_figures(turns[index])]
        for index in range(max(map(len, lanes.values())))
        for name, turns in lanes.items()
        if index < len(turns)
    ]
    for name, turns in lanes.items():
        rows.append([f"All {name}", "", "", duration(sum(turn.total_ms for turn in turns))])
    return Table("The race, turn by turn", ["", *_FIGURES], rows)


def context_table(lanes: Mapping[str, Trace]) -> Table:
    """How the context grows, and how much of it each lane's model has to read."""
    columns = [_tokens_read(lane) for lane in lanes.values()]
    rows = [[f"Turn {number}", *cells] for number, cells in enumerate(zip_longest(*columns, fillvalue=ABSENT), 1)]
    return Table("Prompt tokens that the model reads, of those sent to it", ["", *lanes], rows)


def _tokens_read(trace: Trace) -> list[str]:
    runs = trace.runs_by_id()
    cells = []
    for turn in trace.turns:
        calls = [runs[span.run] for span in turn.spans if span.run in runs]
        sent = sum(call.prompt_tokens or 0 for call in calls)
        known = calls and all(call.prompt_tokens is not None for call in calls)
        cells.append(f"{sum(call.prefill_tokens for call in calls):,} of {sent:,}" if known else ABSENT)
    return cells


def change_table(before: Sequence[Turn], after: Sequence[Turn]) -> Table:
    rows = []
    for index, turn in enumerate(before[:_MOST_LISTED]):
        rows += [[f"{index + 1} original", *_figures(turn)], [f"{index + 1} replay", *_figures(after[index])]]
    return Table(_title("Each turn and its replay", len(before)), ["", *_FIGURES], rows)


def describe_changes(changes: Changes) -> str:
    """As a sentence, or nothing if there are none."""
    parts = {
        "the tools in parallel": changes.parallel_tools,
        "a prefix cache": changes.cached,
        f"{changes.thinking_share:.0%} of the thinking": changes.thinking_share < 1,
        "a progress message": bool(changes.progress),
    }
    made = [part for part, is_made in parts.items() if is_made]
    if len(made) > 1:
        made[-2:] = [" and ".join(made[-2:])]
    return f"With {', '.join(made)}." if made else ""


def describe_silence(profile: Profile) -> str:
    stages = {name.removesuffix("_ms").replace("_", " "): ms for name, ms in profile.voice or ()}
    listed = ", ".join(f"{name} {ms:,.0f} ms" for name, ms in stages.items() if ms)
    return f"{profile.name}: {listed}, and the rest for the model's first sentence."


def spans_csv(turns: Sequence[Turn]) -> str:
    """A row for each span. Its times count from the start of its turn."""
    head = ("turn", "conversation", "kind", "name", "start_ms", "end_ms", "output_ms", "words")
    rows = (
        (number, turn.conversation, span.kind, span.name, *_rounded_times(span), span.words)
        for number, turn in enumerate(turns, 1)
        for span in turn.spans
    )
    return write_csv(head, rows)


def _rounded_times(span: Span) -> list[float | None]:
    return [None if ms is None else round(ms, 3) for ms in (span.start_ms, span.end_ms, span.output_ms)]


def turn_notes(turns: Sequence[Turn]) -> list[str]:
    """Each once, with the turns that it is about unless that is all of them. Written turns share their notes."""
    if all(turn.written for turn in turns):
        return list(dict.fromkeys(note for turn in turns for note in turn.notes))
    numbers: dict[str, list[int]] = {}
    for number, turn in enumerate(turns, 1):
        for note in turn.notes:
            numbers.setdefault(note, []).append(number)
    notes = []
    for note, about in list(numbers.items())[:_MOST_LISTED]:
        more = f" and {len(about) - 1:,} more" if len(about) > 1 else ""
        notes.append(note if len(about) == len(turns) else f"Turn {about[0]}{more}: {note}")
    return notes


def _names(turns: Sequence[Turn]) -> list[str]:
    """Each begins with its conversation, if there are several."""
    several = len({turn.conversation for turn in turns}) > 1
    return [
        f"[{one_line(turn.conversation, 18)}] {turn.name}" if several and turn.conversation else turn.name
        for turn in turns
    ]


def _figures(turn: Turn) -> list[str]:
    return [duration(turn.first_output_ms), duration(turn.answer_ms), duration(turn.total_ms)]


def _title(title: str, count: int) -> str:
    return title if count <= _MOST_LISTED else f"{title}: the first {_MOST_LISTED} of {count:,}"
