import pytest
from tokenpace.emulator.records.event import Event
from tokenpace.emulator.records.run import Metrics, Run
from tokenpace.emulator.timing.presets import presets
from tokenpace.emulator.timing.profile import Profile

from tokenpace.scene.race import race
from tokenpace.setup.setup import LaneSetup, Setup


def raced(*lanes):
    return race(Setup(text=" a" * 101, lanes=lanes).runs())


@pytest.mark.parametrize(
    ("lane", "header"),
    [
        (LaneSetup(profile=presets()["macbook-air-m1"], prompt_tokens=4000), "first word 45.8 s · 9.72 tokens/s"),
        (LaneSetup(profile=Profile(ttft_ms=762, prefill_curve_ms=954), prompt_tokens=1000), "first word 1.72 s"),
        (LaneSetup(profile=Profile(tokens_per_s=100, stall_rate=1, stall_ms=30)), "first word 1 s · 25 tokens/s"),
        (LaneSetup(profile=Profile(thinking_tokens=20)), "first word 3 s (thinking from 1 s)"),
    ],
)
def test_a_header_gives_the_wait_and_the_pace_that_play(lane, header):
    assert raced(lane).lanes[0].subtitle.startswith(header)


def test_people_wait_in_a_queue_and_the_header_says_how_long():
    alone = LaneSetup(profile=Profile(ttft_ms=1000, tokens_per_s=100))
    assert raced(alone.changed(people=4, slots=2)).lanes[0].subtitle.startswith("first word 3 s (2 s in the queue)")


def test_no_two_lanes_share_a_title():
    groq = LaneSetup(profile=presets()["groq-2023"])
    titles = [lane.title for lane in raced(LaneSetup(), groq, groq, LaneSetup()).lanes]
    assert [title[:7] for title in titles] == ["Lane A", "B: Host", "C: Host", "Lane D"]


def test_a_run_with_only_totals_plays_sample_words_and_says_so():
    [lane] = race([Run(metrics=Metrics.from_totals(100, 300, 3, 100))]).lanes
    assert (lane.t, lane.text) == ([100, 200, 300], ["A ", "lighthouse ", "is "])
    assert lane.caption.startswith("Sample words")


def test_a_run_with_only_its_whole_time_arrives_at_its_end():
    [lane] = race([Run(text="Hi", metrics=Metrics(e2e_ms=900))]).lanes
    assert (lane.t, lane.subtitle) == ([900], "Recorded · whole reply in 0.9 s")


def test_a_reply_that_was_cut_says_so():
    [lane] = race([Run(events=[Event(t_ms=1, text="Own")], finish_reason="length")]).lanes
    assert (lane.ending, lane.caption) == ("Cut at Max tokens", "")


def test_a_reply_that_only_thought_has_no_first_word():
    [lane] = race([Run(events=[Event(t_ms=300, text="Hm", channel="reasoning")], finish_reason="length")]).lanes
    assert lane.subtitle == "Recorded · no answer, first token 0.3 s"
