"""The one model of time: queues, load, and the cost of each model call."""

import random
from statistics import fmean, pstdev

import pytest
from tokenpace.emulator.analysis.compare import cross_validate
from tokenpace.emulator.records.call import ModelCall
from tokenpace.emulator.records.run import Metrics
from tokenpace.emulator.timing.costs import Escalation
from tokenpace.emulator.timing.schedule import token_times
from tokenpace.emulator.timing.simulation import Arrival, simulate
from tokenpace.emulator.timing.twin import expected_for, twin

from tests.conftest import ROOT
from tokenpace import Event, Profile, Run, compare, emulate, fit, load_profile

PLAIN = Profile(ttft_ms=100, tokens_per_s=100)


def test_a_version_1_profile_gives_the_schedules_that_release_0_1_did():
    terms = {"jitter": 0.4, "ttft_spread": 0.2, "pace_spread": 0.1, "stall_rate": 0.1, "stall_ms": 300}
    terms |= {"load_ttft_ms": 30, "load_tpot_ms": 2, "bursts": {"shares": [0.5, 0.5], "token_cost": 0.2}}
    profile = load_profile(ROOT / "tests" / "formats" / "profile-v1.json").changed(**terms)
    sums = [
        sum(token_times(profile, 60, seed, prompt_tokens=200, concurrency=concurrency, typical=typical))
        for seed, concurrency, typical in [(0, 1, False), (1, 4, False), (2, 1, True)]
    ]
    assert sums == pytest.approx([290557.271, 357724.551, 274637.539], abs=1e-3)


def test_requests_beyond_the_capacity_wait_their_turn():
    timings = simulate(
        [Arrival(11), Arrival(11), Arrival(11, at_ms=50), Arrival(11, at_ms=900)], PLAIN.changed(capacity=2)
    )
    assert [timing.queue_ms for timing in timings] == pytest.approx([0, 0, 150, 0])
    assert [timing.times_ms[0] for timing in timings] == pytest.approx([100, 100, 250, 100])


def test_a_request_is_slowed_only_while_another_is_in_flight():
    short, long = simulate([Arrival(3), Arrival(6)], PLAIN.changed(load_ttft_ms=20, load_tpot_ms=5))
    assert short.times_ms == pytest.approx([120, 135, 150])
    assert long.times_ms == pytest.approx([120, 135, 150, 160, 170, 180])


def test_people_at_once_meet_the_queue_of_a_closed_loop():
    """Six people share two places, so each waits for two whole replies."""
    profile = PLAIN.changed(capacity=2, load_tpot_ms=10)
    alone, crowded = (emulate("a b c d e f", profile, concurrency=people) for people in (1, 6))
    assert (alone.metrics.e2e_ms, alone.queue_ms) == (150, None)
    assert (crowded.queue_ms, crowded.metrics.ttft_ms, crowded.metrics.tpot_ms) == pytest.approx((400, 500, 20))
    assert "change nothing" in emulate("a b", PLAIN, concurrency=6).notes[0]


def test_the_fit_takes_the_queue_out_of_the_wait_and_the_twin_puts_it_back():
    arrivals = [Arrival(11, at_ms=at_ms) for at_ms in (0, 0, 0, 0, 0, 0)]
    runs = [
        Run(events=[Event(t_ms=t) for t in timing.times_ms], queue_ms=timing.queue_ms, started_at_ms=1e6, concurrency=4)
        for timing in simulate(arrivals, PLAIN.changed(capacity=2))
    ]
    fitted = fit(runs)
    assert (fitted.ttft_ms, fitted.capacity) == (100, 2)
    assert compare(runs, fitted).error_pct["ttft"] == pytest.approx(0, abs=1e-6)


def summary(concurrency, ttft_ms, tpot_ms):
    metrics = Metrics.from_totals(ttft_ms, ttft_ms + 99 * tpot_ms, 100, None)
    return Run(metrics=metrics, concurrency=concurrency, prompt_tokens=100)


@pytest.mark.parametrize("lowest", [1, 4])
def test_load_follows_the_measured_levels_and_not_one_line(lowest):
    profile = fit([summary(lowest, 100, 10), summary(16, 120, 22), summary(64, 900, 28)])
    between = expected_for(profile, summary(40, 0, 0))
    assert (between.ttft_ms, between.tpot_ms) == pytest.approx((510, 25), rel=1e-3)
    assert profile.step_ms(0, lowest) == pytest.approx(10, rel=1e-3)


def test_a_mean_that_wobbles_around_one_load_is_no_effect_of_load():
    profile = fit([summary(load, 100 + 50 * load, 10) for load in (1, 1.02, 1.1, 1.2)])
    assert not profile.depends_on_load


