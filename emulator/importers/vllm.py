"""vLLM's `bench serve` and SGLang's `bench_serving`, saved or as printed. Lists are in seconds, summaries in ms."""

import re
from typing import Any

from tokenpace.emulator.analysis.load import note_concurrency
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.sheet import column_key
from tokenpace.emulator.importers.result_file import AnyText, Number, ResultFields, ResultFile, at
from tokenpace.emulator.importers.runs import as_concurrency, concurrency_at_rate, failed, from_gaps, from_totals
from tokenpace.emulator.importers.summaries import all_failed, asked_load, kept_apart, percentiles_in, summary_fields
from tokenpace.emulator.records.measured import Metric
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import check_run_count
from tokenpace.emulator.validation import validate

NAME = "vLLM's and SGLang's serving benchmarks"
_ADVICE = "--save-detailed or --output-details keeps every request."
_SUFFIXES: dict[Metric, tuple[str, ...]] = {
    "ttft": ("_ttft_ms",),
    "tpot": ("_tpot_ms",),
    "e2e": ("_e2el_ms", "_e2e_latency_ms"),
}
_TITLE = "Serving Benchmark Result"
_PRINTED_FIGURE = re.compile(r"([A-Z][\w .()/]{3,50}): +(\d+(?:\.\d+)?)[ \t]*$", re.MULTILINE)


class _ServingResult(ResultFields):
    """Where a field has several names, the last is the printed one."""

    model: AnyText | None = at("model_id", "server_info.model_path")
    num_prompts: Number = 0
    completed: Number = at("completed", "successful_requests", default=0)
    failed: Number | None = at("failed", "failed_requests")
    rate_asked: Any = at("request_rate", "request_rate_configured_rps", "traffic_request_rate")
    concurrency_asked: Any = at("max_concurrency", "maximum_request_concurrency", "max_request_concurrency")
    duration_s: Number = at("duration", "benchmark_duration_s", default=0)
    request_throughput: Number = 0
    concurrency: Any = None
    total_input_tokens: Number = 0
    total_output_tokens: Number = at("total_output_tokens", "total_generated_tokens", default=0)
    median_ttft_ms: Number | None = None
    median_tpot_ms: Number | None = None
    median_e2e_ms: Number | None = at("median_e2el_ms", "median_e2e_latency_ms")
    mean_ttft_ms: Number | None = None
    mean_tpot_ms: Number | None = None
    mean_e2e_ms: Number | None = at("mean_e2el_ms", "mean_e2e_latency_ms")

    @property
    def stated_mean_in_flight(self) -> float | None:
        """SGLang writes a fraction here. People also use the name for their cap, with vLLM's --metadata."""
        return self.concurrency if isinstance(self.concurrency, float) and 0 < self.concurrency < 1e9 else None

    def run_fields(self) -> dict[str, Any]:
        load = asked_load(self.rate_asked, self.concurrency_asked)
        return {"model": self.model, "load": load, "planned_runs": round(self.num_prompts) or None}

    def run(self, record: dict[str, Any]) -> Run:
        """`record` is all of the result, since the percentiles in it are the user's choice."""
        errors = max(self.num_prompts - self.completed, 0) if self.failed is None and self.num_prompts else self.failed
        if self.completed < 1:
            return all_failed(errors, **self.run_fields())
        percentiles_ms = {
            metric: {point: ms for suffix in suffixes for point, ms in percentiles_in(record, suffix=suffix).items()}
            for metric, suffixes in _SUFFIXES.items()
        }
        if self.median_ttft_ms is None or (self.median_tpot_ms is None and self.median_e2e_ms is None):
            raise InputError("A summary needs the median TTFT, and the median TPOT or E2E. Run with those metrics on.")
        tokens = self.total_output_tokens / self.completed
        mean_e2e_ms = self.mean_e2e_ms
        if mean_e2e_ms is None:
            tpot_ms = self.mean_tpot_ms or self.median_tpot_ms or 0
            mean_e2e_ms = (self.mean_ttft_ms or self.median_ttft_ms) + tpot_ms * max(tokens - 1, 0)
        requests_per_s = self.completed / self.duration_s if self.duration_s else self.request_throughput
        return from_totals(
            self.median_ttft_ms,
            self.median_e2e_ms,
            tokens,
            tpot_ms=self.median_tpot_ms or self._token_weighted_tpot_ms(tokens),
            prompt_tokens=round(self.total_input_tokens / self.completed) or None,
            concurrency=as_concurrency(self.stated_mean_in_flight) or concurrency_at_rate(requests_per_s, mean_e2e_ms),
            **summary_fields(self.completed, errors, percentiles_ms, _ADVICE),
            **self.run_fields(),
        )

    def _token_weighted_tpot_ms(self, tokens: float) -> float | None:
        """Older SGLang gives no TPOT. The mean count of tokens goes with the mean times, and not with the medians."""
        if self.mean_e2e_ms is None or self.mean_ttft_ms is None or tokens <= 1:
            return self.median_tpot_ms
        return max(self.mean_e2e_ms - self.mean_ttft_ms, 0) / (tokens - 1)


