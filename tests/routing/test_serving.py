"""Batching, memory and prefixes, on tiny models in fp32."""

import asyncio
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenpace.routing.checkpoints.checkpoint import Checkpoint
from tokenpace.routing.checkpoints.tokenizer import ModelTokenizer
from tokenpace.routing.loading.selection import load_model
from tokenpace.routing.settings import ModelSpec

import tokenpace
from tests import tiny
from tests.tiny import ids
from tokenpace import Embedded, InputError, Sampling

SYSTEM = list(range(40, 90))
PROMPTS = [[*SYSTEM, 1, 2], SYSTEM + list(range(100, 170)), SYSTEM[:20], [7], list(range(200, 100, -1))]


def exactly(tokens, **options):
    return Sampling(max_tokens=tokens, ignore_eos=True, **options)


@pytest.fixture(scope="module")
def make(tiny_pair):
    def engine(routed=False, **options):
        routing = {"large": tiny_pair[1], "router": "top1", "threshold": 0.12} if routed else {}
        return tokenpace.Engine(tiny_pair[0], precision="fp32", **routing, **options)

    return engine


@pytest.fixture(scope="module", params=[False, True], ids=["alone", "routed"])
def tight(request, make):
    """An engine with little memory, and what each prompt gets from a fresh one."""
    alone = [make(request.param).generate([prompt], exactly(40))[0] for prompt in PROMPTS]
    assert not request.param or 0 < sum(run.escalated_tokens() for run in alone) < 200
    return make(request.param, max_kv_tokens=208), [ids(run) for run in alone]


def test_tokens_are_the_same_batched_chunked_preempted_and_from_a_prefix(tight):
    engine, expected = tight
    assert [ids(run) for run in engine.generate(PROMPTS * 2, exactly(40))] == expected * 2
    metrics = engine.metrics()
    assert metrics.preemptions
    assert all(memory.prefix_tokens_hit and memory.most_blocks_in_use <= 13 for memory in metrics.memory.values())


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.sampled_from(["add", "add", "abort"]), st.integers(0, 4), st.integers(0, 12)), max_size=14)
)
def test_random_arrivals_and_aborts_change_no_token_and_leak_no_block(tight, actions):
    (engine, expected), prompts, updates = tight, {}, []
    for action, index, steps in actions:
        if action == "add":
            prompts[engine.add_request(PROMPTS[index], exactly(40), updates.append)] = index
        elif prompts:
            engine.abort(list(prompts)[index % len(prompts)])
        for _ in range(steps):
            engine.step()
    while engine.busy:
        engine.step()
    runs = {update.request_id: update.run for update in updates if update.run}
    assert runs.keys() == prompts.keys()
    for request, run in runs.items():
        assert ids(run) == expected[prompts[request]][: 40 if run.status != "cancelled" else len(ids(run))]
    for model in engine.models.values():
        memory, cache = model.memory.metrics(), model.backend._cache
        assert (memory.blocks_running, model.backend.free_sequences()) == (0, 16)
        assert (
            memory.blocks_pooled == 64 * len(cache._pool) - len(cache._free_blocks) <= memory.most_blocks_in_use <= 13
        )


def test_a_parked_sequence_is_resumed_to_the_token_and_gives_way_to_any_other(make):
    engine, plain = make(max_kv_tokens=128), make()

    def run(prompt):
        return engine.start(prompt, exactly(4), reuses_prefix=True, awaits_sequel=True).result()

    first = run(SYSTEM[:37])
    sequel = [*SYSTEM[:37], *ids(first)[:2], 7, 8]
    for prompt, cached in ((sequel, 39), (list(range(100, 220)), 0), (sequel, 0)):
        resumed = run(prompt)
        assert (ids(resumed), resumed.cached_tokens) == (ids(plain.generate([prompt], exactly(4))[0]), cached)
    assert all(memory.most_blocks_in_use <= 8 for memory in engine.metrics().memory.values())


def test_a_preempted_sample_resumes_with_the_same_draws(make):
    sampling = exactly(60, temperature=1, seed=3)
    engine = make(max_kv_tokens=128)
    runs = engine.generate([[1], [2], [3]], sampling)
    assert engine.metrics().preemptions
    assert [ids(run) for run in runs] == [ids(make().generate([[token]], sampling)[0]) for token in (1, 2, 3)]


def test_the_samples_of_one_prompt_read_it_once(make):
    engine = make()
    runs = engine.generate([PROMPTS[1]], exactly(8, n=3, temperature=1, seed=0))
    assert [run.cached_tokens for run in runs] == [0, 112, 112]
    assert len({tuple(ids(run)) for run in runs}) == len({run.id for run in runs}) == 3
    assert engine.metrics().tokens_read == 120 + 2 * 8 + 3 * 7


