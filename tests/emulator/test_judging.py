import json
from typing import get_args

import pytest
from tokenpace.emulator.judging.evidence import Use, evidence, thresholds
from tokenpace.emulator.judging.verdict import judge, judge_profile
from tokenpace.emulator.records.measured import Load, Summary
from tokenpace.emulator.records.run import Metrics
from tokenpace.emulator.records.trace import as_turn
from tokenpace.emulator.timing.presets import load_profile
from tokenpace.emulator.turns.conversation import load_conversation
from tokenpace.emulator.turns.emulation import emulate_conversation

from tokenpace import Event, Profile, Run, Trace, emulate, save_profile, save_trace
from tokenpace.jobs.judge import judge_each
from tokenpace.reports.verdicts import thin_evidence, verdict_sentences
from tokenpace.setup.setup import LaneSetup, RecordedTurns, Setup

USES = get_args(Use)


def savings(verdict):
    return [(fix.remedy.change, pytest.approx(fix.saves_ms, abs=1)) for fix in verdict.fixes]


def total(ttft_ms, tokens=101, tpot_ms=20, **fields):
    return Run(metrics=Metrics.from_totals(ttft_ms, ttft_ms + (tokens - 1) * tpot_ms, tokens, ttft_ms), **fields)


def conversation(name, profile, **options):
    return emulate_conversation(load_conversation(name), profile, name="lane", **options)


def test_a_reader_gains_nothing_from_text_that_outruns_them(cli):
    outcome = cli("judge", "--ttft-ms", 1800, "--tps", 25, "--json")
    document = json.loads(outcome.out)
    assert document["verdict"] == "noticeable"
    assert [(fix["change"], fix["saves_ms"]) for fix in document["fixes"]] == [("wait", 900)]
    assert any("Brysbaert" in source for source in document["sources"])
    printed = cli("judge", "--ttft-ms", 1800, "--tps", 25).out
    assert (
        "The wait is the problem. The pace is already five times reading speed. "
        "Halving the wait saves 0.9 s, and doubling the pace saves a reader nothing."
    ) in printed
    assert "more thoughtful" in printed
    assert "Test it on people" in printed


@pytest.mark.parametrize(
    ("use", "ttft_ms", "tps", "grade", "first"),
    [
        ("chat", 300, 80, "good", "wait"),
        ("chat", 15_000, 80, "poor", "wait"),
        ("chat", 200, 2, "poor", "pace"),
        ("chat", 900, 80, "good", "wait"),
        ("voice", 900, 80, "noticeable", "wait"),
        ("voice", 5000, 80, "poor", "wait"),
        ("agent", 300, 200, "good", "pace"),
        ("agent", 1800, 25, "noticeable", "pace"),
        ("agent", 300, 10, "poor", "pace"),
    ],
)
def test_the_use_decides_the_verdict(use, ttft_ms, tps, grade, first):
    verdict = judge_profile(Profile(ttft_ms=ttft_ms, tokens_per_s=tps), use)
    assert (verdict.grade, verdict.fixes[0].remedy.change) == (grade, first)


def test_a_slow_pace_is_counted_as_the_time_that_the_reader_has_caught_up():
    verdict = judge(Trace([total(500, tokens=47, tpot_ms=500)], []))
    assert verdict.waited_ms == pytest.approx(500 + 46 * 500 - 10_000)
    assert savings(verdict) == [("pace", 46 * 250), ("wait", 250)]


def test_thinking_is_part_of_the_wait_even_in_a_summary():
    assert savings(judge_profile(load_profile("reasoning"))) == [("thinking", 3000), ("pace", 3000), ("wait", 300)]
    summary = Run(metrics=Metrics.from_totals(400, 6400, 301, first_answer_ms=4400))
    assert "The thinking is the problem" in verdict_sentences(judge(Trace([summary], [])))


def test_turns_rank_the_wait_of_every_call_above_a_small_saving():
    verdict = judge(conversation("support", Profile(ttft_ms=1800, tokens_per_s=25)))
    assert savings(verdict)[0] == ("wait", 1800)
    assert savings(verdict)[-1] == ("thinking", 147)


def test_a_cache_is_offered_only_to_a_conversation_that_lacks_one():
    laptop = load_profile("macbook-air-m1")
    assert "cache" in dict(savings(judge(conversation("search", laptop, cached=False))))
    cached = judge(conversation("search", laptop))
    assert "cache" not in dict(savings(cached))
    [tools] = [fix for fix in cached.fixes if fix.remedy.change == "tools"]
    assert (tools.remedy.name, tools.saves_ms) == ("tools in parallel", pytest.approx(1800 / 2))


def test_speech_is_judged_as_voice_and_its_other_stages_are_not_blamed_on_the_model():
    preset = load_profile("voice-typical")
    for verdict in (judge(conversation("voice", preset)), judge_profile(preset)):
        assert verdict.use == "voice"
        assert verdict.first_ms > preset.ttft_ms + preset.voice.total_ms
    assert "outside the model" in verdict_sentences(judge_profile(preset))


@pytest.mark.parametrize("use", USES)
def test_the_profile_of_a_fix_saves_what_the_fix_says(use):
    profile = Profile(ttft_ms=900, prefill_tps=700, tokens_per_s=4, thinking_tokens=20)
    text = "One two three four five six seven eight nine ten. " * 6
    before = judge(Trace([emulate(text, profile)], []), use)
    assert len(before.fixes) == 3
    for fix in before.fixes:
        raced = judge(Trace([emulate(text, fix.remedy.of_profile(profile))], []), use)
        assert before.waited_ms - raced.waited_ms == pytest.approx(fix.saves_ms, abs=1)


