"""How far a profile's expected values are from measured runs."""

from collections.abc import Sequence
from statistics import median

from pydantic import BaseModel

from emulator.errors import InputError
from emulator.profiles.profile import Profile
from emulator.profiles.twin import expected_for, expected_given_escalations
from emulator.runs import Metrics, Run

METRICS = ("ttft", "tpot", "e2e")
ByMetric = dict[str, float | None]


class Comparison(BaseModel):
    """Each figure is a median over the complete runs."""

    error_pct: ByMetric
    emulated_ms: ByMetric
    measured_ms: ByMetric
    error_pct_given_escalations: ByMetric | None
    runs: int
    left_out: int
    held_out: bool
    """False if the profile was fitted on any of these runs."""
    notes: list[str]


def compare(runs: Sequence[Run], profile: Profile) -> Comparison:
    complete = [run for run in runs if run.status == "complete" and run.metrics.ttft_ms is not None]
    if not complete:
        raise InputError(f"None of the {len(runs)} runs is complete and has output, so there is nothing to compare.")
    measured = [run.metrics for run in complete]
    emulated = [expected_for(profile, run) for run in complete]
    informed = [metrics for run in complete if (metrics := expected_given_escalations(profile, run))]
    seen = len(set(profile.fitted_on).intersection(run.id for run in complete))
    notes = [note for run in complete for note in profile.extrapolations(run.prompt_tokens or 0, run.concurrency or 1)]
    notes = list(dict.fromkeys(notes))[:3]
    if seen:
        notes.insert(0, f"The profile was fitted on {seen} of these {len(complete)} runs: this error is not held out.")
    return Comparison(
        error_pct=median_error_pct(emulated, measured),
        emulated_ms=_medians(emulated),
        measured_ms=_medians(measured),
        error_pct_given_escalations=median_error_pct(informed, measured) if len(informed) == len(measured) else None,
        runs=len(complete),
        left_out=len(runs) - len(complete),
        held_out=not seen,
        notes=notes,
    )


def metric_ms(metrics: Metrics, name: str) -> float | None:
    return getattr(metrics, f"{name}_ms")


def median_error_pct(predicted: Sequence[Metrics], measured: Sequence[Metrics]) -> ByMetric:
    errors: ByMetric = {}
    for name in METRICS:
        pairs = [(metric_ms(a, name), metric_ms(b, name)) for a, b in zip(predicted, measured, strict=True)]
        errors[name] = _median([100 * abs(a - b) / b for a, b in pairs if a is not None and b])
    return errors


def _medians(metrics: Sequence[Metrics]) -> ByMetric:
    return {name: _median([metric_ms(each, name) for each in metrics]) for name in METRICS}


def _median(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None
