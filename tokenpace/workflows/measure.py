"""Measure a server or the local engine, fit a twin to the runs, and check the twin on runs that it has not seen."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from emulator.analysis.compare import Comparison, cross_validate
from emulator.measuring.driver import Measurement, OnRun, Target
from emulator.measuring.plan import Plan
from emulator.progress import OnProgress, ignore_progress
from emulator.records.run import Run
from emulator.timing.fit import fit
from emulator.timing.profile import Profile
from routing.contention import SHARED_NOTE, met_heavy_work


class CheckedTwin(NamedTuple):
    profile: Profile
    """Fitted on all the runs."""
    comparison: Comparison
    """Of each run with a profile that was fitted without it."""


def measure(
    target: Target,
    plan: Plan,
    on_progress: OnProgress = ignore_progress,
    *,
    stop: type[BaseException] = KeyboardInterrupt,
    engine_tokens: Callable[[], int] = lambda: 0,
    on_run: OnRun = lambda run: None,
) -> list[Run]:
    """The plan's runs, or those made until `stop` was raised. `engine_tokens` counts the local engine's work."""
    measurement = Measurement(target, plan, on_run)
    tokens_before = engine_tokens()
    with suppress(stop):
        measurement.run(on_progress)
    engine_was_busy = engine_tokens() > tokens_before
    for run in measurement.runs:
        if run.origin == "remote" and (engine_was_busy or met_heavy_work(run)):
            run.notes.append(SHARED_NOTE)
    return measurement.runs


def fit_and_check(runs: Sequence[Run], name: str) -> CheckedTwin:
    return CheckedTwin(fit(runs, name), cross_validate(runs))
