"""Paged attention and tensor parallelism, on tiny models over gloo."""

import json
import os
import signal
import subprocess
import sys
import time

import httpx2
import psutil
import pytest
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.records.trace import load_trace
from tokenpace.routing.paged.engine import PagedEngine
from tokenpace.routing.settings import Generation, Sampling

import tokenpace
from tests.conftest import ROOT
from tests.tiny import ids

PROMPTS = [f"{'Tell me more. ' * count}Why?" for count in (0, 1, 2, 3, 1, 2)]
GREEDY = Sampling(max_tokens=40, ignore_eos=True)


def ranks_of(process):
    return [child for child in process.children(recursive=True) if "routing.paged" in " ".join(child.cmdline())]


def all_end(processes):
    return not psutil.wait_procs(processes, timeout=20)[1]


@pytest.fixture(scope="module")
def plain(tiny_pair):
    return tokenpace.Engine(tiny_pair[1], precision="fp32")


@pytest.fixture(scope="module")
def split(tiny_pair):
    """Its cache holds two of the requests at most. The model's logits are padded."""
    options = {"mode": "large", "large": tiny_pair[1], "tensor_parallel": 2, "max_kv_tokens": 160}
    engine = PagedEngine(Generation().with_options(**options))
    yield engine
    engine.close()


@pytest.mark.parametrize(
    "sampling", [GREEDY, Sampling(max_tokens=20, temperature=0.8, top_k=20, repetition_penalty=1.2, seed=3)]
)
def test_two_ranks_with_a_full_cache_write_the_tokens_of_the_plain_path(plain, split, sampling):
    streams = [split.start(prompt, sampling, reuses_prefix=True) for prompt in PROMPTS]
    runs = [stream.result() for stream in streams]
    expected = plain.generate(PROMPTS, sampling)
    assert [(ids(run), run.text, run.status) for run in runs] == [(ids(run), run.text, "complete") for run in expected]
    [memory] = split.metrics().memory.values()
    assert (memory.blocks, split.metrics().preemptions > 0) == (10, True)
    assert memory.most_blocks_in_use <= 10
    assert 0.7 < memory.efficiency <= 1


def test_a_run_is_an_ordinary_one_with_a_stamp_for_each_token(split):
    cold = split.start(PROMPTS[3], GREEDY).result()
    warm = split.start(PROMPTS[3], GREEDY, reuses_prefix=True).result()
    assert (cold.cached_tokens, warm.cached_tokens) == (0, 48)
    assert (cold.origin, cold.precision, cold.settings["tensor_parallel"]) == ("local", "fp32", 2)
    assert len({event.t_ms for event in cold.events}) == 40
    assert cold.queue_ms + sum(call.ms for call in cold.calls) == pytest.approx(cold.metrics.e2e_ms, abs=50)
    assert tokenpace.fit([cold, warm]).mode == "large"


def test_a_stop_string_and_a_cancellation_free_the_cache(plain, split):
    [whole] = plain.generate(PROMPTS[:1], GREEDY)
    stopping = GREEDY.changed(stop=[next(letter for letter in whole.text[3:] if letter.isascii())])
    assert split.start(PROMPTS[0], stopping).result().text == plain.generate(PROMPTS[:1], stopping)[0].text
    stream = split.start(PROMPTS[0], GREEDY.changed(max_tokens=150))
    stream.wait(beyond_events=0)
    stream.cancel()
    assert stream.result().status == "cancelled"
    assert split.start(PROMPTS[0], GREEDY).result().text == whole.text


def test_a_callback_that_raises_fails_its_own_request_only(split):
    broken = split.start(PROMPTS[0], GREEDY, on_update=lambda update: 1 / 0)
    assert split.start(PROMPTS[1], GREEDY).result().status == "complete"
    assert (broken.result().status, "ZeroDivisionError" in broken.result().error) == ("failed", True)


def test_a_request_that_the_cache_can_never_hold_is_refused(split):
    with pytest.raises(InputError, match=r"can never fit in 160 tokens.*--max-kv-tokens"):
        split.start(PROMPTS[0], GREEDY.changed(max_tokens=200))


