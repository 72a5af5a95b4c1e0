"""This machine's profile follows the machine's speed."""

import pytest
from tokenpace.emulator.records.call import ModelCall
from tokenpace.emulator.timing.costs import CallCost, Escalation
from tokenpace.emulator.timing.drift import drifted
from tokenpace.emulator.timing.profile import Profile
from tokenpace.emulator.timing.simulation import Arrival, simulate
from tokenpace.routing.engine import calibration
from tokenpace.routing.engine.engine import Engine
from tokenpace.routing.settings import Generation

PROFILE = Profile(
    ttft_ms=30,
    prefill_tps=200,
    prefill_curve_ms=90,
    tokens_per_s=80,
    context_tpot_ms=4,
    escalation=Escalation(rate=0.3, first_token_rate=1, call_ms=40, read_ms_per_token=9),
    call_costs={"large": CallCost(by_tokens_read=((1, 50), (4, 90)), read_ms_per_token=20, step_ms=50, context_ms=5)},
)
CALLS = [ModelCall(model="large", position=0, tokens_read=300), ModelCall(model="large", position=1, tokens_read=3)]


@pytest.mark.parametrize("calls", [None, CALLS])
def test_a_slowed_profile_stretches_every_token_alike(calls):
    arrivals = [Arrival(tokens=20, prompt_tokens=300, calls=calls)]
    [before], [after] = simulate(arrivals, PROFILE), simulate(arrivals, drifted(PROFILE, 1.2))
    assert after.times_ms == pytest.approx([1.2 * t_ms for t_ms in before.times_ms])


@pytest.mark.parametrize(("slowdown", "expected"), [(1.21, [1.1, 1.1 * 1.1**0.5]), (3, [])])
def test_a_kept_profile_follows_a_drift_and_is_dropped_after_a_leap(tiny_pair, monkeypatch, slowdown, expected):
    engine = Engine.shared(Generation(mode="small").with_options(small=tiny_pair[0]))
    kept = Profile(ttft_ms=100, tokens_per_s=50)
    real = drifted(kept, slowdown)

    class Probe:
        def result(self):
            run = start("Hi", engine.generation.sampling.changed(max_tokens=16, ignore_eos=True)).result()
            return calibration.twin(real, run).changed(concurrency=1)

    start = engine.start
    monkeypatch.setattr(engine, "start", lambda *_: Probe())
    monkeypatch.setattr(calibration, "ran_alone", lambda run: True)
    factors = []
    while len(factors) < 2 and (kept := calibration._brought_up_to_date(kept, engine)):
        factors.append(kept.ttft_ms / 100)
    assert factors == pytest.approx(expected)
