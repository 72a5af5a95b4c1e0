"""The server as an ASGI app on an event loop with a virtual clock, so every time is exact."""

import asyncio
import json
import math
import selectors
import time
from types import SimpleNamespace
from typing import NamedTuple

import pytest
from tokenpace.emulator.text.tokenizing import load_splitter
from tokenpace.emulator.timing.emulation import sample_text
from tokenpace.emulator.timing.presets import presets
from tokenpace.emulator.timing.schedule import timed_deltas, token_times
from tokenpace.emulator.timing.simulation import Arrival, simulate
from tokenpace.emulator.timing.timers import new_precise_loop, sleep_until

from tests.scripted_server import delta
from tests.tiny import VirtualClock
from tokenpace import Event, Profile, Run, apace
from tokenpace.server.app import Server
from tokenpace.server.connection import SOCKET
from tokenpace.server.settings import ServerSettings
from tokenpace.server.sources.choosing import source_for


class Reply(NamedTuple):
    status: int
    times_ms: list[float]
    text: str
    finished: bool
    writes: int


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
        usual = {"profile": Profile(ttft_ms=100, tokens_per_s=50), "exact_length": True}
        settings = ServerSettings(**usual | {"keeps_wait": bool(runs), "keeps_pace": bool(runs)} | settings)
        return Server(settings, source_for(settings, runs), clock)

    return make


async def ask(server, content="Hi", headers=None, leave_after_s=1e6, reads=10**9, direct=True, breaks=False, **fields):
    loop, sent = asyncio.get_running_loop(), []
    body = {"messages": [{"role": "user", "content": content}], "stream": True, "max_tokens": 3, **fields}
    started, inbox = loop.time(), [{"type": "http.request", "body": json.dumps(body).encode()}]

    async def receive():
        return inbox.pop() if inbox else await asyncio.sleep(leave_after_s, {"type": "http.disconnect"})

    def note(message):
        sent.append((round((loop.time() - started) * 1000, 3), message))

    class Socket:
        def writer(self):
            return self.write if len(sent) < reads else None

        def write(self, chunks):
            if breaks:
                raise RuntimeError("The handle is closed.")
            body = b""
            while chunks:
                size, _, rest = chunks.partition(b"\r\n")
                body += rest[: int(size, 16)]
                chunks = rest[int(size, 16) + 2 :]
            if body:
                note({"body": body})

        def abort(self):
            pass

    async def send(message):
        note(message)
        if len(sent) > reads:
            await asyncio.Event().wait()

    named = [(f"x-tokenpace-{name}".encode(), value.encode()) for name, value in (headers or {}).items()]
    scope = {"type": "http", "method": "POST", "path": "/v1/chat/completions", "headers": named}
    await server(scope | {"state": {SOCKET: Socket()} if direct else {}}, receive, send)
    events = [(t_ms, event) for t_ms, message in sent for event in message.get("body", b"").split(b"\n\n")]
    chunks = [(t_ms, json.loads(event[6:])) for t_ms, event in events if b'"content":' in event]
    text = "".join(chunk["choices"][0]["delta"]["content"] for _, chunk in chunks)
    status, finished = (sent[0][1]["status"], sent[-1][1].get("more_body") is False) if sent else (0, False)
    return Reply(status, [t_ms for t_ms, _ in chunks], text, finished, len(sent))


@pytest.mark.parametrize("direct", [True, False])
def test_tokens_come_on_schedule_and_late_timers_do_not_add_up(together, server_of, direct):
    assert together(ask(server_of(), direct=direct))[0].times_ms == [100, 120, 140]
    [long] = together(ask(server_of(), max_tokens=1000, direct=direct), overshoot_s=0.003)
    assert long.times_ms[-1] == 100 + 999 * 20 + 3


def test_many_streams_at_different_paces_each_keep_their_own_schedule(together, server_of):
    server = server_of()
    rates = range(10, 110)
    replies = together(*(ask(server, headers={"tps": str(rate)}, max_tokens=60) for rate in rates))
    for rate, reply in zip(rates, replies, strict=True):
        assert reply.times_ms == pytest.approx([100 + index * 1000 / rate for index in range(60)], abs=0.501)


