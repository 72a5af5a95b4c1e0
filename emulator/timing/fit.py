"""From measured runs to a profile: the inverse of the schedule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean, median, median_low
from typing import Any

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.records.measured import Metric
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.subject import by_subject, list_subjects
from tokenpace.emulator.timing.bursts import bursts
from tokenpace.emulator.timing.fit_calls import fit_bursts, fit_call_costs, fit_escalation, speculation_spread
from tokenpace.emulator.timing.fit_load import fit_capacity, fit_under_load
from tokenpace.emulator.timing.profile import Profile
from tokenpace.emulator.timing.regression import log_ratio, rank_correlation, robust_sigma, spread_of

_FEW_RUNS = 5
_STALL_RATIO = 3
_STALL_SIGMAS = 4
_OTHER_MACHINE_RATIO = 5
_SHORT_REPLY_TOKENS = 8


@dataclass
class _Pace:
    """One run after its first event, with stalls and escalations set apart."""

    run: Run
    step_ms: float
    tokens: int = 0
    events: int = 0
    jitter: float | None = None
    stalls_ms: list[float] = field(default_factory=list)


def fit(runs: Sequence[Run], name: str = "Fitted") -> Profile:
    usable = [
        run for run in runs if run.status == "complete" and (run.metrics.ttft_ms is not None or run.metrics.tpot_ms)
    ]
    paces = [pace for run in usable if (pace := _pace(run))]
    if not paces:
        raise InputError("No run is complete with tokens at two different times, so there is no pace to fit.")
    if len(subjects := by_subject(usable)) > 1:
        raise InputError(
            f"These runs are of {len(subjects):,} different models or machines, and one profile would be true of none: "
            f"{list_subjects(list(subjects))}. Take one at a time, as with --only 1."
        )
    prompt_lengths = [run.prompt_tokens for run in usable if run.prompt_tokens is not None]
    ranges = {
        "prompt_tokens": _extent(prompt_lengths),
        "concurrency": _extent([round(run.concurrency or 1) for run in usable]),
    }
    model = usable[0].model
    how_many = "1 run" if len(usable) == 1 else f"{len(usable)} runs"
    capacity = fit_capacity(usable)
    values = _fit_pace(paces, capacity) | _fit_jitter_and_stalls(paces) | fit_bursts(usable)
    values["thinking_tokens"] = min(int(median(pace.run.thinking_tokens for pace in paces)), 200_000)
    values |= _fit_wait(usable, capacity, step_ms=1000 / values["tokens_per_s"])
    values |= _stated_spreads(usable)
    profile = Profile.checked(
        name=name,
        source=f"Fitted on {how_many}" + (f" of {model}" if model else ""),
        prompt_tokens=median_low(prompt_lengths) if prompt_lengths else None,
        capacity=capacity,
        escalation=fit_escalation(usable),
        call_costs=fit_call_costs(usable),
        model=model,
        mode=usable[0].mode,
        fitted_on=tuple(run.id for run in usable),
        fitted_prompts=tuple(sorted({run.prompt_id for run in usable if run.prompt_id})),
        fitted_ranges={key: extent for key, extent in ranges.items() if extent},
        notes=_caveats(runs, usable, values),
        **values,
    )
    _check_one_speed(profile, paces)
    return profile.changed(spread_correlation=_spread_correlation(profile, paces))


def _extent(values: Sequence[int]) -> tuple[int, int] | None:
    return (min(values), max(values)) if values else None


def _stated_spreads(runs: Sequence[Run]) -> dict[str, float]:
    """A summary is one run, but its percentiles tell how its requests varied. The one nearest p90 is used."""
    spreads = {}
    metrics: dict[str, Metric] = {"ttft_spread": "ttft", "pace_spread": "tpot"}
    for field_name, metric in metrics.items():
        stated = [each for run in runs if run.summary and (each := run.summary.spread(metric, near=90)) is not None]
        if stated:
            spreads[field_name] = min(3, round(median(stated), 4))
    return spreads


def _check_one_speed(profile: Profile, paces: Sequence[_Pace]) -> None:
    """Other tools' results often name no machine. Two far-apart crowds of paces then give a second one away."""
    if any(pace.run.origin != "imported" for pace in paces):
        return
    ratios = sorted(
        (pace.step_ms / profile.step_ms(_mean_context(pace.run), pace.run.concurrency or 1), pace.step_ms)
        for pace in paces
        if pace.step_ms and pace.run.metrics.output_tokens >= _SHORT_REPLY_TOKENS
    )
    crowd = max(1, math.ceil(len(ratios) / 5))
    for cut in range(crowd, len(ratios) - crowd + 1):
        if ratios[cut][0] > _OTHER_MACHINE_RATIO * ratios[cut - 1][0]:
            fast, slow = (1000 / median(ms for _, ms in side) for side in (ratios[:cut], ratios[cut:]))
            raise InputError(
                f"Some of these runs write about {fast:,.1f} tokens a second and the others {slow:,.1f}, which neither "
                "load nor length explains. They seem to be of different models or machines, so fit each from a file "
                "of its own."
            )


