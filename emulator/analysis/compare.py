"""How far a profile, or other runs, are from measured runs; and how far those are from their own reruns."""

import random
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median

from pydantic import BaseModel

from emulator.analysis.load import METRICS, Percentiles, metric_ms, percentiles
from emulator.errors import InputError
from emulator.records.run import Metrics, Run
from emulator.timing.fit import fit
from emulator.timing.profile import Profile
from emulator.timing.regression import percentile
from emulator.timing.twin import expected_for, expected_given_escalations, sample_metrics

ByMetric = dict[str, float | None]

_FOLDS = 5
_SAMPLED_RUNS = 200
_SAMPLED_TOKENS = 1_000_000


class Comparison(BaseModel):
    """Errors and times are medians over the complete runs."""

    error_pct: ByMetric
    emulated_ms: ByMetric
    measured_ms: ByMetric
    error_pct_given_escalations: ByMetric | None
    noise_floor_pct: ByMetric | None
    """The error of a rerun taken as a prediction of the run before it. None if no prompt was run twice."""
    band_coverage_pct: float | None
    """The runs whose E2E lies within the profile's 10 to 90% band. None if the profile has no spread."""
    emulated_percentiles: Percentiles
    measured_percentiles: Percentiles
    runs: int
    left_out: int
    held_out: bool
    """False if the profile was fitted on any of these runs."""
    notes: list[str]


def compare(runs: Sequence[Run], profile: Profile) -> Comparison:
    complete = comparable(runs)
    return _comparison(complete, [profile] * len(complete), len(runs))


def cross_validate(runs: Sequence[Run]) -> Comparison:
    """Each run against a profile that was fitted without it, and without its reruns where other prompts are left."""
    complete = comparable(runs)
    if len(complete) < 2:
        raise InputError("A held-out twin needs at least two complete runs: one to fit on, and one to check against.")
    keys: list[object] = [_conditions(run) for run in complete]
    if len(set(keys)) < _FOLDS:
        keys = list(range(len(complete)))
    distinct = list(dict.fromkeys(keys))
    random.Random(0).shuffle(distinct)
    fold_of = {key: index % _FOLDS for index, key in enumerate(distinct)}
    profiles = {
        fold: fit([run for run, key in zip(complete, keys, strict=True) if fold_of[key] != fold])
        for fold in set(fold_of.values())
    }
    return _comparison(complete, [profiles[fold_of[key]] for key in keys], len(runs))


def comparable(runs: Sequence[Run]) -> list[Run]:
    complete = [run for run in runs if run.status == "complete" and run.metrics.ttft_ms is not None]
    if not complete:
        raise InputError(f"None of the {len(runs)} runs is complete and has output, so there is nothing to compare.")
    return complete


def noise_floor_pct(runs: Sequence[Run]) -> ByMetric | None:
    alike: defaultdict[object, list[Metrics]] = defaultdict(list)
    for run in runs:
        alike[_conditions(run), round(run.concurrency or 1)].append(run.metrics)
    pairs = [pair for group in alike.values() for pair in pairwise(group)]
    if not pairs:
        return None
    # The twin is told the reply's length, so a rerun of another length is scaled to it.
    reruns = [_at_length(rerun, first.output_tokens) for first, rerun in pairs]
    return median_error_pct(reruns, [first for first, _ in pairs])


def median_error_pct(predicted: Sequence[Metrics], measured: Sequence[Metrics]) -> ByMetric:
    errors: ByMetric = {}
    for name in METRICS:
        pairs = [(metric_ms(a, name), metric_ms(b, name)) for a, b in zip(predicted, measured, strict=True)]
        known = [100 * abs(a - b) / b for a, b in pairs if a is not None and b]
        errors[name] = median(known) if known else None
    return errors


def _comparison(runs: Sequence[Run], profiles: Sequence[Profile], given: int) -> Comparison:
    pairs = list(zip(profiles, runs, strict=True))
    measured = [run.metrics for run in runs]
    emulated = [expected_for(*pair) for pair in pairs]
    informed = [metrics for pair in pairs if (metrics := expected_given_escalations(*pair))]
    fitted_on = {key: set(profile.fitted_on) for key, profile in {id(each): each for each in profiles}.items()}
    seen = sum(run.id in fitted_on[id(profile)] for profile, run in pairs)
    notes = [
        note for profile, run in pairs for note in profile.extrapolations(run.prompt_tokens or 0, run.concurrency or 1)
    ]
    notes = list(dict.fromkeys(notes))[:3]
    if seen:
        notes.insert(0, f"The profile was fitted on {seen} of these {len(runs)} runs: this error is not held out.")
    coverage_pct, samples = _sample(pairs)
    return Comparison(
        error_pct=median_error_pct(emulated, measured),
        emulated_ms=_medians(emulated),
        measured_ms=_medians(measured),
        error_pct_given_escalations=median_error_pct(informed, measured) if len(informed) == len(measured) else None,
        noise_floor_pct=noise_floor_pct(runs),
        band_coverage_pct=coverage_pct,
        emulated_percentiles=percentiles(samples),
        measured_percentiles=percentiles(measured),
        runs=len(runs),
        left_out=given - len(runs),
        held_out=not seen,
        notes=notes,
    )


def _sample(pairs: Sequence[tuple[Profile, Run]]) -> tuple[float | None, list[Metrics]]:
    """Emulate some of the runs many times: how many lie within their band, and all that was drawn."""
    pairs = random.Random(0).sample(pairs, min(len(pairs), _SAMPLED_RUNS))
    draws = max(20, min(200, _SAMPLED_TOKENS // max(1, sum(run.metrics.output_tokens for _, run in pairs))))
    samples, inside = [], []
    for index, (profile, run) in enumerate(pairs):
        drawn = sample_metrics(profile, run, range(index * draws, (index + 1) * draws))
        ends = sorted(each.e2e_ms or 0 for each in drawn)
        early_ms, late_ms = percentile(ends, 10), percentile(ends, 90)
        if late_ms - early_ms > 1e-6:
            inside.append(early_ms <= (run.metrics.e2e_ms or 0) <= late_ms)
        samples += drawn
    return 100 * fmean(inside) if inside else None, samples


def _conditions(run: Run) -> object:
    """Equal for a run and its reruns. An import does not tell its prompts, so their length stands in."""
    return str(run.settings.get("prompt_id", run.prompt_tokens))


def _at_length(metrics: Metrics, tokens: int) -> Metrics:
    ttft_ms = metrics.ttft_ms or 0
    if metrics.tpot_ms is None:
        return metrics
    return Metrics.from_totals(ttft_ms, ttft_ms + metrics.tpot_ms * max(tokens - 1, 0), tokens, None)


def _medians(metrics: Sequence[Metrics]) -> ByMetric:
    known = percentiles(metrics)
    return {name: known[name]["p50"] if name in known else None for name in METRICS}
