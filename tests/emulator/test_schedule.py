from itertools import pairwise
from statistics import fmean, median

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.text.tokenizing import Piece
from tokenpace.emulator.text.words import count_words
from tokenpace.emulator.timing.costs import Escalation
from tokenpace.emulator.timing.emulation import emulate, sample_text
from tokenpace.emulator.timing.pacing import paced
from tokenpace.emulator.timing.presets import presets
from tokenpace.emulator.timing.profile import Profile
from tokenpace.emulator.timing.schedule import expected_metrics, schedule, token_times

from tests.tiny import VirtualClock


def run_of(profile, tokens=100, seed=0):
    return Run(events=schedule(profile, [Piece("x")] * tokens, seed))


def test_a_thousand_tokens_at_500_a_second_end_at_1998_ms():
    assert run_of(Profile(ttft_ms=0, tokens_per_s=500), 1000).metrics.e2e_ms == 1998


def test_pacing_does_not_drift_when_every_sleep_overshoots():
    clock = VirtualClock()
    events = run_of(Profile(ttft_ms=0, tokens_per_s=500), 1000).events
    last = list(paced(events, clock, lambda seconds: clock.sleep(seconds + 0.0007)))[-1]
    assert last.t_ms == pytest.approx(1998.7)


def test_the_wait_is_base_plus_prompt_plus_round_trip_less_the_offset():
    profile = Profile(ttft_ms=100, prefill_tps=500, round_trip_ms=80, ttft_offset_ms=30)
    assert emulate("Hello there", profile, prompt_tokens=1000).metrics.ttft_ms == 2150


def test_an_offset_larger_than_the_ttft_waits_nothing_and_says_so():
    run = emulate("Hello there", Profile(ttft_ms=300, ttft_offset_ms=2000))
    assert run.metrics.ttft_ms == 0
    assert "so the wait is 0 ms" in run.notes[0]


def test_a_first_character_of_several_tokens_keeps_ttft_and_pace():
    metrics = emulate("🦜 flies", Profile(ttft_ms=200, tokens_per_s=50)).metrics
    assert (metrics.ttft_ms, metrics.tokens_per_s) == (200, pytest.approx(50))


def test_jitter_has_a_heavy_tail_and_leaves_the_mean_pace_as_set():
    run = run_of(Profile(tokens_per_s=40, jitter=1), 1000)
    assert run.metrics.tokens_per_s == pytest.approx(40)
    assert max(run.gaps_ms()) > 10 * median(run.gaps_ms())


def test_the_same_seed_gives_the_same_run_and_another_does_not():
    profile = presets()["poor-mobile"]
    assert run_of(profile, seed=3).events == run_of(profile, seed=3).events != run_of(profile, seed=4).events


@pytest.mark.parametrize("size", [4, 2.5])
def test_chunks_keep_ttft_and_e2e(size):
    run = run_of(Profile(tokens_per_chunk=size), 101)
    assert fmean(event.tokens for event in run.events[1:]) == pytest.approx(size)
    assert run.metrics == run_of(Profile(), 101).metrics


def test_thinking_comes_between_ttft_and_the_answer():
    run = emulate("Yes indeed", Profile(ttft_ms=500, tokens_per_s=100, thinking_tokens=50))
    assert (run.metrics.ttft_ms, run.metrics.first_answer_ms, run.text) == (500, 1000, "Yes indeed")
    assert all(event.text for event in run.events if event.channel == "reasoning")


def test_tool_calls_pause_the_answer_at_even_intervals():
    events = run_of(Profile(ttft_ms=0, tool_calls=2, tool_pause_ms=3000), 30).events
    pauses = [(a.t_ms, b.t_ms - a.t_ms) for a, b in pairwise(events) if a.channel == "tool"]
    assert pauses == [(900, 3100), (4900, 3100)]


@pytest.mark.parametrize("first_token_rate", [0, 1])
def test_expected_values_are_the_mean_of_the_schedule(first_token_rate):
    escalation = Escalation(rate=0.2, first_token_rate=first_token_rate, call_ms=40, read_ms_per_token=10)
    profile = Profile(tokens_per_s=100, stall_rate=0.05, stall_ms=200, context_tpot_ms=5, escalation=escalation)
    ends = [token_times(profile, 40, seed, prompt_tokens=60)[-1] for seed in range(2000)]
    assert fmean(ends) == pytest.approx(expected_metrics(profile, 40, 60).e2e_ms, rel=0.01)


@given(
    profile=st.builds(
        Profile,
        jitter=st.floats(0, 3),
        tokens_per_chunk=st.floats(1, 50),
        stall_rate=st.floats(0, 1),
        stall_ms=st.floats(0, 1e4),
        thinking_tokens=st.integers(0, 20),
        tool_calls=st.integers(0, 9),
    ),
    text=st.text(min_size=1, max_size=40),
)
def test_any_profile_delivers_exactly_the_text_and_keeps_its_ttft(profile, text):
    run = emulate(text, profile)
    assert (run.text, run.metrics.ttft_ms) == (text, 1000)


def test_words_are_counted_with_and_without_spaces():
    assert [count_words(text) for text in ("Is this - a dagger?", "雪が降る", "")] == [4, 4, 0]


@pytest.mark.parametrize(("preset", "words_per_minute"), [("reading", 238), ("reading-aloud", 183)])
def test_reading_presets_deliver_prose_at_their_stated_speed(preset, words_per_minute):
    run = emulate(sample_text("prose"), presets()[preset])
    assert count_words(run.text) / run.metrics.e2e_ms * 60_000 == pytest.approx(words_per_minute, rel=0.01)


def test_every_preset_gives_its_source_and_date():
    assert all(any(str(year) in preset.source for year in range(2019, 2027)) for preset in presets().values())
