"""What a sweep reports, on made-up servers whose true throughput is known."""

import pytest
from tokenpace.emulator.analysis.load import Limits, levels, note_concurrency
from tokenpace.emulator.measuring.plan import Plan
from tokenpace.emulator.records.event import Event
from tokenpace.emulator.records.measured import Load
from tokenpace.emulator.records.run import Metrics, Run

from tokenpace.reports.many_runs import distinct_notes, failure_reasons, load_table


def request(start_ms, load, wait_ms=0, tokens=10, **fields):
    """A token every 100 ms."""
    events = [Event(t_ms=wait_ms + 100 * number, text="x") for number in range(1, tokens + 1)]
    return Run(started_at_ms=start_ms, events=events, load=load, origin="remote", **fields)


def waves(requests, at_once, start_ms=0, stagger_ms=0):
    """On a server that gives each request ten tokens a second, however many there are."""
    starts = [start_ms + index // at_once * 1001 + index % at_once * stagger_ms for index in range(requests)]
    return [request(start, Load(concurrency=at_once)) for start in starts]


@pytest.mark.parametrize(
    "runs",
    [
        waves(4, 4),
        waves(5, 4),
        waves(6, 4, stagger_ms=2),
        waves(12, 4, stagger_ms=250),
        waves(6, 4) + waves(6, 4, 2002),
        waves(4, 4) + waves(9, 1, 1001) + waves(4, 4, 20_000),
        [request(0, Load(concurrency=4), tokens=tokens) for tokens in (3, 10, 20, 90)],
    ],
    ids=["one wave", "a part-filled wave", "overlapping", "ramp-up", "twice running", "repeated", "a long tail"],
)
def test_throughput_is_that_of_the_load_in_force(runs):
    level = levels(runs, Limits())[0]
    assert level.name == "4 at once"
    assert level.output_tokens_per_s == pytest.approx(40, rel=0.04)


def test_a_part_filled_wave_does_not_lower_the_prefill_rate():
    runs = [run.changed(prompt_tokens=50) for run in waves(6, 4)]
    assert levels(runs, Limits())[0].prefill_tokens_per_s == 2000


def test_a_prompt_whose_wait_is_unknown_does_not_raise_the_prefill_rate():
    whole = Run(started_at_ms=2000, prompt_tokens=5000, metrics=Metrics(e2e_ms=900, output_tokens=10))
    [level] = levels([request(0, None, prompt_tokens=50), whole], Limits())
    assert level.prefill_tokens_per_s == 500


def test_a_server_that_queues_is_not_credited_with_the_load():
    [level] = levels(
        [request(0, Load(concurrency=4), wait_ms=1000 * place) for place in range(4)], Limits(ttft_ms=1500)
    )
    assert (level.name, level.output_tokens_per_s, level.goodput_per_s) == ("4 at once", 10, 0.5)


def test_a_request_that_timed_out_was_in_flight_and_took_time():
    load = Load(concurrency=16)
    served = [request(0, load, wait_ms=100 * place, tokens=1) for place in range(4)]
    timed_out = [request(0, load, tokens=0, status="failed", ended_ms=8000) for _ in range(12)]
    [level] = levels(served + timed_out, Limits())
    assert (level.name, level.goodput_per_s) == ("16 at once", 0.5)


def test_a_load_that_was_not_reached_is_named_as_it_was():
    runs = waves(6, 32)
    assert load_table(levels(runs, Limits()), Limits()).head == ["Load", "6 at once (32 asked)"]
    assert "not reached" in distinct_notes(runs)[0]


@pytest.mark.parametrize(
    ("requests", "gap_ms", "name", "tokens_per_s"),
    [
        (80, 50, "20 a second", 200),
        (40, 100, "10.00 a second (20 asked)", 100),
        (5, 50, "A burst of 5 (20 a second asked)", 50 / 1.2),
    ],
)
def test_a_rate_is_judged_once_the_server_has_filled(requests, gap_ms, name, tokens_per_s):
    [level] = levels([request(gap_ms * index, Load(rate_per_s=20)) for index in range(requests)], Limits())
    assert (level.name, level.output_tokens_per_s) == (name, pytest.approx(tokens_per_s, rel=0.02))


def test_the_default_number_of_requests_follows_the_load():
    assert Plan(prompts=["Hi"], rounds=4, concurrency=[1, 32]).total == 4 + 128
    assert Plan(prompts=["Hi"], rounds=4, rates_per_s=[0.5, 50]).total == 16 + 400


def test_a_stopped_request_is_not_a_missed_limit():
    runs = waves(2, 2) + [request(1001, Load(concurrency=2), tokens=3, status="cancelled") for _ in range(2)]
    rows = dict(load_table(levels(runs, Limits()), Limits()).rows)
    assert (rows["Within the limits"], rows["Requests complete"]) == ("100%", "2 of 2, 2 stopped")
    assert rows["TTFT p95"] == "100 ms"


def test_the_notes_count_every_failure():
    reasons = failure_reasons([Run(status="failed", error=f"Error {index % 8}") for index in range(20)])
    assert sum(int(reason.split()[0]) for reason in reasons) == 20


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
    assert [each.concurrency for each in runs[:3]] == [1.75, 2, 1]
    [level] = levels(runs, Limits(ttft_ms=300, tpot_ms=50))
    assert (level.complete, level.within_limits) == (3, 1)
    assert (level.goodput_per_s, level.output_tokens_per_s) == pytest.approx((0.5, 16.5))
    assert (level.prefill_tokens_per_s, level.user_tokens_per_s, level.percentiles["ttft"]["p50"]) == (500, 20, 200)
