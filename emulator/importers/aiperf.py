"""aiperf's `profile_export.jsonl`, and the summary of aiperf or genai-perf as JSON, CSV or a printed table.

Each figure names its unit.
"""

import math
import re
from bisect import bisect_left
from typing import Any

from pydantic import ConfigDict, model_validator
from tokenpace.emulator.analysis.load import note_concurrency
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.numbers import is_number
from tokenpace.emulator.files.sheet import Sheet, column_key
from tokenpace.emulator.files.tables import Layout
from tokenpace.emulator.importers.result_file import AnyText, Number, ResultFields, ResultFile, at
from tokenpace.emulator.importers.runs import MS_PER_UNIT, concurrency_at_rate, failed, from_gaps, from_totals
from tokenpace.emulator.importers.summaries import (
    Percentiles,
    all_failed,
    asked_load,
    kept_apart,
    percentiles_in,
    summary_fields,
)
from tokenpace.emulator.records.measured import Metric
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.validation import validate

NAME = "aiperf, genai-perf"
_NAME_COLUMNS = {"metric", "statistic"}
_STATISTICS = Layout(lambda keys: keys & _NAME_COLUMNS and "avg" in keys and keys & {"p50", "p99"}, "metric|statistic")
_ANY_TABLE = Layout(lambda keys: keys & _NAME_COLUMNS and keys & {"avg", "value"}, "metric|statistic")
_ERRORS = Layout(lambda keys: keys >= {"code", "type", "message", "count"}, "message")
_THROUGHPUT_LINE = re.compile(r"^Request throughput \(per sec\): (\d+\.\d+)", re.IGNORECASE | re.MULTILINE)
_PERCENTILE_COLUMN = re.compile(r"p\d\d?|min|max")
_OLDER_NAMES = {"num_output_token": "output_sequence_length", "num_input_token": "input_sequence_length"}
_HIDDEN_REASONING = "The model reasoned without showing it. That time is in TTFT, and those tokens are left out."


class _AiperfFigure(ResultFields):
    """A request's `value`, or a summary's statistics."""

    model_config = ConfigDict(extra="allow")
    unit: AnyText = "ms"
    stated: Number | None = at("value", "p50")
    avg: Number | None = None

    @property
    def value(self) -> float | None:
        """genai-perf prints no median."""
        return self.avg if self.stated is None else self.stated

    @property
    def value_ms(self) -> float | None:
        return None if self.value is None else self.value * _ms_per(self.unit)

    def percentiles_ms(self) -> Percentiles:
        return percentiles_in({"p50": self.stated, **(self.model_extra or {})}, _ms_per(self.unit))


def _ms_per(unit: str) -> float:
    if unit not in MS_PER_UNIT:
        raise InputError(f"A time is in {unit!r:.20}, and the units known are ns, us, ms and sec.")
    return MS_PER_UNIT[unit]


class _AiperfFigures(ResultFields):
    time_to_first_token: _AiperfFigure = at("time_to_first_token", "ttft", default=_AiperfFigure())
    time_to_first_output_token: _AiperfFigure = _AiperfFigure()
    request_latency: _AiperfFigure = _AiperfFigure()
    inter_token_latency: _AiperfFigure = _AiperfFigure()
    input_sequence_length: _AiperfFigure = at(
        "input_sequence_length", "usage_prompt_tokens", "num_input_token", default=_AiperfFigure()
    )
    output_sequence_length: _AiperfFigure = at(
        "output_sequence_length", "usage_completion_tokens", "num_output_token", default=_AiperfFigure()
    )
    reasoning_token_count: _AiperfFigure = _AiperfFigure()
    usage_prompt_cache_read_tokens: _AiperfFigure = _AiperfFigure()
    request_throughput: _AiperfFigure = _AiperfFigure()
    request_count: _AiperfFigure = _AiperfFigure()
    error_request_count: _AiperfFigure = _AiperfFigure()

    def run_fields(self) -> dict[str, Any]:
        counts = {"prompt_tokens": self.input_sequence_length, "cached_tokens": self.usage_prompt_cache_read_tokens}
        return {name: round(count.value) for name, count in counts.items() if count.value is not None}


