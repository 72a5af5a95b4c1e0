"""Counting what each provider streamed, and telling a usable reply from one that only ended in good order."""

import pytest

from tests.scripted_server import END, delta, read, sse

WORDS = ["The", " tide", " turns", " at", " six", " today"]


def answer(start_ms=300, chunk=lambda word: delta(content=word)):
    """Six tokens at ten a second."""
    return [(start_ms + 100 * index, sse(chunk(word))) for index, word in enumerate(WORDS)]


def ending(beside=(), **usage):
    return [(9000, sse({"choices": [], "usage": {"prompt_tokens": 12} | usage} | dict(beside)) + END)]


def reasoned(count):
    return {"completion_tokens_details": {"reasoning_tokens": count}}


def contents(*pieces):
    return [(100 * number, sse(delta(content=piece))) for number, piece in enumerate(pieces, 1)] + [(9000, END)]


def anthropic(first_block, **usage):
    start = {"input_tokens": 9, "cache_creation_input_tokens": 40, "cache_read_input_tokens": 100}
    end = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"input_tokens": 9} | usage}
    return [
        (0, sse({"type": "message_start", "message": {"usage": start}}, {"content_block": EMPTY_THOUGHT})),
        (200, sse({"delta": first_block})),
        *answer(chunk=lambda word: {"type": "content_block_delta", "delta": {"type": "text_delta", "text": word}}),
        (900, sse(end, {"type": "message_stop"})),
    ]


def responses(kind="completed", **response):
    words = answer(chunk=lambda word: {"type": "response.output_text.delta", "delta": word})
    whole = {"type": "response.output_text.done", "text": "".join(WORDS)}
    return [*words, (900, sse(whole, {"type": f"response.{kind}", "response": response}))]


def gemini(reason="STOP", **usage):
    words = answer(chunk=lambda word: {"candidates": [{"content": {"parts": [{"text": word}]}}]})
    return [*words, (900, sse({"candidates": [{"finishReason": reason}], "usageMetadata": usage}))]


