"""The profile of "this machine": a fit to a few short runs on prompts of our own, kept between sessions."""

import math
from contextlib import suppress
from pathlib import Path

from tokenpace.emulator.errors import InputError, TokenpaceError
from tokenpace.emulator.files.cache import cache_path, digest, write_cached
from tokenpace.emulator.progress import OnProgress, Progress, ignore_progress
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.text.prompts import calibration_prompts
from tokenpace.emulator.timing.drift import drifted
from tokenpace.emulator.timing.fit import fit
from tokenpace.emulator.timing.profile import VERSION, Profile, profile_json, read_profile
from tokenpace.emulator.timing.twin import twin
from tokenpace.routing.contention import ran_alone
from tokenpace.routing.engine.engine import Engine
from tokenpace.routing.machine import describe_machine

SHARED_CALIBRATION_NOTE = "The calibration shared the processor with other work, so it is not kept."

_REPLY_TOKENS = 32
_PROBE_TOKENS = 16
_TOLERANCE = 0.25


def machine_profile(engine: Engine, on_progress: OnProgress = ignore_progress, refresh: bool = False) -> Profile:
    path = _profile_path(engine)
    if not refresh and path.is_file():
        with suppress(InputError):
            if current := _brought_up_to_date(read_profile(path), engine):
                return _kept(current, path)
    runs = _calibration_runs(engine, on_progress)
    profile = fit(runs, "This machine")
    if all(map(ran_alone, runs)):  # Else it describes a busy moment, not the machine.
        return _kept(profile, path)
    return profile.changed(notes=(*profile.notes, SHARED_CALIBRATION_NOTE))


def _kept(profile: Profile, path: Path) -> Profile:
    with suppress(TokenpaceError):  # A full disk costs only another calibration.
        write_cached(path, profile_json(profile))
    return profile


def _brought_up_to_date(profile: Profile, engine: Engine) -> Profile | None:
    """One short run tells how the speed has moved. None if it is now another machine, as a laptop is on battery."""
    sampling = engine.generation.sampling.changed(max_tokens=_PROBE_TOKENS, stop=(), seed=0, ignore_eos=True)
    run = engine.start(calibration_prompts()[0], sampling).result()
    if run.status != "complete" or not ran_alone(run):
        return profile
    slowdown = (run.metrics.e2e_ms or 1) / (twin(profile, run, told=True).metrics.e2e_ms or 1)
    if abs(1 / slowdown - 1) >= _TOLERANCE:
        return None
    # One run is noisy, so the profile moves half of the way to it.
    return drifted(profile, math.sqrt(slowdown))


def _calibration_runs(engine: Engine, on_progress: OnProgress) -> list[Run]:
    sampling = engine.generation.sampling.changed(max_tokens=_REPLY_TOKENS, stop=(), seed=0)
    context_tokens = min(model.backend.context_tokens for model in engine.models.values())
    prompts = [prompt for prompt in calibration_prompts() if len(engine.encode(prompt)) + 1 < context_tokens]
    runs: list[Run] = []
    for prompt in prompts:
        progress = Progress("Calibrating on other prompts", len(runs) / len(prompts))
        on_progress(progress)
        run = engine.start(prompt, sampling).result(lambda: on_progress(progress))  # noqa: B023
        run.raise_if_failed()
        runs.append(run)
    return runs


def _profile_path(engine: Engine) -> Path:
    models = [model.identity for model in engine.models.values()]
    generation = engine.generation
    sampled = generation.sampling.temperature > 0
    key = (
        VERSION,
        describe_machine(),
        models,
        engine.settings,
        generation.routing.tokens_per_call,
        generation.models.provider,
        sampled,
    )
    return cache_path("profiles", digest(key, 16) + ".json")
