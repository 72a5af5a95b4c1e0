"""What runs that overlap in time add up to: concurrency, percentiles, throughput and goodput."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from statistics import median
from typing import NamedTuple

from pydantic import Field
from tokenpace.emulator.analysis import in_flight
from tokenpace.emulator.analysis.groups import RunGroup, count_requests, groups_of
from tokenpace.emulator.analysis.in_flight import REACHED, Delivered, Flight, InFlight, flights_of, mean_in_flight
from tokenpace.emulator.records.measured import Load
from tokenpace.emulator.records.run import Metrics, Run
from tokenpace.emulator.validation import Settings

METRICS = ("ttft", "tpot", "e2e")
PERCENTS = (10, 50, 90, 95, 99)

Percentiles = dict[str, dict[str, float]]
"""By metric, then as p10, p50, p90, p95 and p99, in ms. A metric that no run has is absent."""


class Limits(Settings):
    """What a request must meet to count towards goodput."""

    ttft_ms: float | None = Field(default=2000, gt=0, title="TTFT limit (ms)")
    tpot_ms: float | None = Field(default=200, gt=0, title="TPOT limit (ms)")
    e2e_ms: float | None = Field(default=None, gt=0, title="E2E limit (ms)")

    def met_by(self, metrics: Metrics) -> bool:
        return all(limit is None or (getattr(metrics, name) or 0) <= limit for name, limit in self)


class Level(NamedTuple):
    """One step of a sweep, or one model or machine of several."""

    name: str
    """With the load as it really was."""
    subject: str
    load: Load | None
    runs: list[Run]
    reached: bool
    requests: int
    complete: int
    stopped: int
    """Requests that the user stopped. They neither meet a limit nor miss one."""
    percentiles: Percentiles
    first_word_ms: float | None
    """The median wait for the answer, after any thinking. None if most replies never came to one."""
    user_tokens_per_s: float | None
    """The median request's own pace."""
    prefill_tokens_per_s: float | None
    """Prompt tokens read, over the time during which some request was waiting for its first token."""
    output_tokens_per_s: float | None
    """Of all requests together, while the load was in force."""
    within_limits: int
    goodput_per_s: float | None


def metric_ms(metrics: Metrics, name: str) -> float | None:
    return getattr(metrics, f"{name}_ms")


def percentiles(metrics: Sequence[Metrics]) -> Percentiles:
    import numpy as np

    found: Percentiles = {}
    for name in METRICS:
        if values := [ms for each in metrics if (ms := metric_ms(each, name)) is not None]:
            found[name] = {f"p{percent}": float(np.percentile(values, percent)) for percent in PERCENTS}
    return found


def note_concurrency(runs: Sequence[Run], starts_ms: Sequence[float | None] | None = None) -> None:
    """Give each run the mean number of requests that were in flight during it."""
    flights = flights_of(runs, starts_ms)
    counts = InFlight(flights)
    for start, end, run in flights:
        run.concurrency = mean_in_flight(counts.area(start, end), end - start)


def percentiles_of(runs: Sequence[Run]) -> Percentiles:
    """Of one group's complete requests. A summary has only those that it states."""
    if len(runs) == 1 and (summary := runs[0].summary):
        stated = {name: sorted(known.items()) for name, known in summary.percentiles_ms.items() if known}
        return {name: {f"p{point:g}": ms for point, ms in known} for name, known in stated.items()}
    return percentiles([run.metrics for run in runs if run.status == "complete"])


def levels(runs: Sequence[Run], limits: Limits) -> list[Level]:
    """A load that a sweep ran more than once is one level, of several turns."""
    groups = groups_of(runs)
    place_of = {id(run): place for place, group in enumerate(groups) for run in group.runs}
    turns: defaultdict[int, list[list[Run]]] = defaultdict(list)
    in_order = sorted(runs, key=lambda run: run.started_at_ms or 0)
    for place, turn in groupby(in_order, key=lambda run: place_of[id(run)]):
        turns[place].append(list(turn))
    return [_level(groups[place], each, limits) for place, each in turns.items()]


class _Throughput(NamedTuple):
    delivered: Delivered
    actual_load: str | None = None
    """Set where the load that was asked for was not reached."""
    prefilled: Sequence[Run] | None = None
    """The runs whose prompts count, if not all do."""


