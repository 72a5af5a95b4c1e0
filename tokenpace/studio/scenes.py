"""Runs as lanes, and as a race."""

from collections.abc import Sequence
from typing import Any

from emulator.errors import InputError
from emulator.records.event import Event
from emulator.records.playable import playable_events
from emulator.records.run import Run
from emulator.timing.profile import Profile
from tokenpace.reports.formatting import short_name
from tokenpace.reports.one_run import describe_run, text_figures
from tokenpace.reports.profiles import describe_profile
from tokenpace.studio.markdown import markdown_steps
from tokenpace.studio.marks import marks
from tokenpace.studio.scene import Lane, LaneStatus, Report, Scene
from tokenpace.studio.setup import LANE_LETTERS, MAX_LANES, look_of, policy_of


def lane(
    name: str,
    title: str,
    events: Sequence[Event] = (),
    status: LaneStatus = "complete",
    subtitle: str = "",
    markdown: bool = False,
    parts_at: int | None = None,
    **parts: Any,
) -> Lane:
    answer = "".join(event.text for event in events if event.channel == "answer")
    return Lane(
        name=name,
        title=title,
        subtitle=subtitle,
        status=status,
        t=[round(event.t_ms, 3) for event in events],
        text=[event.text for event in events],
        tokens=[event.tokens for event in events],
        channels={index: event.channel for index, event in enumerate(events) if event.channel != "answer"},
        marks=marks(events, parts_at),
        markdown=markdown_steps(answer) if markdown else None,
        **parts,
    )


def race(runs: Sequence[Run], **parts: Any) -> Scene:
    """Up to four runs side by side, each shown as its settings say."""
    if not runs:
        raise InputError("The trace has no runs, so there is nothing to play.")
    runs = runs[:MAX_LANES]
    look = look_of(runs[0])
    lanes = []
    for index, run in enumerate(runs):
        policy = policy_of(run)
        subtitle = _describe_timing(run) + ("" if policy.kind == "raw" else f" · {policy.describe()}")
        name = f"emulate-{index + 1}" if index else "emulate"
        events = playable_events(run)
        lanes.append(lane(name, _title(index, runs), events, run.status, subtitle, look.markdown, policy=policy))
    notes = list(dict.fromkeys(note for run in runs for note in run.notes))
    if any(not run.events for run in runs):
        notes.append("A run with no per-token times is played at an even pace, with a mark for each token.")
    report = Report(figures=text_figures(runs[0]) if len(runs) == 1 else [])
    shown = Scene(lanes=lanes, look=look, charts=["curves"], show_paint=True, show_feel=True, report=report)
    return shown.changed(**{"notes": notes} | parts)


def _title(index: int, runs: Sequence[Run]) -> str:
    """Runs in different modes are told apart by those, and others by their models or profiles."""
    run = runs[index]
    title = run.model or "Recorded run"
    if run.origin == "emulated":
        title = title.removeprefix("Emulated: ")
    elif run.mode:
        title = run.mode.title() if len({each.mode for each in runs}) > 1 else short_name(title)
    if title == Profile().name:
        return LANE_LETTERS[index] if len(runs) > 1 else "Emulated stream"
    return f"{LANE_LETTERS[index]}: {title}" if len(runs) > 1 else title


def _describe_timing(run: Run) -> str:
    if run.origin != "emulated":
        return f"Recorded · {describe_run(run)}"
    try:
        return describe_profile(Profile(**run.settings["profile"]))
    except (KeyError, TypeError, ValueError):  # A twin or a what-if, or settings that were edited in the file.
        return describe_run(run)
