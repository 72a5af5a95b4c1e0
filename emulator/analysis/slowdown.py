"""Whether runs are slower than a baseline's by more than noise.

Each metric gets a one-sided rank test, which a skewed or stalling server does not upset. The runs are then dealt
to the two sides at random many times, and each score is judged against the largest of all the metrics' scores in
each deal (Westfall and Young's method). That bounds false alarms over the metrics together, and does not charge
twice for metrics that move together.
"""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from tokenpace.emulator.analysis.budgets import FAILED_PCT, CheckOutcome
from tokenpace.emulator.analysis.groups import count_requests
from tokenpace.emulator.analysis.load import METRICS, metric_ms
from tokenpace.emulator.records.run import Run

Floats = NDArray[np.float64]
Groups = list[NDArray[np.intp]]

FEWEST_REQUESTS = 5
FALSE_ALARMS = 0.04
"""Under one in twenty by a margin, since the deals are only a sample."""

_FEWEST_IN_A_SWEEP = 8
_DEALS = 2000
_SHARED_PROMPTS = 0.8
_SMALLEST_MS = 1e-3
# The normal deviates of the test's threshold over three metrics and of catching nine in ten, added.
_DEVIATES_TO_CATCH = 2.2 + 1.3


class BaselineChange(BaseModel):
    """Of a metric's median in ms, or of the share of requests that failed."""

    name: str
    group: str = ""
    """The load or the model, where there are several."""
    baseline: float | None
    value: float | None
    change_pct: float | None = None
    p_value: float | None = None
    """The chance that noise alone raises some metric this clearly."""
    detectable_pct: float | None = None
    """About the smallest rise that runs with this spread would show nine times in ten."""
    verdict: CheckOutcome
    reason: str | None = None
    """Why the verdict is unknown."""


def compare_with_baseline(
    runs: Sequence[Run], baseline: Sequence[Run], tolerance_pct: float, comparisons: int = 1
) -> list[BaselineChange]:
    """For one load of `comparisons`. They share the false alarms, so each needs more requests to raise one."""
    threshold = max(FALSE_ALARMS / comparisons, 2 / _DEALS)
    fewest = FEWEST_REQUESTS if comparisons == 1 else _FEWEST_IN_A_SWEEP
    both = [*runs, *baseline]
    is_new = np.arange(len(both)) < len(runs)
    groups = _alike(both, is_new)
    times = {name: _times_ms(both, name) for name in METRICS}
    times = {name: ms for name, ms in times.items() if not np.isnan(ms[~is_new]).all()}
    logs = {name: _aligned_logs(ms, groups) for name, ms in times.items() if _enough(ms, is_new, fewest)}
    failed = np.array([run.status != "complete" for run in both], dtype=float)
    scores = {name: _centred_ranks(values) for name, values in logs.items()} | {FAILED_PCT: failed}
    p_values = dict(zip(scores, _p_values(np.array(list(scores.values())), is_new, groups), strict=True))

    changes = []
    for name, ms in times.items():
        now, before = _median(ms[is_new]), _median(ms[~is_new])
        change = BaselineChange(name=f"{name}_p50_ms", baseline=before, value=now, verdict="unknown")
        if name in logs and now is not None and before is not None:
            change.change_pct = 100 * (max(now, _SMALLEST_MS) / max(before, _SMALLEST_MS) - 1)
            change.p_value = p_values[name]
            change.detectable_pct = _detectable_pct(logs[name], is_new)
            slower = change.p_value <= threshold and change.change_pct > tolerance_pct
            change.verdict = "fail" if slower else "pass"
        else:
            change.reason = f"Too few requests for {change.name}: each side needs {fewest} that give the metric."
        changes.append(change)
    failures = BaselineChange(
        name=FAILED_PCT,
        baseline=count_requests(baseline).failed_pct,
        value=count_requests(runs).failed_pct,
        p_value=p_values[FAILED_PCT],
        verdict="fail" if p_values[FAILED_PCT] <= threshold or failed[is_new].all() else "pass",
    )
    return [*changes, failures]


def _alike(runs: Sequence[Run], is_new: NDArray[np.bool_]) -> Groups:
    """Where both sides ran the same prompts, like is compared with like, and their spread is no noise."""
    places = defaultdict(list)
    for place, run in enumerate(runs):
        places[run.prompt_id].append(place)
    groups = [np.array(each) for each in places.values()]
    shared = [group for group in groups if 0 < is_new[group].sum() < len(group)]
    return groups if sum(map(len, shared)) >= _SHARED_PROMPTS * len(runs) else [np.arange(len(runs))]


def _times_ms(runs: Sequence[Run], name: str) -> Floats:
    return np.array([metric_ms(run.metrics, name) if run.status == "complete" else None for run in runs], dtype=float)


def _enough(ms: Floats, is_new: NDArray[np.bool_], fewest: int) -> bool:
    return all(np.count_nonzero(~np.isnan(ms[side])) >= fewest for side in (is_new, ~is_new))


def _median(values: Floats) -> float | None:
    known = values[~np.isnan(values)]
    return float(median(known)) if len(known) else None


def _aligned_logs(ms: Floats, groups: Groups) -> Floats:
    logs = np.log(np.maximum(ms, _SMALLEST_MS))
    for group in groups:
        logs[group] -= _median(logs[group]) or 0
    return logs


def _centred_ranks(values: Floats) -> Floats:
    """Ties share a rank, and a run with no value counts for neither side."""
    known = ~np.isnan(values)
    ordered = np.sort(values[known])
    ranks = (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2
    return np.where(known, ranks - len(ordered) / 2, 0)


def _p_values(scores: Floats, is_new: NDArray[np.bool_], groups: Groups) -> list[float]:
    """`scores` has a row for each metric and a column for each run. The seed is fixed, so a verdict repeats."""
    rng = np.random.default_rng(0)
    dealt = np.zeros((_DEALS, len(scores)))
    for group in groups:
        # In batches, so that the largest traces need little memory.
        for deals in np.array_split(np.arange(_DEALS), len(group) // 1000 + 1):
            sides = rng.permuted(np.tile(is_new[group], (len(deals), 1)), axis=1)
            dealt[deals] += sides @ scores[:, group].T
    varies = dealt.std(axis=0) > 1e-6
    if not varies.any():
        return [1.0] * len(scores)
    centre, spread = dealt.mean(axis=0), np.where(varies, dealt.std(axis=0), 1)
    largest = ((dealt - centre) / spread)[:, varies].max(axis=1)
    observed = np.where(varies, (scores @ is_new - centre) / spread, -np.inf)
    return [float(np.count_nonzero(largest >= score - 1e-9) + 1) / (_DEALS + 1) for score in observed]


def _detectable_pct(logs: Floats, is_new: NDArray[np.bool_]) -> float:
    sides = [logs[side & ~np.isnan(logs)] for side in (is_new, ~is_new)]
    # A normal distribution's quartiles are 1.35 deviations apart.
    variance = sum((np.ptp(np.percentile(side, [25, 75])) / 1.35) ** 2 / len(side) for side in sides)
    return float(100 * np.expm1(_DEVIATES_TO_CATCH * np.sqrt(variance)))
