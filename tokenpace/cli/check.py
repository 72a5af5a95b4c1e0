"""`tokenpace check`"""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tokenpace.cli.measure import measured
from tokenpace.cli.measure_options import Measuring, TokenizerOption
from tokenpace.cli.saving import saved
from tokenpace.cli.terminal import OutOption, conclude, say, show_lines, warn
from tokenpace.emulator.analysis.budgets import budget_limits
from tokenpace.emulator.errors import InputError, TokenpaceError
from tokenpace.emulator.importers.detect import import_runs
from tokenpace.emulator.records.run import Run
from tokenpace.jobs import check as job
from tokenpace.jobs.measure import MeasureRequest
from tokenpace.reports.check import CheckReport, check_markdown
from tokenpace.reports.many_runs import distinct_notes


def check(
    flags: Measuring,
    source: Annotated[
        str, Argument(metavar="FILE|URL", help="Anything that `import` reads, or an endpoint to measure now.")
    ],
    budget: Annotated[
        list[str] | None, Option(metavar="METRIC=LIMIT", help="Such as ttft_p95_ms=500 or failed_pct=1. Repeatable.")
    ] = None,
    baseline: Annotated[Path | None, Option(help="Earlier runs. Fail if these are slower by more than noise.")] = None,
    tolerance_pct: Annotated[
        float, Option(help="A median may rise this much over the baseline's.")
    ] = job.DEFAULT_TOLERANCE_PCT,
    tokenizer: TokenizerOption = None,
    out: OutOption = None,
    as_json: Annotated[bool, Option("--json", help="Print only the result, as JSON.")] = False,
) -> None:
    """Fail a build whose latency misses a budget, or is worse than a baseline's. Each load is judged apart."""
    with _faults_as_undecided():
        request = job.CheckRequest(budget_limits(budget or []), baseline, tolerance_pct)
        if "://" in source or (flags.model and not Path(source).exists()):
            plan = request.with_enough_requests(flags.plan())
            measuring = MeasureRequest(target=flags.endpoint(source), plan=plan, tokenizer=tokenizer)
            with measured(measuring, out) as (runs, _):
                if not runs:
                    conclude(runs, plan.total)
                report = _checked(request, runs, as_json)
        else:
            flags.refuse(vars(flags), f"it says how to measure a URL, and {source} is a file that is checked whole.")
            runs = import_runs(source) if out else job.load_runs(source)
            with saved(runs, out):
                report = _checked(request, runs, as_json)
    if report.verdict == "unknown":
        raise InputError(report.unknowns[0])
    if not report.passed:
        raise Exit(1)


def _checked(request: job.CheckRequest, runs: Sequence[Run], as_json: bool) -> CheckReport:
    report = job.check(request, runs)
    show_lines([report.model_dump_json() if as_json else check_markdown(report).rstrip()])
    warn(distinct_notes(runs))
    conclude(runs, judge=False)
    return report


@contextmanager
def _faults_as_undecided() -> Iterator[None]:
    """To a build, status 1 means too slow. So nothing else may end with it, though Python's own crash would."""
    try:
        yield
    except (InputError, Exit, MemoryError):
        raise
    except (TokenpaceError, OSError) as error:
        raise InputError(f"The check could not be made: {error}") from None
    except Exception:
        say(traceback.format_exc())
        raise InputError("The check could not be made, because of the fault in tokenpace above.") from None
