"""What runs that overlap in time add up to: concurrency, percentiles, throughput and goodput."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from statistics import median

from pydantic import BaseModel, Field

from emulator.records.run import Metrics, Run
from emulator.validation import Settings

METRICS = ("ttft", "tpot", "e2e")
PERCENTS = (10, 50, 90, 99)

Percentiles = dict[str, dict[str, float]]
"""By metric, then as p10, p50, p90 and p99, in ms. A metric that no run has is absent."""


class Limits(Settings):
    """What a request must meet to count towards goodput."""

    ttft_ms: float | None = Field(default=2000, gt=0, title="TTFT limit (ms)")
    tpot_ms: float | None = Field(default=200, gt=0, title="TPOT limit (ms)")
    e2e_ms: float | None = Field(default=None, gt=0, title="E2E limit (ms)")

    def met_by(self, metrics: Metrics) -> bool:
        return all(limit is None or (getattr(metrics, name) or 0) <= limit for name, limit in self)


class Level(BaseModel):
    """One step of a sweep."""

    name: str
    requests: int
    complete: int
    percentiles: Percentiles
    user_tokens_per_s: float | None
    """The median request's own pace."""
    prefill_tokens_per_s: float | None
    """Prompt tokens read, over the time during which some request was waiting for its first token."""
    output_tokens_per_s: float | None
    """Of all requests together, from the first start to the last end."""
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
    starts_ms = starts_ms or [run.started_at_ms for run in runs]
    timed = [(run, start, run.metrics.e2e_ms) for run, start in zip(runs, starts_ms, strict=True)]
    spans = [
        (run, start, start + e2e_ms) for run, start, e2e_ms in timed if start and e2e_ms and start + e2e_ms > start
    ]
    edges = sorted(edge for _, start, end in spans for edge in ((start, 1), (end, -1)))
    times, in_flight = [t_ms for t_ms, _ in edges], list(accumulate(change for _, change in edges))
    areas = [0, *accumulate(count * (b - a) for count, a, b in zip(in_flight, times, times[1:], strict=False))]
    for run, start, end in spans:
        area = areas[bisect_right(times, end) - 1] - areas[bisect_right(times, start) - 1]
        run.concurrency = max(1, round(area / (end - start)))


def levels(runs: Sequence[Run], limits: Limits) -> list[Level]:
    groups: defaultdict[str, list[Run]] = defaultdict(list)
    for run in runs:
        groups[str(run.settings.get("level", "All"))].append(run)
    return [_level(name, group, limits) for name, group in groups.items()]


def _level(name: str, runs: Sequence[Run], limits: Limits) -> Level:
    complete = [run for run in runs if run.status == "complete"]
    dated = [(run.started_at_ms, run) for run in complete if run.started_at_ms is not None]
    ends_ms = [start + (run.metrics.e2e_ms or 0) for start, run in dated]
    wall_s = (max(ends_ms) - min(start for start, _ in dated)) / 1000 if dated else 0
    prefill_s = _covered_ms((start, start + (run.metrics.ttft_ms or 0)) for start, run in dated) / 1000
    prefilled = sum(run.prefill_tokens for run in complete)
    paces = [run.metrics.tokens_per_s for run in complete if run.metrics.tokens_per_s]
    within = len([run for run in complete if limits.met_by(run.metrics)])
    return Level(
        name=name,
        requests=len(runs),
        complete=len(complete),
        percentiles=percentiles([run.metrics for run in complete]),
        user_tokens_per_s=median(paces) if paces else None,
        prefill_tokens_per_s=prefilled / prefill_s if prefilled and prefill_s else None,
        output_tokens_per_s=sum(run.metrics.output_tokens for run in complete) / wall_s if wall_s else None,
        within_limits=within,
        goodput_per_s=within / wall_s if wall_s else None,
    )


def _covered_ms(spans: Iterable[tuple[float, float]]) -> float:
    covered = reached = 0.0
    for start, end in sorted(spans):
        covered += max(0, end - max(start, reached))
        reached = max(reached, end)
    return covered
