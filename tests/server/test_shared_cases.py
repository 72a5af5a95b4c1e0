"""The requests in ../shared/cases, where that folder exists."""

import json

import httpx2
import jsonschema

from tokenpace import mock_server


def at(value, path):
    for key in path.split("."):
        value = value[int(key) if key.isdigit() else key]
    return value


def outcome(path, reply):
    """The finish reason, and the text or the tool's arguments."""
    if path == "/v1/messages":
        return reply["stop_reason"], reply["content"][0].get("input")
    if path == "/v1/responses":
        item = reply["output"][0]
        return reply["status"], item.get("arguments") or item["content"][0]["text"]
    [choice] = reply["choices"]
    return choice["finish_reason"], choice["message"]["content"] or at(
        choice, "message.tool_calls.0.function.arguments"
    )


def test_the_requests_of_real_apps(shared):
    with mock_server(ttft_ms=0, tps=10_000) as server:
        for case in json.loads(shared("cases", "requests.json").read_text()):
            body, expect = case["body"] | {"stream": False}, case["expect"]
            headers = {"x-tokenpace-natural-length": str("--natural-length" in case.get("args", []))}
            reply = httpx2.post(server.url + case["path"], json=body, headers=headers, timeout=30).json()
            if route := expect.get("input_tokens_as"):
                usage = httpx2.post(server.url + route, json=body | {"max_tokens": 1}).json()["usage"]
                assert reply["input_tokens"] == usage["input_tokens"]
                continue
            finish, content = outcome(case["path"], reply)
            assert finish == expect.get("finish", finish), case["name"]
            if schema := expect.get("text_fits") or expect.get("arguments_fit"):
                value = json.loads(content) if isinstance(content, str) else content
                schema = at(body, schema) if isinstance(schema, str) else schema
                jsonschema.validate(value, schema, format_checker=jsonschema.FormatChecker())
            if wanted := expect.get("output_tokens"):
                limits = wanted if isinstance(wanted, dict) else {"min": wanted, "max": wanted}
                tokens = reply["usage"].get("output_tokens") or reply["usage"]["completion_tokens"]
                assert limits["min"] <= tokens <= limits["max"], case["name"]
            if wanted := expect.get("top_logprobs"):
                entries = at(reply, "choices.0.logprobs.content")
                assert [len(entry["top_logprobs"]) for entry in entries] == [wanted] * expect["output_tokens"]
