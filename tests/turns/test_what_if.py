import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenpace.emulator.importers.runs import from_totals
from tokenpace.emulator.records.trace import Trace
from tokenpace.emulator.records.turn import Span, Turn, turn_of_run
from tokenpace.emulator.text.tokenizing import Piece
from tokenpace.emulator.timing.schedule import schedule
from tokenpace.emulator.turns.changes import Changes, what_if
from tokenpace.emulator.turns.conversation import SAMPLES, load_conversation
from tokenpace.emulator.turns.critical_path import critical_path
from tokenpace.emulator.turns.emulation import emulate_conversation
from tokenpace.emulator.turns.tree import Tree

from tests.turns.conftest import STEADY, emulated, times
from tokenpace import Event, Run, save_trace
from tokenpace.reports.waterfall import waterfall

SLOW = STEADY.changed(ttft_ms=900, prefill_tps=80, tokens_per_s=7, jitter=0.4, tokens_per_chunk=3)


@st.composite
def turns(draw):
    spans = []
    for index in range(draw(st.integers(1, 12))):
        start_ms = draw(st.integers(0, 30))
        end_ms = start_ms + draw(st.integers(0, 30))
        kind = draw(st.sampled_from(["llm", "tool", "tts", "other"]))
        parent = draw(st.sampled_from([None, *range(index)]))
        spans.append(Span(kind=kind, name="s", start_ms=start_ms, end_ms=end_ms, parent=parent, output_ms=end_ms))
    return Turn(total_ms=70, spans=spans)


@given(turns())
def test_with_nothing_changed_the_replay_equals_the_recording(turn):
    assert what_if(Trace([], [turn]), Changes()).trace.turns == [turn]


@given(turns())
def test_a_critical_path_fills_the_time_to_its_output(turn):
    path = critical_path(Tree(turn), turn.first_output)
    assert [0, *(each.end_ms for each in path)] == [*(each.start_ms for each in path), turn.first_output_ms]


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize(("before", "after"), [(STEADY, STEADY.changed(tokens_per_s=9)), (SLOW, SLOW)])
def test_a_replay_agrees_with_emulating_the_change(name, before, after):
    conversation = load_conversation(name)
    original = emulate_conversation(conversation, before, name="lane", cached=False)
    direct = emulate_conversation(conversation, after, name="lane", cached=True)
    replayed = what_if(original, Changes(profile=None if after is before else after, cached=True)).trace
    for turn, expected in zip(replayed.turns, direct.turns, strict=True):
        assert [span.end_ms for span in turn.spans] == pytest.approx([span.end_ms for span in expected.spans], abs=0.01)
        assert turn.answer_ms == pytest.approx(expected.answer_ms, abs=0.01)
    assert [run.text for run in replayed.runs] == [run.text for run in direct.runs]


def test_a_runs_own_tool_pauses_are_kept_under_another_profile():
    paused = STEADY.changed(tool_calls=1, tool_pause_ms=3000)
    events = schedule(paused, [Piece("a ")] * 11)
    run = Run(origin="emulated", prompt_tokens=0, events=events, settings={"profile": paused.model_dump(), "seed": 0})
    replayed = what_if(Trace([run], [turn_of_run(run)]), Changes(profile=STEADY.changed(tokens_per_s=10)))
    assert replayed.trace.turns[0].total_ms == 100 + 1000 + 3000


def test_less_thinking_is_the_same_as_writing_less():
    text = "User: a\nThinking ({} tokens):\nAssistant: b c d"
    replayed = what_if(emulated(text.format(100)), Changes(thinking_share=0.25)).trace
    direct = emulated(text.format(25))
    assert (times(replayed.turns[0]), replayed.runs[0].metrics) == (times(direct.turns[0]), direct.runs[0].metrics)


def test_the_command_takes_an_estimate_and_saves_the_replay(cli, tmp_path):
    trace, profile, out = (tmp_path / name for name in ("trace.json", "profile.json", "replay.json"))
    cli("emulate", "--conversation", "search", "--profile", "macbook-air-m1", "--instant", "--out", trace)
    cli("estimate", "--params-b", 8, "--device", "RTX 4090", "--out", profile)
    done = cli("what-if", trace, "--profile", profile, "--parallel-tools", "--out", out)
    before, after = (json.loads(path.read_text("utf-8"))["turns"][0] for path in (trace, out))
    assert (done.status, after["total_ms"] < before["total_ms"] / 5) == (0, True)
    assert "Half the wait" in done.out.split("What to fix first")[1]
    assert cli("what-if", trace, "--large-profile", "rtx-4080").status == 2
    assert cli("what-if", trace, "--thinking-share", 2).status == 2
    assert cli("what-if", trace, "--turn", 3).status == 2


def test_a_lone_run_is_the_simplest_turn(cli, tmp_path):
    save_trace([Run(prompt_tokens=10, events=[Event(t_ms=5000), Event(t_ms=6000)])], tmp_path / "run.json")
    cli("what-if", tmp_path / "run.json", "--profile", "mlperf-interactive", "--out", tmp_path / "replay.json")
    assert json.loads((tmp_path / "replay.json").read_text())["turns"][0]["total_ms"] == 490


@given(turns(), st.sampled_from([None, 0, 0.5, 1]), st.sampled_from([None, STEADY]), st.integers(0, 4))
def test_any_turn_can_be_changed_into_a_valid_one(turn, ttft_share, profile, tokens):
    runs = []
    for span in turn.spans:
        if span.kind == "llm":
            ttft_ms = None if ttft_share is None else ttft_share * span.duration_ms
            runs.append(from_totals(ttft_ms, span.duration_ms, tokens, prompt_tokens=20))
            span.run = runs[-1].id
            span.thinking_tokens = 2
    changes = Changes(profile=profile, parallel_tools=True, cached=True, thinking_share=0, progress="Hm")
    [replayed] = what_if(Trace(runs, [turn]), changes).trace.turns
    assert Turn.model_validate(replayed.model_dump()) == replayed
    assert "Total" in "".join(waterfall(replayed))


def two_tools_around(kind, length_ms):
    spans = [
        Span(kind="tool", name="a", start_ms=0, end_ms=1000),
        Span(kind=kind, name="between", start_ms=1000, end_ms=1000 + length_ms),
        Span(kind="tool", name="b", start_ms=1000 + length_ms, end_ms=1800 + length_ms),
        Span(kind="llm", name="answer", start_ms=1800 + length_ms, end_ms=2000 + length_ms),
    ]
    return what_if(Trace([], [Turn(total_ms=2000 + length_ms, spans=spans)]), Changes(parallel_tools=True))


@pytest.mark.parametrize(("kind", "length_ms"), [("other", 3), ("other", 120), ("tts", 50)])
def test_what_is_no_model_call_does_not_keep_two_tools_apart(kind, length_ms):
    assert two_tools_around(kind, length_ms).trace.turns[0].total_ms == 1200 + length_ms


def test_tools_that_cannot_run_together_are_given_the_reason():
    replayed, [note] = two_tools_around("llm", 300)
    assert (replayed.turns[0].total_ms, "a model call comes between them" in note) == (2300, True)


def test_less_thinking_shortens_a_lone_run_that_has_only_totals():
    run = from_totals(400, 6400, 301, first_answer_ms=4400)
    [turn] = what_if(Trace([run], [turn_of_run(run)]), Changes(thinking_share=0.5)).trace.turns
    assert (turn.answer_ms, turn.total_ms) == pytest.approx((2400, 4400))
