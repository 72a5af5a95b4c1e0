"""Each tracer's own names and export, for one call: 100 prompt tokens, TTFT 400 ms, and 51 tokens by 1,400 ms."""

import json
from dataclasses import fields

import pytest
from tokenpace.emulator.files.tables import write_csv
from tokenpace.emulator.importers.traces import tracer_names
from tokenpace.emulator.importers.traces.span_facts import SpanFacts

from tests.importers.conftest import figures, lines, notes
from tests.turns.conftest import times
from tests.turns.test_import import ZERO_MS, observation, span, stamp

COUNTS = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 51}
CHAT = {"gen_ai.operation.name": "chat"} | COUNTS
ONE_CALL = [(100, 400, 1400, 51)]
CALL = ("prompt_tokens", "ttft_ms", "e2e_ms", "output_tokens")


def event(name, ms, **more):
    return {"name": name, "timestamp_ns": (ZERO_MS + ms) * 10**6} | more


def call(attributes=CHAT, **more):
    return span("call", 0, 1400, None, attributes) | more


def tags(values):
    return [{"key": key, "value": value} for key, value in values.items()]


def test_every_row_of_the_table_means_something():
    known = {each.name for each in fields(SpanFacts)} | {"usage", "kind_attribute", "kind_word", "kind_span"}
    known |= {"turn_span", "playback_span", "first_token_event", "chunk_event", "text_event"}
    rows = tracer_names._rows()
    assert {row.means for row in rows} <= known
    assert {row.detail for row in rows if row.means.endswith("_ms")} == {"s", "ms", "date"}