def test_the_fast_path_gives_the_same_reply_and_record_as_the_general_one(together, server_of):
    profile = Profile(ttft_ms=80, tokens_per_s=50, jitter=0.5, pace_spread=0.3, tool_calls=1, tool_pause_ms=300)
    server = server_of(profile=profile)
    [reply] = together(ask(server, max_tokens=150, seed=3))
    pieces = load_splitter().split(sample_text("prose"))[:150]
    planned = [(t_ms, each.text) for t_ms, each in timed_deltas(profile, pieces, 3) if each.tokens]
    assert reply.times_ms == pytest.approx([t_ms for t_ms, _ in planned], abs=0.501)
    assert reply.text == "".join(text for _, text in planned)
    [record] = server.monitor.traffic.recent
    assert (record.output_tokens, record.ttft_ms, record.e2e_ms) == pytest.approx((150, 80, reply.times_ms[-1]))


def test_a_long_reply_is_the_same_on_every_path_whatever_the_models_name(together, server_of):
    server = server_of(text='100% "sure" 雪 %s')
    options = {"max_tokens": 1300, "model": "%s %b 5%"}
    direct, through_asgi, with_logprobs, stalled = together(
        ask(server, **options),
        ask(server, direct=False, **options),
        ask(server, logprobs=True, **options),
        ask(server, headers={"fault": "stall", "fault-after": "700"}, **options),
    )
    assert direct == through_asgi == with_logprobs
    assert direct.times_ms == list(range(100, 100 + 1300 * 20, 20))
    assert (stalled.text, stalled.times_ms[699:701]) == (direct.text, [14_080, 14_100 + 5000])
    assert [record.output_tokens for record in server.monitor.traffic.recent] == [1300] * 4


def test_a_requests_wait_for_its_turn_does_not_move_its_schedule(together, server_of, monkeypatch):
    monkeypatch.setattr("tokenpace.server.app.waited_s", lambda scope: 0.03)
    assert together(ask(server_of()))[0].times_ms == [70, 90, 110]


def test_a_rush_of_requests_that_are_slow_to_set_up_holds_up_no_stream(together, server_of, clock, monkeypatch):
    server = server_of(profile=Profile(ttft_ms=200, tokens_per_s=50))
    count_tokens = server.source.count_tokens

    async def slowly(request):
        clock.sleep(0.002)
        return await count_tokens(request)

    async def later():
        await asyncio.sleep(0.3)
        return await ask(server)

    monkeypatch.setattr(server.source, "count_tokens", slowly)
    playing, *rush = together(ask(server, max_tokens=30), *(later() for _ in range(50)))
    assert playing.times_ms == pytest.approx(range(200, 800, 20), abs=5)
    assert [reply.times_ms[0] for reply in rush] == pytest.approx([200] * 50, abs=1)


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


@pytest.mark.parametrize(("client", "freed_ms"), [({"leave_after_s": 0.5}, 500), ({"reads": 2}, 30_120)])
def test_a_client_that_leaves_or_stops_reading_frees_its_place_and_slows_no_one(together, server_of, client, freed_ms):
    server = server_of(max_concurrent=2)
    gone, beside, queued = together(ask(server, max_tokens=3000, **client), ask(server, max_tokens=3000), ask(server))
    assert (gone.finished, beside.times_ms[-1], queued.times_ms[0]) == (False, 100 + 2999 * 20, freed_ms + 100)
    assert (server.monitor.active, server.monitor.late_events) == (0, 0)


def test_a_profiles_capacity_gives_the_queue_and_load_that_the_simulation_gives(together, server_of):
    profile = Profile(ttft_ms=100, tokens_per_s=50, load_ttft_ms=7, load_tpot_ms=3, capacity=2)
    arrivals = [Arrival(tokens, at_ms=at_ms) for tokens, at_ms in ((10, 0), (20, 30), (5, 60), (8, 90), (4, 2000))]
    server = server_of(profile=profile)

    async def arrive(arrival):
        await asyncio.sleep(arrival.at_ms / 1000)
        return await ask(server, max_tokens=arrival.tokens)

    simulated = simulate(arrivals, profile)
    assert [timing.queue_ms > 0 for timing in simulated] == [False, False, True, True, False]
    # The mock counts the load at the start of a step and the simulation at its end, so they can differ by a step's.
    for reply, timing in zip(together(*map(arrive, arrivals)), simulated, strict=True):
        assert reply.times_ms == pytest.approx(timing.times_ms, abs=3.5)


def test_a_stream_whose_write_fails_stops_no_other(together, server_of):
    server = server_of()
    broken, beside = together(ask(server, breaks=True), ask(server))
    assert (broken.finished, beside.times_ms, server.monitor.active) == (False, [100, 120, 140], 0)


