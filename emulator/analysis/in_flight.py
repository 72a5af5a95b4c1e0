"""How many requests were in flight, and what a server delivered while a load was in force."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from tokenpace.emulator.records.run import Run

REACHED = 0.9
"""The share of a load at which it counts as reached. Requests do not follow each other without a pause."""

_POINTS_WITHOUT_EVENTS = 50
_FAILED = ("failed", "incomplete")


class Flight(NamedTuple):
    """A request, from when it was sent until it ended."""

    start_ms: float
    end_ms: float
    run: Run


class Delivered(NamedTuple):
    tokens: float
    ms: float

    @property
    def tokens_per_s(self) -> float | None:
        return 1000 * self.tokens / self.ms if self.ms > 0 else None


class WhenFull(NamedTuple):
    delivered: Delivered
    mean_in_flight: float
    prefilled: list[Run]
    """The runs whose first token came in that time."""


class InFlight:
    """A count that steps up at each start and down at each end."""

    def __init__(self, flights: Sequence[Flight]) -> None:
        edges = sorted(edge for flight in flights for edge in ((flight.start_ms, 1), (flight.end_ms, -1)))
        self._times = [t_ms for t_ms, _ in edges]
        self._counts = list(accumulate(change for _, change in edges))
        steps = zip(self._counts, self._times, self._times[1:], strict=False)
        self._areas = [0, *accumulate(count * (end - start) for count, start, end in steps)]
        self.peak = max(self._counts, default=0)

    def area(self, start_ms: float, end_ms: float) -> float:
        """Requests times milliseconds, between two of the starts and ends."""
        first, last = (bisect_right(self._times, t_ms) - 1 for t_ms in (start_ms, end_ms))
        return self._areas[last] - self._areas[first]

    def while_at_least(self, count: int) -> tuple[float, float]:
        """From when it first reached the count to when it last fell below it."""
        steps = [index for index, each in enumerate(self._counts) if each >= count]
        return self._times[steps[0]], self._times[steps[-1] + 1]


def mean_in_flight(area: float, duration: float) -> float:
    """To a hundredth, so that a run whose end only brushes the next one's start still ran alone."""
    return max(1, round(area / duration, 2)) if duration > 0 else 1


def flights_of(runs: Sequence[Run], starts_ms: Sequence[float | None] | None = None) -> list[Flight]:
    starts_ms = starts_ms or [run.started_at_ms for run in runs]
    flights = [
        Flight(start, start + run.duration_ms, run)
        for run, start in zip(runs, starts_ms, strict=True)
        if start is not None
    ]
    return sorted((flight for flight in flights if flight.end_ms > flight.start_ms), key=lambda flight: flight.start_ms)


def busy_periods(flights: Sequence[Flight]) -> list[list[Flight]]:
    """Sorted flights, cut wherever nothing is in flight."""
    periods: list[list[Flight]] = []
    busy_until = -math.inf
    for flight in flights:
        if flight.start_ms >= busy_until:
            periods.append([])
        periods[-1].append(flight)
        busy_until = max(busy_until, flight.end_ms)
    return periods


def delivered_when_full(flights: Sequence[Flight]) -> WhenFull:
    """For a fixed number in flight: the output while they were all there, and their mean number meanwhile."""
    full = math.ceil(REACHED * InFlight(flights).peak)
    parts = []
    prefilled = []
    area = full_ms = 0.0
    for period in busy_periods(flights):
        in_flight = InFlight(period)
        if in_flight.peak >= full:
            start_ms, end_ms = in_flight.while_at_least(full)
            area += in_flight.area(start_ms, end_ms)
            full_ms += end_ms - start_ms
            # One short reply can end the full time before the others are under way. So the time runs on to
            # whichever later end gives the best rate, which is never more than was really delivered.
            # It never ends before a request that failed: the wait for one is time spent.
            end_ms = max([end_ms, *(flight.end_ms for flight in period if flight.run.status in _FAILED)])
            ends_ms = [flight.end_ms for flight in period if flight.end_ms >= end_ms]
            choices = zip(delivered(period, start_ms, ends_ms), ends_ms, strict=True)
            best, until_ms = max(choices, key=lambda choice: choice[0].tokens / choice[0].ms)
            parts.append(best)
            prefilled += [run for start, _, run in period if start + (run.metrics.ttft_ms or 0) <= until_ms]
    return WhenFull(total(parts), area / full_ms, prefilled)


def delivered(flights: Sequence[Flight], start_ms: float, ends_ms: Sequence[float]) -> list[Delivered]:
    """The output from one time to each of some later ones. That of a failed request is no output."""
    output = sorted(point for flight in flights if flight.run.status not in _FAILED for point in _output(flight))
    times = [t_ms for t_ms, _ in output]
    tokens = [0, *accumulate(count for _, count in output)]
    before = tokens[bisect_right(times, start_ms)] if start_ms > flights[0].start_ms else 0
    return [Delivered(tokens[bisect_right(times, end_ms)] - before, end_ms - start_ms) for end_ms in ends_ms]


def total(parts: Sequence[Delivered]) -> Delivered:
    return Delivered(sum(part.tokens for part in parts), sum(part.ms for part in parts))


def _output(flight: Flight) -> Iterable[tuple[float, float]]:
    if flight.run.events:
        return ((flight.start_ms + event.t_ms, event.tokens) for event in flight.run.events)
    metrics = flight.run.metrics
    step_ms = ((metrics.e2e_ms or 0) - (metrics.ttft_ms or 0)) / _POINTS_WITHOUT_EVENTS
    tokens = metrics.output_tokens / _POINTS_WITHOUT_EVENTS
    return ((flight.end_ms - index * step_ms, tokens) for index in range(_POINTS_WITHOUT_EVENTS))
