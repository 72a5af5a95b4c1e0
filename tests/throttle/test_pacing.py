"""The throttle's script in a browser, on a virtual clock."""

import gzip
import json
from pathlib import Path

import pytest
from tokenpace.emulator.text.tokenizing import APPROXIMATE, Piece
from tokenpace.emulator.timing.presets import load_profile
from tokenpace.emulator.timing.profile import Profile
from tokenpace.emulator.timing.schedule import expected_metrics, schedule, token_times

from tokenpace.export.speed import browser_speed
from tokenpace.export.throttle import throttle_script

SSE, NDJSON, TEXT = "text/event-stream", "application/x-ndjson", "text/plain; charset=utf-8"
STEADY = Profile(ttft_ms=500, tokens_per_s=20)
VARIED = Profile(
    ttft_ms=50, prefill_tps=900, round_trip_ms=40, tokens_per_s=33, context_tpot_ms=4, jitter=0.6, ttft_spread=0.3,
    pace_spread=0.2, spread_correlation=0.5, stall_rate=0.05, stall_ms=700, tool_calls=2, tool_pause_ms=900,
)  # fmt: skip


def event(data):
    return f"data: {json.dumps(data, ensure_ascii=False)}\n\n"


def delta(**fields):
    return event({"choices": [{"delta": fields}]})


def words(count):
    return [delta(content=f" w{index}") for index in range(count)]


class App:
    def __init__(self, page):
        self.page = page
        page.route("**/*", lambda route: route.fulfill(body="<p>", content_type="text/html"))

    def open(self, profile=STEADY, seed=0, **settings):
        self.page.goto("http://127.0.0.1/")
        self.page.add_script_tag(content=f"{{{Path(__file__).with_name('virtual_page.js').read_text()}}}")
        self.page.add_script_tag(content=throttle_script(profile, seed))
        return self.set(**settings)

    def set(self, **settings):
        self.page.evaluate("(settings) => tokenpace.set(settings)", settings)
        return self

    def serve(self, writes, kind=SSE, headers=(), **others):
        """A write is text or bytes, alone or after its time."""
        timed = [each if isinstance(each, tuple) else (0, each) for each in writes]
        encoded = [(at_ms, list(data.encode() if isinstance(data, str) else data)) for at_ms, data in timed]
        source = {"writes": encoded, "headers": {"content-type": kind, **dict(headers)}, **others}
        self.page.evaluate("(given) => { Object.assign(source, JSON.parse(given)) }", json.dumps(source))
        return self

    def run(self, code="return receive()"):
        return json.loads(self.page.evaluate(f"settled(async () => {{ {code} }}).then(JSON.stringify)"))


@pytest.fixture
def app(new_page):
    return App(new_page())


def close_to(times):
    """Timers count whole milliseconds."""
    return pytest.approx(list(times), abs=1.01)


def test_the_schedule_is_that_of_simulate(app):
    for profile, seed in [(VARIED, 0), (VARIED, 2**32), (load_profile("reasoning"), 7), (STEADY, 1)]:
        app.open(profile, seed).serve(["".join(words(60))])
        for reply in range(2):
            thinking = profile.thinking_tokens
            expected = token_times(profile, thinking + 60, seed + reply, prompt_tokens=profile.usual_prompt_tokens)
            assert app.run()["times"] == close_to(expected[thinking:])

    for chunked in (load_profile("poor-mobile"), STEADY.changed(tokens_per_chunk=2.5)):
        events = schedule(chunked, [Piece("w")] * 60, seed=3)
        got = app.open(chunked, 3).serve(["".join(words(60))]).run()
        assert got["times"] == close_to(each.t_ms for each in events for _ in range(each.tokens))


def test_a_routed_profile_keeps_its_mean_wait_and_pace():
    costs = {"rate": 0.25, "first_token_rate": 1, "call_ms": 200, "read_ms_per_token": 0}
    routed = STEADY.changed(escalation=costs)
    assert browser_speed(routed) == {"ttft_ms": expected_metrics(routed, 200).ttft_ms, "tps": 10}


