"""guidellm's `benchmarks.json`. Its TPOT includes TTFT, so figures come from the timestamps, in Unix seconds."""

from collections.abc import Sequence
from typing import Any

from emulator.analysis.load import note_concurrency
from emulator.importers.fields import Record, count, listed, number, part, text_of
from emulator.importers.figures import failed, from_totals
from emulator.records.run import Run
from emulator.records.trace import check_run_count

_STATUSES = {"successful": "complete", "errored": "failed", "incomplete": "cancelled"}


def recognises(record: Record) -> bool:
    return isinstance(record.get("benchmarks"), list)


def read(records: Sequence[Record]) -> list[Run]:
    benchmarks = [benchmark for record in records for benchmark in listed(record, "benchmarks")]
    check_run_count(sum(len(listed(part(each, "requests"), group)) for each in benchmarks for group in _STATUSES))
    return [run for benchmark in benchmarks for run in _benchmark(benchmark)]


def _benchmark(benchmark: Record) -> list[Run]:
    model = text_of(part(benchmark, "config", "backend"), "model") or None
    runs = [
        _request(request, status, model)
        for group, status in _STATUSES.items()
        for request in listed(part(benchmark, "requests"), group)
    ]
    note_concurrency(runs)
    # Requests are listed from the start of the warm-up to the end of the cool-down.
    start_ms, end_ms = (
        number(part(benchmark, "scheduler_metrics"), f"measure_{key}_time", 1000) for key in ("start", "end")
    )
    if part(benchmark, "config", "warmup").get("value") or part(benchmark, "config", "warmup").get("percent"):
        runs = [run for run in runs if _end_ms(run) > (start_ms or 0)]
    runs = [run for run in runs if not end_ms or (run.started_at_ms or 0) <= end_ms]
    return sorted(runs, key=lambda run: run.started_at_ms or 0)


def _end_ms(run: Run) -> float:
    return (run.started_at_ms or 0) + (run.metrics.e2e_ms or 0)


def _request(request: Record, status: str, model: str | None) -> Run:
    timings = part(request, "info", "timings")
    if timings:
        start, first, last = (
            timings.get(key) for key in ("request_start", "first_token_iteration", "last_token_iteration")
        )
    else:  # Before 0.4.
        start, first, last = (request.get(key) for key in ("start_time", "first_token_time", "last_token_time"))
    fields: dict[str, Any] = {
        "started_at_ms": start and start * 1000,
        "prompt_tokens": count(request, "prompt_tokens"),
        "text": text_of(request, "output"),
        "model": model,
    }
    if status == "failed":
        return failed(text_of(part(request, "info"), "error") or text_of(request, "error"), **fields)
    ttft_ms, e2e_ms = ((each - start) * 1000 if start and each else None for each in (first, last))
    e2e_ms = e2e_ms or number(request, "request_latency", 1000)
    return from_totals(ttft_ms, e2e_ms, count(request, "output_tokens"), status=status, **fields)
