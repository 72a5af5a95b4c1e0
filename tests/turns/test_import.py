import json
from datetime import UTC, datetime

import pytest
from tokenpace.emulator.importers.detect import import_trace
from tokenpace.emulator.turns.changes import Changes, what_if
from tokenpace.emulator.turns.critical_path import critical_path
from tokenpace.emulator.turns.tree import Tree, length_ms, merged

from tests.turns.conftest import STEADY, times
from tokenpace import InputError, import_runs, load_trace

ZERO_MS = 1_772_445_600_000
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 11}
TOOL = {"gen_ai.operation.name": "execute_tool"}


def span(name, start_ms, end_ms, parent=None, attributes=None):
    stamps = {"start_time_ns": (ZERO_MS + start_ms) * 10**6, "end_time_ns": end_ms and (ZERO_MS + end_ms) * 10**6}
    return {"name": name, "trace_id": "t", "span_id": name, "parent_span_id": parent, "attributes": attributes} | stamps


def stamp(ms):
    return datetime.fromtimestamp((ZERO_MS + ms) / 1000, UTC).isoformat()


def observation(name, kind, start_ms, end_ms, parent=None, **fields):
    stamps = {"startTime": stamp(start_ms), "endTime": stamp(end_ms)}
    return {"id": name, "name": name, "type": kind, "parentObservationId": parent} | stamps | fields


AGENT = [
    span("plan", 100, 1100, "root", CHAT),
    span("a", 1100, 1600, "root", TOOL),
    span("b", 1610, 2610, "root", TOOL),
    span("write", 3000, 5000, "root", CHAT | {"gen_ai.response.time_to_first_chunk": 0.5}),
    span("root", 0, 5200),
]


def test_spans_become_a_turn_with_its_untraced_time_and_critical_path(load_spans):
    trace = load_spans(AGENT)
    [turn] = trace.turns
    assert [each.kind for each in turn.spans] == ["other", "llm", "tool", "tool", "llm"]
    assert (turn.total_ms, turn.first_output_ms, length_ms(Tree(turn).untraced(turn.total_ms))) == (5200, 3500, 700)
    assert [each.run for each in turn.spans if each.run] == [run.id for run in trace.runs]
    path = critical_path(Tree(turn), turn.first_output)
    assert [stretch.span for stretch in path] == [None, 1, 2, None, 3, None, 4]
    assert "no text" in " ".join(turn.notes)


def test_each_change_moves_what_waited_for_it(load_spans):
    trace = load_spans(AGENT)
    [parallel] = what_if(trace, Changes(parallel_tools=True)).trace.turns
    assert times(parallel)[3:] == [("tool", 1100, 2100), ("llm", 2490, 4490)]
    [faster] = what_if(trace, Changes(profile=STEADY)).trace.turns
    assert (times(faster)[1], faster.answer_ms, faster.total_ms) == (("llm", 100, 400), 2500, 2800)
    assert what_if(trace, Changes(cached=True)).trace.turns[0].answer_ms == trace.turns[0].answer_ms - 495


def test_a_branch_that_is_not_awaited_saves_nothing(load_spans):
    spans = [span("slow", 0, 3000, attributes=TOOL), span("side", 10, 2000, attributes=CHAT)]
    trace = load_spans([*spans, span("last", 3000, 3300, attributes=CHAT)])
    assert what_if(trace, Changes(profile=STEADY)).trace.turns[0].total_ms == 3300


def test_a_call_that_stays_open_for_its_tool_keeps_the_tools_time(load_spans):
    trace = load_spans([span("call", 0, 5005, attributes=CHAT), span("tool", 2000, 5000, attributes=TOOL)])
    [turn] = what_if(trace, Changes(profile=STEADY)).trace.turns
    assert times(turn) == [("llm", 0, 3305), ("tool", 300, 3300)]
    assert "stayed open" in " ".join(trace.runs[0].notes)


def test_hidden_thinking_is_taken_out_of_the_wait(load_spans):
    thinks = {"gen_ai.usage.output_tokens": 111, "gen_ai.usage.reasoning.output_tokens": 100}
    trace = load_spans([span("call", 0, 1600, attributes=CHAT | thinks | {"gen_ai.response.time_to_first_chunk": 1.5})])
    [turn] = what_if(trace, Changes(thinking_share=0.2)).trace.turns
    assert (turn.answer_ms, turn.total_ms) == pytest.approx((700, 800))


def test_a_saving_that_the_trace_cannot_show_is_unknown(load_spans):
    trace = load_spans([span("a", 0, 900, attributes=CHAT), span("b", 900, 1800, attributes=CHAT)])
    replayed, notes = what_if(trace, Changes(cached=True))
    assert (replayed.turns[0].total_ms, "What a cache saves is unknown" in " ".join(notes)) == (1800, True)


@pytest.mark.parametrize(
    ("spans", "message"),
    [
        ([span("a", 0, 90, "b"), span("b", 10, 80, "a", CHAT)], "'a' is its own ancestor"),
        ([span("a", 0, 90, "a", CHAT)], "'a' is its own ancestor"),
        ([span("a", 0, 90), span("b", 10, 80, "gone", CHAT)], "parent of the span 'b' is missing"),
        ([span("a", 0, None), span("b", 10, 90, "a", CHAT)], "'a' has no end"),
    ],
)
def test_a_broken_tree_opens_with_a_message(cli, tmp_path, spans, message):
    (tmp_path / "spans.json").write_text(json.dumps(spans))
    done = cli("import", tmp_path / "spans.json", "--json")
    [turn] = json.loads(done.out)["turns"]
    assert (done.status, message in done.err, turn["total_ms"], len(turn["spans"])) == (0, True, 90, len(spans))


