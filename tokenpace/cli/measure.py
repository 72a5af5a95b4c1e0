"""`tokenpace measure` and `tokenpace bench`"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tokenpace.cli.engine_options import DecodingFlags, ModelFlags
from tokenpace.cli.measure_options import ENDPOINT_FLAGS, Judging, Measuring, TokenizerOption
from tokenpace.cli.saving import journal, saved
from tokenpace.cli.terminal import JsonOption, OutOption, conclude, loading_display, prints_trace, show_parts, warn
from tokenpace.emulator.analysis.load import Limits
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.judging.evidence import Use
from tokenpace.jobs import measure as job
from tokenpace.jobs.loading import download_sizes
from tokenpace.jobs.measure import MeasureReport, MeasureRequest
from tokenpace.reports.many_runs import distinct_notes
from tokenpace.reports.measurement import report_on
from tokenpace.routing.settings import Generation


def measure(
    flags: Measuring,
    judging: Judging,
    url: Annotated[str, Argument(help="A base such as http://127.0.0.1:8080/v1. The key is TOKENPACE_API_KEY.")],
    tokenizer: TokenizerOption = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Time an endpoint's streams, and say whether they are fast enough."""
    request = MeasureRequest(target=flags.endpoint(url), plan=flags.plan(), tokenizer=tokenizer)
    limits = judging.limits()
    is_under_load = request.plan.rates_per_s or max(request.plan.concurrency, default=1) > 1
    _run(request, limits if is_under_load or limits != Limits() else None, judging.use, out, as_json)


def bench(
    models: ModelFlags,
    decoding: DecodingFlags,
    flags: Measuring,
    judging: Judging,
    url: Annotated[str | None, Option(help="Load this endpoint, and not the local engine.")] = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put the small model, another mode or an endpoint under load, and report latency, throughput and goodput."""
    plan = flags.plan(samples="english", rounds=4, max_tokens=64)
    if url:
        if decoding.mode or decoding.is_paged:
            raise InputError("The server at --url decides how it decodes. Leave out --url, or the engine's flags.")
        request = MeasureRequest(target=flags.endpoint(url), plan=plan, tokenizer=models.tokenizer)
    elif flags.model:
        raise InputError("--model goes with --url. For the local engine, name the model with --small.")
    else:
        flags.refuse(ENDPOINT_FLAGS, "it is for an endpoint, so give --url.")
        options = {"ignore_eos": flags.ignore_eos, "template_options": flags.template()}
        request = MeasureRequest(target=decoding.generation(models, "small", **options), plan=plan)
    _run(request, judging.limits(), judging.use, out, as_json)


def _run(request: MeasureRequest, limits: Limits | None, use: Use, out: Path | None, as_json: bool) -> None:
    with measured(request, out) as (runs, memory):
        if not prints_trace(runs, out, as_json) and any(run.status == "complete" for run in runs):
            report = report_on(runs, limits, use)
            show_parts(*report.tables, memory or "", filter(None, [report.summary, report.verdict]))
        warn(distinct_notes(runs))
    conclude(runs, request.plan.total)


@contextmanager
def measured(request: MeasureRequest, out: Path | None) -> Iterator[MeasureReport]:
    """The block prints the report. If the runs could not be saved, that error comes after it."""
    downloads = download_sizes(request.target) if isinstance(request.target, Generation) else {}
    with journal(out) as on_run, ExitStack() as saving:
        # Saved before the progress bar is cleared, since the terminal may be gone.
        with loading_display(downloads) as on_progress:
            report = job.measure(request, on_progress, on_run=on_run)
            saving.enter_context(saved(report.runs, out))
        yield report
