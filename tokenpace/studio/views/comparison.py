"""Measured runs against a profile or against other runs, as two lanes and a report."""

from collections.abc import Sequence
from typing import Any

from emulator.analysis.compare import Comparison, comparable, compare, cross_validate, noise_floor_pct
from emulator.analysis.load import percentiles
from emulator.errors import InputError
from emulator.records.playable import playable_events
from emulator.records.run import Run
from emulator.timing.emulation import emulate, sample_text
from emulator.timing.fit import fit
from emulator.timing.profile import Profile
from emulator.timing.twin import band, twin
from tokenpace.reports.comparison import comparison_notes, comparison_tables
from tokenpace.reports.formatting import Table, duration, short_name
from tokenpace.reports.many_runs import percentiles_side_by_side
from tokenpace.reports.one_run import describe_run
from tokenpace.reports.profiles import describe_profile
from tokenpace.studio.scenes import Lane, Scene, lane, scene

_EMULATED_RUNS = 50


def twin_lane(profile: Profile, run: Run | None = None) -> Lane:
    events = twin(profile, run.changed(events=playable_events(run))).events if run else []
    status = "cancelled" if run and run.status != "complete" else "complete"
    return lane("twin", f"Emulated: {profile.name}", events, status, describe_profile(profile))


def recorded_lane(name: str, run: Run) -> Lane:
    emulated = run.origin == "emulated"
    title = run.model if emulated else short_name(run.model)
    return lane(
        name,
        title or "Recorded run",
        playable_events(run),
        run.status,
        "Recorded · " * (not emulated) + describe_run(run),
    )


def typical_run(runs: Sequence[Run]) -> Run:
    """The complete run with the median E2E."""
    complete = sorted((run for run in runs if run.status == "complete"), key=lambda run: run.metrics.e2e_ms or 0)
    return complete[len(complete) // 2] if complete else runs[0]


def runs_of(side: Profile | list[Run]) -> list[Run]:
    if isinstance(side, Profile):
        return [emulate(sample_text("prose"), side, seed=seed) for seed in range(_EMULATED_RUNS)]
    return side


def live_report(run: Run, profile: Profile, rerun: Run | None, notes: Sequence[str]) -> dict[str, Any]:
    try:
        comparison = compare([run], profile)
    except InputError:
        return {"report": {"notes": ["The run is not complete, so there is no error to state.", *notes]}}
    if rerun and rerun.status == "complete":
        comparison.noise_floor_pct = noise_floor_pct([run, rerun])
    return _report(comparison, run, profile, notes)


def against_profile(runs: Sequence[Run], profile: Profile | None) -> Scene:
    """With no profile, each run is set against one that was fitted on the others."""
    shown = typical_run(runs)
    comparison = compare(runs, profile) if profile else cross_validate(runs)
    profile = profile or fit([run for run in runs if run is not shown], "Fitted on the other runs")
    lanes = [recorded_lane("real", shown), twin_lane(profile, shown)]
    return scene(lanes, autoplay=True, reveal=True, **_report(comparison, shown, profile, profile.notes))


def against_runs(first: Sequence[Run], second: Sequence[Run]) -> Scene:
    a, b = (percentiles([run.metrics for run in comparable(runs)]) for runs in (first, second))
    rows = [
        [name.upper(), duration(left), duration(right), f"{right / left - 1:+.1%}" if left else "–"]
        for name, left, right in ((name, a[name]["p50"], b[name]["p50"]) for name in a if name in b)
    ]
    tables = [
        Table("Medians side by side", ["Metric", "First lane", "Second lane", "Difference"], rows),
        percentiles_side_by_side("Percentiles", {"first lane": a, "second lane": b}),
    ]
    notes = ["Each lane plays its median run. Replies of different lengths differ in E2E for that reason too."]
    lanes = [recorded_lane(name, typical_run(runs)) for name, runs in (("real", first), ("twin", second))]
    report = {"tables": [table._asdict() for table in tables], "notes": notes}
    return scene(lanes, autoplay=True, reveal=True, charts=["curves", "gaps"], report=report)


def _report(comparison: Comparison, shown: Run, profile: Profile, notes: Sequence[str]) -> dict[str, Any]:
    """The parts of a scene that state the profile's error. `shown` is the run that races."""
    explained = ["The twin takes the reply's text and length from the real run, and none of its times."]
    if profile.fitted_on and comparison.held_out:
        explained.append("The error is held out: no run is scored by a profile that was fitted on it.")
    if comparison.error_pct_given_escalations and profile.escalation:
        share = shown.escalated_tokens() / max(shown.metrics.output_tokens, 1)
        explained.append(
            f"The profile expects {profile.escalation.rate:.0%} of tokens to escalate, and here {share:.0%} did. "
            "“Escalations known” is the error once it is told which."
        )
    spread = band(profile, shown)
    if spread.early_ms != spread.late_ms:
        explained.append("The shaded band holds 10 to 90% of the profile's runs.")
    report = {
        "tables": [table._asdict() for table in comparison_tables(comparison)],
        "notes": [*comparison.notes, *explained, *comparison_notes(comparison), *notes],
        "after_playing": comparison.runs == 1,
    }
    return {"report": report, "band": {**spread._asdict(), "lane": 1}, "charts": ["curves", "gaps"]}