def test_a_chain_deeper_than_pythons_stack_is_drawn_and_replayed(cli, tmp_path):
    chain = [span(f"s{n}", n, 9000 - n, f"s{n - 1}" if n else None) for n in range(1500)]
    (tmp_path / "deep.json").write_text(json.dumps([*chain, span("call", 2000, 3300, "s1499", CHAT)]))
    done = cli("what-if", tmp_path / "deep.json", "--profile", "mlperf-interactive")
    assert (done.status, "Total 8,550 ms" in done.out, done.out.count("\n") < 120) == (0, True, True)


CALL = observation(
    "call",
    "GENERATION",
    100,
    1100,
    "wrapper",
    model="m",
    completionStartTime=stamp(400),
    usageDetails={"input": 20, "input_cached_tokens": 80, "output": 9, "output_reasoning_tokens": 2, "total": 111},
    output={"role": "assistant", "content": "Hello"},
    latency=1000,
)
OBSERVATIONS = [CALL, observation("wrapper", "GENERATION", 0, 1200), observation("find", "TOOL", 10, 90, "wrapper")]
SNAKE_CASE = {
    "startTime": "start_time",
    "endTime": "end_time",
    "completionStartTime": "completion_start_time",
    "parentObservationId": "parent_observation_id",
    "usageDetails": "usage_details",
    "model": "provided_model_name",
}


@pytest.mark.parametrize(
    "document",
    [
        {"trace": {"id": "t"}, "observations": OBSERVATIONS},
        {"id": "t", "observations": OBSERVATIONS},
        {"data": OBSERVATIONS, "meta": {}},
        [{SNAKE_CASE.get(key, key): value for key, value in each.items()} for each in OBSERVATIONS],
    ],
    ids=["download", "trace API", "observations API", "blob storage"],
)
def test_langfuses_exports(load_spans, document):
    [run], [turn] = load_spans(document)
    assert times(turn) == [("other", 0, 1200), ("tool", 10, 90), ("llm", 100, 1100)]
    assert (run.model, run.text, run.prompt_tokens, run.cached_tokens) == ("m", "Hello", 100, 80)
    assert (run.metrics.ttft_ms, run.metrics.output_tokens) == (300, 11)


def test_langfuse_details_that_the_total_already_holds_are_not_added(load_spans):
    usage = {"input": 100, "input_cached_tokens": 80, "output": 11, "total": 111}
    assert load_spans([CALL | {"usageDetails": usage}]).runs[0].prompt_tokens == 100


def test_turns_survive_a_save_and_a_fault_in_them_spares_the_runs(cli, load_spans, tmp_path):
    trace = load_spans(AGENT)
    path = tmp_path / "trace.json"
    cli("import", tmp_path / "spans.json", "--out", path)
    assert import_trace(path) == trace
    document = json.loads(path.read_text())
    document["turns"][0]["spans"][0]["parent"] = 3
    path.write_text(json.dumps(document))
    assert load_trace(path) == import_runs(path) == trace.runs
    with pytest.raises(InputError, match="index of an earlier span"):
        import_trace(path)


RETRIEVER = {"openinference.span.kind": "RETRIEVER"}
SHAPES = {
    "an agent": (AGENT, 5200, (2, 3000, 3000), (2, 1500, 1500)),
    "mostly untraced": (
        [span("root", 0, 50_000), span("find", 100, 500, "root", RETRIEVER), span("call", 600, 1800, "root", CHAT)],
        *(50_000, (1, 1200, 1200), (0, 0, 0)),
    ),
    "parallel tools, one of no length": (
        [observation(name, "TOOL", 0, end_ms) for name, end_ms in (("a", 6), ("b", 4), ("c", 0))]
        + [observation("call", "GENERATION", 10, 900, latency=0.89)],
        *(900, (1, 890, 890), (3, 10, 6)),
    ),
    "calls that overlap each other and a tool": (
        [
            observation("call", "GENERATION", 0, 4000),
            observation("call", "GENERATION", 300, 4100) | {"id": "2"},
            observation("tool", "TOOL", 100, 140),
        ],
        *(4100, (2, 7800, 4100), (1, 40, 40)),
    ),
    "a wrapper that calls itself a generation": (OBSERVATIONS, 1200, (1, 1000, 1000), (1, 80, 80)),
    "speech": (
        [span(name, at_ms, at_ms + 400, None, {"voice.stage.type": name}) for name, at_ms in (("asr", 0), ("tts", 900))]
        + [span("llm", 400, 900, None, {"voice.stage.type": "llm"})],
        *(1300, (1, 500, 500), (0, 0, 0)),
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_the_shapes_that_real_traces_have(load_spans, name):
    document, total_ms, llm, tool = SHAPES[name]
    trace = load_spans(document)
    [turn] = trace.turns
    for kind, expected in (("llm", llm), ("tool", tool)):
        spans = [each for each in turn.spans if each.kind == kind]
        assert (len(spans), sum(each.duration_ms for each in spans), length_ms(merged(spans))) == expected
    assert turn.total_ms == total_ms
    assert what_if(trace, Changes()).trace == trace
