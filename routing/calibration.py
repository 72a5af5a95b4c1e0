"""The profile of "this machine": a fit to a few short runs on prompts of our own, kept between sessions."""

from contextlib import suppress
from pathlib import Path

from emulator.errors import InputError, TokenpaceError
from emulator.files.cache import cache_path, digest, write_cached
from emulator.progress import OnProgress, Progress, ignore_progress
from emulator.records.run import Run
from emulator.text.prompts import calibration_prompts
from emulator.timing.fit import fit
from emulator.timing.profile import VERSION, Profile, profile_json, read_profile
from emulator.timing.twin import twin
from routing.contention import ran_alone
from routing.engine.engine import Engine
from routing.machine import describe_machine

SHARED_CALIBRATION_NOTE = "The calibration shared the processor with other work, so it is not kept."

_REPLY_TOKENS = 32
_PROBE_TOKENS = 8
_TOLERANCE = 0.25


def machine_profile(engine: Engine, on_progress: OnProgress = ignore_progress, refresh: bool = False) -> Profile:
    path = _profile_path(engine)
    if not refresh and path.is_file():
        with suppress(InputError):
            if _still_holds(kept := read_profile(path), engine):
                return kept
    runs = _calibration_runs(engine, on_progress)
    profile = fit(runs, "This machine")
    if all(map(ran_alone, runs)):  # Else it describes a busy moment, not the machine.
        with suppress(TokenpaceError):  # A full disk costs only another calibration.
            write_cached(path, profile_json(profile))
        return profile
    return profile.changed(notes=(*profile.notes, SHARED_CALIBRATION_NOTE))


def _still_holds(profile: Profile, engine: Engine) -> bool:
    """A laptop on battery, or beside a build, is another machine. One short run tells."""
    sampling = engine.generation.sampling.changed(max_tokens=_PROBE_TOKENS, stop=(), seed=0, ignore_eos=True)
    run = engine.start(calibration_prompts()[0], sampling).result()
    if run.status != "complete" or not ran_alone(run):
        return True
    expected = twin(profile, run, told=True).metrics
    return abs((expected.e2e_ms or 0) / (run.metrics.e2e_ms or 1) - 1) < _TOLERANCE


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
