"""What a profile learns from the model calls of local runs: their costs, and how often and how far they vary."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean, median, variance
from typing import Any, NamedTuple, get_args

from tokenpace.emulator.records.call import ModelCall, Role
from tokenpace.emulator.records.run import ModelUsed, Run
from tokenpace.emulator.timing.bursts import bursts
from tokenpace.emulator.timing.costs import Bursts, CallCost, Escalation
from tokenpace.emulator.timing.regression import count_terms, fit_costs, log_ratio, log_residuals, predict, spread_of

_LARGEST_BURST = 64
_ENOUGH_PLAIN_STEPS = 5
# A few short runs cannot show how far prompts differ in the share of escalated tokens, or in speculation's pace.
# So each estimate starts from the default pair's variance on training prompts, which counts as this many runs.
_USUAL_RATE_VARIANCE = 0.065
_USUAL_LOG_PACE_VARIANCE = 0.3**2
_USUAL_RUNS = 5
# Student's t at 90% over the normal's is about 1 + this / the degrees of freedom.
_STUDENT_90 = 0.69


class _TimedCall(NamedTuple):
    call: ModelCall
    context_tokens: int
    ms: float
    """With its share of the time between calls, such as routing and sampling."""


def fit_call_costs(runs: Sequence[Run]) -> dict[Role, CallCost]:
    alone = [run for run in runs if (run.concurrency or 1) < 1.25]
    by_run = list(map(_samples, alone))
    timed = {model.role: model for run in alone for model in run.models if model.step_ms}
    costs = {}
    for role in get_args(Role):
        if groups := [own for samples in by_run if (own := [each for each in samples if each.call.model == role])]:
            cost = _fit_cost([each for own in groups for each in own], timed.get(role))
            residuals = [log_ratio(sum(each.ms for each in own), _total_ms(cost, own)) for own in groups]
            costs[role] = cost.changed(spread=spread_of(residuals, terms=1))
    return costs


def _total_ms(cost: CallCost, samples: Sequence[_TimedCall]) -> float:
    return sum(cost.ms(each.call, each.context_tokens) or 0.001 for each in samples)


def timed_cost(model: ModelUsed) -> CallCost:
    """As its steps were timed alone. Past the widest, every token costs what the last ones did."""
    table = model.step_ms or [0]
    half = len(table) // 2
    read_ms = (table[-1] - table[half - 1]) / (len(table) - half) if half else 0
    return CallCost.checked(
        by_tokens_read=list(enumerate(table, 1)), read_ms_per_token=max(read_ms, 0), context_ms=model.context_ms or 0
    )


def _samples(run: Run) -> list[_TimedCall]:
    """Empty if the run does not say what its calls took."""
    times_ms = [event.t_ms for event in run.events for _ in range(min(event.tokens, _LARGEST_BURST))]
    by_position: defaultdict[int, list[ModelCall]] = defaultdict(list)
    for call in run.calls:
        if call.ms and call.position < len(times_ms):
            by_position[call.position].append(call)
    samples = []
    for position, calls in by_position.items():
        gap_ms = times_ms[position] - (times_ms[position - 1] if position else run.queue_ms or 0)
        between_ms = max(0, gap_ms - sum(call.total_ms for call in calls))
        for call in calls:
            samples.append(_TimedCall(call, call.context_tokens(run.prompt_tokens), call.ms + between_ms / len(calls)))
    return samples


def _fit_cost(samples: Sequence[_TimedCall], timed: ModelUsed | None) -> CallCost:
    """A straight line, bent to pass through the calls of each size, since a kernel's cost is not linear in its rows."""
    # A server's call is more than a step, so only the further tokens of a call are priced by its timed one.
    server_step_ms = timed.step_ms[0] if timed and timed.step_ms and not timed.precision else 0
    total_ms = sum(each.ms for each in samples)
    samples = [each._replace(ms=max(0.001, each.ms - server_step_ms * (each.call.steps - 1))) for each in samples]

    def terms(sample: _TimedCall) -> tuple[float, ...]:
        call = sample.call
        held_tokens = max(0, sample.context_tokens - call.tokens_read)
        return (1, max(0, call.tokens_read - 1), call.steps - 1, held_tokens / 1000)

    costs = fit_costs(list(map(terms, samples)), [each.ms for each in samples], needs_constant=True)
    _, read_ms, step_ms, context_ms = costs
    by_size: defaultdict[int, list[_TimedCall]] = defaultdict(list)
    for sample in samples:
        by_size[math.ceil(math.log2(max(sample.call.tokens_read, 1)))].append(sample)
    points = []
    for _, alike in sorted(by_size.items()):
        size = fmean(each.call.tokens_read for each in alike)
        excess_ms = median(each.ms - predict(terms(each), costs) for each in alike)
        points.append((size, max(0.001, predict((1, max(0, size - 1), 0, 0), costs) + excess_ms)))
    if len(points) > 1:
        read_ms = max(0, (points[-1][1] - points[0][1]) / (points[-1][0] - points[0][0]))
    if timed and timed.precision and len(by_size[0]) < _ENOUGH_PLAIN_STEPS:
        wider = [point for point in points if point[0] > 1]
        plain_ms = _plain_step_ms(samples, timed_cost(timed), context_ms)
        points = [(1, min([plain_ms, *(ms for _, ms in wider)])), *wider]

    def scaled(scale: float) -> CallCost:
        return CallCost.checked(
            by_tokens_read=[(round(size, 3), round(ms * scale, 4)) for size, ms in points],
            read_ms_per_token=read_ms * scale,
            step_ms=(step_ms + server_step_ms) * scale,
            context_ms=context_ms * scale,
            network_ms=fmean(each.call.network_ms for each in samples),
        )

    # Medians pass over the odd slow call. The scale makes the total come out right too.
    return scaled(total_ms / _total_ms(scaled(1), samples))


