"""A twin is a real run emulated from a profile. It takes the run's text and token count, and none of its times.

A *told* twin also takes the run's decisions: which model was called at each point, and on how many tokens.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate
from statistics import quantiles
from typing import NamedTuple

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.records.event import Event
from tokenpace.emulator.records.run import Metrics, Run
from tokenpace.emulator.timing.profile import Profile
from tokenpace.emulator.timing.schedule import expected_metrics
from tokenpace.emulator.timing.simulation import Arrival, times_of

MAX_TWIN_TOKENS = 2_000_000

_BAND_TOKENS = 200_000
_BAND_POINTS = 120
_DEVIATIONS_TO_90 = 1.2816


class TwinBand(NamedTuple):
    """Where the 10th and the 90th percentile of emulated runs are, at some token counts."""

    tokens: list[int]
    early_ms: list[float]
    late_ms: list[float]


def is_twin(profile: Profile, run: Run) -> bool:
    """Whether the profile was fitted on runs of the same models in the same mode. Sliders and presets were not."""
    return bool(profile.fitted_on) and (profile.model, profile.mode) == (run.model, run.mode)


def standing_for(profile: Profile, run: Run) -> Profile:
    """As the profile leaves a comparison: it waits for that run's prompt, and for the models that began its reply."""
    escalation = profile.escalation
    if escalation and run.mode == "routed" and run.events:
        escalation = escalation.changed(first_token_rate=float(run.events[0].escalated))
    prompt_tokens = profile.prompt_tokens if run.prompt_tokens is None else run.prefill_tokens
    return profile.changed(prompt_tokens=prompt_tokens, escalation=escalation)


def can_be_told(profile: Profile, run: Run) -> bool:
    """Whether the run made decisions, and the profile knows what each of its calls costs."""
    if not run.has_decisions:
        return False
    if run.mode == "routed" and profile.escalation and not profile.call_costs:
        return True
    return {call.model for call in run.calls} <= profile.call_costs.keys()


def twin(profile: Profile, run: Run, told: bool = False) -> Run:
    """`told` has an effect only where the twin can be told. Its settings say whether it was."""
    told = told and can_be_told(profile, run)
    times_ms = told_times(profile, run) if told else expected_times(profile, run)
    # An import with only totals has no events to carry its thinking over.
    with_its_thinking = profile.model_copy(update={"thinking_tokens": run.thinking_tokens})
    return Run(
        origin="emulated",
        mode=run.mode if told else profile.mode,
        events=retimed(run.events, times_ms, keep_decisions=told),
        text=run.text,
        metrics=expected_for(with_its_thinking, run),
        finish_reason=run.finish_reason,
        prompt_tokens=run.prompt_tokens,
        profile_name=profile.name,
        settings={"twin_of": run.id, "told_decisions": told},
    )


def retimed(events: Sequence[Event], times_ms: Sequence[float], keep_decisions: bool) -> list[Event]:
    """Each event at the time of its last token, but the first at the time of the first token."""
    written = accumulate(event.tokens for event in events)
    places = [min(max(count, 1), len(times_ms)) - 1 if index else 0 for index, count in enumerate(written)]
    if keep_decisions:
        return [
            event.model_copy(update={"t_ms": times_ms[place], "component_ms": None})
            for event, place in zip(events, places, strict=True)
        ]
    return [
        Event(
            t_ms=times_ms[place], text=event.text, tokens=event.tokens, token_ids=event.token_ids, channel=event.channel
        )
        for event, place in zip(events, places, strict=True)
    ]


def told_times(profile: Profile, run: Run) -> list[float]:
    decisions = [call.model_copy(update={"ms": 0, "network_ms": 0}) for call in run.calls]
    return _times(profile, arrival_of(run)._replace(calls=decisions))


def expected_times(profile: Profile, run: Run) -> list[float]:
    """A typical reply, stretched so that its TTFT and E2E are exactly the profile's expected values."""
    expected = expected_for(profile, run)
    ttft_ms, e2e_ms = expected.ttft_ms or 0, expected.e2e_ms or 0
    times = _times(profile, arrival_of(run)._replace(typical=True))
    stretch = (e2e_ms - ttft_ms) / (times[-1] - times[0]) if times[-1] > times[0] else 1
    return [ttft_ms + (t_ms - times[0]) * stretch for t_ms in times]


def expected_for(profile: Profile, run: Run) -> Metrics:
    arrival = arrival_of(run)
    return expected_metrics(profile, arrival.tokens, arrival.prompt_tokens, arrival.concurrency, arrival.cached_tokens)


def metrics_of(times_ms: Sequence[float]) -> Metrics:
    return Metrics.from_totals(times_ms[0], times_ms[-1], len(times_ms), times_ms[0])


def sample_metrics(profile: Profile, run: Run, seeds: Iterable[int]) -> list[Metrics]:
    smooth = profile.changed(jitter=0, bursts=None)  # They move no total, and are most of the work.
    arrival = arrival_of(run)
    return [metrics_of(_times(smooth, arrival._replace(seed=seed))) for seed in seeds]


def band(profile: Profile, run: Run, told: bool = False) -> TwinBand:
    arrival = arrival_of(run)
    counts = sorted({*range(1, arrival.tokens, max(1, arrival.tokens // _BAND_POINTS)), arrival.tokens})
    if told and can_be_told(profile, run):
        early, late = (told_times(_at_deviation(profile, sign * _DEVIATIONS_TO_90), run) for sign in (-1, 1))
        return TwinBand(counts, [early[count - 1] for count in counts], [late[count - 1] for count in counts])
    seeds = range(max(10, min(200, _BAND_TOKENS // arrival.tokens)))
    samples = [_times(profile, arrival._replace(seed=seed)) for seed in seeds]
    limits = [band_limits([times[count - 1] for times in samples]) for count in counts]
    return TwinBand(counts, [early for early, _ in limits], [late for _, late in limits])


def _at_deviation(profile: Profile, deviations: float) -> Profile:
    """A told twin knows its calls, so all that varies is what they cost."""
    costs = {role: cost.slowed(math.exp(cost.spread * deviations)) for role, cost in profile.call_costs.items()}
    return profile.changed(call_costs=costs)


def band_limits(values: Sequence[float]) -> tuple[float, float]:
    """A further value falls between them four times in five, however few they were found from."""
    early, *_, late = quantiles(values, n=10, method="exclusive")
    return early, late


def arrival_of(run: Run) -> Arrival:
    prompt_tokens = run.prompt_tokens or 0
    return Arrival(
        tokens=max(run.metrics.output_tokens, 1),
        prompt_tokens=prompt_tokens,
        cached_tokens=prompt_tokens - run.prefill_tokens,
        concurrency=max(run.concurrency or 1, 1),
    )


def _times(profile: Profile, arrival: Arrival) -> list[float]:
    if arrival.tokens > MAX_TWIN_TOKENS:
        raise InputError(f"A run has {arrival.tokens:,} output tokens, and a twin is limited to {MAX_TWIN_TOKENS:,}.")
    return times_of(arrival, profile)