class _ErrorCount(ResultFields):
    count: Number = 0


class _AiperfSummary(_AiperfFigures):
    model_names: list[AnyText] = at("input_config.endpoint.model_names", "input_config.model_names", default=[])
    rate_asked: Any = at("input_config.loadgen.request_rate", "input_config.perf_analyzer.stimulus.request_rate")
    concurrency_asked: Any = at("input_config.loadgen.concurrency", "input_config.perf_analyzer.stimulus.concurrency")
    requests_asked: Number = at("input_config.loadgen.request_count", default=0)
    error_summary: list[_ErrorCount] = []
    was_cancelled: bool = False
    counts_errors: bool = True

    @model_validator(mode="before")
    @classmethod
    def _lift_figures(cls, record: dict[str, Any]) -> dict[str, Any]:
        """Early releases keep them one level down."""
        return record | record["records"] if isinstance(record.get("records"), dict) else record

    def run(self) -> Run:
        complete = self.request_count.avg
        errors = self.error_request_count.avg or sum(each.count for each in self.error_summary)
        fields: dict[str, Any] = {"model": ", ".join(self.model_names) or None}
        fields |= self.run_fields() | {"load": asked_load(self.rate_asked, self.concurrency_asked)}
        latency = self.request_latency
        if latency.value is None:
            if errors and not complete:
                return all_failed(errors, **fields)
            raise InputError("A summary needs the request latency.")
        if self.was_cancelled and self.requests_asked > (complete or 0) + errors:
            fields["planned_runs"] = round(self.requests_asked)
        elif self.was_cancelled:
            fields |= {"status": "incomplete", "error": "The benchmark was stopped before its end."}
        figures: dict[Metric, _AiperfFigure] = {
            "ttft": self.time_to_first_token,
            "tpot": self.inter_token_latency,
            "e2e": latency,
        }
        fields |= summary_fields(
            complete,
            errors if self.counts_errors else None,
            {metric: figure.percentiles_ms() for metric, figure in figures.items()},
            advice="aiperf's profile_export.jsonl has every request." if self.counts_errors else "",
            typical="means" if latency.stated is None else "medians",
        )
        return from_totals(
            self.time_to_first_token.value_ms,
            latency.value_ms,
            self.output_sequence_length.value,
            tpot_ms=self.inter_token_latency.value_ms,
            first_answer_ms=self.time_to_first_output_token.value_ms,
            concurrency=concurrency_at_rate(self.request_throughput.avg, (latency.avg or 0) * _ms_per(latency.unit)),
            **fields,
        )


class _AiperfRequest(ResultFields):
    figures: _AiperfFigures = at("metrics", default=_AiperfFigures())
    gaps: list[Number] = at("metrics.inter_chunk_latency.value", default=[])
    gap_unit: AnyText = at("metrics.inter_chunk_latency.unit", default="ms")
    answer_tokens: Number | None = at("metrics.output_token_count.value")
    start_ns: Number = at("metadata.request_start_ns", default=0)
    end_ns: Number = at("metadata.request_end_ns", default=0)
    phase: AnyText = at("metadata.benchmark_phase")
    cancelled: bool | None = at("metadata.was_cancelled")
    error: AnyText = at("error.message", "error", default="")

    def run(self, with_events: bool) -> Run:
        figures = self.figures
        fields = figures.run_fields()
        fields["started_at_ms"] = self.start_ns / 1e6 or None
        if self.error or self.cancelled:
            fields["ended_ms"] = (self.end_ns - self.start_ns) / 1e6 if self.end_ns > self.start_ns > 0 else None
            return failed(self.error, "cancelled" if self.cancelled else "failed", **fields)
        ttft_ms = figures.time_to_first_token.value_ms
        first_answer_ms = figures.time_to_first_output_token.value_ms
        tokens = figures.output_sequence_length.value
        reasoning_tokens = figures.reasoning_token_count.value
        if reasoning_tokens and tokens and ttft_ms and first_answer_ms == ttft_ms:
            tokens = max(tokens - reasoning_tokens, 1)
            fields["notes"] = [_HIDDEN_REASONING]
        if not self.gaps or ttft_ms is None:
            e2e_ms = figures.request_latency.value_ms
            if e2e_ms is None:
                raise InputError("A complete request needs its request_latency.")
            return from_totals(ttft_ms, e2e_ms, tokens, first_answer_ms=first_answer_ms, **fields)
        if reasoning_tokens and first_answer_ms is None and not self.answer_tokens:
            first_answer_ms = math.inf
        gaps_ms = [gap * _ms_per(self.gap_unit) for gap in self.gaps]
        return from_gaps(ttft_ms, gaps_ms, tokens, with_events=with_events, first_answer_ms=first_answer_ms, **fields)