def test_a_rank_that_dies_fails_the_requests_and_takes_the_other_along(split):
    ranks = ranks_of(psutil.Process())
    stream = split.start(PROMPTS[0], GREEDY.changed(max_tokens=150))
    stream.wait(beyond_events=0)
    next(rank for rank in ranks if rank.environ()["RANK"] == "1").kill()
    run = stream.result()
    assert (run.status, bool(run.events), len(ranks)) == ("failed", True, 2)
    assert "Rank 1 of 2 was ended by SIGKILL" in run.error
    assert split.start(PROMPTS[0], GREEDY).result().error == run.error
    assert all_end(ranks)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--tensor-parallel", 4], "do not divide among 4 ranks. Give --tensor-parallel 1 or 2"),
        (["--tensor-parallel", 0], "at least 1"),
        (["--paged-attention", "--mode", "routed"], "runs one model"),
        (["--paged-attention", "--precision", "int8"], "--precision"),
        (["--tensor-parallel", 2, "--device", "cuda:1"], "cannot hold 2 ranks"),
    ],
)
def test_what_cannot_run_is_refused_before_any_process_starts(cli, tiny_pair, monkeypatch, flags, message):
    monkeypatch.delattr("tokenpace.routing.paged.engine.Ranks")
    outcome = cli("generate", "Hi", "--small", tiny_pair[0], *flags)
    assert (outcome.status, message in outcome.err) == (2, True)


def test_ctrl_c_ends_a_bench_with_its_report_and_no_process(tiny_pair, tmp_path):
    flags = ["--small", tiny_pair[0], "--paged-attention", "--concurrency", "4", "--requests", "9999"]
    flags += ["--prompt", "Hi", "--max-tokens", "8", "--max-kv-tokens", "256", "--out", tmp_path / "a.json"]
    command = [sys.executable, "-m", "tokenpace", "bench", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, process_group=0) as bench:
        journal = tmp_path / "a.unfinished.json"
        while bench.poll() is None and not (journal.exists() and journal.read_bytes().count(b"\n") > 5):
            time.sleep(0.05)
        ranks = ranks_of(psutil.Process(bench.pid))
        os.killpg(bench.pid, signal.SIGINT)
        out, err = bench.communicate(timeout=60)
    assert (bench.returncode, "Stopped after" in err, "Traceback" in err) == (1, True, False)
    assert all(row in out for row in ("Prefill in all", "Decode in all", "TTFT p50", "ITL p99", "Cache efficiency"))
    assert (len(ranks), all_end(ranks)) == (1, True)
    assert load_trace(tmp_path / "a.json")[0].status == "complete"


def test_a_server_writes_the_plain_paths_text_and_ends_when_its_model_dies(plain, tiny_pair):
    [expected] = plain.generate(["Why?"], Sampling(max_tokens=12))
    with tokenpace.mock_server(model=tiny_pair[1], paged_attention=True) as server:
        chat = {"messages": [{"role": "user", "content": "Why?"}], "max_tokens": 12, "temperature": 0}
        reply = httpx2.post(f"{server.base_url}/chat/completions", json=chat, timeout=60).json()
        assert reply["choices"][0]["message"]["content"] == expected.text
        scoring = {"prompt": "Why?", "max_tokens": 1, "prompt_logprobs": 1}
        refusal = httpx2.post(f"{server.base_url}/completions", json=scoring, timeout=60)
        assert (refusal.status_code, "no log-probabilities" in refusal.text) == (400, True)
        [rank] = ranks_of(process := psutil.Process(server.pid))
        rank.kill()
        assert process.wait(20) == 1


def test_under_torchrun_only_the_first_rank_carries_out_the_command(plain, tiny_pair):
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    command += ["--nproc-per-node", "2", "-m", "tokenpace", "generate", "Why?", "--small", tiny_pair[1]]
    command += ["--tensor-parallel", "2", "--max-tokens", "8", "--json"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    [run] = json.loads(done.stdout)["runs"]
    assert run["text"] == plain.generate(["Why?"], Sampling(max_tokens=8))[0].text
