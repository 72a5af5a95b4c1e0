"""Runs as lanes."""

from collections.abc import Sequence
from typing import Any

from tokenpace.emulator.records.event import Event
from tokenpace.emulator.records.playable import playable_events, playback_note
from tokenpace.emulator.records.run import Run
from tokenpace.scene.markdown import MarkdownStep, markdown_steps
from tokenpace.scene.marks import marks
from tokenpace.scene.partial_markdown import partial_steps
from tokenpace.scene.scene import Lane, LaneStatus
from tokenpace.setup.display import DisplayPolicy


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
    columns = event_columns(events, parts.get("policy", DisplayPolicy()) if markdown else None, status, parts_at)
    return Lane(name=name, title=title, subtitle=subtitle, status=status, **columns, **parts)


def event_columns(
    events: Sequence[Event],
    markdown: DisplayPolicy | None,
    status: LaneStatus = "complete",
    parts_at: int | None = None,
) -> dict[str, Any]:
    """The fields of `EventColumns`. `markdown` is the policy that parses it, if the answer is shown as Markdown."""
    answer = "".join(event.text for event in events if event.channel == "answer")
    return {
        "t": [round(event.t_ms, 3) for event in events],
        "text": [event.text for event in events],
        "tokens": [event.tokens for event in events],
        "channels": {index: event.channel for index, event in enumerate(events) if event.channel != "answer"},
        "marks": marks(events, parts_at),
        "markdown": _steps(answer, markdown, status) if markdown else None,
    }


def run_lane(name: str, title: str, run: Run, **parts: Any) -> Lane:
    """A finished run of any origin. It says what had to be made up, and if the reply was cut."""
    caption = " ".join(filter(None, [parts.pop("caption", ""), playback_note(run)]))
    ending = "Cut at Max tokens" if run.status == "complete" and run.finish_reason == "length" else ""
    return lane(name, title, playable_events(run), run.status, caption=caption, ending=ending, **parts)


def _steps(answer: str, policy: DisplayPolicy, status: LaneStatus) -> list[MarkdownStep]:
    if policy.markdown == "whole":
        return markdown_steps(answer)
    return partial_steps(answer, close_markers=policy.markdown == "closed", ended=status != "running")