def recognises(file: ResultFile) -> bool:
    paths = ("metadata.request_start_ns", "request_latency.unit", "records.request_latency", "error_request_count.avg")
    return any(map(file.has, paths)) or (_STATISTICS.is_in(file.text) and "latency" in file.text.lower())


def read(file: ResultFile) -> list[Run]:
    if file.has("metadata.request_start_ns"):
        requests = [request for request in file.records_as(_AiperfRequest) if request.phase != "warmup"]
        file.leave_out(len(file.records) - len(requests), "request", "as a warm-up")
        runs = [request.run(file.with_events) for request in file.with_progress(requests)]
        note_concurrency(runs)
        return runs
    if any(map(file.has, ("request_latency", "records.request_latency", "error_request_count"))):
        summaries = file.records_as(_AiperfSummary)
    else:
        summaries = [validate(_AiperfSummary, record) for record in _table_records(file)]
    return kept_apart([[summary.run()] for summary in summaries])


def _table_records(file: ResultFile) -> list[dict[str, Any]]:
    """A summary's figures are spread over several tables. A figure that comes again begins the next summary."""
    records: list[dict[str, Any]] = [{}]
    last_lines = [0]
    for table in _ANY_TABLE.tables(file.text):
        sheet = table.read("the table")
        for name, figure in _table_figures(sheet).items():
            if name in records[-1]:
                records.append({})
                last_lines.append(0)
            records[-1] |= {name: figure, "counts_errors": "metric" in sheet.keys}
            last_lines[-1] = table.line
        if throughput := _THROUGHPUT_LINE.search(table.text):
            records[-1]["request_throughput"] = {"avg": float(throughput[1])}
    for table in _ERRORS.tables(file.text):
        counts = table.read("the table of errors").where("count", is_number).numbers("count", whole=True)
        # aiperf prints its errors above the figures that they belong to.
        record = records[min(bisect_left(last_lines, table.line), len(records) - 1)]
        record["error_summary"] = [{"count": count} for count in counts]
    return records


def _table_figures(sheet: Sheet) -> dict[str, Any]:
    mean_key = sheet.first_of("avg", "value") or ""
    labels: list[str] = []
    for line, label, cell in zip(sheet.lines, sheet.texts(*_NAME_COLUMNS), sheet.texts(mean_key), strict=True):
        if "…" in cell:
            raise InputError(f"The terminal cut a figure short on line {line}. Give the saved CSV or JSON instead.")
        if is_number(cell):
            labels.append(label)
        elif labels and not cell.strip() and sheet.delimiter == "|":
            labels[-1] += f" {label}"  # A narrow terminal wraps a long name.
    sheet = sheet.where(mean_key, is_number)
    columns = {"avg": sheet.numbers(mean_key)}
    for key in filter(_PERCENTILE_COLUMN.fullmatch, sheet.keys):
        columns[key] = sheet.numbers(key) if "…" not in "".join(sheet.texts(key)) else [None] * len(labels)
    figures = {}
    for index, label in enumerate(labels):
        name, _, unit = (column_key(part) for part in label.partition("("))
        name = _OLDER_NAMES.get(name, name)
        if name in _AiperfFigures.model_fields:
            figures[name] = {"unit": unit} | {key: cells[index] for key, cells in columns.items()}
    return figures
