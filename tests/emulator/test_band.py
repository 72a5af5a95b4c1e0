"""The untold twin's band, on routed runs whose share of hard tokens differs from prompt to prompt."""

import random
from statistics import fmean

import pytest
from tokenpace.emulator.records.call import ModelCall
from tokenpace.emulator.timing import twin

from tokenpace import Event, Run, fit


def routed_run(rng, tokens):
    """Sums, answers and stories escalate 4, 18 and 40% of their tokens. Reading is dear, as it is without VNNI."""
    share, prompt_tokens = rng.choice([0.04, 0.18, 0.4]), rng.randrange(40, 120)
    events, calls, read = [], [], 0
    for position in range(tokens):
        context = prompt_tokens + position
        calls.append(ModelCall(model="small", position=position, tokens_read=1, ms=12 if position else 2 * context))
        if is_hard := rng.random() < (share if position else 2 * share + 0.1):
            calls.append(
                ModelCall(model="large", position=position, tokens_read=context - read, ms=45 + 25 * (context - read))
            )
            read = context
        events.append(Event(t_ms=sum(call.ms for call in calls), source="large" if is_hard else "small", score=0.5))
    return Run(origin="local", mode="routed", prompt_tokens=prompt_tokens, events=events, calls=calls)


@pytest.mark.parametrize("tokens", [16, 48, 96])
def test_from_twelve_runs_the_80_percent_band_holds_70_to_90_percent_of_others(tokens):
    rng, inside = random.Random(tokens), []
    for _ in range(120):  # Coverage differs widely from one fit to the next.
        profile = fit([routed_run(rng, tokens) for _ in range(12)])
        for run in (routed_run(rng, tokens) for _ in range(4)):
            early_ms, late_ms = twin.band_limits([each.e2e_ms for each in twin.sample_metrics(profile, run, range(60))])
            inside.append(early_ms <= run.metrics.e2e_ms <= late_ms)
    assert 0.7 <= fmean(inside) <= 0.9