def test_the_cap_and_the_profile_change_while_requests_wait(together, server_of):
    server = server_of(max_concurrent=1)

    async def change():
        await asyncio.sleep(0.05)
        server.configure(server.settings.changed(max_concurrent=2))
        await asyncio.sleep(1)
        server.configure(server.settings.changed(profile=Profile(ttft_ms=7)))
        return await ask(server, max_tokens=1)

    first, left, second, third, later = together(
        ask(server), ask(server, leave_after_s=0.01), ask(server), ask(server), change()
    )
    assert [reply.times_ms[0] for reply in (first, second, third, later)] == [100, 150, 240, 7]
    assert (left.times_ms, server.monitor.active, server.monitor.queued) == ([], 0, 0)


def test_a_percentile_is_that_of_the_profiles_own_runs(together, server_of):
    profile = Profile(ttft_ms=100, tokens_per_s=50, ttft_spread=0.5, pace_spread=0.2)
    by_flag, by_header, median = together(
        ask(server_of(profile=profile, percentile=95), max_tokens=2),
        ask(server_of(profile=profile), headers={"percentile": "95"}, max_tokens=2),
        ask(server_of(profile=profile, percentile=95), headers={"percentile": "50"}, max_tokens=2),
    )
    ttft_ms, step_ms = 100 * math.exp(0.5 * 1.64485), 20 * math.exp(0.2 * 1.64485)
    assert by_flag.times_ms == by_header.times_ms == pytest.approx([ttft_ms, ttft_ms + step_ms], abs=0.5)
    assert median.times_ms == [100, 120]
    drawn = sorted(token_times(profile, 1, seed)[0] for seed in range(4000))
    assert drawn[3800] == pytest.approx(ttft_ms, rel=0.05)


def test_a_percentile_of_runs_that_do_not_vary_gets_a_warning(together, server_of, caplog):
    assert together(ask(server_of(), headers={"percentile": "99"}))[0].times_ms == [100, 120, 140]
    assert "every percentile is the same" in caplog.text


def test_an_exact_wait_or_pace_is_not_slowed_by_load(together, server_of):
    server = server_of(profile=Profile(ttft_ms=100, tokens_per_s=50, load_tpot_ms=10, load_ttft_ms=5))
    wait, pace = together(ask(server, headers={"ttft-ms": "100"}), ask(server, headers={"tps": "10"}))
    assert (wait.times_ms, pace.times_ms) == ([100, 130, 160], [105, 205, 305])


def test_max_tokens_is_a_ceiling_unless_an_exact_length_is_asked_for(together, server_of):
    server = server_of(exact_length=False, max_reply_tokens=500)
    whole, below_the_sample, by_header, *exact, refused, contradicted = together(
        ask(server, max_tokens=10**6),
        ask(server, max_tokens=4096, min_tokens=5),
        ask(server_of(), headers={"natural-length": "true"}, max_tokens=64_000),
        ask(server, max_tokens=400, ignore_eos=True),
        ask(server, max_tokens=4096, min_tokens=400),
        ask(server, headers={"natural-length": "0"}, max_tokens=400),
        ask(server_of(), max_tokens=400),
        ask(server_of(content="echo"), max_tokens=400, ignore_eos=True),
        ask(server, max_tokens=501, ignore_eos=True),
        ask(server, max_tokens=5, min_tokens=6),
    )
    assert whole.text == below_the_sample.text == by_header.text == sample_text("prose")
    assert [len(reply.times_ms) for reply in exact] == [400] * 5
    assert (refused.status, contradicted.status, ServerSettings().exact_length) == (400, 400, False)


def test_a_reply_of_over_five_minutes_gets_a_warning(together, server_of, caplog):
    server = server_of(profile=Profile(ttft_ms=0, tokens_per_s=10))
    together(ask(server, max_tokens=2900, leave_after_s=1))
    assert not caplog.text
    together(ask(server, max_tokens=3900, leave_after_s=1))
    assert "3,900 tokens" in server.monitor.traffic.recent[-1].warning
    assert "6 minutes" in caplog.text