def _throughput(load: Load | None, turns: Sequence[Sequence[Run]]) -> _Throughput:
    timed = [flights for turn in turns if (flights := flights_of(turn))]
    if not timed:
        return _Throughput(Delivered(0, 0))
    if load and load.rate_per_s:
        return _throughput_at_rate(load.rate_per_s, turns, timed)
    if not (load and load.concurrency):
        return _Throughput(in_flight.total([_from_first_to_last(flights) for flights in timed]))
    delivered, mean, prefilled = in_flight.delivered_when_full([flight for flights in timed for flight in flights])
    if mean >= REACHED * load.concurrency:
        return _Throughput(delivered, None, prefilled)
    return _Throughput(delivered, f"{round(mean, 1):g} at once ({load.concurrency} asked)", prefilled)


def _throughput_at_rate(asked: float, turns: Sequence[Sequence[Run]], timed: Sequence[Sequence[Flight]]) -> _Throughput:
    """Arrivals are in force from the first reply's end, when the server has filled, to the last arrival."""
    arriving_s = sum((turn[-1].started_at_ms or 0) - (turn[0].started_at_ms or 0) for turn in turns) / 1000
    settled = []
    for flights in timed:
        start_ms = min(flight.end_ms for flight in flights)
        # Less than one reply's time would show a single burst, and no rate.
        if flights[-1].start_ms - start_ms >= start_ms - flights[0].start_ms:
            settled += in_flight.delivered(flights, start_ms, [flights[-1].start_ms])
    if not settled:
        whole = in_flight.total([_from_first_to_last(flights) for flights in timed])
        return _Throughput(whole, f"A burst of {max(map(len, turns)):,} ({asked:g} a second asked)")
    rate = sum(len(turn) - 1 for turn in turns) / arriving_s
    actual = None if rate >= REACHED * asked else f"{rate:,.2f} a second ({asked:g} asked)"
    return _Throughput(in_flight.total(settled), actual)


def _from_first_to_last(flights: Sequence[Flight]) -> Delivered:
    return in_flight.delivered(flights, flights[0].start_ms, [max(flight.end_ms for flight in flights)])[0]


def _level(group: RunGroup, turns: Sequence[Sequence[Run]], limits: Limits) -> Level:
    runs, load = group.runs, group.load
    counts = count_requests(runs)
    complete = [run for run in runs if run.status == "complete"]
    # A summary or a sample does not show all that was in flight.
    is_whole = counts.ended + counts.stopped == len(runs) and not runs[0].summary
    throughput = _throughput(load, turns if is_whole else [])
    tokens = sum(run.metrics.output_tokens for run in complete)
    tokens_per_s = throughput.delivered.tokens_per_s if tokens else None
    paces = [run.metrics.tokens_per_s for run in complete if run.metrics.tokens_per_s]
    within = count_requests([run for run in complete if limits.met_by(run.metrics)]).complete
    name = group.name or (load.name if load else "All")
    return Level(
        name=name.replace(load.name, throughput.actual_load) if load and throughput.actual_load else name,
        subject=group.subject,
        load=load,
        runs=runs,
        reached=not throughput.actual_load,
        requests=counts.ended + counts.stopped,
        complete=counts.complete,
        stopped=counts.stopped,
        percentiles=percentiles_of(runs),
        first_word_ms=_first_word_ms(complete),
        user_tokens_per_s=median(paces) if paces else None,
        prefill_tokens_per_s=_prefill_tokens_per_s(throughput.prefilled or runs) if is_whole else None,
        output_tokens_per_s=tokens_per_s,
        within_limits=within,
        goodput_per_s=tokens_per_s and within * tokens_per_s / tokens,
    )


def _first_word_ms(complete: Sequence[Run]) -> float | None:
    timed = [run for run in complete if run.metrics.ttft_ms is not None]
    middle = median([math.inf if run.first_word_ms is None else run.first_word_ms for run in timed] or [math.inf])
    return middle if middle < math.inf else None


def _prefill_tokens_per_s(runs: Sequence[Run]) -> float | None:
    """The wait of a request that failed counts. Its prompt does not, nor does one whose wait is unknown."""
    flights = flights_of([run for run in runs if run.status != "cancelled"])
    waiting_ms = _covered_ms((start, start + (run.metrics.ttft_ms or run.ended_ms or 0)) for start, _, run in flights)
    tokens = sum(run.prefill_tokens for _, _, run in flights if run.status == "complete" and run.metrics.ttft_ms)
    return 1000 * tokens / waiting_ms if tokens and waiting_ms else None


def _covered_ms(waits: Iterable[tuple[float, float]]) -> float:
    covered = reached = 0.0
    for start, end in sorted(waits):
        covered += max(0, end - max(start, reached))
        reached = max(reached, end)
    return covered
