"""An upstream, where nothing may change but time."""

import json
import time

import anthropic
import httpx2
import openai
import pytest
from tokenpace.emulator.client.endpoint import Endpoint
from tokenpace.emulator.protocols import PROTOCOLS

from tests.scripted_server import END, delta, sse
from tokenpace import Profile, Run, load_trace, mock_server

ASK = {"model": "theirs", "max_tokens": 50, "messages": [{"role": "user", "content": "Hi"}]}
SIGNED = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
CALL = {"id": "their-id", "type": "function", **SIGNED}
CHAT = sse(
    delta(role="assistant", content=""),
    delta(content="A chunk that is long enough to be several tokens"),
    delta(tool_calls=[{"index": 0, **CALL, "function": {"name": "f", "arguments": '{"a"'}}]),
    delta(tool_calls=[{"index": 0, "function": {"arguments": ":1}"}}]),
    delta("tool_calls"),
)
USAGE = sse({"choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 14}})
DONE = sse("[DONE]")


def named(kind, **fields):
    return f"event: {kind}\n".encode() + sse({"type": kind, **fields})


MESSAGE = b"".join(
    [
        named("message_start", message={"id": "msg_theirs", "content": [], "usage": {"input_tokens": 3}}),
        named("ping"),
        named("content_block_start", index=0, content_block={"type": "thinking", "thinking": "", "signature": ""}),
        named("content_block_delta", index=0, delta={"type": "thinking_delta", "thinking": "Hm"}),
        named("content_block_delta", index=0, delta={"type": "signature_delta", "signature": "their-signature"}),
        named("content_block_start", index=1, content_block={"type": "redacted_thinking", "data": "opaque"}),
        named("content_block_start", index=2, content_block={"type": "tool_use", "id": "t", "name": "f", "input": {}}),
        named("content_block_delta", index=2, delta={"type": "input_json_delta", "partial_json": '{"a":1}'}),
        named("message_delta", delta={"stop_reason": "refusal"}, usage={"output_tokens": 2}),
        named("message_stop"),
    ]
)


@pytest.fixture(autouse=True)
def upstream_key(monkeypatch):
    monkeypatch.setenv("TOKENPACE_API_KEY", "upstream-secret")


def test_anthropics_events_errors_counts_and_headers_pass_unchanged(scripted):
    upstream = scripted([(0, MESSAGE)], headers={"request-id": "req_1", "set-cookie": "a=b"})
    headers = {"anthropic-beta": "tools-2", "x-api-key": "the-callers", "cookie": "c=d", "x-tokenpace-seed": "1"}
    with mock_server(upstream=upstream.url, upstream_api="anthropic", ttft_ms=0, tps=1000) as server:
        url = f"{server.base_url}/messages"
        response = httpx2.post(url, json=ASK | {"stream": True}, headers=headers)
        assert (response.content, response.headers["request-id"]) == (MESSAGE, "req_1")
        assert "set-cookie" not in response.headers
        [asked] = upstream.requests
        assert asked["body"] == ASK | {"stream": True}
        assert [asked["headers"][name] for name in headers] == ["tools-2", "upstream-secret", None, None]

        failing = MESSAGE[: MESSAGE.index(b"event: message_delta")] + named("error", error={"type": "overloaded_error"})
        upstream.reply = lambda body: (200, {}, [(0, failing)])
        assert httpx2.post(url, json=ASK | {"stream": True}).content == failing

        refusal = b'{"error": {"type": "their_own", "message": "upstream-secret is spent"}}'
        upstream.reply = lambda body: (429, {"retry-after": "17"}, [(0, refusal)])
        for stream in (True, False):
            response = httpx2.post(url, json=ASK | {"stream": stream})
            assert (response.status_code, response.headers["retry-after"]) == (429, "17")
            assert response.content == refusal.replace(b"upstream-secret", b"[key]")

        upstream.reply = lambda body: (200, {}, [(0, b'{"input_tokens": 777}')])
        assert httpx2.post(f"{url}/count_tokens", json=ASK).json() == {"input_tokens": 777}
        assert upstream.requests[-1]["path"] == "/v1/messages/count_tokens"


def test_chat_passes_unchanged_streamed_or_not_and_is_slowed_by_its_tokens(scripted, start_server):
    whole = json.dumps({"choices": [{"message": {"tool_calls": [CALL]}}], "usage": {"completion_tokens": 14}}).encode()
    streamed = (200, {}, [(0, CHAT + DONE)])
    unstreamed = (200, {"Content-Type": "application/json"}, [(0, whole)])
    upstream = scripted(reply=lambda body: streamed if body["stream"] else unstreamed)
    slowed = {"profile": Profile(ttft_ms=100, tokens_per_s=50), "keeps_wait": False, "keeps_pace": False}
    server = start_server(upstream=Endpoint(url=upstream.url, model="*"), **slowed)
    url = f"{server.base_url}/chat/completions"
    for stream, sent in ((True, CHAT + DONE), (False, whole)):
        started = time.perf_counter()
        assert httpx2.post(url, json=ASK | {"stream": stream}).content == sent
        assert time.perf_counter() - started > 0.1 + 12 * 0.02
        assert upstream.requests[-1]["body"] == ASK | {"stream": stream}

    fault = {"x-tokenpace-fault": "error", "x-tokenpace-fault-after": "100%"}
    text = httpx2.post(url, json=ASK | {"stream": True}, headers=fault).text
    assert ("c2ln" in text, "mid-stream" in text, "[DONE]" in text) == (True, True, False)

    upstream.reply = lambda body: (200, {}, [(0, sse(delta(content="Cut")))])
    assert "may be cut off" in httpx2.post(url, json=ASK | {"stream": True}).text
    upstream.reply = lambda body: (200, {}, [(0, sse(delta(content="A"), delta(content="B")) + END)])
    assert httpx2.post(url, json=ASK).json()["choices"][0]["message"]["content"] == "AB"


def test_recording_changes_nothing_that_the_caller_sees(scripted, start_server, tmp_path):
    upstream = scripted([(0, CHAT + USAGE + DONE)])
    server = start_server(upstream=Endpoint(url=upstream.url, model="*"), record=tmp_path / "chat.json")
    url = f"{server.base_url}/chat/completions"
    assert httpx2.post(url, json=ASK | {"stream": True}).content == CHAT + DONE
    [choice] = httpx2.post(url, json=ASK).json()["choices"]
    assert choice["message"]["tool_calls"] == [CALL | {"function": {"name": "f", "arguments": '{"a":1}'}}]
    assert choice["finish_reason"] == "tool_calls"
    assert [run.metrics.output_tokens for run in load_trace(tmp_path / "chat.json")] == [14, 14]

    upstream = scripted([(0, MESSAGE)])
    with mock_server(upstream=f"{upstream.url}/v1/messages", record=tmp_path / "m.json", ttft_ms=0) as server:
        assert httpx2.post(f"{server.base_url}/messages", json=ASK).json() == {
            "id": "msg_theirs",
            "content": [
                {"type": "thinking", "thinking": "Hm", "signature": "their-signature"},
                {"type": "redacted_thinking", "data": "opaque"},
                {"type": "tool_use", "id": "t", "name": "f", "input": {"a": 1}},
            ],
            "stop_reason": "refusal",
            "usage": {"input_tokens": 3, "output_tokens": 2},
        }


SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
RICH = {
    "model": "theirs",
    "input": [{"role": "user", "content": [{"type": "input_image", "image_url": "data:,"}]}],
    "tools": [{"type": "function", "name": "f", "parameters": SCHEMA}, {"type": "web_search"}],
    "text": {"format": {"type": "json_schema", "name": "x", "schema": SCHEMA}},
    "reasoning": {"effort": "low"},
}


def test_a_request_goes_up_in_the_api_that_it_came_in(scripted, start_server):
    upstream = scripted([(0, b'{"object": "response"}')], headers={"Content-Type": "application/json"})
    proxy = start_server(upstream=Endpoint(url=upstream.url, model="*", key="k"))
    routes = {
        "/v1/responses": (RICH, "Authorization"),
        "/v1/messages": (ASK, "x-api-key"),
        "/v1/embeddings": ({"model": "e", "input": "Hi"}, "Authorization"),
        "/api/generate": ({"model": "m", "prompt": "Hi", "stream": False}, "Authorization"),
        "/v1beta/models/m:generateContent": ({"contents": [{"parts": [{"text": "Hi"}]}]}, "x-goog-api-key"),
    }
    for path, (body, key_header) in routes.items():
        assert httpx2.post(proxy.url + path, json=body).status_code == 200
        asked = upstream.requests[-1]
        assert (asked["path"], asked["body"], asked["headers"][key_header][-1]) == (path, body, "k")


def test_an_api_that_the_upstream_lacks_is_translated_whole_or_refused(scripted, start_server):
    def only_chat(body):
        if "max_tokens" in body:
            return 400, {}, [(0, b'{"error": "Use max_completion_tokens"}')]
        return (200, {}, [(0, CHAT + DONE)]) if "messages" in body else (404, {}, [])

    upstream = scripted(reply=only_chat)
    url = start_server(upstream=Endpoint(url=upstream.url, model="*")).base_url + "/responses"
    refused = httpx2.post(url, json=RICH)
    assert refused.status_code == 400
    assert "would lose its input_image, reasoning, the web_search tool" in refused.json()["error"]["message"]
    plain = RICH | {"input": "Hi", "tools": RICH["tools"][:1], "reasoning": None, "max_output_tokens": 50}
    call = httpx2.post(url, json=plain).json()["output"][-1]
    assert (call["name"], call["arguments"]) == ("f", '{"a":1}')
    sent = upstream.requests[-1]["body"]
    assert sent["tools"][0]["function"]["parameters"] == sent["response_format"]["json_schema"]["schema"] == SCHEMA
    assert sent["max_completion_tokens"] == 50
    upstream.reply = lambda body: (404, {}, [(0, b'{"error": "The model does not exist"}')])
    assert httpx2.post(url, json=RICH).json() == {"error": "The model does not exist"}

    url = start_server(upstream=Endpoint(url=upstream.url, model="*", api="completions")).base_url + "/responses"
    assert "would lose its tools, its schema" in httpx2.post(url, json=plain).text


def test_a_translated_call_ends_as_a_call_and_has_arguments_to_parse(scripted, start_server):
    call = {"index": 0, "id": "t", "function": {"name": "now", "arguments": "{}"}}
    upstream = scripted([(0, sse(delta(tool_calls=[call])) + END)])  # It ends with "stop", as Gemini's servers do.
    proxy = start_server(upstream=Endpoint(url=upstream.url, model="*", api="chat"))
    assert httpx2.post(f"{proxy.base_url}/messages", json=ASK).json()["stop_reason"] == "tool_use"

    blocks = [{"type": "tool_use", "id": name, "name": name, "input": {}} for name in ("now", "here")]
    starts = [named("content_block_start", index=index, content_block=block) for index, block in enumerate(blocks)]
    upstream = scripted([(0, b"".join(starts) + named("message_delta", delta={"stop_reason": "tool_use"}))])
    proxy = start_server(upstream=Endpoint(url=upstream.url, model="*", api="anthropic"))
    calls = httpx2.post(f"{proxy.base_url}/chat/completions", json=ASK).json()["choices"][0]["message"]["tool_calls"]
    assert [each["function"] for each in calls] == [{"name": name, "arguments": "{}"} for name in ("now", "here")]


def test_an_app_is_offered_the_upstreams_own_models_and_conversations(scripted, start_server):
    recording = {"api": "chat", "route": "/chat/completions", "request": []}
    real = start_server([Run(model="theirs", recording=recording)], api_key="real-key")
    proxy = start_server(upstream=Endpoint(url=real.url, model="*", key="real-key"))
    gpt = openai.OpenAI(base_url=proxy.base_url, api_key="any")
    claude = anthropic.Anthropic(base_url=proxy.url, api_key="any")
    assert [next(iter(client.models.list())).id for client in (gpt, claude)] == ["theirs"] * 2
    assert httpx2.get(f"{proxy.url}/api/tags").json()["models"][0]["name"] == "theirs"
    assert httpx2.get(f"{proxy.url}/v1beta/models?key=any").json()["models"][0]["name"] == "models/theirs"

    refusing = start_server(upstream=Endpoint(url=real.url, model="*", key="wrong"))
    assert httpx2.get(f"{refusing.base_url}/models").status_code == 401
    assert httpx2.get(f"{refusing.base_url}/models", headers={"anthropic-version": "1"}).status_code == 200

    fixed = start_server(upstream=Endpoint(url=real.url, model="theirs", key="real-key"))
    upstream = scripted([(0, b'{"id": "conv_theirs"}')])  # It answers no GET.
    unlisted = start_server(upstream=Endpoint(url=upstream.url, model="*"))
    for server in (fixed, unlisted):
        assert httpx2.get(f"{server.base_url}/models").json()["data"][0]["id"] == "tokenpace"
    made = httpx2.post(f"{unlisted.base_url}/conversations?key=the-callers&limit=2", json={"metadata": {}})
    httpx2.post(f"{unlisted.base_url}/models/%2E%2E/files", json={})
    [asked] = upstream.requests
    assert (made.json()["id"], asked["path"]) == ("conv_theirs", "/v1/conversations?limit=2")
    assert asked["body"] == {"metadata": {}}


@pytest.mark.parametrize("api", ["ollama", "ui-stream"])
def test_the_api_at_api_chat_is_told_from_the_reply(cli, scripted, start_server, api):
    mock = start_server().url + PROTOCOLS[api].routes[0]

    def app_route(body):
        response = httpx2.post(mock, json=body)
        return response.status_code, {"Content-Type": response.headers["content-type"]}, [(0, response.content)]

    url = f"{scripted(reply=app_route).url}/api/chat"
    [run] = cli("measure", url, "--model", "m", "--max-tokens", 5, "--warmup", 0, "--json").runs
    assert (run["status"], run["settings"]["api"], run["metrics"]["output_tokens"]) == ("complete", api, 5)
    for failing in (scripted(status=400), scripted([(0, b"Plain text\n")], headers={"Content-Type": "text/plain"})):
        assert "Ollama or AI SDK UI message stream" in cli("measure", f"{failing.url}/api/chat", "--model", "m").err