def test_an_earlier_turn_is_reused(make):
    engine = make()
    [first] = engine.generate([SYSTEM], exactly(31))
    assert engine.generate([SYSTEM + ids(first) + [5]], exactly(1))[0].cached_tokens == 80


def test_a_running_stream_gets_a_token_in_every_step_of_a_long_prefill(make):
    engine = make()
    streaming = engine.add_request([1], exactly(100))
    engine.step()
    engine.add_request([2] * 320, exactly(1))
    assert [[update.request_id for update in engine.step()] for _ in range(9)] == [[streaming]] * 9
    assert len(engine.step()) == 2


def test_a_request_that_can_never_fit_is_refused(make):
    with pytest.raises(InputError, match="never fit in 64 tokens"):
        make(max_kv_tokens=64).add_request(SYSTEM, Sampling(max_tokens=16))


def test_stop_ids_are_per_request(make):
    engine = make()
    tokens = ids(engine.generate(["hi"], exactly(6))[0])
    [stopped] = engine.generate([[{"role": "user", "content": "hi"}]], exactly(6, stop_token_ids=[tokens[3]]))
    assert (ids(stopped), stopped.finish_reason) == (tokens[: tokens.index(tokens[3])], "stop")


def test_embeddings_stand_in_for_tokens_and_are_never_shared_by_id(make):
    engine = make()
    vectors = engine.models["small"].backend._embed(PROMPTS[4])
    plain, blank = (ids(run) for run in engine.generate([PROMPTS[4], PROMPTS[4][:20] + [0] * 80], exactly(8)))
    [run] = engine.generate([Embedded(PROMPTS[4][:20] + [0] * 80, dict(list(enumerate(vectors))[20:]))], exactly(8))
    assert (ids(run), run.cached_tokens) == (plain, 16)
    assert plain != blank
    with pytest.raises(InputError, match="needs 64 values"):
        engine.add_request(Embedded([1], {0: np.zeros(3, np.float32)}))


def test_async_streams_batch_and_one_that_is_left_is_aborted(make):
    engine = make()
    expected = engine.generate(PROMPTS[2:4], exactly(30))

    async def collect(prompt):
        return [update async for update in engine.stream(prompt, exactly(30))]

    async def main():
        left = engine.stream([9], exactly(400))
        await anext(left)
        both = await asyncio.gather(*map(collect, PROMPTS[2:4]))
        await left.aclose()
        return both

    for updates, run in zip(asyncio.run(main()), expected, strict=True):
        assert [token for update in updates for token in update.token_ids] == ids(run)
        assert "".join(update.text for update in updates) == run.text
        assert [update.finish_reason for update in updates] == [None] * 29 + ["length"]
        assert updates[-1].run.concurrency > 1
    assert not engine.busy


def test_a_backend_of_ones_own_runs(tiny_pair):
    script = ModelTokenizer(Checkpoint("tiny", Path(tiny_pair[0]), None)).encode("Q: mine")
    engine = tokenpace.Engine(tiny_pair[0], backend=tiny.ScriptedBackend([script]), chat=False)
    assert engine.generate(["Q:"])[0].text == " mine"


@pytest.mark.parametrize(
    "options", [{"router": "top1", "share": 0.5}, {"draft": "small"}], ids=["routes", "speculates"]
)
def test_backends_of_ones_own_route_and_speculate(make, tiny_pair, options):
    small, large = (load_model(ModelSpec(name=name, precision="fp32")).backend for name in tiny_pair)
    own = tokenpace.Engine(tiny_pair[0], backend=small, large_backend=large, **options)
    [run], [wanted] = (each.generate(["Hi"], exactly(30)) for each in (own, make(large=tiny_pair[1], **options)))
    assert (ids(run), run.mode, run.precision) == (ids(wanted), wanted.mode, "custom + custom")
    assert run.calls_to("large")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the page tables through mincore")
def test_resident_kv_memory_stays_within_the_limit(tmp_path):
    from benchmarks.kv_memory import resident_kv_bytes

    folder = tiny.save_model(tmp_path / "wide", head_dim=64)
    engine = tokenpace.Engine(str(folder), precision="fp32", max_kv_tokens=256)
    for prompt in PROMPTS * 3:
        engine.add_request(prompt, exactly(60))
    resident = []
    while engine.busy:
        engine.step()
        resident.append(resident_kv_bytes(engine))
    bytes_per_token = 2 * 2 * 2 * 64 * 4
    assert 200 * bytes_per_token < max(resident) <= 256 * bytes_per_token


def test_an_engine_leaves_no_thread_behind(make):
    before = set(threading.enumerate())
    make(routed=True)
    assert set(threading.enumerate()) <= before
