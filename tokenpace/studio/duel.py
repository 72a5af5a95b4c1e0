"""Measured runs against a profile or against other runs, as two lanes and a report."""

from collections.abc import Sequence
from typing import Any

from emulator.compare import compare
from emulator.errors import InputError
from emulator.profiles.profile import Profile
from emulator.profiles.twin import band, twin
from emulator.runs import Run
from tokenpace.studio.scenes import Lane, lane, playable_events
from tokenpace.summaries import comparison_table, describe_profile, describe_run, short_name


def twin_lane(profile: Profile, run: Run | None = None) -> Lane:
    events = twin(profile, run.changed(events=playable_events(run))).events if run else []
    status = "cancelled" if run and run.status != "complete" else "complete"
    return lane("twin", f"Emulated: {profile.name}", events, status, describe_profile(profile))


def recorded_lane(name: str, run: Run) -> Lane:
    return lane(
        name,
        short_name(run.model) or "Recorded run",
        playable_events(run),
        run.status,
        f"Recorded · {describe_run(run)}",
    )


def typical_run(runs: Sequence[Run]) -> Run:
    """The complete run with the median E2E."""
    complete = sorted((run for run in runs if run.status == "complete"), key=lambda run: run.metrics.e2e_ms or 0)
    return complete[len(complete) // 2] if complete else runs[0]


def against_profile(runs: Sequence[Run], shown: Run, profile: Profile, notes: Sequence[str] = ()) -> dict[str, Any]:
    """The parts of a scene that state the profile's error. `shown` is the run that races."""
    try:
        comparison = compare(runs, profile)
    except InputError:
        return {"report": {"notes": ["No run is complete, so there is no error to state.", *notes]}}
    explained = ["The twin takes the reply's text and length from the real run, and none of its times."]
    if profile.fitted_on and comparison.held_out:
        explained.append(f"The error is held out: the profile was fitted on {len(profile.fitted_on):,} other runs.")
    if comparison.error_pct_given_escalations and profile.escalation:
        share = shown.escalated_tokens() / max(shown.metrics.output_tokens, 1)
        explained.append(
            f"The profile expects {profile.escalation.rate:.0%} of tokens to escalate, and here {share:.0%} did. "
            "The last column is the error once it is told which."
        )
    spread = band(profile, shown)
    if spread.early_ms != spread.late_ms:
        explained.append("The shaded band holds 10 to 90% of the profile's runs.")
    report = {
        "tables": [comparison_table(comparison)._asdict()],
        "notes": [*comparison.notes, *explained, *notes],
        "after_playing": True,
    }
    return {"report": report, "band": {**spread._asdict(), "lane": 1}, "charts": ["curves", "gaps"]}
