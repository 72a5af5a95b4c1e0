"""What a run keeps of the measurement that it is part of."""

import math
from statistics import NormalDist
from typing import Annotated, Literal

from pydantic import ConfigDict, Field
from tokenpace.emulator.records.event import Count, Milliseconds, Record, SparseRecord

Metric = Literal["ttft", "tpot", "e2e"]


class Load(SparseRecord):
    """One step of a sweep: a fixed number of requests in flight, or arrivals at a mean rate whatever is in flight."""

    model_config = ConfigDict(frozen=True, extra="ignore")

    concurrency: Annotated[int, Field(ge=1, le=10**9)] | None = None
    rate_per_s: Annotated[float, Field(gt=0, le=1e9)] | None = None
    label: str | None = None
    """Another tool's name for the step, where it gives neither number or repeats one."""

    @property
    def size(self) -> float:
        return self.rate_per_s or self.concurrency or 0

    @property
    def name(self) -> str:
        if self.label:
            return self.label
        return f"{self.rate_per_s:g} a second" if self.rate_per_s else f"{self.concurrency or 1} at once"


class Summary(Record):
    """What another tool reports of requests that it does not list one by one."""

    complete: Count | None = None
    failed: Count | None = None
    """Each is None where the file does not say."""
    percentiles_ms: dict[Metric, dict[Annotated[float, Field(ge=0, le=100)], Milliseconds]] = {}
    """Of the complete requests, such as {"ttft": {50: 200, 99: 240}}. A mean is not among them."""

    def spread(self, metric: Metric, near: float) -> float | None:
        """The sigma of the log-normal that has its median, and its upper percentile that is nearest to `near`."""
        known = self.percentiles_ms.get(metric, {})
        slow = min((point for point in known if 50 < point < 100), key=lambda point: abs(point - near), default=0)
        if not (slow and known.get(50)):
            return None
        return math.log(max(1, known[slow] / known[50])) / NormalDist().inv_cdf(slow / 100)
