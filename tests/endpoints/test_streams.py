"""Reading streams. Times come from a virtual clock: a write takes the time that its case gives it."""

import json
from itertools import count, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenpace.emulator.client.reply import run_from_chunks
from tokenpace.emulator.protocols import PROTOCOLS
from tokenpace.emulator.text.counting import count_chunks, share_tokens
from tokenpace.emulator.text.tokenizing import load_splitter

from tests.scripted_server import END, delta, read, sse

USAGE = {"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 6}}
CALL = [{"index": 0, "function": {"name": "look_up", "arguments": ""}}]
AWKWARD = (
    '\ufeff: hi\r\rdata:{"choices":[{"delta":\r\ndata: {"content":"雪\u2028\u0085"}}]}\r\rid: 1\nretry: 5\n\n'.encode()
)
CUT = 'data: {"choices":[{"delta":{"content":"é"}}]}\n\n'.encode()
WHOLE_CALL = [{"index": 0, "id": "t", "type": "function", "function": {"name": "look_up", "arguments": '{"q":1}'}}]
ANTHROPIC = [
    (5, sse({"type": "message_start", "message": {"usage": {"input_tokens": 3, "cache_read_input_tokens": 9}}})),
    (20, b'event: ping\ndata: {"type": "ping"}\n\n'),
    (30, sse({"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": "so"}})),
    (50, sse({"type": "content_block_delta", "delta": {"type": "text_delta", "text": "Oui"}})),
    (60, sse({"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": {"output_tokens": 4}})),
    (70, sse({"type": "message_stop"})),
]
OLLAMA = [
    (10, b'{"message":{"thinking":"so"},"done":false}\n'),
    (20, b'{"message":{"content":"Ja"},"done":false}\n'),
    (40, b'{"message":{"content":""},"done":true,"done_reason":"length","eval_count":2,"prompt_eval_count":8}'),
]
CASES = {
    "role first": (
        [(0, sse({"choices": []}, delta(role="assistant", content=""))), (70, sse(delta(content="a")) + END)],
        {"status": "complete", "text": "a", "ttft_ms": 70, "tokens_estimated": True},
    ),
    "reasoning": (
        [(10, sse(delta(reasoning="r"))), (20, sse(delta(reasoning_content="r"))), (90, sse(delta(content="a")) + END)],
        {"text": "a", "ttft_ms": 10, "first_answer_ms": 90},
    ),
    "only reasoning, then the limit": (
        [(10, sse(delta(reasoning_content="r"))), (30, sse(delta(reasoning_content="r"), delta("length"), "[DONE]"))],
        {"status": "complete", "text": "", "ttft_ms": 10, "first_answer_ms": None, "finish_reason": "length"},
    ),
    "no space after the colon": ([(5, (sse(delta(content=" a")) + END).replace(b"data: ", b"data:"))], {"text": " a"}),
    "CRLF": ([(5, (sse(delta(content="a")) + END).replace(b"\n", b"\r\n"))], {"status": "complete", "text": "a"}),
    "every line end": ([(5, AWKWARD + END)], {"status": "complete", "text": "雪\u2028\u0085"}),
    "CR alone": (
        [(5, sse(delta(content="a")).replace(b"\n", b"\r")), (80, END)],
        {"status": "complete", "ttft_ms": 5},
    ),
    "a byte order mark": ([(5, b"\xef\xbb\xbf" + sse(delta(content="a")) + END)], {"text": "a"}),
    "comments and empty events": (
        [(0, b":\n\n: wait\n\nevent: ping\n\ndata:\n\ndata\n\nDATA: no\n\n"), (40, sse(delta(content="a")) + END)],
        {"status": "complete", "ttft_ms": 40},
    ),
    "no [DONE]": ([(5, sse(delta(content="a"), delta("stop")))], {"status": "complete"}),
    "a character that two reads share": (
        [(5, CUT[: CUT.index(b"\xc3") + 1]), (45, CUT[CUT.index(b"\xc3") + 1 :] + END)],
        {"status": "complete", "text": "é", "ttft_ms": 45},
    ),
    "a cut surrogate pair": ([(5, sse(delta(content="\ud83e"), delta(content="\udd9c")) + END)], {"text": "🦜"}),
    "late usage": (
        [(10, sse(delta(content="a b c"))), (60, sse(delta(content=" d e f"), delta("stop"))), (900, sse(USAGE))],
        {"status": "complete", "output_tokens": 6, "e2e_ms": 60, "tpot_ms": 10, "tokens_estimated": False},
    ),
    "error": (
        [(5, sse(delta(content="a"), {"error": {"message": "lost"}}, "[DONE]"))],
        {"status": "failed", "text": "a"},
    ),
    "malformed": ([(5, sse(delta(content="a"), '{"cho') + END)], {"status": "failed", "text": "a"}),
    "no end": ([(5, sse(delta(content="a")) + b"data: [DONE]\n")], {"status": "incomplete", "text": "a"}),
    "closed between events": (
        [(5, sse(delta(content="a"))), (15, sse(delta(content=" b")))],
        {"status": "incomplete", "text": "a b"},
    ),
    "a whole call and no text": (
        [(30, sse(delta(tool_calls=WHOLE_CALL))), (80, sse(delta("tool_calls"), "[DONE]"))],
        {"status": "complete", "text": "", "ttft_ms": 30, "e2e_ms": 30, "finish_reason": "tool_calls"},
    ),
    "tool call": ([(30, sse(delta(tool_calls=CALL)) + END)], {"text": "", "ttft_ms": 30, "first_answer_ms": None}),
    "anthropic": (
        ANTHROPIC,
        {"text": "Oui", "ttft_ms": 30, "output_tokens": 4, "prompt_tokens": 12, "finish_reason": "length"},
    ),
    "ollama": (OLLAMA, {"status": "complete", "text": "Ja", "ttft_ms": 10, "e2e_ms": 20, "prompt_tokens": 8}),
}