def test_each_api_is_paced_by_its_tokens_and_no_byte_changes(app):
    def typed(kind, **fields):
        return f"event: {kind}\r\ndata: {json.dumps({'type': kind, **fields})}\r\n\r\n"

    def gemini(text, **part):
        return event({"candidates": [{"content": {"role": "model", "parts": [{"text": text, **part}]}}]})

    def ollama(done=False, **message):
        return json.dumps({"model": "m", "message": {"role": "assistant", **message}, "done": done}) + "\n"

    cases = [
        (SSE, [": hi\n\n", delta(role="assistant", content=""), delta(reasoning="Hm", reasoning_content="Hm"),
               delta(content="Né"), delta(content=" 😀"), event({"choices": [], "usage": {}}), "data: [DONE]\n\n"]),
        (SSE, [typed("message_start", message={"content": []}), typed("ping"),
               typed("content_block_delta", delta={"type": "thinking_delta", "thinking": "Hm"}),
               *(typed("content_block_delta", delta={"text": text}) for text in ("Né", " 😀")),
               typed("message_delta", delta={"stop_reason": "end_turn"})]),
        (SSE, [typed("response.reasoning_text.delta", delta="Hm"),
               *(typed("response.output_text.delta", delta=text) for text in ("Né", " 😀")),
               typed("response.output_text.done", text="Né 😀")]),
        (SSE, [event({"type": "start"}), event({"type": "reasoning-delta", "delta": "Hm"}),
               event({"type": "tool-output-available", "output": {"text": "a long result"}}),
               *(event({"type": "text-delta", "delta": text}) for text in ("Né", " 😀"))]),
        (SSE, [gemini("Hm", thought=True), gemini("Né"), gemini(" 😀")]),
        (NDJSON, [ollama(thinking="Hm", content=""), ollama(content="Né"), ollama(content=" 😀"), ollama(True)[:-1]]),
    ]  # fmt: skip
    app.open()
    for kind, events in cases:
        body = "".join(events).encode()
        for writes in ([body], [bytes([byte]) for byte in body]):
            got = app.serve(writes, kind).run()
            assert bytes(got["bytes"]) == body
            said = [(each["t_ms"], each["channel"], each["text"]) for each in got["run"]["events"]]
            assert said == [(500, "reasoning", "Hm"), (550, "answer", "Né"), (600, "answer", " 😀")]
            assert (got["times"][-1], got["run"]["status"]) == (600, "complete")


def test_text_that_arrives_whole_is_split_as_python_splits_it(app):
    text = "\ufeffUnbelievable,  café 東京 👩‍👩‍👧 at 10:45.\n\n\tдобрый день"
    pieces = [piece.text for piece in APPROXIMATE.split(text)]
    got = app.open().serve([text], TEXT, {"content-length": str(len(text.encode()))}).run()
    assert [each["text"] for each in got["run"]["events"]] == pieces
    assert got["times"] == close_to(token_times(STEADY, len(pieces)))
    for writes in ([bytes([byte]) for byte in text.encode()], [b"caf\xe9 \xff ", b"ok \xe6\x9d"]):
        assert bytes(app.serve(writes, TEXT).run()["bytes"]) == b"".join(writes)


def test_an_event_counts_for_the_tokens_that_are_new_in_it(app):
    app.open()
    assert app.serve([delta(content="One"), delta(content=" two more words")]).run()["times"] == [500, 650]
    growing = [event({"text": " ".join(["word"] * count)}) for count in range(1, 9)]
    assert app.serve(growing).run()["run"]["metrics"]["output_tokens"] <= 9
    assert app.serve([event({"n": n}) for n in range(3)] + ["data: plain\n\n"]).run()["times"] == [500, 550, 600, 650]


def test_thinking_that_the_source_sends_counts_towards_the_profiles(app):
    writes = [delta(reasoning="a"), delta(reasoning="b"), *words(2)]
    assert app.open(thinking_tokens=10).serve(writes).run()["times"] == [500, 550, 1000, 1050]


def test_other_requests_are_left_alone(app):
    app.open(fault=500)
    for kind, headers, method in [
        ("application/json", {}, "POST"),
        (TEXT, {"content-length": "2"}, "POST"),
        (TEXT, {"etag": "1"}, "GET"),
        ("text/html", {}, "GET"),
    ]:
        got = app.serve(["OK"], kind, headers).run(f"return receive({{method: '{method}'}})")
        assert (got["status"], got["times"], got["run"]) == (200, [0], None)
    for settings in ({"match": "/other"}, {"match": None, "enabled": False}):
        assert app.set(**settings).serve(words(2)).run()["times"] == [0, 0]


def test_a_slow_source_is_named_as_the_limit_and_a_replay_outruns_it(app):
    first, *rest = words(4)
    got = app.open().serve([(2000, first), (2000, "".join(rest))]).run()
    assert got["times"] == [2000, 2050, 2100, 2150]
    assert got["run"]["notes"] == ["The source was the limit: it held the reply up by 1500 ms."]
    again = app.set(replay=True, ttft_ms=10, tps=500).run()
    assert (again["times"], again["bytes"], again["run"]["notes"]) == ([10, 12, 14, 16], got["bytes"], [])
    assert app.run("return source.requests.length") == 1