def _escalations_ms(run: Run) -> dict[int, float]:
    """By position in the reply."""
    calls = run.calls_to("large") if run.mode == "routed" else []
    return {call.position: call.total_ms for call in calls}


def _wait_ms(run: Run) -> float:
    """Without the queue and the large model, which a profile has other terms for."""
    return (run.metrics.ttft_ms or 0) - (run.queue_ms or 0) - _escalations_ms(run).get(0, 0)


def _served(run: Run, capacity: int | None) -> float:
    in_flight = max(run.concurrency or 1, 1)
    return min(in_flight, capacity or in_flight)


def _mean_context(run: Run) -> float:
    return (run.prompt_tokens or 0) + run.metrics.output_tokens / 2


def _spread_correlation(profile: Profile, paces: Sequence[_Pace]) -> float:
    """From ranks, so that one wild run does not decide it."""
    if len(paces) < _FEW_RUNS or not (profile.ttft_spread and profile.pace_spread):
        return 0
    waits, steps = [], []
    for pace in paces:
        run, load = pace.run, pace.run.concurrency or 1
        waits.append(_wait_ms(run) / (profile.wait_ms(run.prefill_tokens, load, run.cached_tokens or 0) or 1))
        steps.append(pace.step_ms / profile.step_ms(_mean_context(run), load))
    return round(rank_correlation(waits, steps), 3)


def _wait_terms(run: Run) -> tuple[float, ...]:
    read = run.prefill_tokens / 1000
    cached = (run.cached_tokens or 0) / 1000
    return (1, read, read**2, read * cached)


def _fit_wait(runs: Sequence[Run], capacity: int | None, step_ms: float) -> dict[str, Any]:
    if not (runs := [run for run in runs if run.metrics.ttft_ms is not None]):
        return {"ttft_ms": 0, "prefill_tps": None, "prefill_curve_ms": 0}
    waits = list(map(_wait_ms, runs))
    fitted = fit_under_load(list(map(_wait_terms, runs)), waits, [_served(run, capacity) for run in runs])
    base_ms, ms_per_1000, curve_ms, depth_ms = fitted.costs
    spread = fitted.spread
    is_constant = not (ms_per_1000 or curve_ms or fitted.ms_per_request or fitted.curve)
    if is_constant and all(run.origin == "local" and run.prefill_tokens for run in runs):
        # Prompts of like length cannot show a slope. But our own engine only reads the prompt and takes a step.
        base_ms = min(step_ms, min(waits) / 2)
        ms_per_1000 = median(1000 * (ms - base_ms) / run.prefill_tokens for run, ms in zip(runs, waits, strict=True))
        predicted = (base_ms + ms_per_1000 * run.prefill_tokens / 1000 for run in runs)
        spread = spread_of(list(map(log_ratio, waits, predicted)), terms=1)
    return {
        "ttft_ms": round(base_ms, 3),
        "prefill_tps": min(1e6 / ms_per_1000, 1e9) if ms_per_1000 else None,
        "prefill_curve_ms": curve_ms,
        "depth_prefill_ms": depth_ms,
        "load_ttft_ms": fitted.ms_per_request,
        "load_ttft_curve": fitted.curve,
        "ttft_spread": spread,
    }