def _plain_step_ms(samples: Sequence[_TimedCall], timed: CallCost, fitted_context_ms: float) -> float:
    """The timed step of one token, at the speed that the machine had during these calls, and at their context."""
    widest = timed.by_tokens_read[-1][0]
    nearest = [each for each in samples if each.call.tokens_read <= widest] or samples
    slowdown = median(each.ms / timed.ms(each.call, each.context_tokens) for each in nearest)
    thousands = fmean(each.context_tokens for each in nearest) / 1000
    step_ms = slowdown * (timed.by_tokens_read[0][1] + timed.context_ms * thousands)
    return max(0.001, step_ms - fitted_context_ms * thousands)


def fit_escalation(runs: Sequence[Run]) -> Escalation | None:
    """The large model's calls as a rate and a cost, for a twin that is not told where they fall."""
    routed = [run for run in runs if run.mode == "routed" and run.events]
    calls = [call for run in routed for call in run.calls_to("large") if call.total_ms]
    if not calls:
        return None
    rows = [(1, _tokens_handled(call)) for call in calls]
    costs = fit_costs(rows, [call.total_ms for call in calls])
    # The robust fit follows the many short calls; the scale makes the total come out right too.
    scale = sum(call.total_ms for call in calls) / sum(predict(row, costs) for row in rows)
    counts = [
        (sum(1 for call in run.calls_to("large") if call.position), run.metrics.output_tokens - 1) for run in routed
    ]
    rate = min(1, sum(called for called, _ in counts) / max(1, sum(tokens for _, tokens in counts)))
    escalation = Escalation.checked(
        rate=rate,
        first_token_rate=fmean(run.events[0].escalated for run in routed),
        first_token_coupling=1,
        call_ms=costs[0] * scale,
        read_ms_per_token=costs[1] * scale,
        tokens_per_call=fmean(call.tokens_written for call in calls),
        # A reply that is held to a pace gets the same share whatever it says.
        rate_spread=0 if "target_tps" in routed[0].settings else _rate_spread(counts, rate),
    )
    residuals = [
        log_ratio(sum(call.total_ms for call in own), sum(escalation.cost_ms(_tokens_handled(call)) for call in own))
        for run in routed
        if (own := run.calls_to("large"))
    ]
    return escalation.changed(cost_spread=spread_of(residuals, terms=1))


def _tokens_handled(call: ModelCall) -> int:
    """The model also reads each token that it writes, but the last."""
    return call.tokens_read + max(call.tokens_written - 1, 0)


def _rate_spread(counts: Sequence[tuple[int, int]], rate: float) -> float:
    """How far the rate of a *new* reply may be from `rate`, beyond chance. Few runs leave more doubt than many."""
    replies = [(called / tokens, tokens) for called, tokens in counts if tokens > 1]
    seen = 0.0
    if len(replies) > 1 and 0 < rate < 1:
        by_chance = fmean(1 / tokens for _, tokens in replies)
        seen = max(0, (variance(own for own, _ in replies) / (rate * (1 - rate)) - by_chance) / (1 - by_chance))
    freedom = max(0, len(replies) - 1) + _USUAL_RUNS
    between = _beside_the_usual(seen, len(replies), _USUAL_RATE_VARIANCE)
    # The mean is only an estimate too: that of these prompts, and of the luck in their tokens.
    tokens = [max(count, 1) for _, count in counts]
    of_the_mean = between * sum(count**2 for count in tokens) / sum(tokens) ** 2 + 1 / sum(tokens)
    return min(0.9, round((between + of_the_mean) * (1 + _STUDENT_90 / freedom) ** 2, 4))


def _beside_the_usual(seen: float, runs: int, usual: float) -> float:
    """A variance that few runs show, drawn towards the usual one. It is never narrowed."""
    weight = max(0, runs - 1)
    return max(seen, (weight * seen + _USUAL_RUNS * usual) / (weight + _USUAL_RUNS))


def speculation_spread(seen: float, runs: int) -> float:
    """Its pace follows how well the text can be guessed. The mean of few runs is only an estimate too."""
    return min(3, round(math.sqrt(_beside_the_usual(seen**2, runs, _USUAL_LOG_PACE_VARIANCE) * (1 + 1 / runs)), 4))


def fit_bursts(runs: Sequence[Run]) -> dict[str, Any]:
    steps = [step for run in runs for step in bursts(run) if step.took_ms and len(step.events) <= _LARGEST_BURST]
    if not steps:
        return {}
    sizes = Counter(len(step.events) for step in steps)
    times_ms = [step.took_ms for step in steps]
    rows = [(1, len(step.events) - 1) for step in steps]
    step_ms, token_ms = costs = fit_costs(rows, times_ms, needs_constant=True)
    shares = tuple(round(sizes[size] / len(steps), 4) for size in range(1, max(sizes) + 1))
    return {
        "bursts": Bursts(shares=shares, token_cost=min(round(token_ms / max(step_ms, 1e-6), 4), 1000)),
        "jitter": spread_of(log_residuals(rows, times_ms, costs), count_terms(costs)),
    }
