"""Up to four lanes of turns side by side: a conversation under several budgets, or a recording and its replays."""

from collections.abc import Sequence
from itertools import islice
from statistics import fmean

from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import Trace, with_their_runs
from tokenpace.emulator.records.turn import Turn
from tokenpace.emulator.timing.profile import Profile
from tokenpace.reports.formatting import seconds
from tokenpace.reports.turns import chosen_turns, context_table, race_table, turn_notes
from tokenpace.scene.scene import Lane, Report, Scene
from tokenpace.scene.speech_plan import as_heard, voiced, with_audio
from tokenpace.scene.turn_lanes import arranged, lane_turn
from tokenpace.setup.display import Look
from tokenpace.setup.setup import MAX_LANES, MAX_TURNS, distinct_titles, label_of, lane_name, look_of, policy_of

_MOST_RUN_NOTES = 10
_MOST_DESCRIBED = 5
_SAMPLE_WORDS = "Sample words stand in for the answer."


def turn_race(runs: Sequence[Run], turns: Sequence[Turn]) -> Scene:
    every_lane = lane_traces(runs, turns)
    traces = [Trace(each.runs, each.turns[:MAX_TURNS]) for each in every_lane[:MAX_LANES]]
    look = look_of(turns[0])
    titles = distinct_titles([_title(each.turns[0]) for each in traces])
    lanes = [_lane(index, title, each, look) for index, (title, each) in enumerate(zip(titles, traces, strict=True))]
    by_title = {
        lane.title: list(map(as_heard, each.turns, lane.turns)) for lane, each in zip(lanes, traces, strict=True)
    }
    run_notes = dict.fromkeys(note for each in traces for run in each.runs for note in run.notes)
    notes = [*_notes(by_title), *islice(run_notes, _MOST_RUN_NOTES)]
    if (played := sum(len(each.turns) for each in traces)) < len(turns):
        notes.append(f"Only the first {played:,} of the {len(turns):,} turns are played.")
    spoken = any(turn.spoken for lane in lanes for turn in lane.turns)
    tables = [race_table(by_title), context_table(dict(zip(titles, traces, strict=True)))]
    report = Report(summary=_summary(by_title, spoken), tables=tables, notes=_paths(lanes))
    return with_audio(Scene(lanes=arranged(lanes, one_after_another=spoken), look=look, notes=notes, report=report))


def lane_traces(runs: Sequence[Run], turns: Sequence[Turn]) -> list[Trace]:
    """Each lane's turns, and their runs."""
    lanes: dict[str, list[Turn]] = {}
    for turn in turns:
        lanes.setdefault(turn.lane, []).append(turn)
    return [with_their_runs(runs, members) for members in lanes.values()]


def one_turn(turns: Sequence[Turn], number: int) -> list[Turn]:
    """That turn of each lane, counted from 1. It is shown as the lane's first turn was."""
    lanes = [each.turns for each in lane_traces([], turns)]
    [index] = chosen_turns(max(lanes, key=len), number)
    return [each[index].model_copy(update={"settings": each[0].settings}) for each in lanes if index < len(each)]


def _lane(index: int, title: str, trace: Trace, look: Look) -> Lane:
    runs = trace.runs_by_id()
    first = trace.turns[0]
    policy = policy_of(first)
    turns = [voiced(lane_turn(turn, runs, look, policy), turn, look) for turn in trace.turns]
    shown = [
        turn.spans[call.span].run for turn, played in zip(trace.turns, turns, strict=True) for call in played.calls
    ]
    made_up = not first.written and any(run_id and not runs[run_id].text for run_id in shown)
    label = label_of(first)
    subtitle = [label.warning, describe_turns(list(map(as_heard, trace.turns, turns)))]
    if policy.kind != "raw":
        subtitle.append(f"then shown {policy.describe().lower()}")
    return Lane(
        name=lane_name(index),
        title=title,
        subtitle=" · ".join(filter(None, subtitle)),
        caption=" ".join(filter(None, [label.caption, _SAMPLE_WORDS if made_up else ""])),
        status="failed" if trace.turns[-1].has_failed else "complete",
        policy=policy,
        turns=turns,
    )


def describe_turns(turns: Sequence[Turn]) -> str:
    first_ms = _mean_ms(turns, "first_output_ms")
    answer_ms = _mean_ms(turns, "answer_ms")
    # A spoken turn's total leaves out the time that its messages take to say, so it would mislead.
    spoken = any(turn.is_spoken for turn in turns)
    parts = []
    if first_ms is not None and first_ms != answer_ms:
        parts.append(f"first {'sound' if spoken else 'output'} {seconds(first_ms)}")
    if answer_ms is not None:
        parts.append(f"answer {seconds(answer_ms)}")
    if (len(turns) == 1 and not spoken) or not parts:
        parts.append(f"done {seconds(fmean(turn.total_ms for turn in turns))}")
    return ("on average, " if len(turns) > 1 else "") + " · ".join(parts)


def _mean_ms(turns: Sequence[Turn], figure: str) -> float | None:
    known = [ms for turn in turns if (ms := getattr(turn, figure)) is not None]
    return fmean(known) if known else None


def _title(turn: Turn) -> str:
    label = label_of(turn)
    if name := label.name.strip() or label.nickname:
        return name
    if not turn.written:
        return "Recorded"
    return "" if turn.conversation == Profile().name else turn.conversation or ""


def _summary(lanes: dict[str, list[Turn]], spoken: bool) -> str:
    """Every lane, from the soonest. A listener notices the silence, so speech is timed to its first sound."""
    figure = "first_output_ms" if spoken else "answer_ms"
    waits = [(ms, title) for title, turns in lanes.items() if (ms := _mean_ms(turns, figure)) is not None]
    if not waits:
        return "No answer is shown, since the trace has no model call that was completed."
    waits.sort(key=lambda wait: wait[0])
    soonest_ms, soonest = waits[0]
    opening = "On average, the" if any(len(turns) > 1 for turns in lanes.values()) else "The"
    opening += f" {'first sound comes' if spoken else 'answer begins'} after {seconds(soonest_ms)}"
    if len(waits) == 1:
        return f"{opening}."
    if seconds(soonest_ms) == seconds(waits[-1][0]):
        return f"{opening} in every lane."
    *middle, latest = (
        f"as soon in “{title}”"
        if seconds(ms) == seconds(soonest_ms)
        else f"{seconds(ms - soonest_ms)} later in “{title}”"
        for ms, title in waits[1:]
    )
    return ", ".join([f"{opening} in “{soonest}”", *middle, f"and {latest}."])


def _paths(lanes: Sequence[Lane]) -> list[str]:
    """The critical paths in words, for the first few turns."""
    return [
        f"{lane.title}, turn {number}. {path}"
        for lane in lanes
        for number, turn in enumerate(lane.turns[:_MOST_DESCRIBED], 1)
        for path in (turn.waterfall.paths if turn.waterfall else ())
    ]


def _notes(lanes: dict[str, list[Turn]]) -> list[str]:
    """Each once, after the lanes that it is about unless that is all of them."""
    titles: dict[str, list[str]] = {}
    for title, turns in lanes.items():
        for note in turn_notes(turns):
            titles.setdefault(note, []).append(title)
    return [note if len(about) == len(lanes) else f"{' and '.join(about)}: {note}" for note, about in titles.items()]
