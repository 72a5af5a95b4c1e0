"""The server as an ASGI app on an event loop with a virtual clock, so every time is exact."""

import asyncio
import json
import selectors
from typing import NamedTuple

import pytest

from emulator.timing.presets import presets
from tests.tiny import VirtualClock
from tokenpace import Event, Profile, Run, apace
from tokenpace.server.app import Server
from tokenpace.server.settings import ServerSettings
from tokenpace.server.sources.emulated import Emulated
from tokenpace.server.sources.replayed import Replayed


class Reply(NamedTuple):
    status: int
    times_ms: list[float]
    text: str
    finished: bool


@pytest.fixture
def clock():
    return VirtualClock()


@pytest.fixture
def together(clock):
    """Runs coroutines at once. Where the loop would wait, the clock jumps, and overshoots as told."""

    def run(*coroutines, overshoot_s=0):
        class Jumping(selectors.DefaultSelector):
            def select(self, timeout=None):
                clock.sleep(timeout + overshoot_s if timeout else 0)
                return super().select(timeout and 0)

        async def main():
            return await asyncio.gather(*coroutines)

        loop = asyncio.SelectorEventLoop(Jumping())
        loop.time = clock
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(main())

    return run


@pytest.fixture
def server_of(clock):
    def make(runs=None, **settings):
        settings = ServerSettings(**{"profile": Profile(ttft_ms=100, tokens_per_s=50)} | settings)
        return Server(settings, Replayed(runs) if runs else Emulated(settings), clock)

    return make


async def ask(server, content="Hi", headers=None, leave_after_s=1e6, reads=10**9, **fields):
    loop, sent = asyncio.get_running_loop(), []
    body = {"messages": [{"role": "user", "content": content}], "stream": True, "max_tokens": 3, **fields}
    started, inbox = loop.time(), [{"type": "http.request", "body": json.dumps(body).encode()}]

    async def receive():
        return inbox.pop() if inbox else await asyncio.sleep(leave_after_s, {"type": "http.disconnect"})

    async def send(message):
        sent.append((round((loop.time() - started) * 1000, 3), message))
        if len(sent) > reads:
            await asyncio.Event().wait()

    named = [(f"x-tokenpace-{name}".encode(), value.encode()) for name, value in (headers or {}).items()]
    await server({"type": "http", "method": "POST", "path": "/v1/chat/completions", "headers": named}, receive, send)
    chunks = {
        index: message["body"] for index, (_, message) in enumerate(sent) if b'"content":' in message.get("body", b"")
    }
    text = "".join(json.loads(chunk[6:])["choices"][0]["delta"]["content"] for chunk in chunks.values())
    return Reply(
        sent[0][1]["status"], [sent[index][0] for index in chunks], text, sent[-1][1].get("more_body") is False
    )


def test_tokens_come_on_schedule_and_late_timers_do_not_add_up(together, server_of):
    assert together(ask(server_of()))[0].times_ms == [100, 120, 140]
    assert together(ask(server_of(), max_tokens=1000), overshoot_s=0.003)[0].times_ms[-1] == 100 + 999 * 20 + 3


def test_a_request_picks_a_preset_and_overrides_by_header(together, server_of):
    server = server_of(profile=Profile(jitter=1))
    preset, overridden = together(
        ask(server, model="mlperf-server"), ask(server, headers={"ttft-ms": "7", "tps": "100"})
    )
    assert preset.times_ms[0] == presets()["mlperf-server"].ttft_ms
    assert (overridden.times_ms[0], overridden.times_ms[-1]) == (7, 27)
    first, same, other = together(*(ask(server, headers={"seed": seed}) for seed in "112"))
    assert first == same != other


def test_ttft_follows_the_prompt_and_pace_follows_the_load(together, server_of):
    server = server_of(profile=Profile(ttft_ms=0, prefill_tps=1000, tokens_per_s=50, load_tpot_ms=10, load_ttft_ms=5))
    assert together(ask(server, " the" * 200))[0].times_ms == [200, 220, 240]
    short, _, long = together(*(ask(server, " the" * 10, max_tokens=tokens) for tokens in (3, 3, 6)))
    assert short.times_ms == [20, 60, 100]
    assert long.times_ms[-1] - long.times_ms[-2] == 20


def test_beyond_the_cap_requests_queue_and_beyond_the_queue_get_429(together, server_of):
    server = server_of(max_concurrent=1, max_queue=1)
    first, second, third = together(*(ask(server) for _ in range(3)))
    assert (first.times_ms, second.times_ms, third.status) == ([100, 120, 140], [240, 260, 280], 429)


@pytest.mark.parametrize(("client", "freed_ms"), [({"leave_after_s": 0.5}, 500), ({"reads": 2}, 37_500)])
def test_a_client_that_leaves_or_stops_reading_frees_its_place_and_slows_no_one(together, server_of, client, freed_ms):
    server = server_of(max_concurrent=2)
    gone, beside, queued = together(ask(server, max_tokens=3000, **client), ask(server, max_tokens=3000), ask(server))
    assert (gone.finished, beside.times_ms[-1], queued.times_ms[0]) == (False, 100 + 2999 * 20, freed_ms + 100)
    assert (server.monitor.active, server.monitor.late_events) == (0, 0)


def test_falling_behind_is_said(together, server_of, caplog):
    together(ask(server := server_of()), overshoot_s=0.05)
    assert server.monitor.health()["behind"]
    assert "50 ms late" in caplog.text


def test_a_stall_moves_the_rest_and_a_hang_sends_nothing(together, server_of):
    server = server_of(stall_ms=700)
    stalled, hung = together(
        *(ask(server, headers={"fault": fault}, max_tokens=20, leave_after_s=60) for fault in ("stall", "hang"))
    )
    assert (stalled.times_ms[0], stalled.times_ms[-1]) == (100, 100 + 19 * 20 + 700)
    assert hung == (200, [], "", False)


def test_faults_by_rate_follow_the_seed(together, server_of):
    def statuses(seed):
        server = server_of(faults={"429": 0.3, "500": 0.1}, seed=seed)
        return [reply.status for reply in together(*(ask(server, max_tokens=1) for _ in range(300)))]

    assert (first := statuses(1)) == statuses(1) != statuses(2)
    assert (first.count(429), first.count(500)) == pytest.approx((90, 30), abs=20)


def test_a_trace_is_replayed_event_for_event_and_run_after_run(together, server_of):
    events = [Event(t_ms=35, text="Two tokens", tokens=2), Event(t_ms=900, text="!")]
    server = server_of([Run(events=events), Run(events=events[:1], status="incomplete"), Run(status="failed")])
    whole, cut, failed = together(*(ask(server) for _ in range(3)))
    assert (whole, cut, failed.status) == ((200, [35, 900], "Two tokens!", True), (200, [35], "Two tokens", False), 500)


def test_echo_and_script_content(together, server_of):
    echoed, scripted = together(
        *(ask(server_of(content=kind), "hello 雪\u2028", max_tokens=99) for kind in ("echo", "script"))
    )
    assert (echoed.text, scripted.text[:6]) == ("hello 雪\u2028", "Hello!")


def test_the_async_iterator_paces_any_text(together, clock, monkeypatch):
    monkeypatch.setattr("time.perf_counter", clock)

    async def collect():
        loop = asyncio.get_running_loop()
        return [
            (text, round(loop.time() * 1000)) async for text in apace("a b c", Profile(ttft_ms=50, tokens_per_s=10))
        ]

    assert together(collect()) == [[("a", 50), (" b", 150), (" c", 250)]]
