"""A large model on a server: our own, and scripted ones that behave as others do."""

import json

import httpx2
import pytest
from tokenpace.emulator.client.whole import WholeClient
from tokenpace.routing.checkpoints.checkpoint import open_checkpoint
from tokenpace.routing.checkpoints.tokenizer import ModelTokenizer

from tests import tiny
from tokenpace import mock_server

JSON = {"Content-Type": "application/json"}


def ids(run):
    return [token for event in run["events"] for token in event.get("token_ids", ())]


@pytest.fixture
def generate(cli, tiny_pair):
    flags = ["--small", tiny_pair[0], "--precision", "fp32", "--router", "top1", "--json"]
    return lambda large, *more: cli("generate", "Hi", *flags, "--large", large, *more)


@pytest.fixture(scope="module")
def large_server(tiny_pair):
    with mock_server(model=tiny_pair[1], precision="fp32") as server:
        yield server


@pytest.fixture
def text_only(scripted):
    """Refuses token ids. After the check on connecting, it gives each answer in turn: a status, or a choice."""

    def start(*answers):
        left = list(answers)

        def reply(body):
            answer = (
                400 if isinstance(body["prompt"], list) else left.pop(0) if "Hi" in body["prompt"] else ("x", "length")
            )
            if isinstance(answer, int):
                return answer, JSON, [(0, b'{"error": "no"}')]
            return 200, JSON, [(0, json.dumps({"choices": [{"text": answer[0], "finish_reason": answer[1]}]}).encode())]

        return scripted(reply=reply)

    return start


def test_our_own_server_gives_the_tokens_of_a_local_large_model(generate, tiny_pair, large_server):
    flags = ["--threshold", 0.12, "--max-tokens", 30]
    outcome = generate(large_server.url, *flags)
    [several] = generate(large_server.base_url, "--threshold", 1, "--max-tokens", 8, "--tokens-per-call", 4).runs
    [remote], [local] = outcome.runs, generate(tiny_pair[1], *flags).runs
    assert ids(remote) == ids(local)
    assert {"small", "large"} == {event["source"] for event in remote["events"]}
    escalated = [event["component_ms"] for event in remote["events"] if event["source"] == "large"]
    assert all(sum(each[part] for each in escalated) > 0 for part in ("large", "network"))
    assert "sends the whole context" in outcome.err
    assert ids(several) == ids(generate(tiny_pair[1], "--mode", "large", "--max-tokens", 8).runs[0])
    assert ["small_token_id" in event for event in several["events"]] == [True, False, False, False] * 2


def test_a_server_with_other_token_ids_is_refused_naming_both(generate, tiny_pair, tmp_path):
    other = tiny.save_tokenizer(tiny.save_model(tmp_path / "other"), reverse=True)
    with mock_server(model=other) as server:
        outcome = generate(server.url)
    assert (outcome.status, tiny_pair[0] in outcome.err, str(other) in outcome.err) == (2, True, True)


def test_text_is_realigned_and_only_a_finish_reason_ends_the_reply(generate, text_only):
    server = text_only(("a", "length"), ("\ufffd", "length"), ("雪b", "length"), ("", "length"), ("", "stop"))
    [run] = generate(server.url, "--threshold", 1).runs
    assert (run["text"], run["finish_reason"], run["status"]) == ("a雪b", "stop", "complete")
    last = server.requests[-1]["body"]
    assert (last["prompt"], last["max_tokens"]) == ("<s>u:Hi\na:a雪b", 5)
    assert {"temperature", "top_p", "top_k", "repetition_penalty", "seed"} <= last.keys()


def test_a_failed_call_is_retried_once_and_then_ends_the_run(generate, text_only):
    outcome = generate(text_only(500, ("a", "length"), 500, 503).url, "--threshold", 1)
    assert (outcome.status, outcome.runs[0]["status"], outcome.runs[0]["text"]) == (1, "failed", "a")
    assert "failed twice" in outcome.err


def test_or_the_small_model_writes_that_token_and_it_is_marked(generate, text_only):
    server = text_only(("a", "length"), *[("", "length")] * 4)
    outcome = generate(server.url, "--threshold", 1, "--on-failure", "small", "--max-tokens", 2)
    assert [(event["source"], event.get("fallback")) for event in outcome.runs[0]["events"]] == [
        ("large", None),
        ("small", True),
    ]
    assert (outcome.status, "alone wrote 1 token." in outcome.err) == (0, True)


def test_our_server_reads_only_what_is_new_in_each_call(generate, large_server):
    [run] = generate(large_server.url, "--threshold", 1, "--max-tokens", 20).runs
    assert [call["tokens_read"] for call in run["calls"] if call["model"] == "large"][1:] == [1] * 19
    assert run["models"][1]["name"] == run["settings"]["remote_model"]


def complete(server, **body):
    return httpx2.post(f"{server.url}/v1/completions", json={"max_tokens": 1, "temperature": 0} | body)


