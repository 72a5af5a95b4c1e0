"""Speculative runs as records: their totals, their fit, their what-if, and their marks."""

from collections import Counter
from itertools import groupby

import pytest
from tokenpace.emulator.timing.bursts import draft_totals
from tokenpace.emulator.timing.retiming import Scenario, what_if
from tokenpace.emulator.timing.schedule import token_times
from tokenpace.emulator.timing.twin import twin

from tests.stored import stored_run
from tokenpace import Event, Profile, compare, fit, load_profile, save_profile
from tokenpace.scene.marks import marks, parting
from tokenpace.scene.views.all_modes import all_modes_scene


def speculative_run(steps):
    """`steps` are (drafted, accepted). The first token takes 200 ms, and a step 80 ms and 10 more for each guess."""
    events, t_ms = [Event(t_ms=200, text="a", token_ids=[0], source="large", small_steps=0)], 200
    for drafted, accepted in steps:
        t_ms += 80 + 10 * drafted
        burst = [Event(t_ms=t_ms, text="d", token_ids=[1], source="draft") for _ in range(accepted)]
        rejected = {"rejected_token_ids": [9] * (drafted - accepted), "rejected_text": "r" * (drafted - accepted)}
        burst.append(Event(t_ms=t_ms, text="v", token_ids=[2], source="large", **rejected))
        burst[0].small_steps, burst[0].component_ms = drafted, {"small": 10 * drafted, "large": 80}
        events += burst
    return stored_run(events=events, prompt_tokens=100)


RUN = speculative_run([(3, 3), (2, 0), (0, 0), (3, 1)])


def test_totals_on_a_worked_example():
    totals = draft_totals([RUN])
    assert (totals.drafted, totals.accepted, totals.tokens_per_step) == (8, 4, 2)
    assert (totals.by_position, totals.draft_ms, totals.verify_ms) == ([(3, 2), (2, 1), (1, 1)], 80, 320)


def test_the_fit_keeps_the_pace_and_the_bursts(tmp_path):
    runs = [speculative_run([(0, 0), (3, 3), (3, 3), (1, 1)] * 10) for _ in range(5)]
    save_profile(fit(runs), tmp_path / "twin.json")
    profile = load_profile(str(tmp_path / "twin.json"))
    assert (profile.bursts.shares, profile.stall_rate) == ((0.25, 0.25, 0, 0.5), 0)
    assert profile.bursts.token_cost == pytest.approx(10 / 80, abs=0.01)
    assert compare(runs, profile).error_pct["e2e"] < 0.1
    times = token_times(profile.changed(pace_spread=0), 8001)
    sizes = Counter(len(list(burst)) for _, burst in groupby(times[1:]))
    assert [sizes[size] / sizes.total() for size in (1, 2, 3, 4)] == pytest.approx(profile.bursts.shares, abs=0.03)
    assert times[-1] - times[0] == pytest.approx(8000 * 390 / 11)
    assert twin(profile, runs[0]).gaps_ms().count(0) > 50


def test_what_if_makes_a_call_for_each_step():
    """A call takes the round trip, a 50 ms step, and 1 ms for each other new token. A guess takes 5 ms."""
    small, large = Profile(ttft_ms=25, tokens_per_s=200), Profile(ttft_ms=0, prefill_tps=1000, tokens_per_s=20)
    outcome = what_if(RUN, Scenario(small=small, large=large, round_trip_ms=30)).both
    assert outcome.calls == 5
    assert outcome.run.gaps_ms() == pytest.approx([20 + 15 + 83, 0, 0, 0, 10 + 82, 80, 15 + 83, 0])
    assert outcome.run.metrics.ttft_ms == pytest.approx(30 + 99 + 50)


def test_drafts_rejections_and_the_parting_are_marked():
    sources = [mark.source for mark in marks(RUN.events).values()]
    assert sources == ["draft"] * 3 + ["correction", "draft", "correction"]
    other = speculative_run([(3, 3), (2, 1)])
    assert (parting(RUN, other), parting(RUN, speculative_run([(3, 3)]))) == (5, None)
    shown = all_modes_scene([RUN, RUN, RUN, RUN, other])
    assert [lane.marks[5].source for lane in shown.lanes[3:]] == ["parted", "parted"]
    assert any("token, number 6" in note for note in shown.report.notes)