def _fit_pace(paces: Sequence[_Pace], capacity: int | None) -> dict[str, Any]:
    rows = [(1, _mean_context(pace.run) / 1000) for pace in paces]
    loads = [_served(pace.run, capacity) for pace in paces]
    fitted = fit_under_load(rows, [pace.step_ms for pace in paces], loads, needs_constant=True)
    step_ms, context_ms = fitted.costs
    speculates = paces[0].run.mode == "speculative"
    return {
        "tokens_per_s": 1000 / max(step_ms, 1e-6),
        "context_tpot_ms": context_ms,
        "load_tpot_ms": fitted.ms_per_request,
        "load_tpot_curve": fitted.curve,
        "pace_spread": speculation_spread(fitted.spread, len(paces)) if speculates else fitted.spread,
    }


def _fit_jitter_and_stalls(paces: Sequence[_Pace]) -> dict[str, Any]:
    timed = [pace for pace in paces if pace.events]
    if not timed:
        return {}
    tokens = sum(pace.tokens for pace in timed)
    chunk = tokens / sum(pace.events for pace in timed)
    stalls_ms = [stall for pace in timed for stall in pace.stalls_ms]
    chunk_jitter = median([pace.jitter for pace in timed if pace.jitter is not None] or [0])
    return {
        # A chunk's gap is the sum of its tokens' gaps, which evens them out (Fenton and Wilkinson's approximation).
        "jitter": min(3, round(math.sqrt(math.log1p(chunk * math.expm1(min(chunk_jitter, 3) ** 2))), 4)),
        "tokens_per_chunk": min(round(chunk, 2), 10_000),
        "stall_rate": len(stalls_ms) / tokens,
        "stall_ms": fmean(stalls_ms or [0]),
    }


def _pace(run: Run) -> _Pace | None:
    events = run.token_events
    if not events:
        return _Pace(run, run.metrics.tpot_ms) if run.metrics.tpot_ms else None
    # The first event's tokens have no gap of their own, so they are left out.
    escalations_ms = _escalations_ms(run)
    gaps = [
        (max(0, later.t_ms - earlier.t_ms - escalations_ms.get(position, 0)), later.tokens)
        for position, (earlier, later) in enumerate(pairwise(events), 1)
    ]
    if not any(gap_ms for gap_ms, _ in gaps):
        return None
    if bursts(run):  # Its long gaps are steps, not stalls.
        return _Pace(run, fmean(gap_ms for gap_ms, _ in gaps), len(gaps), len(gaps))
    logs = [math.log(gap_ms / tokens) for gap_ms, tokens in gaps if gap_ms]
    jitter = robust_sigma(logs)
    usual_ms = math.exp(median(logs))
    allowed_ms = usual_ms * (max(_STALL_RATIO, math.exp(_STALL_SIGMAS * min(jitter, 3))) - 1)
    stalls_ms = [excess for gap_ms, tokens in gaps if (excess := gap_ms - usual_ms * tokens) > allowed_ms * tokens**0.5]
    tokens = sum(count for _, count in gaps)
    step_ms = (sum(gap_ms for gap_ms, _ in gaps) - sum(stalls_ms)) / tokens
    return _Pace(run, step_ms, tokens, len(gaps), jitter if len(logs) > 2 else None, stalls_ms)


def _caveats(runs: Sequence[Run], usable: Sequence[Run], values: dict[str, Any]) -> list[str]:
    notes = {
        f"{len(runs) - len(usable)} of {len(runs)} runs were not complete and are left out.": len(usable) < len(runs),
        f"With fewer than {_FEW_RUNS} runs, the spread between runs is a rough guess.": (
            len(usable) < _FEW_RUNS and not _stated_spreads(usable)
        ),
        "The runs do not show how TTFT grows with the prompt, so it is constant.": not (
            values["prefill_tps"] or values["prefill_curve_ms"]
        ),
        "No run has a TTFT, so it is 0.": all(run.metrics.ttft_ms is None for run in usable),
        "The runs do not show the pace changing with context length.": not values["context_tpot_ms"],
        "All runs had the same concurrency, so the effect of load is unknown.": (
            len({round(run.concurrency or 1) for run in usable}) == 1
        ),
        "The runs have no per-token times, so jitter, chunks and stalls are unknown.": "jitter" not in values,
        "Some token counts are estimates, and so is the pace.": any(run.tokens_estimated for run in usable),
    }
    return [note for note, applies in notes.items() if applies]