FLAT = {"model": "m", "input_tokens": 10, "cache_read_tokens": 70, "cache_creation_tokens": 20, "output_tokens": 51}
LANGFUSE = {
    "langfuse.observation.type": "generation",
    "langfuse.observation.usage_details": json.dumps({"input": 100, "output": 51}),
}
MLFLOW = {
    "mlflow.spanType": '"CHAT_MODEL"',
    "mlflow.chat.tokenUsage": json.dumps({"input_tokens": 100, "output_tokens": 51, "total_tokens": 151}),
}
RUN = {"id": "a", "run_type": "llm", "start_time": stamp(0), "end_time": stamp(1400)}
RUN |= {"prompt_tokens": 100, "completion_tokens": 51}
FRAME = {"name": "call", "span_kind": "LLM", "context.span_id": "a", "context.trace_id": "t", "parent_id": None}
FRAME |= {"start_time": stamp(0), "end_time": stamp(1400)}
FRAME |= {"events": [{"name": "First Token Stream Event", "timestamp": stamp(400)}]}
FRAME |= {"attributes.llm.token_count.prompt": 100.0, "attributes.llm.token_count.completion": 51.0}
CHUNK = "gen_ai.content.completion.chunk"
EXPORTS = {
    "OpenLLMetry": call(events=[event(CHUNK, 400), event(CHUNK, 420)]),
    "AI SDK 7": call(CHAT | {"gen_ai.client.operation.time_to_first_chunk": 0.4}),
    "Strands, in ms": call(CHAT | {"gen_ai.server.time_to_first_token": 400}),
    "Copilot": call(CHAT | {"copilot_chat.time_to_first_token": "400"}),
    "flat attributes": call(FLAT | {"ttft_ms": 400}),
    "Langfuse's OTLP": call(LANGFUSE | {"langfuse.observation.completion_start_time": stamp(400)}),
    "its older SDKs": call(LANGFUSE | {"langfuse.observation.completion_start_time": json.dumps(stamp(400))}),
    "LiveKit": call(CHAT | {"lk.llm_metrics": json.dumps({"ttft": 0.4})}),
    "MLflow": {"info": {}, "data": {"spans": [call(MLFLOW, events=[event("mlflow.chunk.item.0", 400)])]}},
    "Jaeger's logs": {"spanID": "a", "startTime": ZERO_MS * 1000, "duration": 1_400_000, "tags": tags(CHAT)}
    | {"logs": [{"timestamp": (ZERO_MS + 400) * 1000, "fields": tags({"event": CHUNK})}]},
    "Zipkin": {"traceId": "t", "id": "a", "timestamp": ZERO_MS * 1000, "duration": 1_400_000, "tags": CHAT}
    | {"annotations": [{"timestamp": (ZERO_MS + 400) * 1000, "value": CHUNK}]},
    "JavaScript's SDK": {"_spanContext": {"spanId": "a"}, "attributes": CHAT, "duration": [1, 400_000_000]}
    | {"startTime": [ZERO_MS // 1000, 0], "endTime": [ZERO_MS // 1000 + 1, 400_000_000]}
    | {"events": [{"name": CHUNK, "time": [ZERO_MS // 1000, 400_000_000]}]},
    "LangSmith": {"runs": [RUN | {"first_token_time": stamp(400)}]},
    "LangSmith's tree": RUN
    | {"id": "root", "run_type": "chain", "first_token_time": stamp(100)}
    | {"child_runs": [RUN | {"parent_run_id": "root", "events": [{"name": "new_token", "time": stamp(400)}]}]},
    "Phoenix's rows": lines(FRAME),
    "with pandas' dates": [FRAME | {"start_time": ZERO_MS, "end_time": ZERO_MS + 1400}],
    "Phoenix's columns": {key: {"a": value} for key, value in FRAME.items()},
    "Phoenix's rows by id": {"a": FRAME},
    "Phoenix's CSV": write_csv(list(FRAME), [list(FRAME.values())]),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_each_tracer_gives_the_same_call(load, name):
    assert figures(load(EXPORTS[name]), *CALL) == ONE_CALL


@pytest.mark.parametrize(
    ("count", "more"),
    [
        (128, {"droppedEventsCount": 12}),
        (20, {"dropped_events_count": 3}),
        (20, {"attributes": CHAT | {"otel.dropped_events_count": 3}}),
        (128, {"attributes": CHAT | {"gen_ai.usage.output_tokens": 140}}),
    ],
)
def test_a_span_that_dropped_events_has_no_ttft(load, count, more):
    runs = load(call(events=[event(CHUNK, 640 + index) for index in range(count)]) | more)
    assert (figures(runs, "ttft_ms", "e2e_ms"), "dropped" in notes(runs)) == ([(None, 1400)], True)


def test_an_event_that_names_the_first_token_holds_whatever_was_dropped(load):
    assert figures(load(call(events=[event("ai.stream.firstChunk", 400)], droppedEventsCount=9)), *CALL) == ONE_CALL


THOUGHT = {"type": "thinking", "thinking": "Hm", "text": "Hm"}
MESSAGE = {"type": "message", "content": [{"type": "output_text", "text": "Yes"}]}
CONTENTS = "llm.output_messages.0.message.contents"


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "output.value": json.dumps(
                {"text": {"format": {}}, "output": [{"type": "reasoning", "content": "Hm"}, MESSAGE]}
            )
        },
        {
            "output.value": json.dumps(
                {"candidates": [{"content": {"parts": [{"text": "Hm", "thought": True}, {"text": "Yes"}]}}]}
            )
        },
        {"mlflow.spanOutputs": json.dumps({"type": "message", "content": [THOUGHT, {"type": "text", "text": "Yes"}]})},
        {"gen_ai.output": {"choices": [{"message": {"content": text}} for text in ("Yes", "No")]}},
        {
            "gen_ai.completion.0.role": "thinking",
            "gen_ai.completion.0.content": "Hm",
            "gen_ai.completion.1.content": "Yes",
        },
        {f"{CONTENTS}.0.message_content.type": "reasoning", f"{CONTENTS}.0.message_content.text": "Hm"}
        | {f"{CONTENTS}.1.message_content.type": "text", f"{CONTENTS}.1.message_content.text": "Yes"},
        {"llm": {"output_messages": [{"message.role": "assistant", "message.content": "Yes"}]}},
        {"langsmith.run": {"outputs": {"generations": [[{"text": "Yes", "type": "ChatGeneration"}]]}}},
        {"langfuse.observation.output": "<think>Hm</think>\nYes"},
    ],
)
def test_the_answers_text_is_found_without_the_thinking(load, attributes):
    assert load(call(CHAT | attributes))[0].text == "Yes"


def test_an_answer_in_json_is_text_and_a_tool_call_is_none(load):
    assert load(call(CHAT | {"langfuse.observation.output": '{"city": "Oslo"}'}))[0].text == '{"city": "Oslo"}'
    asks = {"choices": [{"message": {"content": None, "tool_calls": [{"type": "function"}]}}]}
    assert load(call(CHAT | {"output.value": json.dumps(asks)}))[0].text == ""


@pytest.mark.parametrize("order", [1, -1])
def test_langfuses_light_copy_takes_nothing_away(load_spans, order):
    tool = {"metadata": json.dumps({"attributes": {"openinference.span.kind": "TOOL"}})}
    full = [observation("find", "SPAN", 0, 90, **tool), observation("call", "GENERATION", 100, 900, output="Yes")]
    first, second = [full, [each | {"metadata": "{}", "output": None} for each in full]][::order]
    [run], [turn] = load_spans({"trace": {"id": "t", "observations": first}, "observations": second})
    assert (run.text, times(turn)) == ("Yes", [("tool", 0, 90), ("llm", 100, 900)])


FRAMEWORK = {"openinference.span.kind": "LLM", "llm.model_name": "m", "output.value": "Yes"}
CLIENT = CHAT | {"gen_ai.response.model": "m-2026", "gen_ai.response.time_to_first_chunk": 0.4}


@pytest.mark.parametrize("place", [{"parent_span_id": "root"}, {"trace_id": "its own"}])
def test_a_frameworks_and_a_clients_record_are_one_call(load_spans, place):
    spans = [span("root", 0, 2000), span("chain", 5, 1500, "root"), span("framework", 8, 1415, "chain", FRAMEWORK)]
    runs, [turn] = load_spans([*spans, span("client", 10, 1410, None, CLIENT) | place])
    assert (figures(runs, *CALL), figures(runs, "text", "concurrency")) == (ONE_CALL, [("Yes", 1)])
    assert turn.answer_ms == 410


@pytest.mark.parametrize(
    "other",
    [
        span("b", 10, 1410, None, CHAT) | {"name": "a"},
        span("b", 10, 1410, None, CHAT | {"gen_ai.usage.output_tokens": 50}),
        span("b", 10, 1410, None, CHAT | {"gen_ai.request.model": "other"}),
        span("b", 10, 1500, None, CHAT),
    ],
    ids=["one name", "other counts", "another model", "a later end"],
)
def test_calls_that_really_ran_side_by_side_stay_two(load, other):
    first = span("a", -30, 1415, None, CHAT | {"gen_ai.request.model": "m"})
    assert len(load([first, other])) == 2


def livekit_turn(name, at_ms, *more, **attributes):
    def part(kind, start_ms, end_ms, parent, values):
        return span(f"{name} {kind}", at_ms + start_ms, at_ms + end_ms, f"{name} {parent}", values) | {"name": kind}

    turn = part("agent_turn", 0, 5000, "", attributes) | {"parent_span_id": "session"}
    return [
        turn,
        part("llm_node", 0, 1400, "agent_turn", {"lk.response.ttft": 0.4, "lk.response.text": "Yes"}),
        part("llm_request", 1, 1399, "llm_node", CHAT),
        part("tts_node", 2, 3000, "agent_turn", {"lk.response.ttfb": 0.25}),
        part("tts_request", 3, 2990, "tts_node", {}),
        *(part(*each) for each in more),
    ]


def test_livekits_speech_waits_for_the_text_and_its_tools_have_their_names(load_spans):
    tool = (
        "function_tool",
        1500,
        1900,
        "agent_turn",
        {"lk.function_tool.name": "book", "lk.function_tool.is_error": True},
    )
    runs, [turn] = load_spans([span("session", 0, 6000), *livekit_turn("one", 0, tool)])
    assert (figures(runs, *CALL), runs[0].text, turn.answer_ms) == (ONE_CALL, "Yes", 650)
    work = [(each.kind, each.name, bool(each.error)) for each in turn.spans if each.kind != "other"]
    assert work == [("llm", "llm_node", False), ("tts", "tts_node", False), ("tool", "book", True)]


def test_a_voice_session_is_cut_into_turns_that_begin_at_the_last_word(load_spans):
    heard = span("user_turn", 6000, 10_000, "session", {"lk.end_of_turn_delay": 0.6})
    second = livekit_turn("two", 10_000, ("agent_speaking", 900, 4000, "agent_turn", {}))
    goes_on = livekit_turn("three", 15_000, **{"lk.parent_generation_id": "two"})
    runs, turns = load_spans([span("session", 0, 60_000), *livekit_turn("one", 0), heard, *second, *goes_on])
    assert [(turn.answer_ms, turn.total_ms) for turn in turns] == [(650, 5000), (1500, 10_600)]
    assert (len(runs), turns[1].spans[0].kind, turns[0].conversation == turns[1].conversation) == (3, "stt", True)


def test_thinking_is_kept_out_of_the_pace_or_put_before_the_answer(load):
    def thinks(ttft_s):
        return load(call(CHAT | {"gen_ai.usage.reasoning_tokens": 40, "gen_ai.server.time_to_first_token": ttft_s}))

    assert figures(thinks(0.4), "first_answer_ms", "tpot_ms") == [(1200, 20)]
    assert figures(thinks(1.2), "first_answer_ms", "tpot_ms") == [(1200, 20)]


@pytest.mark.parametrize(
    "record",
    [
        call(FLAT | {"success": False}),
        call(CHAT | {"error": True}),
        call(LANGFUSE | {"langfuse.observation.level": "ERROR"}),
        RUN | {"error": "Rate limit"},
    ],
)
def test_each_tracers_failure(cli, tmp_path, load, record):
    assert figures(load(record), "status", "ended_ms") == [("failed", 1400)]
    (tmp_path / "failed.json").write_text(json.dumps(record))
    assert "Total 1,400 ms" in cli("import", tmp_path / "failed.json").out
