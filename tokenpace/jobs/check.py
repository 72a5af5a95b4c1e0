"""The latency check: each load of a measurement against budgets and against a baseline, for a build or a test."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tokenpace.emulator.analysis.baseline import counterpart
from tokenpace.emulator.analysis.budgets import FAILED_PCT, MetricLimit, check_budgets, parse_budgets
from tokenpace.emulator.analysis.groups import RunGroup, count_requests, groups_of, why_unfinished
from tokenpace.emulator.analysis.slowdown import FEWEST_REQUESTS, BaselineChange, compare_with_baseline
from tokenpace.emulator.client.endpoint import key_from_environment
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.importers.detect import import_runs
from tokenpace.emulator.measuring.plan import Plan
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.text.plurals import counted
from tokenpace.emulator.text.prompts import DEFAULT_PROMPT
from tokenpace.jobs.measure import MeasureRequest, measure, named_endpoint
from tokenpace.reports.check import CheckReport, check_markdown
from tokenpace.reports.many_runs import failure_reasons

Runs = Sequence[Run] | str | Path

DEFAULT_TOLERANCE_PCT = 5

_USUAL_REQUESTS = 60
_RISE_TO_CATCH_PCT = 25


class CheckRequest:
    """It is validated when it is made, so that a mistake in it costs no measurement."""

    def __init__(
        self,
        budgets: Mapping[str, float | str],
        baseline: Runs | None = None,
        tolerance_pct: float = DEFAULT_TOLERANCE_PCT,
    ) -> None:
        if not budgets and baseline is None:
            raise InputError("There is nothing to check. Give a budget, such as ttft_p95_ms=500, or a baseline.")
        if not 0 <= tolerance_pct <= 1000:
            raise InputError(f"The tolerance must be from 0 to 1,000 percent; got {tolerance_pct:g}.")
        self.budgets: list[MetricLimit] = parse_budgets(budgets)
        self.tolerance_pct = tolerance_pct
        self.baseline: list[RunGroup] = [] if baseline is None else _baseline_groups(load_runs(baseline))

    def with_enough_requests(self, plan: Plan) -> Plan:
        """The plan, with a number of requests if it has none. One that has too few at some load is refused."""
        if plan.requests is None:
            fewest = [_USUAL_REQUESTS, *(budget.fewest_requests for budget in self.budgets)]
            for_loads = plan.changed(rounds=4 if plan.rates_per_s else 1, prompt_tokens=())
            return plan.changed(requests=max(*fewest, *map(for_loads.count, plan.loads)))
        for load in plan.loads:
            if plan.count(load) < (load.concurrency or 1):
                raise InputError(
                    f"{counted(plan.count(load), 'request')} cannot be {load.name}. Send more, or lower the load."
                )
            for budget in self.budgets:
                if plan.count(load) < budget.fewest_requests:
                    raise InputError(budget.too_few(plan.count(load)))
        return plan


def check(request: CheckRequest, runs: Sequence[Run]) -> CheckReport:
    counts = count_requests(runs)
    unfinished = why_unfinished(runs)
    if not counts.ended and not unfinished:
        raise InputError("No request ran to its end, so there is nothing to check.")
    report = CheckReport(requests=counts.ended, failed=counts.failed, stopped=counts.stopped)
    if unfinished:
        report.failures.append(f"{unfinished} A part cannot pass for the whole.")
    groups = groups_of(_ended(runs))
    for group in groups:
        for result in check_budgets(group.runs, request.budgets):
            report.budgets.append(result.model_copy(update={"group": group.name}))
            if result.reason:
                report.unknowns.append(_about(group, result.reason))
        _check_the_load_was_served(request, group, report)
        if request.baseline:
            _check_against_baseline(request, group, groups, report)
    return report


def load_runs(runs: Runs) -> list[Run]:
    return import_runs(Path(runs), with_events=False) if isinstance(runs, str | Path) else list(runs)


def assert_latency(
    runs: Runs,
    budgets: Mapping[str, float] | None = None,
    *,
    baseline: Runs | None = None,
    tolerance_pct: float = DEFAULT_TOLERANCE_PCT,
    model: str | None = None,
    prompt: str = DEFAULT_PROMPT,
    max_tokens: int = 128,
    repeat: int | None = None,
    concurrency: int = 1,
) -> list[Run]:
    """Fails a test as `tokenpace check` fails a build, and gives the runs that it checked.

    `runs` is a list of runs, a file that `import_runs` reads, or an endpoint's URL, which is measured with `model`
    and the arguments after it.
    """
    __tracebackhide__ = True
    request = CheckRequest(budgets or {}, baseline, tolerance_pct)
    if isinstance(runs, str) and (model or "://" in runs):
        endpoint = named_endpoint(model, url=runs, key=key_from_environment())
        plan = Plan.checked(prompts=[prompt], requests=repeat, max_tokens=max_tokens, concurrency=[concurrency])
        runs = measure(MeasureRequest(target=endpoint, plan=request.with_enough_requests(plan)), stop=None).runs
    checked = import_runs(Path(runs)) if isinstance(runs, str | Path) else list(runs)
    report = check(request, checked)
    if not report.passed:
        raise AssertionError("\n".join([check_markdown(report), *failure_reasons(checked)]))
    return checked


def _baseline_groups(runs: Sequence[Run]) -> list[RunGroup]:
    complete = sum(run.status == "complete" for run in runs)
    if complete < FEWEST_REQUESTS:
        held = "it is a summary" if any(run.summary for run in runs) else complete
        raise InputError(
            f"The baseline has too few complete requests to show its noise: {held}. "
            f"It needs at least {FEWEST_REQUESTS}, and {_USUAL_REQUESTS} are better."
        )
    return groups_of(_ended(runs))


def _check_the_load_was_served(request: CheckRequest, group: RunGroup, report: CheckReport) -> None:
    """What no budget asks about, and yet leaves a pass without meaning."""
    counts = count_requests(group.runs)
    allows_failures = any(budget.name == FAILED_PCT for budget in request.budgets)
    if not counts.complete:
        report.failures.append(_about(group, "Every request failed."))
    elif counts.failed >= counts.complete and not allows_failures:
        report.failures.append(_about(group, f"{counts.failed:,} of {counted(counts.ended, 'request')} failed."))
    if group.load and group.runs[0].origin != "imported" and counts.ended < (group.load.concurrency or 1):
        report.unknowns.append(f"Only {counted(counts.ended, 'request')} ran, which is too few for {group.load.name}.")


def _check_against_baseline(
    request: CheckRequest, group: RunGroup, groups: Sequence[RunGroup], report: CheckReport
) -> None:
    try:
        before = counterpart(group, groups, request.baseline)
    except InputError as error:
        report.unknowns.append(_about(group, str(error)))
        return
    for change in compare_with_baseline(group.runs, before, request.tolerance_pct, comparisons=len(groups)):
        report.baseline.append(change.model_copy(update={"group": group.name}))
        if change.reason:
            report.unknowns.append(_about(group, change.reason))
        elif _could_hide_a_rise(change):
            note = (
                f"With this spread, a rise in {change.name} of under about {change.detectable_pct:,.0f}% may go "
                "unseen. More requests would show it."
            )
            report.notes.append(_about(group, note))


def _could_hide_a_rise(change: BaselineChange) -> bool:
    return change.verdict == "pass" and (change.detectable_pct or 0) > _RISE_TO_CATCH_PCT


def _ended(runs: Sequence[Run]) -> list[Run]:
    return [run for run in runs if run.status != "cancelled"]


def _about(group: RunGroup, sentence: str) -> str:
    return f"{group.name}: {sentence}" if group.name else sentence