def test_a_mid_stream_fault_falls_anywhere_in_the_reply_or_where_a_header_puts_it(together, server_of):
    server = server_of(faults={"drop": 1})
    lengths = [len(reply.times_ms) for reply in together(*(ask(server, max_tokens=100) for _ in range(100)))]
    assert {length // 10 for length in lengths} == set(range(10))
    assert min(lengths) >= 1
    placed = together(*(ask(server, headers={"fault-after": at}, max_tokens=100) for at in ("0", "73", "50%", "999")))
    assert [(len(reply.times_ms), reply.finished) for reply in placed] == [(n, False) for n in (0, 73, 50, 100)]


def test_events_that_are_overdue_together_share_one_write(together, server_of):
    [on_time] = together(ask(server_of(), max_tokens=100))
    [behind] = together(ask(server_of(), max_tokens=100), overshoot_s=0.09)
    assert behind.text == on_time.text
    assert behind.writes < on_time.writes / 3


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
    assert hung[:4] == (200, [], "", False)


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
    assert whole[:4] == (200, [35, 900], "Two tokens!", True)
    assert (cut[:4], failed.status) == ((200, [35], "Two tokens", False), 500)


@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_replay_takes_any_speed_from_its_flags_or_a_requests_headers(together, server_of, is_recorded):
    def run(*times_ms):
        events = [(t_ms, "message", json.dumps(delta(content="a"))) for t_ms in times_ms]
        exchange = {"api": "chat", "route": "/chat/completions", "request": ["user: Hi"]}
        recording = exchange | {"events": [*events, (times_ms[-1], "message", "[DONE]")]} if is_recorded else None
        return Run(events=[Event(t_ms=t_ms, text="a") for t_ms in times_ms], recording=recording)

    runs = [run(300, 310, 400), run(900, 1100, 1300)]
    replies = together(
        ask(server_of(runs)),
        ask(server_of(runs), headers={"ttft-ms": "50"}),
        ask(server_of(runs), headers={"tps": "100"}),
        ask(server_of(runs), headers={"percentile": "95"}),
        ask(server_of(runs, keeps_wait=False, keeps_pace=False)),
    )
    expected = [[300, 310, 400], [50, 60, 150], [300, 310, 320], [900, 1100, 1300], [100, 120, 140]]
    assert [reply.times_ms for reply in replies] == expected


def test_a_held_reply_goes_on_at_its_pace_and_faults_are_listed_as_what_they_were(together, server_of):
    server = server_of(stall_ms=10)

    async def release():
        await asyncio.sleep(1)
        server._controls.apply("/control/release", {})

    asked = [{"hold-after": "1"}, {"fault": "stall"}, {"fault": "malformed"}]
    held, *_ = together(*(ask(server, headers=headers) for headers in asked), release())
    assert held.times_ms == [100, 1000, 1020]
    assert [record.outcome for record in server.monitor.traffic.recent] == ["done", "stalled", "malformed"]


def test_a_loop_whose_clock_is_coarse_gets_a_fine_one(monkeypatch):
    """As on Windows before Python 3.13, where a timer of 5 ms could fire at once."""
    tick_s, clock_info = 0.015625, time.get_clock_info
    monkeypatch.setattr(time, "monotonic", lambda: time.perf_counter() // tick_s * tick_s)
    coarse = SimpleNamespace(resolution=tick_s)
    monkeypatch.setattr(time, "get_clock_info", lambda name: coarse if name == "monotonic" else clock_info(name))

    async def waited_s(wait):
        sleeping, started = asyncio.ensure_future(wait()), time.perf_counter()
        while not sleeping.done():
            await asyncio.sleep(0)
        return time.perf_counter() - started

    with asyncio.Runner(loop_factory=new_precise_loop) as runner:
        assert runner.run(waited_s(lambda: asyncio.sleep(0.005))) > 0.0048
    deadline = time.perf_counter() + 0.01
    asyncio.run(waited_s(lambda: sleep_until(deadline, time.perf_counter)))
    assert time.perf_counter() > deadline - 0.0002


def test_echo_and_script_content(together, server_of):
    echoed, scripted = together(
        *(ask(server_of(content=kind), "hello 雪\u2028", max_tokens=99) for kind in ("echo", "script"))
    )
    assert (echoed.text, scripted.text[:6]) == ("hello 雪\u2028", "Hello!")


def test_the_async_iterator_paces_any_text(together):
    async def collect():
        loop = asyncio.get_running_loop()
        return [
            (text, round(loop.time() * 1000)) async for text in apace("a b c", Profile(ttft_ms=50, tokens_per_s=10))
        ]

    assert together(collect()) == [[("a", 50), (" b", 150), (" c", 250)]]
