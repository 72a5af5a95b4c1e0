import pytest
from tokenpace.emulator.records.call import ModelCall
from tokenpace.emulator.records.run import ModelUsed
from tokenpace.emulator.timing.distant_cascade import distant_calls
from tokenpace.emulator.timing.retiming import Scenario, break_even_ms, what_if

from tests.stored import stored_run
from tokenpace import Event, InputError, Profile, Run, fit, load_trace, save_trace
from tokenpace.setup.recordings import recorded_modes

SOURCES = ["small", "large", "small", "small", "large", *["small"] * 5]
RUN = stored_run(
    prompt_tokens=100,
    events=[
        Event(t_ms=index, text="x", source=source, score=0.5, small_token_id=1) for index, source in enumerate(SOURCES)
    ],
)
SCENARIO = Scenario(
    small=Profile(ttft_ms=50, tokens_per_s=100),
    large=Profile(ttft_ms=0, prefill_tps=1000, tokens_per_s=20),
    round_trip_ms=80,
    input_price=10,
    cached_price=1,
    output_price=30,
)


def test_a_worked_example():
    """Each call reads what is new, at 1 ms a token, and takes a 50 ms step for the last: 100 + 50, then 2 + 50."""
    small, routed, large = what_if(RUN, SCENARIO)
    assert [each.run.metrics.e2e_ms for each in (small, routed, large)] == pytest.approx([140, 140 + 2 * 80 + 202, 630])
    assert (routed.calls, routed.bytes_sent, routed.run.escalated_tokens(), large.calls) == (2, 1825, 2, 1)
    assert (routed.cost * 1e6, large.cost * 1e6) == pytest.approx((104 * 10 + 101 + 2 * 30, 100 * 10 + 10 * 30))
    assert what_if(RUN, SCENARIO.changed(server_caches=False)).both.run.metrics.e2e_ms == pytest.approx(502 + 101)


def test_a_cache_of_whole_blocks_reads_the_last_one_again():
    """The second call has 104 tokens, and the 101 before it fill six blocks of 16."""
    assert what_if(RUN, SCENARIO.changed(cache_block_tokens=16)).both.run.metrics.e2e_ms == pytest.approx(502 + 5)


def test_at_the_break_even_round_trip_both_take_as_long():
    _, routed, large = what_if(RUN, SCENARIO.changed(round_trip_ms=break_even_ms(RUN, SCENARIO)))
    assert routed.run.metrics.e2e_ms == pytest.approx(large.run.metrics.e2e_ms)


def test_the_command_saves_three_runs_and_refuses_a_run_that_was_not_routed(cli, tmp_path):
    flags = ["--small-profile", "macbook-air-m1", "--large-profile", "groq-2023", "--out", tmp_path / "three.json"]
    save_trace([RUN], tmp_path / "run.json")
    assert "no sooner" in cli("what-if", tmp_path / "run.json", *flags).out
    assert len(load_trace(tmp_path / "three.json")) == 3
    assert "needs a routed, cascade or speculative run" in cli("what-if", tmp_path / "three.json").err


@pytest.mark.parametrize("mode", ["routed", "speculative"])
def test_by_default_it_gives_a_real_run_back(mode):
    run = recorded_modes()[mode]
    _, both, _ = what_if(run, Scenario(round_trip_ms=0))
    assert both.run.metrics.e2e_ms == pytest.approx(run.metrics.e2e_ms, rel=0.01)


@pytest.mark.parametrize("measured_remotely", [False, True])
def test_one_plain_run_as_the_large_models_speed_does_not_cost_its_ttft_in_every_call(measured_remotely):
    """It read 100 tokens in 1,000 ms, so the two calls here, which read 104, take about as long."""
    events = [Event(t_ms=1000 + 50 * index, source="large", component_ms={"large": 50}) for index in range(9)]
    events[0].component_ms = {"large": 1000}
    plain = stored_run(events=events, prompt_tokens=100, **{"origin": "remote"} if measured_remotely else {})
    routed = what_if(RUN, SCENARIO.changed(large=[plain], round_trip_ms=0)).both
    assert routed.run.metrics.e2e_ms == pytest.approx(140 + 1000 + 80, rel=0.05)


def test_a_source_that_does_not_show_a_models_speed_is_refused():
    small_alone = [recorded_modes()["small"]]
    for source in (small_alone, fit(small_alone), Profile(bursts={"shares": [1], "token_cost": 0})):
        with pytest.raises(InputError, match="large model"):
            what_if(RUN, SCENARIO.changed(large=source))


