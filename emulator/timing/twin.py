"""A twin is a real run emulated from a profile. It takes the run's text and token count, and none of its times."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from emulator.errors import InputError
from emulator.records.event import Event
from emulator.records.run import Metrics, Run
from emulator.timing.profile import Profile
from emulator.timing.regression import percentile
from emulator.timing.schedule import expected_metrics, token_times

MAX_TWIN_TOKENS = 2_000_000

_BAND_TOKENS = 200_000
_BAND_POINTS = 120


class Band(NamedTuple):
    """Where the 10th and the 90th percentile of emulated runs are, at some token counts."""

    tokens: list[int]
    early_ms: list[float]
    late_ms: list[float]


def expected_for(profile: Profile, run: Run) -> Metrics:
    return expected_metrics(profile, max(run.metrics.output_tokens, 1), **_conditions(run))


def sample_metrics(profile: Profile, run: Run, seeds: Iterable[int]) -> list[Metrics]:
    steady = profile.changed(jitter=0, bursts=None)  # They move no total, and are most of the work.
    drawn = (_times(steady, run, seed) for seed in seeds)
    return [Metrics.from_totals(times[0], times[-1], len(times), None) for times in drawn]


def expected_given_escalations(profile: Profile, run: Run) -> Metrics | None:
    """The prediction if the router's decisions were known: what is left is the error of the timing alone."""
    if not profile.escalation or run.mode != "routed":
        return None
    escalated = [position for position, event in enumerate(run.events) if event.escalated]
    if escalated and escalated[-1] >= run.metrics.output_tokens:
        return None
    times = _times(profile, run, typical=True, escalated=escalated)
    return Metrics.from_totals(times[0], times[-1], len(times), times[0])


def twin(profile: Profile, run: Run) -> Run:
    """A typical run, stretched so that its TTFT and E2E are exactly the profile's expected values."""
    expected = expected_for(profile, run)
    times = _times(profile, run, typical=True)
    stretch = ((expected.e2e_ms or 0) - times[0]) / (times[-1] - times[0]) if times[-1] > times[0] else 1
    written = accumulate(event.tokens for event in run.events)
    events = [
        Event(
            t_ms=times[0] + (times[max(count, 1) - 1] - times[0]) * stretch * bool(index),
            text=event.text,
            tokens=event.tokens,
            token_ids=event.token_ids,
            channel=event.channel,
        )
        for index, (event, count) in enumerate(zip(run.events, written, strict=True))
    ]
    return Run(
        origin="emulated",
        events=events,
        text=run.text,
        metrics=expected,
        finish_reason=run.finish_reason,
        prompt_tokens=run.prompt_tokens,
        model=f"Emulated: {profile.name}",
        settings={"twin_of": run.id},
    )


def band(profile: Profile, run: Run) -> Band:
    total = max(run.metrics.output_tokens, 1)
    samples = [_times(profile, run, seed) for seed in range(max(10, min(200, _BAND_TOKENS // total)))]
    counts = sorted({*range(1, total, max(1, total // _BAND_POINTS)), total})
    columns = [sorted(times[count - 1] for times in samples) for count in counts]
    return Band(counts, [percentile(column, 10) for column in columns], [percentile(column, 90) for column in columns])


def _times(
    profile: Profile, run: Run, seed: int = 0, typical: bool = False, escalated: Sequence[int] | None = None
) -> list[float]:
    if (tokens := max(run.metrics.output_tokens, 1)) > MAX_TWIN_TOKENS:
        raise InputError(f"A run has {tokens:,} output tokens, and a twin is limited to {MAX_TWIN_TOKENS:,}.")
    return token_times(profile, tokens, seed, typical=typical, escalated=escalated, **_conditions(run))


def _conditions(run: Run) -> dict[str, Any]:
    prompt_tokens = run.prompt_tokens or 0
    cached_tokens = prompt_tokens - run.prefill_tokens
    return {"prompt_tokens": prompt_tokens, "concurrency": run.concurrency or 1, "cached_tokens": cached_tokens}