def test_a_prompts_logprobs_are_those_of_transformers_from_any_start(large_server, tiny_pair):
    import torch
    from transformers import AutoModelForCausalLM

    prompt = list(range(150))
    with torch.no_grad():
        logits = AutoModelForCausalLM.from_pretrained(tiny_pair[1])(torch.tensor([prompt])).logits[0]
    wanted = logits[:, : tiny.VOCABULARY].log_softmax(-1)
    for start in (0, 140, 149):
        reply = complete(large_server, prompt=prompt, prompt_logprobs=2, logprob_start_len=start).json()
        places = reply["choices"][0]["prompt_logprobs"]
        assert (len(places), places[: start + 1]) == (150, [None] * (start + 1))
        assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] == start
        for place in range(start + 1, 150):
            row = wanted[place - 1]
            expected = {str(each): float(row[each]) for each in [place, *row.topk(2).indices.tolist()]}
            assert {key: each["logprob"] for key, each in places[place].items()} == pytest.approx(expected, abs=1e-3)
            assert places[place][str(int(row.argmax()))]["rank"] == 1
    for bad in ({"stream": True}, {"prompt_logprobs": 21}, {"logprob_start_len": -1}):
        assert complete(large_server, **{"prompt": prompt, "prompt_logprobs": 1} | bad).status_code == 400


def as_vllm(server):
    """It knows no start, and so reads and scores the whole prompt."""
    return lambda body: complete(server, **body | {"logprob_start_len": 0}).json()


def as_sglang(server):
    """Only its own route gives logprobs."""

    def answer(body):
        if "input_ids" not in body:
            return complete(server, **body | {"prompt_logprobs": None}).json()
        prompt, start = body["input_ids"], body["logprob_start_len"]
        asked = {"prompt_logprobs": body["top_logprobs_num"], "logprob_start_len": start, "return_token_ids": True}
        [choice] = complete(server, prompt=prompt, **asked).json()["choices"]
        places = list(zip(prompt, choice["prompt_logprobs"], strict=True))[start:]
        return {
            "text": choice["text"],
            "meta_info": {
                "finish_reason": {"type": choice["finish_reason"]},
                "input_token_logprobs": [[place and place[str(own)]["logprob"], own, None] for own, place in places],
                "input_top_logprobs": [
                    place and [[each["logprob"], int(key), None] for key, each in place.items() if each["rank"] == 1]
                    for _, place in places
                ],
                "output_token_logprobs": [[-1, each, None] for each in choice["token_ids"]],
            },
        }

    return answer


@pytest.mark.parametrize("dialect", [None, as_vllm, as_sglang])
def test_a_cascade_on_a_server_writes_what_a_local_one_does(
    generate, tiny_pair, large_server, scripted, monkeypatch, dialect
):
    monkeypatch.setattr("tokenpace.emulator.timing.cascade_rule._CHECK_BELOW", 1e-4)  # A random model is never sure.
    monkeypatch.setattr("tokenpace.emulator.timing.cascade_rule._CHECK_BELOW_ON_A_SERVER", 1)
    monkeypatch.setattr(WholeClient, "_is_sglang", dialect is as_sglang)
    server = large_server
    if dialect:
        server = scripted(reply=lambda body: (200, JSON, [(0, json.dumps(dialect(large_server)(body)).encode())]))
    flags = ["--quality", 0.53, "--max-tokens", 30]
    [remote], [local] = generate(server.url, *flags).runs, generate(tiny_pair[1], *flags).runs
    assert (remote["mode"], ids(remote)) == ("cascade", ids(local))
    assert any(event["source"] == "draft" for event in remote["events"])
    checks = [call for call in remote["calls"] if call["tokens_drafted"]]
    new = [call["tokens_drafted"] + 1 for call in checks]
    whole = [remote["prompt_tokens"] + call["position"] + call["tokens_drafted"] for call in checks]
    assert [call["tokens_read"] for call in checks] == (whole if dialect is as_vllm else new)


def test_a_sampled_cascade_runs_on_a_server_and_repeats_with_its_seed(generate, large_server):
    flags = ["--mode", "cascade", "--temperature", 1, "--seed", 3, "--max-tokens", 12]
    first, second = (generate(large_server.url, *flags).runs[0] for _ in range(2))
    assert (first["status"], first["mode"], ids(first)) == ("complete", "cascade", ids(second))


@pytest.mark.parametrize(("quality", "says_so"), [(0.75, True), (0.4, False)])
def test_a_server_that_cannot_check_gets_routing_and_the_run_says_so(generate, text_only, quality, says_so):
    [run] = generate(text_only(*[("a", "length")] * 6).url, "--quality", quality, "--max-tokens", 6).runs
    assert (run["status"], run["mode"]) == ("complete", "routed")
    assert any("not the cascade that was asked for" in note for note in run["notes"]) == says_so


def test_when_a_check_fails_the_small_models_tokens_stand_and_are_marked(generate, large_server, scripted, tiny_pair):
    def reply(body):
        is_the_run = isinstance(body["prompt"], list) and body["prompt"][:2] == asked
        return (500, JSON, [(0, b"{}")]) if is_the_run else (200, JSON, [(0, complete(large_server, **body).content)])

    asked = ModelTokenizer(open_checkpoint(tiny_pair[0])).encode_prompt("Hi")[:2]
    flags = [scripted(reply=reply).url, "--mode", "cascade", "--max-tokens", 5]
    assert generate(*flags).runs[0]["status"] == "failed"
    [run] = generate(*flags, "--on-failure", "small").runs
    assert [(event["source"], event["fallback"]) for event in run["events"]] == [("small", True)] * 5
