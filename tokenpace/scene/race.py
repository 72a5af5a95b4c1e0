"""Up to four runs side by side, each under a header that says what it will play."""

from collections.abc import Sequence
from typing import Any

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.turn import Turn
from tokenpace.emulator.timing.profile import Profile
from tokenpace.reports.formatting import models_label, seconds, three_figures
from tokenpace.reports.one_run import text_figures
from tokenpace.scene.run_lanes import run_lane
from tokenpace.scene.scene import PlotBand, Report, Scene
from tokenpace.scene.turn_race import turn_race
from tokenpace.setup.setup import MAX_LANES, SpeedRange, distinct_titles, label_of, lane_name, look_of, policy_of


def race(runs: Sequence[Run], turns: Sequence[Turn] = (), **parts: Any) -> Scene:
    """With `turns`, the lanes play those, and the runs are their model calls."""
    if turns:
        return turn_race(runs, turns).changed(**parts)
    if not runs:
        raise InputError("The trace has no runs, so there is nothing to play.")
    runs = runs[:MAX_LANES]
    look = look_of(runs[0])
    lanes = []
    bands = []
    notes = []
    titles = distinct_titles([_title(run, runs) for run in runs])
    for index, (run, title) in enumerate(zip(runs, titles, strict=True)):
        label = label_of(run)
        shown = {"subtitle": _subtitle(run), "caption": label.caption, "policy": policy_of(run)}
        lanes.append(run_lane(lane_name(index), title, run, markdown=look.markdown, prompt=_question(run), **shown))
        if label.band:
            bands.append(_band(index, label.band, run.metrics.output_tokens))
        shared = [note for note in run.notes if all(note in other.notes for other in runs)]
        notes += [note if note in shared else f"{title}: {note}" for note in run.notes]
    # A band needs its chart. Without one, the lanes are picture enough.
    report = Report(figures=text_figures(runs[0]) if len(runs) == 1 else [], charts=["curves"])
    scene = Scene(lanes=lanes, look=look, bands=bands, charts=["curves"] if bands else [], report=report)
    return scene.changed(**{"show_paint": True, "show_feel": True, "notes": list(dict.fromkeys(notes))} | parts)


def describe_timing(run: Run) -> str:
    """From the run's own events, so that every term of a profile is in it."""
    metrics = run.metrics
    if metrics.ttft_ms is None:
        return "no output" if metrics.e2e_ms is None else f"whole reply in {seconds(metrics.e2e_ms)}"
    if run.first_word_ms is None:
        parts = [f"no answer, first token {seconds(metrics.ttft_ms)}"]
    elif metrics.ttft_ms < run.first_word_ms:
        parts = [f"first word {seconds(run.first_word_ms)} (thinking from {seconds(metrics.ttft_ms)})"]
    else:
        parts = [f"first word {seconds(run.first_word_ms)}"]
    if run.queue_ms and run.origin == "emulated":
        parts[0] += f" ({seconds(run.queue_ms)} in the queue)"
    if metrics.tokens_per_s:
        parts.append(f"{three_figures(metrics.tokens_per_s)} tokens/s")
    return " · ".join(parts)


def _question(run: Run) -> str | None:
    """A recording shows what it was asked, whatever the frame."""
    asked = label_of(run).prompt
    return look_of(run).prompt if asked is None and run.origin != "emulated" and look_of(run).prompt else asked


def _subtitle(run: Run) -> str:
    policy = policy_of(run)
    parts = [label_of(run).warning, "" if run.origin == "emulated" else "Recorded", describe_timing(run)]
    if policy.kind != "raw":
        parts[-1] = parts[-1].replace("first word", "first word arrives at")
        parts.append(f"shown {policy.describe().lower()}")
    return " · ".join(filter(None, parts))


def _title(run: Run, runs: Sequence[Run]) -> str:
    """Real runs in different modes are told apart by those, and others by their models or profiles."""
    label = label_of(run)
    if name := label.name.strip() or label.nickname:
        return name
    if run.origin == "emulated":
        name = run.profile_name or ""
        return "" if name == Profile().name else name
    if run.mode and len({each.mode for each in runs}) > 1:
        return run.mode.title()
    return models_label(run.model_names) or "Recorded run"


def _band(index: int, speeds: SpeedRange, tokens: int) -> PlotBand:
    soonest_ms, latest_ms = speeds.ttft_ms
    slowest, fastest = speeds.tokens_per_s
    gaps_ms = 1000 * max(0, tokens - 1)
    early_ms = [soonest_ms, soonest_ms + gaps_ms / fastest]
    return PlotBand(
        lane=index, tokens=[1, tokens], early_ms=early_ms, late_ms=[latest_ms, latest_ms + gaps_ms / slowest]
    )
