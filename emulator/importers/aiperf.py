"""aiperf's `profile_export.jsonl`, and its summary `profile_export_aiperf.json`. Each figure names its unit."""

from typing import Any, Literal

from pydantic import BaseModel

from emulator.analysis.load import note_concurrency
from emulator.importers.result_file import AnyText, Number, ResultFile, at
from emulator.importers.runs import failed, from_gaps, from_totals, summary_note
from emulator.records.run import Run

NAME = "aiperf"
_MS_PER_UNIT = {"ns": 1e-6, "us": 1e-3, "ms": 1, "s": 1000, "sec": 1000}


class _Time(BaseModel):
    unit: Literal["ns", "us", "ms", "s", "sec"] = "ms"
    value: Number | list[Number] | None = None
    p50: Number | None = None

    @property
    def all_ms(self) -> list[float]:
        values = self.value if isinstance(self.value, list) else [self.value or self.p50]
        return [value * _MS_PER_UNIT[self.unit] for value in values if value is not None]

    @property
    def ms(self) -> float | None:
        return next(iter(self.all_ms), None)


class _Result(BaseModel):
    """One request, or the medians of many."""

    ttft: _Time = at("metrics.time_to_first_token", "time_to_first_token", default=_Time())
    e2e: _Time = at("metrics.request_latency", "request_latency", default=_Time())
    gaps: _Time = at("metrics.inter_chunk_latency", default=_Time())
    prompt_tokens: Number = at("metrics.input_sequence_length.value", "input_sequence_length.p50", default=0)
    output_tokens: Number | None = at("metrics.output_sequence_length.value", "output_sequence_length.p50")
    start_ns: Number = at("metadata.request_start_ns", default=0)
    phase: AnyText = at("metadata.benchmark_phase")
    cancelled: bool | None = at("metadata.was_cancelled")
    error: AnyText = at("error.message", "error", default="")
    complete: Number = at("request_count.avg", default=0)
    errors: Number = at("error_request_count.avg", default=0)

    def run(self) -> Run:
        fields: dict[str, Any] = {"started_at_ms": self.start_ns / 1e6 or None}
        fields["prompt_tokens"] = round(self.prompt_tokens) or None
        if self.error or self.cancelled:
            return failed(self.error, "cancelled" if self.cancelled else "failed", **fields)
        if self.gaps.all_ms and self.ttft.ms is not None:
            return from_gaps(self.ttft.ms, self.gaps.all_ms, self.output_tokens, **fields)
        if not self.start_ns:
            fields["notes"] = [f"{summary_note(self.complete, self.errors)} profile_export.jsonl has every request."]
        return from_totals(self.ttft.ms, self.e2e.ms, self.output_tokens, **fields)


def recognises(file: ResultFile) -> bool:
    return file.has("metadata", "metrics") or file.has("metadata", "error") or file.has("request_latency")


def read(file: ResultFile) -> list[Run]:
    runs = [result.run() for result in file.records_as(_Result) if result.phase != "warmup"]
    note_concurrency(runs)
    return runs
