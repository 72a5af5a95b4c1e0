"""From measured runs to a profile: the inverse of the schedule."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean, median
from typing import Any

from emulator.analysis.bursts import bursts
from emulator.errors import InputError
from emulator.records.event import Event
from emulator.records.run import Run
from emulator.timing.profile import Bursts, Escalation, Profile
from emulator.timing.regression import fit_costs, log_residuals, percentile, rank_correlation, robust_sigma

_FEW_RUNS = 5
_LARGEST_BURST = 64
_STALL_RATIO = 3
_STALL_SIGMAS = 4
_NORMAL_10_TO_90 = 2.563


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
        raise InputError(
            f"None of the {len(runs)} runs is complete with tokens at two different times, so there is no pace to fit."
        )
    ranges = {
        "prompt_tokens": _extent([run.prompt_tokens for run in usable if run.prompt_tokens is not None]),
        "concurrency": _extent([round(run.concurrency or 1) for run in usable]),
    }
    models = sorted({run.model for run in usable if run.model})
    values = _fit_wait(usable) | _fit_pace(paces) | _fit_texture(paces) | _fit_bursts(usable)
    profile = Profile.checked(
        name=name,
        source=f"Fitted on {len(usable)} runs" + (f" of {', '.join(models[:3])}" if models else ""),
        escalation=_fit_escalation(usable),
        fitted_on=tuple(run.id for run in usable),
        fitted_ranges={key: extent for key, extent in ranges.items() if extent},
        notes=_blind_spots(runs, usable, models, values),
        **values,
    )
    return profile.changed(spread_correlation=_luck_correlation(profile, paces))


def _extent(values: Sequence[int]) -> tuple[int, int] | None:
    return (min(values), max(values)) if values else None


def _escalation_ms(event: Event) -> float:
    if not event.escalated or not event.component_ms:
        return 0
    return event.component_ms.get("large", 0) + event.component_ms.get("network", 0)


def _wait_ms(run: Run) -> float:
    return (run.metrics.ttft_ms or 0) - (_escalation_ms(run.events[0]) if run.events else 0)


def _mean_context(run: Run) -> float:
    return (run.prompt_tokens or 0) + run.metrics.output_tokens / 2


def _luck_correlation(profile: Profile, paces: Sequence[_Pace]) -> float:
    """From ranks, so that one wild run does not decide it."""
    if len(paces) < _FEW_RUNS or not (profile.ttft_spread and profile.pace_spread):
        return 0
    loads = [(pace, pace.run.concurrency or 1) for pace in paces]
    waits = [
        _wait_ms(pace.run) / (profile.wait_ms(pace.run.prefill_tokens, load, pace.run.cached_tokens or 0) or 1)
        for pace, load in loads
    ]
    steps = [pace.step_ms / profile.step_ms(_mean_context(pace.run), load) for pace, load in loads]
    return round(rank_correlation(waits, steps), 3)


def _wait_terms(run: Run) -> tuple[float, ...]:
    read = run.prefill_tokens / 1000
    cached = (run.cached_tokens or 0) / 1000
    return (1, read, read**2, read * cached, (run.concurrency or 1) - 1)


def _fit_wait(runs: Sequence[Run]) -> dict[str, Any]:
    if not (runs := [run for run in runs if run.metrics.ttft_ms is not None]):
        return {"ttft_ms": 0, "prefill_tps": None, "prefill_curve_ms": 0}
    rows = list(map(_wait_terms, runs))
    waits = [_wait_ms(run) for run in runs]
    base_ms, ms_per_1000, curve_ms, depth_ms, load_ms = costs = fit_costs(rows, waits)
    return {
        "ttft_ms": round(base_ms, 3),
        "prefill_tps": min(1e6 / ms_per_1000, 1e9) if ms_per_1000 else None,
        "prefill_curve_ms": curve_ms,
        "depth_prefill_ms": depth_ms,
        "load_ttft_ms": load_ms,
        "ttft_spread": _spread(log_residuals(rows, waits, costs), costs),
    }


def _fit_pace(paces: Sequence[_Pace]) -> dict[str, Any]:
    rows = [(1, _mean_context(run) / 1000, (run.concurrency or 1) - 1) for run in (pace.run for pace in paces)]
    steps = [pace.step_ms for pace in paces]
    step_ms, context_ms, load_ms = costs = fit_costs(rows, steps, needs_constant=True)
    return {
        "tokens_per_s": 1000 / max(step_ms, 1e-6),
        "context_tpot_ms": context_ms,
        "load_tpot_ms": load_ms,
        "pace_spread": _spread(log_residuals(rows, steps, costs), costs),
    }


def _spread(residuals: Sequence[float], costs: Sequence[float]) -> float:
    """The sigma whose 10 to 90% range is the data's, widened for the terms that were fitted to them."""
    ordered, terms = sorted(residuals), sum(map(bool, costs))
    if len(ordered) <= terms:
        return 0
    sigma = (percentile(ordered, 90) - percentile(ordered, 10)) / _NORMAL_10_TO_90
    return min(3, round(sigma * math.sqrt((len(ordered) + terms) / (len(ordered) - terms)), 4))