class _RequestLists(ResultFields):
    ttfts: list[Number | None] = []
    itls: list[list[Number]] = []
    input_lens: list[int] = []
    output_lens: list[int] = []
    cached_tokens: list[int | None] = []
    generated_texts: list[AnyText] = []
    errors: list[AnyText] = []
    start_times: list[Number] = []

    def runs(self, summary: _ServingResult, file: ResultFile) -> list[Run]:
        columns = {key: values for key, values in self if values}
        if len({len(values) for values in columns.values()}) > 1:
            raise InputError(f"The lists {', '.join(columns)} must have one entry for each request.")
        rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
        runs = [_request(row, summary.run_fields(), file.with_events) for row in file.with_progress(rows)]
        if self.start_times:
            # They are on the client's own monotonic clock: good for overlap, but not Unix time.
            note_concurrency(runs, [1000 * start for start in self.start_times])
        elif summary.duration_s:
            busy_s = sum(run.metrics.e2e_ms or 0 for run in runs) / 1000
            for run in runs:
                run.concurrency = as_concurrency(summary.stated_mean_in_flight or busy_s / summary.duration_s)
        return runs


def _request(row: dict[str, Any], fields: dict[str, Any], with_events: bool) -> Run:
    fields |= {
        "prompt_tokens": row.get("input_lens"),
        "cached_tokens": row.get("cached_tokens"),
        "text": row.get("generated_texts", ""),
    }
    # A failed request has 0 output tokens, and often an empty error.
    if row.get("errors") or row.get("output_lens") == 0 or not row["ttfts"]:
        return failed(row.get("errors", ""), **fields)
    if "itls" not in row:
        return from_totals(1000 * row["ttfts"], None, row.get("output_lens"), **fields)
    gaps_ms = [1000 * gap for gap in row["itls"]]
    return from_gaps(1000 * row["ttfts"], gaps_ms, row.get("output_lens"), with_events=with_events, **fields)


def _saved(record: dict[str, Any]) -> list[dict[str, Any]]:
    return [record] if "ttfts" in record or record.keys() >= {"completed", "total_output_tokens"} else []


def recognises(file: ResultFile) -> bool:
    return file.holds(_saved) or (_TITLE in file.text and "TTFT" in file.text)


def read(file: ResultFile) -> list[Run]:
    if file.holds(_saved):
        records = file.found(_saved)
    else:
        records = [_printed(block) for block in file.text.split(_TITLE)[1:] if _PRINTED_FIGURE.search(block)]
    results = [(record, validate(_ServingResult, record), validate(_RequestLists, record)) for record in records]
    check_run_count(sum(len(details.ttfts) or 1 for _, _, details in results))
    return kept_apart(
        [
            details.runs(summary, file) if details.ttfts else [summary.run(record)]
            for record, summary, details in results
        ]
    )


def _printed(block: str) -> dict[str, Any]:
    figures = _PRINTED_FIGURE.findall(block.partition("=" * 40)[0])
    record = {column_key(label): float(value) for label, value in reversed(figures)}
    if not record.keys() >= {"successful_requests", "total_generated_tokens"}:
        raise InputError('A printed result needs its lines "Successful requests" and "Total generated tokens".')
    return record