def two_model_run(mode, seed, written=1):
    """The small model takes 10 ms a step, and the large one 50 ms a step; each reads a further token in a tenth."""
    rng, events, calls, read_up_to, t_ms = random.Random(seed), [], [], {"small": -40, "large": -40}, 0

    def call(model, tokens=1, drafted=0):
        step_ms, unread = {"small": 10, "large": 50}[model], len(events) - read_up_to[model] + drafted
        read_up_to[model] = len(events) + tokens - 1
        ms = step_ms * ((1 if drafted else tokens) + (unread - 1) / 10)
        fields = {"tokens_read": unread, "tokens_written": tokens, "tokens_drafted": drafted}
        calls.append(ModelCall(model=model, position=len(events), ms=ms, **fields))
        return ms

    while len(events) < 60:
        t_ms += call("small")
        tokens = 1
        if mode == "speculative":
            t_ms += call("large", tokens := rng.randint(1, 3), drafted=rng.randint(2, 6))
        elif rng.random() < 0.05 * (1 + seed):
            t_ms += call("large", tokens := written)
        source = calls[-1].model
        events += [Event(t_ms=t_ms, text="x", source=source, score=0.5) for _ in range(tokens)]
    fields = {"origin": "local", "mode": mode, "model": "s + l", "prompt_id": str(seed)}
    return Run(events=events, calls=calls, prompt_tokens=40, **fields)


@pytest.mark.parametrize(("mode", "written"), [("routed", 1), ("routed", 4), ("speculative", 1)])
def test_a_twin_that_is_told_the_calls_follows_the_whole_curve(mode, written):
    *seen, run = (two_model_run(mode, seed, written) for seed in range(5))
    comparison = compare([run], fit(seen))
    assert comparison.held_out
    assert comparison.error_pct_given_escalations["e2e"] < 2
    assert comparison.curve_error_ms_given_escalations < comparison.curve_error_ms / 3


def test_a_told_twin_takes_the_decisions_and_none_of_the_times():
    profile, run = fit([two_model_run("routed", 1)]), two_model_run("routed", 2)
    slower = run.changed(
        events=[event.model_copy(update={"t_ms": 9 * event.t_ms}) for event in run.events],
        calls=[call.model_copy(update={"ms": 9 * call.ms, "network_ms": 5}) for call in run.calls],
    )
    assert twin(profile, run, told=True).events == twin(profile, slower, told=True).events
    assert twin(profile, run, told=True).escalated_tokens() == run.escalated_tokens() > 0
    assert twin(profile, run).escalated_tokens() == 0


def test_the_untold_twin_knows_that_the_share_varies_between_replies():
    escalation = Escalation(rate=0.2, first_token_rate=0, call_ms=100, read_ms_per_token=0)

    def calls_in_each_reply(spread):
        profile = PLAIN.changed(escalation=escalation.changed(rate_spread=spread))
        return [(token_times(profile, 201, seed)[-1] - 2100) / 100 for seed in range(400)]

    assert fmean(calls_in_each_reply(0.1)) == pytest.approx(40, rel=0.1)
    assert pstdev(calls_in_each_reply(0.1)) > 4 * pstdev(calls_in_each_reply(0))
    alike, varied = (fit([two_model_run("routed", seed) for seed in seeds]) for seeds in ([3] * 12, [0, 15] * 6))
    assert varied.escalation.rate_spread > 5 * alike.escalation.rate_spread


def test_a_few_speculative_runs_that_happen_to_be_alike_do_not_promise_the_next_prompts_pace():
    def spread(mode, runs):
        return fit([two_model_run(mode, 3)] * runs).pace_spread

    assert spread("routed", 6) == 0
    assert spread("speculative", 6) == pytest.approx(0.23, abs=0.01)
    assert spread("speculative", 200) < 0.05, "many runs speak for themselves"


def test_a_profile_of_another_mode_is_not_called_a_twin():
    run = two_model_run("routed", 1)
    comparison = compare(
        [run], fit([run.changed(id="other", prompt_id="other", mode="small", model="s", calls=[], settings={})])
    )
    assert (comparison.held_out, "not its twin" in comparison.notes[0]) == (False, True)


def plain_run(prompt, ttft_ms, **fields):
    events = [Event(t_ms=ttft_ms + 10 * index) for index in range(5)]
    return Run(events=events, prompt_id=prompt, **fields)


def test_reruns_of_a_prompt_are_never_held_out_from_each_other():
    two = cross_validate([plain_run("a", 100), plain_run("b", 200)] * 3)
    assert (two.held_out, two.error_pct["ttft"]) == (True, pytest.approx(75))
    assert not cross_validate([plain_run("a", 100), plain_run("a", 101)]).held_out


def test_local_prompts_of_like_length_still_give_a_rate_of_reading():
    runs = [plain_run(str(size), 10 + 2 * size, prompt_tokens=size, origin="local") for size in (36, 40, 44)]
    assert fit(runs).wait_ms(60) == pytest.approx(130, rel=0.01)