def _fit_texture(paces: Sequence[_Pace]) -> dict[str, Any]:
    timed = [pace for pace in paces if pace.events]
    if not timed:
        return {}
    tokens = sum(pace.tokens for pace in timed)
    chunk = tokens / sum(pace.events for pace in timed)
    stalls_ms = [stall for pace in timed for stall in pace.stalls_ms]
    chunk_jitter = median([pace.jitter for pace in timed if pace.jitter is not None] or [0])
    thinking = [sum(event.tokens for event in pace.run.events if event.channel == "reasoning") for pace in timed]
    return {
        # A chunk's gap is the sum of its tokens' gaps, which evens them out (Fenton and Wilkinson's approximation).
        "jitter": min(3, round(math.sqrt(math.log1p(chunk * math.expm1(min(chunk_jitter, 3) ** 2))), 4)),
        "tokens_per_chunk": min(round(chunk, 2), 10_000),
        "stall_rate": len(stalls_ms) / tokens,
        "stall_ms": fmean(stalls_ms or [0]),
        "thinking_tokens": min(int(median(thinking)), 200_000),
    }


def _pace(run: Run) -> _Pace | None:
    events = [event for event in run.events if event.tokens]
    if not events:
        return _Pace(run, run.metrics.tpot_ms) if run.metrics.tpot_ms else None
    # The first event's tokens have no gap of their own, so they are left out.
    gaps = [(max(0, b.t_ms - a.t_ms - _escalation_ms(b)), b.tokens) for a, b in pairwise(events)]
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


def _fit_bursts(runs: Sequence[Run]) -> dict[str, Any]:
    steps = [step for run in runs for step in bursts(run) if step.took_ms and len(step.events) <= _LARGEST_BURST]
    if not steps:
        return {}
    sizes, times_ms = Counter(len(step.events) for step in steps), [step.took_ms for step in steps]
    rows = [(1, len(step.events) - 1) for step in steps]
    step_ms, token_ms = costs = fit_costs(rows, times_ms, needs_constant=True)
    shares = tuple(round(sizes[size] / len(steps), 4) for size in range(1, max(sizes) + 1))
    return {
        "bursts": Bursts(shares=shares, token_cost=min(round(token_ms / max(step_ms, 1e-6), 4), 1000)),
        "jitter": _spread(log_residuals(rows, times_ms, costs), costs),
    }


def _fit_escalation(runs: Sequence[Run]) -> Escalation | None:
    routed = [run for run in runs if run.mode == "routed" and run.events]
    rows, costs_ms = [], []
    for run in routed:
        read = -(run.prompt_tokens or 0)
        for position, event in enumerate(run.events):
            if cost_ms := _escalation_ms(event):
                rows.append((1, position - read))
                costs_ms.append(cost_ms)
                read = position
    if not rows:
        return None
    call_ms, read_ms = fit_costs(rows, costs_ms)
    # The robust fit follows the many short calls; the scale makes the total come out right too.
    scale = sum(costs_ms) / sum(call_ms + read_ms * unread for _, unread in rows)
    return Escalation.checked(
        rate=fmean([event.escalated for run in routed for event in run.events[1:] if event.tokens] or [0]),
        first_token_rate=fmean(run.events[0].escalated for run in routed),
        call_ms=call_ms * scale,
        read_ms_per_token=read_ms * scale,
    )


def _blind_spots(
    runs: Sequence[Run], usable: Sequence[Run], models: Sequence[str], values: dict[str, Any]
) -> list[str]:
    notes = {
        f"{len(runs) - len(usable)} of {len(runs)} runs were not complete and are left out.": len(usable) < len(runs),
        f"The runs come from {len(models)} different models, and the profile blends them.": len(models) > 1,
        f"With fewer than {_FEW_RUNS} runs, the spread between runs is a rough guess.": len(usable) < _FEW_RUNS,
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