SIX = {"status": "complete", "output_tokens": 6, "tokens_per_s": 10}
EMPTY_THOUGHT = {"type": "thinking", "thinking": "", "signature": ""}
SIGNATURE = {"type": "signature_delta", "signature": "c2ln"}
THOUGHTS = [(100, sse(delta(reasoning="Checking"))), (200, sse(delta(reasoning=" tables")))]
PARTS = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]
DETAILS = {"input_tokens_details": {"cached_tokens": 8}, "output_tokens_details": {"reasoning_tokens": 64}}
CASES = {
    "hidden, inside the count": (answer() + ending(completion_tokens=326, total_tokens=338, **reasoned(320)), SIX),
    "hidden, beside the count": (answer() + ending(completion_tokens=6, total_tokens=22, **reasoned(4)), SIX),
    "hidden, beside a count of several tokens a chunk": (
        contents("Low", " water at", " noon or", " just after")[:-1]
        + ending(completion_tokens=7, total_tokens=24, **reasoned(5)),
        {"output_tokens": 7, "tokens_per_s": 20, "tokens_estimated": False},
    ),
    "hidden, beside it, no total": (answer() + ending(completion_tokens=6, **reasoned(90)), SIX),
    "hidden, only in the total": (answer() + ending(completion_tokens=6, total_tokens=418), SIX),
    "hidden, as SGLang names it": (answer() + ending(completion_tokens=16, reasoning_tokens=10), SIX),
    "hidden, with no count": (answer() + ending(completion_tokens=326), SIX | {"tokens_estimated": True}),
    "shown, beside the count": (
        THOUGHTS + answer() + ending(completion_tokens=6, total_tokens=20, **reasoned(2)),
        {"output_tokens": 8, "answer_tokens": 6, "tokens_per_s": 10, "tokens_estimated": False},
    ),
    "shown, with a count of zero": (THOUGHTS + answer() + ending(completion_tokens=8, **reasoned(0)), {"tpot_ms": 100}),
    "a summary that comes late": (
        THOUGHTS + answer() + ending(completion_tokens=506, **reasoned(500)),
        {"answer_tokens": 6, "tokens_per_s": 10, "ttft_ms": 100, "first_answer_ms": 300},
    ),
    "a summary spread over the reasoning": (
        THOUGHTS + answer(5100) + ending(completion_tokens=66, **reasoned(60)),
        {"answer_tokens": 6, "tokens_per_s": 10},
    ),
    "a summary with no count": (THOUGHTS + answer(5100) + ending(completion_tokens=506), {"tokens_per_s": 10}),
    "cut tags": (
        contents("\n<th", "ink>Two", "</th", "ink>", "\n\n", "Four"),
        {"text": "Four", "ttft_ms": 100, "first_answer_ms": 600},
    ),
    "blank lines and the answer in one chunk": (
        contents("<think>", "Odd", "</think>", "\n\nNine", "!"),
        {"text": "\n\nNine!", "ttft_ms": 100, "first_answer_ms": 400, "e2e_ms": 500},
    ),
    "a tag and the answer in one chunk": (contents("[THINK]", "a[/THINK]b"), {"text": "b", "first_answer_ms": 200}),
    "an unclosed tag": (contents("<think>", "Two"), {"status": "complete", "text": "", "first_answer_ms": None}),
    "a tag that is only mentioned": (contents("Use ", "<think>"), {"text": "Use <think>"}),
    "parts": (contents(PARTS, [{"type": "text", "text": "a"}], "b"), {"text": "ab", "first_answer_ms": 200}),
    "parts, and usage in the last chunk of text": (
        [*contents(PARTS, PARTS)[:-1], (300, sse(delta("stop", content="a") | {"usage": {"completion_tokens": 3}}))],
        {"status": "complete", "text": "a", "ttft_ms": 100, "first_answer_ms": 300, "output_tokens": 3},
    ),
    "reasoning details": (
        [(50, sse(delta(reasoning_details=[{"type": "reasoning.text", "text": "Hm"}]))), *contents("a")],
        {"ttft_ms": 50},
    ),
    "no output": ([(5, END)], {"status": "failed", "ttft_ms": None}),
    "only a role, and a count of zero": (
        [(5, sse(delta(role="assistant", content=""))), *ending(completion_tokens=0, total_tokens=12)],
        {"status": "failed", "text": "", "ttft_ms": None},
    ),
    "vLLM's error object": ([*answer(), (900, sse({"object": "error", "message": "x"}) + END)], {"status": "failed"}),
    "llama.cpp's timings alone": (
        [*answer(), (900, sse({"timings": {"cache_n": 296, "prompt_n": 14, "predicted_n": 7}}) + END)],
        {"prompt_tokens": 310, "cached_tokens": 296, "output_tokens": 7, "tokens_estimated": False},
    ),
    "llama.cpp's timings beside usage": (
        answer() + ending(completion_tokens=6, beside={"timings": {"cache_n": 7, "prompt_n": 5, "predicted_n": 6}}),
        SIX | {"prompt_tokens": 12, "cached_tokens": 7},
    ),
    "a cache outside the prompt": (
        answer() + ending(completion_tokens=6, total_tokens=918, cache_read_input_tokens=900),
        SIX | {"prompt_tokens": 912, "cached_tokens": 900},
    ),
    "anthropic: a count": (
        anthropic(SIGNATURE, output_tokens=406, output_tokens_details={"thinking_tokens": 400}),
        SIX | {"ttft_ms": 300, "prompt_tokens": 149, "cached_tokens": 100, "tokens_estimated": False},
    ),
    "anthropic: only a signature": (anthropic(SIGNATURE, output_tokens=20), SIX | {"tokens_estimated": True}),
    "responses: complete": (
        responses(usage={"input_tokens": 12, "output_tokens": 70, "total_tokens": 82} | DETAILS),
        SIX | {"text": "".join(WORDS), "prompt_tokens": 12, "cached_tokens": 8, "finish_reason": "stop"},
    ),
    "responses: at the limit": (
        responses("incomplete", incomplete_details={"reason": "max_output_tokens"}),
        SIX | {"finish_reason": "length"},
    ),
    "responses: failed": (responses("failed", error={"message": "lost"}), {"status": "failed"}),
    "responses: cut off": (responses()[:-1], {"status": "incomplete"}),
    "gemini: thoughts": (
        gemini(promptTokenCount=12, cachedContentTokenCount=8, candidatesTokenCount=6, thoughtsTokenCount=4),
        SIX | {"prompt_tokens": 12, "cached_tokens": 8, "tokens_estimated": False},
    ),
    "gemini: a broken call": (gemini("MALFORMED_FUNCTION_CALL"), {"status": "failed"}),
    "ollama: a cache": (
        [(5, b'{"response":"a"}\n{"done":true,"prompt_eval_count":9,"prompt_eval_cached_count":7,"eval_count":1}\n')],
        {"prompt_tokens": 9, "cached_tokens": 7},
    ),
}


def figures(run):
    answer_tokens = sum(event.tokens for event in run.events if event.channel == "answer")
    return dict(run) | dict(run.metrics) | {"answer_tokens": answer_tokens}


@pytest.mark.parametrize("name", CASES)
def test_a_stream_gives_its_true_figures(name):
    writes, expected = CASES[name]
    found = figures(read(writes, name.partition(":")[0] if ":" in name else None))
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("reason", ["abort", "error", "insufficient_system_resource"])
def test_a_reply_that_the_server_gave_up_is_not_complete(reason):
    run = read([*answer(), (900, sse(delta(reason), "[DONE]"))])
    assert (run.status, run.text) == ("failed", "".join(WORDS))
    assert reason in run.error


@pytest.mark.parametrize(
    "name", ["prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens", "cache_read_input_tokens"]
)
def test_cached_tokens_are_read_under_each_name(name):
    usage = {"completion_tokens": 6, "total_tokens": 18, "prompt_tokens_details": {"cached_tokens": 0}, name: 8}
    run = read(answer() + ending(**usage))
    assert (run.prompt_tokens, run.cached_tokens) == (12, 8)


def test_a_large_first_chunk_is_pointed_out():
    writes = contents("one two three four five six seven", " eight")[:-1] + ending(completion_tokens=8)
    assert "first chunk" in read(writes).notes[0]
