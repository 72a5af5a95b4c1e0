"""`tokenpace measure` and `bench` over real sockets."""

import json

import pytest

from emulator.analysis.load import Limits, levels, note_concurrency
from emulator.client.endpoint import Endpoint
from emulator.records.run import Metrics, Run
from tests.scripted_server import END, delta, sse

REPLY = [(20, sse(delta(content="a"))), (60, sse(delta(content="b")) + END)]
JSON = {"Content-Type": "application/json"}
KEY = "sk-secret-0123456789"


@pytest.fixture
def measure(cli):
    return lambda url, *flags: cli("measure", url, "--model", "m", "--prompt", "Hi", "--json", *flags)


@pytest.mark.parametrize(
    ("url", "api", "route"),
    [
        ("localhost:8080", None, "http://localhost:8080/v1/chat/completions"),
        ("http://h/v1/", None, "http://h/v1/chat/completions"),
        ("http://h/v1/completions", None, "http://h/v1/completions"),
        ("http://h/v1/chat/completions", "completions", "http://h/v1/completions"),
        ("https://h/v1beta/openai", None, "https://h/v1beta/openai/chat/completions"),
        ("https://h/api", None, "https://h/api/v1/chat/completions"),
        ("http://h/v1", "ollama", "http://h/api/chat"),
        ("http://h/api/generate", None, "http://h/api/generate"),
        ("https://api.anthropic.com", None, "https://api.anthropic.com/v1/messages"),
    ],
)
def test_a_url_works_with_or_without_its_version_and_route(url, api, route):
    assert Endpoint(url=url, model="m", api=api).route() == route


def test_exactly_the_runs_asked_for_with_varied_beginnings(measure, scripted):
    server = scripted(REPLY)
    outcome = measure(server.url, "--repeat", 3, "--concurrency", 2, "--prompt-tokens", "50,400")
    prompts = [request["body"]["messages"][0]["content"] for request in server.requests]
    assert (outcome.status, len(outcome.runs), len(prompts)) == (0, 6, 8)
    assert len({prompt[:8] for prompt in prompts}) == 8
    assert all(prompt.endswith("Hi") for prompt in prompts)
    assert sorted(run["prompt_tokens"] for run in outcome.runs) == pytest.approx([50] * 3 + [400] * 3, rel=0.4)
    assert len({run["settings"]["prompt_id"] for run in outcome.runs}) == 2


def test_a_proxy_in_the_environment_is_not_used_for_loopback(measure, scripted, closed_port, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{closed_port}")
    assert measure(scripted(REPLY).url).status == 0


def test_cached_runs_send_the_prompt_as_it_is(measure, scripted):
    server = scripted(REPLY)
    measure(server.url, "--repeat", 2, "--cached")
    assert [request["body"]["messages"][0]["content"] for request in server.requests] == ["Hi"] * 3


@pytest.mark.parametrize(
    ("status", "headers", "body", "message"),
    [
        (401, JSON, json.dumps({"error": {"message": f"Bad key {KEY}"}}), "refused the key (401)"),
        (404, JSON, '{"detail": "No such model"}', "no such route or model (404)"),
        (429, JSON | {"Retry-After": "7"}, "{}", "wait of 7 s"),
        (502, {"Content-Type": "text/html"}, "<html>Bad gateway</html>", "HTML page (502)"),
        (200, {"Content-Type": "text/html"}, "<!doctype html>", "HTML page (200)"),
        (200, JSON, '{"choices": [{"message": {"content": "whole"}}]}', "not streamed"),
        (307, {"Location": "/elsewhere"}, "", "redirects (307)"),
    ],
)
def test_each_failure_has_its_own_message_no_retry_and_no_key(
    measure, scripted, monkeypatch, status, headers, body, message
):
    monkeypatch.setenv("TOKENPACE_API_KEY", KEY)
    server = scripted([(0, body.encode())], status, headers)
    outcome = measure(f"{server.url}/v1?key=query-secret", "--warmup", 0)
    assert (outcome.status, [run["status"] for run in outcome.runs], len(server.requests)) == (1, ["failed"], 1)
    assert message in outcome.err
    assert server.requests[0]["headers"]["Authorization"] == f"Bearer {KEY}"
    assert "secret" not in outcome.out + outcome.err


def test_a_refused_connection_and_silence_are_named(measure, scripted, closed_port):
    assert "was refused" in measure(f"127.0.0.1:{closed_port}").err
    outcome = measure(scripted([REPLY[0], (3000, END)]).url, "--silence-timeout-s", 0.5, "--warmup", 0)
    assert ("silent for 0.5 s" in outcome.err, outcome.runs[0]["text"], outcome.status) == (True, "a", 1)


def test_the_warm_up_learns_which_fields_the_server_refuses(measure, scripted):
    def reply(body):
        complaint = (
            "stream_options?" if "stream_options" in body else "Use max_completion_tokens" * ("max_tokens" in body)
        )
        return (400, JSON, [(0, json.dumps({"error": complaint}).encode())]) if complaint else (200, {}, REPLY)

    server = scripted(reply=reply)
    assert measure(server.url, "--max-tokens", 33).status == 0
    assert server.requests[-1]["body"]["max_completion_tokens"] == 33


@pytest.mark.parametrize(
    "flags", [["--repeat", 0], ["--concurrency", "x"], ["--extra-body", "[]"], ["--repeat", 10**6]]
)
def test_a_bad_plan_sends_nothing(measure, scripted, flags):
    server = scripted(REPLY)
    assert (measure(server.url, *flags).status, server.requests) == (2, [])


def test_bench_sweeps_arrival_rates_on_an_endpoint(cli, scripted):
    server = scripted(REPLY)
    options = ["--template-options", '{"enable_thinking": false}', "--prompts", "chinese"]
    outcome = cli("bench", "--url", server.url, "--model", "m", "--rate", "50,200", "--requests", 4, *options)
    assert (outcome.status, len(server.requests)) == (0, 9)
    assert all(label in outcome.out for label in ("50 a second", "200 a second", "Goodput", "4 of 4"))
    assert server.requests[-1]["body"]["chat_template_kwargs"] == {"enable_thinking": False}


def test_bench_loads_the_local_engine(cli, tiny_pair):
    flags = ["--small", tiny_pair[0], "--max-tokens", 30, "--ignore-eos", "--max-kv-tokens", 256]
    runs = cli("bench", *flags, "--concurrency", "1,4", "--requests", 6, "--json").runs
    assert [(run["status"], run["metrics"]["output_tokens"]) for run in runs] == [("complete", 30)] * 12
    assert max(run["concurrency"] for run in runs[6:]) > runs[0]["concurrency"] == 1
    assert "of 16" in cli("bench", *flags).out


def test_a_level_on_a_worked_example():
    def run(start, ttft_ms, e2e_ms, **fields):
        return Run(
            started_at_ms=1e6 + start,
            prompt_tokens=100,
            metrics=Metrics.from_totals(ttft_ms, e2e_ms, 11, None),
            **fields,
        )

    runs = [run(0, 200, 1200), run(100, 400, 900), run(1500, 100, 500), run(0, 1, 2, status="failed")]
    note_concurrency(runs)
    assert [each.concurrency for each in runs[:3]] == [2, 2, 1]
    [level] = levels(runs, Limits(ttft_ms=300, tpot_ms=50))
    assert (level.complete, level.within_limits, level.goodput_per_s, level.output_tokens_per_s) == (3, 1, 0.5, 16.5)
    assert (level.prefill_tokens_per_s, level.user_tokens_per_s, level.percentiles["ttft"]["p50"]) == (500, 20, 200)