def check_cut_anywhere(writes, expected, data, api=None):
    cuts = [sorted({0, len(each), *data.draw(st.sets(st.integers(0, len(each))))}) for _, each in writes]
    pieces = [(at, each[a:b]) for (at, each), marks in zip(writes, cuts, strict=True) for a, b in pairwise(marks)]
    run = read(pieces, api)
    found = dict(run) | dict(run.metrics)
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=25)
@given(data=st.data())
def test_any_split_of_the_bytes_gives_the_same_run(name, data):
    check_cut_anywhere(*CASES[name], data, name if name in ("anthropic", "ollama") else None)


def test_saved_chunks_are_read_as_their_own_api():
    chunks = [(at_ms, data.decode().partition("data:")[2]) for at_ms, data in ANTHROPIC]
    run = run_from_chunks(chunks)
    assert (run.status, run.text, run.metrics.ttft_ms, run.prompt_tokens) == ("complete", "Oui", 30, 12)


KEYS = ["choices", "delta", "content", "usage", "message", "tool_calls", "text", "done", "type", "finish_reason"]
JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(KEYS),
            inner,
        )
    ),
)


@given(
    st.lists(JSON.map(lambda each: sse(json.dumps(each))) | st.binary()),
    st.sampled_from(list(PROTOCOLS)),
)
def test_any_bytes_give_a_run_that_can_be_saved(writes, api):
    assert read([(1, each) for each in writes], api).model_dump_json()


def test_a_buffered_stream_is_pointed_out_and_a_steady_one_is_not():
    words = [sse(delta(content=" x"))] * 30
    assert "proxy buffers" in read([(900, b"".join(words) + END)]).notes[-1]
    assert "proxy" not in "".join(read([*((20 * index, word) for index, word in enumerate(words)), (600, END)]).notes)


def test_pings_alone_end_at_the_deadline():
    run = read((1000 * second, b": ping\n\n") for second in count())
    assert run.status == "failed"
    assert "no output by the deadline of 300 s" in run.error


def test_an_endless_reply_ends_at_the_deadline_and_a_slow_one_does_not():
    word = sse(delta(content=" x"))
    run = read(((1000 * second, word) for second in count()), max_tokens=50)
    assert (run.status, run.metrics.e2e_ms) == ("failed", 350_000)
    assert "had not ended by the deadline" in run.error
    assert read([*((900 * index, word) for index in range(1000)), (900_000, END)], max_tokens=1000).status == "complete"


def test_a_tokenizer_counts_the_whole_text_and_not_each_chunk():
    assert count_chunks(["The wea", "ther is fine"], None, load_splitter()) == ([1, 3], False)


@given(st.integers(0, 500), st.lists(st.integers(0, 9), min_size=1, max_size=40))
def test_shared_tokens_add_up(total, weights):
    shares = share_tokens(total, weights)
    assert sum(shares) == total
    assert min(shares) >= (total >= len(weights))
