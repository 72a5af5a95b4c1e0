"""A small robust regression for latencies: no negative cost, no term that the data do not earn."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import combinations
from statistics import StatisticsError, correlation, median

Row = Sequence[float]

_MAX_ROWS = 1000
_REWEIGHTINGS = 6
_SMALLEST = 1e-6
_MAD_TO_SIGMA = 1.4826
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

    def information(costs: Row) -> float:
        """Schwarz's criterion under Laplace errors: a further term must pay for itself."""
        error = sum(map(abs, log_residuals(rows, observed, costs))) / len(rows)
        terms = 1 + sum(map(bool, costs[1:]))
        return 2 * len(rows) * math.log(error + _SMALLEST) + terms * math.log(len(rows) + 1)

    return min(candidates, key=information)


def log_residuals(rows: Sequence[Row], observed: Sequence[float], costs: Row) -> list[float]:
    return [
        math.log(max(value, _SMALLEST) / max(_dot(row, costs), _SMALLEST))
        for row, value in zip(rows, observed, strict=True)
    ]


def robust_sigma(values: Sequence[float]) -> float:
    centre = median(values)
    return _MAD_TO_SIGMA * median(abs(value - centre) for value in values)


def percentile(ordered: Sequence[float], percent: float) -> float:
    """Of sorted values, interpolating as numpy does by default."""
    position = (len(ordered) - 1) * percent / 100
    below = int(position)
    above = min(below + 1, len(ordered) - 1)
    return ordered[below] + (ordered[above] - ordered[below]) * (position - below)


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


def _dot(row: Row, costs: Row) -> float:
    return sum(value * cost for value, cost in zip(row, costs, strict=True))


def _reweighted_least_squares(rows: Sequence[Row], observed: Row, columns: Sequence[int]) -> list[float] | None:
    floor = median(observed) / 10
    weights = [1 / max(value, floor) ** 2 for value in observed]
    costs = [0.0] * len(rows[0])
    for _ in range(_REWEIGHTINGS):
        weighted = list(zip(weights, ([*row, value] for row, value in zip(rows, observed, strict=True)), strict=True))
        solution = _solve([[sum(w * row[a] * row[b] for w, row in weighted) for b in (*columns, -1)] for a in columns])
        if solution is None:
            return None
        for column, cost in zip(columns, solution, strict=True):
            costs[column] = cost
        residuals = log_residuals(rows, observed, costs)
        knee = max(median(map(abs, residuals)), _SMALLEST)
        weights = [
            1 / (max(abs(residual), knee) * max(_dot(row, costs), value / 2) * max(_dot(row, costs), value))
            for row, value, residual in zip(rows, observed, residuals, strict=True)
        ]
    return costs if min(costs) >= 0 else None


def _solve(system: list[list[float]]) -> list[float] | None:
    """Gauss-Jordan on normal equations, whose symmetry makes pivoting needless. None if columns are collinear."""
    diagonal = [row[index] for index, row in enumerate(system)]
    for index in range(len(system)):
        pivot = system[index]
        if pivot[index] <= 1e-9 * diagonal[index]:
            return None
        system = [
            row if row is pivot else [a - b * row[index] / pivot[index] for a, b in zip(row, pivot, strict=True)]
            for row in system
        ]
    return [row[-1] / row[index] for index, row in enumerate(system)]