def test_a_reply_that_was_cut_short_is_not_replayed_as_a_whole_one(app):
    app.open(fault="drop", fault_after=2, fault_times=1).serve([(400 * at, each) for at, each in enumerate(words(6))])
    assert app.run()["run"]["status"] == "incomplete"
    assert len(app.set(replay=True).run()["times"]) == 6
    assert (len(app.run()["times"]), app.run("return source.requests.length")) == (6, 2)


def test_an_event_source_that_is_closed_at_its_last_event_is_complete(app):
    app.open().serve([*words(2), "data: [DONE]\n\n"])
    status = app.run(
        "const events = new EventSource('/chat'); events.onmessage = ({data}) => data === '[DONE]' && events.close();"
        "await sleep(2000); return tokenpace.last.status"
    )
    assert status == "complete"


def test_a_source_that_is_still_writing_keeps_the_pace(app):
    writes = [(10 * index, each) for index, each in enumerate(words(400))]
    assert app.open().serve(writes).run()["times"] == close_to(token_times(STEADY, 400))
    got = app.set(jitter=0.5).run()
    assert got["run"]["metrics"]["tokens_per_s"] == pytest.approx(20, rel=0.05)
    assert got["run"]["source_late_ms"] == 0


def test_faults(app):
    app.open(fault="429", fault_times=2).serve(words(6))
    refusals = [app.run(), app.run()]
    assert [each["status"] for each in refusals] == [429, 429]
    assert "Rate limit" in json.loads(bytes(refusals[0]["bytes"]))["error"]["message"]
    assert app.run("return source.requests.length") == 1
    assert app.run()["run"]["status"] == "complete"

    stalled = app.set(fault="stall", fault_after=2, fault_stall_ms=3000).run()
    assert (stalled["times"], stalled["run"]["notes"]) == ([500, 550, 3600, 3650, 3700, 3750], [])
    for after, tokens in ((None, 3), (0, 0), (99, 5)):
        dropped = app.set(fault="drop", fault_after=after).run()
        assert (len(dropped["times"]), dropped["error"], dropped["run"]["status"]) == (
            tokens,
            "TypeError",
            "incomplete",
        )
    broken = app.set(fault="none").serve(words(2), breaks=True).run()
    assert (broken["times"], broken["error"]) == ([500, 550], "TypeError")


def test_aborting_and_back_pressure_reach_the_source(app):
    app.open().serve([delta(content="w", padding="x" * 20_000)], endless=True)
    got = app.run(
        "const stop = new AbortController(); setTimeout(() => stop.abort(), 620);"
        "const got = await receive({signal: stop.signal}); return {...got, bytes: null, ...source, writes: null}"
    )
    assert (got["times"], got["error"], got["cancelled"]) == ([500, 550, 600], "AbortError", True)
    assert got["run"]["status"] == "cancelled"

    paused = app.run(
        "source.pulls = 0; const reader = (await fetch('/chat')).body.getReader({mode: 'byob'});"
        "await sleep(20000); const pulls = source.pulls;"
        "for (let i = 0; i < 40; i++) await reader.read(new Uint8Array(30000));"
        "return [pulls, tokenpace.last.source_late_ms]"
    )
    assert paused[0] < 30 and paused[1] == 0


def test_an_event_source_is_paced_and_reconnects_only_after_its_last_event(app):
    app.open().serve(["retry: 100\n\nid: 7\ndata: a\ndata: b\n\nevent: tool\r\ndata: c\r\n\r\ndata: unfinished"])
    seen, requests = app.run(
        "const [seen, events] = [[], new EventSource('/feed')];"
        "const note = (event) => seen.push([performance.now(), event.type, event.data ?? events.readyState]);"
        "events.onopen = events.onmessage = events.onerror = note; events.addEventListener('tool', note);"
        "await sleep(900); events.close(); await sleep(9000); return [seen, source.requests]"
    )
    assert seen == [[0, "open", 1], [500, "message", "a\nb"], [650, "tool", "c"], [700, "error", 0], [800, "open", 1]]
    assert [headers.get("last-event-id") for headers in requests] == [None, "7"]


def test_a_bad_setting_changes_nothing_and_a_preset_replaces_the_whole_speed(app):
    app.open(VARIED)
    for bad, message in [
        ({"tps": 0}, "tps must be a number"),
        ({"speed": 1}, "no setting"),
        ({"fault": "x"}, "one of"),
    ]:
        with pytest.raises(Exception, match=message):
            app.set(ttft_ms=1, **bad)
    assert app.run("return tokenpace.ttft_ms") != 1
    app.set(profile="mlperf-server").run("tokenpace.ttft_ms = 100; return 0")
    assert app.serve(words(3)).run()["times"] == [100, 300, 500]
    app.page.add_script_tag(content=throttle_script(STEADY))
    assert app.run()["times"] == [500, 550, 600]


def test_the_script_is_small():
    assert len(gzip.compress(throttle_script(VARIED).encode())) < 15_000
