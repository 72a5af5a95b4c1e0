"""A small robust regression for latencies: no negative cost, no term that the data do not earn."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import combinations
from statistics import StatisticsError, correlation, median, quantiles

Row = Sequence[float]

_MAX_ROWS = 1000
_REWEIGHTINGS = 6
_SMALLEST = 1e-6
_MAD_TO_SIGMA = 1.4826
_NORMAL_10_TO_90 = 2.563
_Z_95 = 1.96


def fit_costs(rows: Sequence[Row], observed: Sequence[float], needs_constant: bool = False) -> list[float]:
    """A cost for each column, the first of which is the constant. Errors count in proportion, outliers little."""
    stride = -(-len(rows) // _MAX_ROWS)
    rows, observed = rows[::stride], [max(value, _SMALLEST) for value in observed[::stride]]
    width = len(rows[0])
    varying = [column for column in range(1, width) if _varies([row[column] for row in rows])]
    candidates = [[median(observed)] + [0.0] * (width - 1)]
    for size in range(1, min(len(varying), len(rows) - 1) + 1):
        for columns in combinations(varying, size):
            for chosen in [(0, *columns)] if needs_constant else [(0, *columns), columns]:
                if costs := _reweighted_least_squares(rows, observed, chosen):
                    candidates.append(costs)

    return min(candidates, key=lambda costs: information(log_residuals(rows, observed, costs), count_terms(costs)))


def information(residuals: Sequence[float], terms: int) -> float:
    """Schwarz's criterion under Laplace errors. Lower is better, so a further term must pay for itself."""
    error = sum(map(abs, residuals)) / len(residuals)
    return 2 * len(residuals) * math.log(error + _SMALLEST) + terms * math.log(len(residuals) + 1)


def count_terms(costs: Row) -> int:
    return 1 + sum(1 for cost in costs[1:] if cost)


def spread_of(residuals: Sequence[float], terms: int) -> float:
    """The sigma whose 10 to 90% range is that of these log residuals, widened for the terms fitted to them."""
    if len(residuals) <= terms:
        return 0
    low, *_, high = quantiles(residuals, n=10, method="inclusive")
    sigma = (high - low) / _NORMAL_10_TO_90
    return min(3, round(sigma * math.sqrt((len(residuals) + terms) / (len(residuals) - terms)), 4))


def log_residuals(rows: Sequence[Row], observed: Sequence[float], costs: Row) -> list[float]:
    return [log_ratio(value, predict(row, costs)) for row, value in zip(rows, observed, strict=True)]


def log_ratio(observed: float, predicted: float) -> float:
    return math.log(max(observed, _SMALLEST) / max(predicted, _SMALLEST))


def robust_sigma(values: Sequence[float]) -> float:
    centre = median(values)
    return _MAD_TO_SIGMA * median(abs(value - centre) for value in values)


def rank_correlation(first: Sequence[float], second: Sequence[float]) -> float:
    """Spearman's, as the correlation of the normal variables that would have it."""
    ranks = (
        [bisect_left(ordered, value) for value in values] for values in (first, second) for ordered in [sorted(values)]
    )
    try:
        return 2 * math.sin(math.pi / 6 * correlation(*ranks))
    except StatisticsError:  # One of them is constant.
        return 0


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """The 95% interval of a share that was seen in `count` independent trials."""
    margin = _Z_95 * math.sqrt(share * (1 - share) / count + _Z_95**2 / (4 * count**2))
    centre, scale = share + _Z_95**2 / (2 * count), 1 + _Z_95**2 / count
    return max(0, (centre - margin) / scale), min(1, (centre + margin) / scale)


def _varies(values: Sequence[float]) -> bool:
    """By enough to tell a slope from noise."""
    return max(values) > 1.5 * min(values)


def predict(row: Row, costs: Row) -> float:
    return sum(value * cost for value, cost in zip(row, costs, strict=True))


def _reweighted_least_squares(rows: Sequence[Row], observed: Row, columns: Sequence[int]) -> list[float] | None:
    """None if the columns are collinear, or if a cost comes out negative."""
    import numpy as np  # Here, since most commands fit nothing and numpy takes a while to load.

    terms = np.array(rows, float)[:, columns]
    values = np.array(observed, float)
    scales = np.abs(terms).max(axis=0)
    weights = 1 / np.maximum(values, np.median(values) / 10)
    for _ in range(_REWEIGHTINGS):
        solution, _, rank, _ = np.linalg.lstsq(terms / scales * weights[:, None], values * weights, rcond=1e-5)
        if rank < len(columns):
            return None
        predicted = np.maximum(terms @ (solution / scales), _SMALLEST)
        errors = np.abs(np.log(values / predicted))
        knee = max(np.median(errors), _SMALLEST)
        weights = (np.maximum(errors, knee) * np.maximum(predicted, values / 2) * np.maximum(predicted, values)) ** -0.5
    costs = np.zeros(len(rows[0]))
    costs[list(columns)] = solution / scales
    return costs.tolist() if costs.min() >= 0 else None