def wide_steps_only(mode, widths, timed=True, slowdown=1.5):
    """The large model's step takes 50 ms and 10 for each further token, on a machine that has since slowed."""
    calls, events, t_ms = [], [], 0
    for width in widths:
        position = len(events)
        read = width if position else 40
        calls += [ModelCall(model="small", position=position, tokens_read=1, ms=5 * slowdown)] * width
        calls.append(ModelCall(model="large", position=position, tokens_read=read, ms=(40 + 10 * read) * slowdown))
        t_ms += sum(call.ms for call in calls if call.position == position)
        events += [Event(t_ms=t_ms, source="large")] * width
    steps_ms = {"small": [5, 6], "large": [40 + 10 * width for width in range(1, 17)]}
    models = [
        ModelUsed(role=role, name=role, precision="int8", step_ms=ms if timed else None)
        for role, ms in steps_ms.items()
    ]
    return Run(origin="local", mode=mode, prompt_tokens=40, events=events, calls=calls, models=models)


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("widths", [[1, 6, 9, 14, 5], [1, 30], [12]])
def test_a_model_alone_takes_plain_steps_though_the_run_had_only_wide_ones(widths, timed):
    run = wide_steps_only("cascade", widths, timed)
    _, both, large = what_if(run, Scenario(round_trip_ms=0))
    assert both.e2e_ms == pytest.approx(run.metrics.e2e_ms, rel=0.01)
    assert large.run.metrics.ttft_ms == pytest.approx(440 * 1.5, rel=0.01)
    assert large.run.metrics.tpot_ms == pytest.approx(50 * 1.5, rel=0.01)


def test_a_run_that_never_called_a_model_is_priced_by_that_models_timed_steps():
    run = wide_steps_only("routed", [1] * 9)
    large = what_if(run.changed(calls=run.calls_to("small")), Scenario(round_trip_ms=0)).large
    assert (large.run.metrics.ttft_ms, large.run.metrics.tpot_ms) == pytest.approx((440 * 1.5, 50 * 1.5))


def test_there_is_a_cost_only_with_a_price_and_cached_input_is_not_free_unless_it_is_said_to_be(cli, tmp_path):
    save_trace([recorded_modes()["routed"]], tmp_path / "run.json")
    assert "Cost" not in cli("what-if", tmp_path / "run.json").out
    assert "Cost" in cli("what-if", tmp_path / "run.json", "--output-price", 1).out
    assert what_if(RUN, SCENARIO.changed(cached_price=None)).both.cost * 1e6 == pytest.approx(205 * 10 + 2 * 30)


def test_the_command_takes_traces_and_names_the_run_and_says_that_it_was_stopped(cli, tmp_path):
    run = recorded_modes()["routed"]
    save_trace([run.changed(status="cancelled")], tmp_path / "run.json")
    save_trace([recorded_modes()["large"]], tmp_path / "large.json")
    shown = cli("what-if", tmp_path / "run.json", "--large-profile", tmp_path / "large.json")
    assert (shown.status, run.id in shown.out, "was stopped" in shown.out) == (0, True, True)


@pytest.mark.parametrize(
    ("score", "taken_back", "quality", "checks"),
    [
        (0.9, [], 0.75, [(1, 5)]),
        (0.9, [7], 0.55, [(1, 5)]),
        (0.9, [7], 1, [(1, 5), (4, 2)]),
        (0.9, [7, 8], 0.75, [(1, 5), (4, 2)]),
        (0.2, [], 0.75, [(1, 2), (3, 3), (6, 0)]),
    ],
)
def test_a_cascade_on_a_server_checks_by_its_scores_and_wastes_what_follows_a_grave_miss(
    score, taken_back, quality, checks
):
    """Each check is its position and its held tokens. Locally there were two, at 1 and 4."""
    drafted = {"source": "draft", "score": score}
    events = [Event(t_ms=index, text="x", **(drafted if index % 3 else {"source": "large"})) for index in range(7)]
    events[3].rejected_token_ids = taken_back or None
    calls = [ModelCall(model="large", position=0, tokens_read=10)]
    for position in (1, 4):
        calls += [ModelCall(model="small", position=position, tokens_read=1)] * 2
        calls.append(ModelCall(model="large", position=position, tokens_read=3, tokens_drafted=2))
    settings = {"quality": quality}
    run = Run(origin="local", mode="cascade", prompt_tokens=10, events=events, calls=calls, settings=settings)
    _, *there = distant_calls(run)
    assert [(call.position, call.tokens_drafted) for call in there if call.model == "large"] == checks
    assert sum(call.model == "small" for call in there) == sum(held for _, held in checks)
    assert what_if(run, SCENARIO).both.calls == 1 + len(checks)
    assert what_if(run, SCENARIO.changed(round_trip_ms=0)).both.calls == 3