def test_failures_and_a_poor_tail_are_never_good():
    quick = [total(200) for _ in range(18)]
    assert judge(Trace(quick, [])).grade == "good"
    assert judge(Trace([*quick, total(30_000), total(30_000)], [])).grade == "noticeable"
    assert judge(Trace([*quick, Run(status="failed"), Run(status="failed")], [])).grade == "noticeable"
    mostly_failed = judge(Trace([total(200, summary=Summary(complete=40, failed=60))], []))
    assert mostly_failed.grade == "poor"
    assert "60% of the requests failed" in verdict_sentences(mostly_failed)


def test_the_slow_requests_of_a_summary_count_as_those_of_a_list_do():
    summary = Summary(complete=200, failed=0, percentiles_ms={"ttft": {50: 200, 95: 30_000, 99: 90_000}})
    verdict = judge(Trace([total(200, summary=summary)], []))
    assert (verdict.grade, verdict.slow_ms) == ("noticeable", pytest.approx(30_000))
    assert "typically waits 0.2 s, but 30 s one time in 20" in verdict_sentences(verdict)


@pytest.mark.parametrize("played", ["text", "conversation", "recording"])
def test_each_lane_of_a_saved_race_gets_its_own_verdict(played):
    quick, slow = Profile(ttft_ms=100, tokens_per_s=100), Profile(ttft_ms=30_000, tokens_per_s=100)
    setup = Setup(text="Hello there.", lanes=[LaneSetup(profile=each, retimed=True) for each in (quick, slow)])
    if played == "conversation":
        setup = setup.changed(conversation="User: Hi\nAssistant: Hello there.")
    elif played == "recording":
        setup = setup.changed(recording=RecordedTurns(**as_turn(total(200))._asdict()))
    verdicts = judge_each(setup.trace())
    assert {name: verdict.grade for name, verdict in verdicts.items()} == {"Lane A": "good", "Lane B": "poor"}


def test_the_wait_that_is_judged_is_the_median_that_reports_show():
    verdict = judge(Trace([total(ttft_ms) for ttft_ms in (900, 100, 400, 200)], []))
    assert (verdict.waited_ms, savings(verdict)) == (300, [("wait", 150)])


def test_a_sweep_is_judged_by_its_worst_load(cli, tmp_path):
    runs = [*(total(200, load=Load(concurrency=1)) for _ in range(9)), total(3000, load=Load(concurrency=8))]
    save_trace(runs, tmp_path / "sweep.json")
    document = json.loads(cli("judge", tmp_path / "sweep.json", "--json").out)
    assert (document["of"], document["verdict"]) == ("8 at once", "noticeable")
    assert [(other["of"], other["verdict"]) for other in document["others"]] == [("1 at once", "good")]


def test_a_profile_file_is_judged_at_its_own_prompt_length(cli, tmp_path):
    save_profile(Profile(ttft_ms=0, prefill_tps=200, tokens_per_s=30, prompt_tokens=4000), tmp_path / "laptop.json")
    document = json.loads(cli("judge", tmp_path / "laptop.json", "--json").out)
    assert (document["verdict"], document["waited_ms"]) == ("poor", 20_000)


def test_with_no_evidence_there_is_no_verdict(cli, tmp_path):
    save_trace([Run(status="failed", error="500")], tmp_path / "failed.json")
    for arguments in ([tmp_path / "failed.json"], [], ["--tps", 25], [tmp_path / "failed.json", "--tps", 25]):
        outcome = cli("judge", *arguments)
        assert (outcome.status, outcome.out) == (2, "")


@pytest.mark.parametrize("use", USES)
def test_every_threshold_has_its_source_and_setting(use):
    assert all(row.source and row.setting and row.finding for row in evidence(use))
    assert thresholds(use).noticeable_ms < thresholds(use).poor_ms
    assert thin_evidence(judge_profile(Profile(ttft_ms=2500, tokens_per_s=50), use))


def test_totals_with_thinking_get_the_fixes_of_the_same_reply_with_its_events():
    streamed = emulate(" a" * 100, Profile(ttft_ms=3000, tokens_per_s=50, thinking_tokens=40))
    verdict = judge(Trace([Run(metrics=streamed.metrics)], []))
    assert savings(verdict) == [("wait", 1500), ("thinking", 400), ("pace", 400)]
    assert savings(verdict) == [(fix.remedy.change, fix.saves_ms) for fix in judge(Trace([streamed], [])).fixes]


@pytest.mark.parametrize("events", [[], [Event(t_ms=600 + 100 * place) for place in range(101)]])
def test_a_listener_waits_for_a_sentence_even_of_a_run_with_no_text(events):
    verdict = judge(Trace([total(600, tpot_ms=100, events=events)], []), "voice")
    of_profile = judge_profile(Profile(ttft_ms=600, tokens_per_s=10), "voice")
    assert (verdict.grade, verdict.first_ms) == ("noticeable", pytest.approx(of_profile.first_ms))


def test_the_first_sentence_of_a_text_with_only_totals_takes_its_share_of_the_time():
    verdict = judge(Trace([total(600, tokens=10, tpot_ms=100, text="One two so. And the end")], []), "voice")
    assert verdict.first_ms == pytest.approx(1000)
