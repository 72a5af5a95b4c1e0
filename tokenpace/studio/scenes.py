"""Runs as the data that the player takes. A scene is plain JSON, and all its text is shown as text.

A scene has an `id`, a `look` and `lanes`, and may have: `autoplay`, or `ended` to open at its end; `live` (the run's
elapsed time and the display delay); `progress`, `error` and `notes` above the lanes; `charts`, `band`, `timeline`,
`tradeoff`, `plots` and a `report` below them.
"""

import json
import uuid
from collections.abc import Sequence
from functools import cache
from typing import Any

from emulator.errors import InputError
from emulator.files.assets import asset_path
from emulator.files.reading import read_text
from emulator.records.event import Event
from emulator.records.playable import playable_events
from emulator.records.run import Run
from emulator.timing.profile import Profile
from tokenpace.reports.formatting import short_name
from tokenpace.reports.one_run import describe_run, text_figures
from tokenpace.reports.profiles import describe_profile
from tokenpace.studio.display import DisplayPolicy, Look
from tokenpace.studio.markdown import markdown_steps
from tokenpace.studio.marks import marks
from tokenpace.studio.setup import LANE_LETTERS, MAX_LANES, look_of, policy_of

Scene = dict[str, Any]
Lane = dict[str, Any]

_SCRIPTS = "dom clock policies feel text_sink views lane charts load_charts report controls player chat"
_EXPORTS = "Player, Chat, displayPlan, measureFeel, fluidityIndex"


@cache
def player_script() -> str:
    parts = "\n".join(read_text(asset_path("player", f"{name}.js")) for name in _SCRIPTS.split())
    return f'window.tokenpace ??= (() => {{\n"use strict";\n{parts}\nreturn {{ {_EXPORTS} }};\n}})();'


def player_style() -> str:
    return read_text(asset_path("player", "player.css"))


def scene(lanes: Sequence[Lane], look: Look | None = None, **parts: Any) -> Scene:
    return {"id": uuid.uuid4().hex, "look": dict(look or Look()), "lanes": packed(lanes), **parts}


def packed(lanes: Sequence[Lane]) -> str:
    """Lanes travel as one string: Gradio copies an object node by node at every event, which costs whole frames."""
    return json.dumps(list(lanes), ensure_ascii=False, separators=(",", ":"))


def lane(
    name: str,
    title: str,
    events: Sequence[Event] = (),
    status: str = "complete",
    subtitle: str = "",
    policy: DisplayPolicy | None = None,
    markdown: bool = False,
    parts_at: int | None = None,
) -> Lane:
    """Events as columns. `status` is a run's, or "running" while more may come."""
    answer = "".join(event.text for event in events if event.channel == "answer")
    return {
        "name": name,
        "title": title,
        "subtitle": subtitle,
        "status": status,
        "t": [round(event.t_ms, 3) for event in events],
        "text": [event.text for event in events],
        "tokens": [event.tokens for event in events],
        "channels": {str(index): event.channel for index, event in enumerate(events) if event.channel != "answer"},
        "marks": marks(events, parts_at),
        "policy": dict(policy or DisplayPolicy()),
        "markdown": markdown_steps(answer) if markdown else None,
    }


def race(runs: Sequence[Run], **parts: Any) -> Scene:
    """Up to four runs side by side, each shown as its settings say."""
    if not runs:
        raise InputError("The trace has no runs, so there is nothing to play.")
    look = look_of(runs[0])
    lanes = []
    for index, run in enumerate(runs[:MAX_LANES]):
        policy, title = policy_of(run), _title(index, runs[:MAX_LANES])
        subtitle = _describe_timing(run) + ("" if policy.kind == "raw" else f" · {policy.describe()}")
        name = f"emulate-{index + 1}" if index else "emulate"
        lanes.append(lane(name, title, playable_events(run), run.status, subtitle, policy, look.markdown))
    notes = list(dict.fromkeys(note for run in runs[:MAX_LANES] for note in run.notes))
    if any(not run.events for run in runs[:MAX_LANES]):
        notes.append("A run with no per-token times is played at an even pace, with a mark for each token.")
    report = {"figures": text_figures(runs[0]) if len(runs) == 1 else []}
    shown = {"charts": ["curves"], "show_paint": True, "show_feel": True, "report": report, "notes": notes}
    return scene(lanes, look, **shown | parts)


def _title(index: int, runs: Sequence[Run]) -> str:
    """Runs in different modes are told apart by those, and others by their models or profiles."""
    modes = [run.mode if run.origin == "local" and run.mode else "" for run in runs]
    title = (runs[index].model or "Recorded run").removeprefix("Emulated: ")
    if modes[index]:
        title = modes[index].title() if len(set(modes)) > 1 else short_name(title)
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
