"""Measured runs against a profile or against other runs, as two lanes and a report."""

from collections.abc import Sequence

from emulator.analysis.compare import Comparison, comparable, compare, cross_validate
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
from tokenpace.studio.scene import Band, Lane, LaneStatus, Report, Scene
from tokenpace.studio.scenes import lane
from tokenpace.workflows.compare import Race

_EMULATED_RUNS = 50


def twin_lane(profile: Profile, run: Run | None = None) -> Lane:
    events = twin(profile, run.changed(events=playable_events(run))).events if run else []
    status: LaneStatus = "cancelled" if run and run.status != "complete" else "complete"
    return lane("twin", f"Emulated: {profile.name}", events, status, describe_profile(profile))


def recorded_lane(name: str, run: Run) -> Lane:
    if run.origin == "emulated":
        return lane(name, run.model or "Emulated", playable_events(run), run.status, describe_run(run))
    title = short_name(run.model) or "Recorded run"
    return lane(name, title, playable_events(run), run.status, f"Recorded · {describe_run(run)}")


def typical_run(runs: Sequence[Run]) -> Run:
    """The complete run with the median E2E."""
    complete = sorted((run for run in runs if run.status == "complete"), key=lambda run: run.metrics.e2e_ms or 0)
    return complete[len(complete) // 2] if complete else runs[0]


def runs_of(side: Profile | list[Run]) -> list[Run]:
    if isinstance(side, Profile):
        return [emulate(sample_text("prose"), side, seed=seed) for seed in range(_EMULATED_RUNS)]
    return side


def with_error(scene: Scene, race: Race, run: Run, rerun: Run | None, notes: Sequence[str]) -> Scene:
    try:
        return _with_report(scene, race.compare(run, rerun), run, race.profile, notes)
    except InputError:
        return scene.changed(report=Report(notes=["The run is not complete, so there is no error to state.", *notes]))


def against_profile(runs: Sequence[Run], profile: Profile | None) -> Scene:
    """With no profile, each run is set against one that was fitted on the others."""
    shown = typical_run(runs)
    comparison = compare(runs, profile) if profile else cross_validate(runs)
    profile = profile or fit([run for run in runs if run is not shown], "Fitted on the other runs")
    lanes = [recorded_lane("real", shown), twin_lane(profile, shown)]
    return _with_report(Scene(lanes=lanes, autoplay=True, reveal=True), comparison, shown, profile, profile.notes)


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
    report = Report(tables=tables, notes=notes)
    return Scene(lanes=lanes, autoplay=True, reveal=True, charts=["curves", "gaps"], report=report)


def _with_report(scene: Scene, comparison: Comparison, shown: Run, profile: Profile, notes: Sequence[str]) -> Scene:
    """The scene, with a report of the profile's error. `shown` is the run that races."""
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
    notes = [*comparison.notes, *explained, *comparison_notes(comparison), *notes]
    report = Report(tables=comparison_tables(comparison), notes=notes, after_playing=comparison.runs == 1)
    return scene.changed(report=report, bands=[Band(lane=1, **spread._asdict())], charts=["curves", "gaps"])
