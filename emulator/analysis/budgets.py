"""Latency budgets, such as ttft_p95_ms=500, and whether the runs of one load meet them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, cast

from pydantic import BaseModel
from tokenpace.emulator.analysis.groups import RequestCounts, count_requests
from tokenpace.emulator.analysis.load import METRICS, metric_ms
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.records.measured import Metric, Summary
from tokenpace.emulator.records.run import Run

CheckOutcome = Literal["pass", "fail", "unknown"]

FAILED_PCT = "failed_pct"

_NAME = re.compile(rf"({'|'.join(METRICS)})_p(\d\d?(?:\.\d{{1,2}})?)_ms", re.ASCII)


class MetricLimit(NamedTuple):
    name: str
    limit: float
    metric: Metric | None = None
    """None for the share of failed requests."""
    percent: float = 0

    @property
    def fewest_requests(self) -> int:
        """With fewer, not even one request is expected to lie beyond the percentile."""
        if not self.metric or self.percent == 50:
            return 1
        return math.ceil(round(100 / min(self.percent, 100 - self.percent), 6))

    def too_few(self, requests: int) -> str:
        return (
            f"Too few requests for {self.name}: it needs at least {self.fewest_requests:,} that give the metric, "
            f"and has {requests:,}. Measure more, or choose a percentile nearer the median."
        )


class BudgetResult(BaseModel):
    name: str
    limit: float
    group: str = ""
    """The load or the model, where there are several."""
    value: float | None = None
    """None if it is unknown, or if the percentile falls among the requests that failed."""
    bound: Literal["at most", "at least"] | None = None
    """Set where a summary gives only a percentile on one side of this one."""
    verdict: CheckOutcome
    reason: str | None = None
    """Why the verdict is unknown."""


def budget_limits(budgets: Iterable[str]) -> dict[str, str]:
    """From budgets as people write them, such as ttft_p95_ms=500."""
    limits: dict[str, str] = {}
    for budget in budgets:
        name, equals, limit = (part.strip() for part in budget.partition("="))
        if not equals:
            raise InputError(f"A budget is written METRIC=LIMIT, such as ttft_p95_ms=500; got {budget!r:.60}.")
        if limits.setdefault(name.lower(), limit) != limit:
            raise InputError(f"The budget {name!r:.60} is given twice. Keep one.")
    return limits


def parse_budgets(limits: Mapping[str, float | str]) -> list[MetricLimit]:
    return [_parse(name.strip().lower(), limit) for name, limit in limits.items()]


def check_budgets(runs: Sequence[Run], budgets: Sequence[MetricLimit]) -> list[BudgetResult]:
    """A failed request is slower than any limit, unless failures have a budget of their own."""
    counts = count_requests(runs)
    too_slow = 0 if any(budget.name == FAILED_PCT for budget in budgets) else counts.failed
    return [
        _check_percentile(budget, runs, counts.complete, too_slow) if budget.metric else _check_failures(budget, counts)
        for budget in budgets
    ]


def _parse(name: str, limit: float | str) -> MetricLimit:
    match = _NAME.fullmatch(name)
    if name != FAILED_PCT and not (match and float(match[2]) > 0):
        raise InputError(
            f"There is no budget {name!r:.60}. Name one like ttft_p95_ms, tpot_p99_ms, e2e_p50_ms or {FAILED_PCT}."
        )
    try:
        number = float(limit)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 <= number <= (1e12 if match else 100):
        example = "from 0 up, with no unit, such as 500" if match else "from 0 to 100, with no sign"
        raise InputError(f"The limit of {name} must be a number {example}; got {limit!r:.40}.")
    return MetricLimit(name, number, cast(Metric, match[1]), float(match[2])) if match else MetricLimit(name, number)


def _check_failures(budget: MetricLimit, counts: RequestCounts) -> BudgetResult:
    if not counts.known:
        return _unknown(budget, "This summary does not say how many requests failed. Give the full results.")
    return _measured(budget, counts.failed_pct)


def _check_percentile(budget: MetricLimit, runs: Sequence[Run], complete: int, too_slow: int) -> BudgetResult:
    import numpy as np

    # The failed requests fill the top of the order, so the percentile lies further up among the complete ones.
    percent = round(budget.percent * (complete + too_slow) / complete, 9) if complete else 100
    if percent >= 100:
        return BudgetResult(name=budget.name, limit=budget.limit, verdict="fail")
    if summary := runs[0].summary:
        return _check_summary(budget, summary, percent)
    times = (metric_ms(run.metrics, budget.metric or "") for run in runs if run.status == "complete")
    values = [ms for ms in times if ms is not None]
    if not values or len(values) + too_slow < budget.fewest_requests:
        return _unknown(budget, budget.too_few(len(values)))
    return _measured(budget, float(np.percentile(values, percent)))


def _check_summary(budget: MetricLimit, summary: Summary, percent: float) -> BudgetResult:
    """A percentile that the summary lacks is still decided by a higher one that passes, or a lower one that fails."""
    if summary.complete is not None and summary.complete < budget.fewest_requests:
        return _unknown(budget, budget.too_few(summary.complete))
    known = summary.percentiles_ms.get(budget.metric or "ttft", {})
    if percent in known:
        return _measured(budget, known[percent])
    at_most = min((ms for point, ms in known.items() if point > percent), default=math.inf)
    at_least = max((ms for point, ms in known.items() if point < percent), default=0)
    if at_most <= budget.limit:
        return _measured(budget, at_most).model_copy(update={"bound": "at most"})
    if at_least > budget.limit:
        return _measured(budget, at_least).model_copy(update={"bound": "at least"})
    given = "only " + ", ".join(f"p{point:g}" for point in sorted(known)) if known else "no percentile"
    failures = " with its failures counted" if percent != budget.percent else ""
    return _unknown(
        budget,
        f"This summary gives {given} of that metric, which cannot decide {budget.name}{failures}. "
        "Give the results of every request.",
    )


def _measured(budget: MetricLimit, value: float) -> BudgetResult:
    verdict: CheckOutcome = "pass" if value <= budget.limit else "fail"
    return BudgetResult(name=budget.name, limit=budget.limit, value=value, verdict=verdict)


def _unknown(budget: MetricLimit, reason: str) -> BudgetResult:
    return BudgetResult(name=budget.name, limit=budget.limit, verdict="unknown", reason=reason)
