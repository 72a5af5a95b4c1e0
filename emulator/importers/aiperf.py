"""aiperf's `profile_export.jsonl`, and its summary `profile_export_aiperf.json`. Each figure names its unit."""

from collections.abc import Sequence
from typing import Any

from emulator.analysis.load import note_concurrency
from emulator.errors import InputError
from emulator.importers.fields import Record, checked_number, count, listed, number, part, text_of
from emulator.importers.figures import failed, from_gaps, from_totals, summary_note
from emulator.records.run import Run

_MS_PER_UNIT = {"ns": 1e-6, "us": 1e-3, "ms": 1, "s": 1000, "sec": 1000}


def recognises(record: Record) -> bool:
    return "request_start_ns" in part(record, "metadata") or "unit" in part(record, "request_latency")


def read(records: Sequence[Record]) -> list[Run]:
    timed = [record for record in records if part(record, "metadata").get("benchmark_phase") != "warmup"]
    runs = [_summary(record) if "request_latency" in record else _request(record) for record in timed]
    note_concurrency(runs)
    return runs


def _ms_per_unit(figure: Record) -> float:
    if (unit := figure.get("unit", "ms")) not in _MS_PER_UNIT:
        raise InputError(f"A time is in {unit!r:.20}, and the units known are {', '.join(_MS_PER_UNIT)}.")
    return _MS_PER_UNIT[unit]


def _times_ms(figures: Record, statistic: str) -> tuple[float | None, float | None]:
    ttft, e2e = (part(figures, name) for name in ("time_to_first_token", "request_latency"))
    return number(ttft, statistic, _ms_per_unit(ttft)), number(e2e, statistic, _ms_per_unit(e2e))


def _request(record: Record) -> Run:
    metadata, figures = part(record, "metadata"), part(record, "metrics")
    fields: dict[str, Any] = {
        "started_at_ms": number(metadata, "request_start_ns", 1e-6),
        "prompt_tokens": count(part(figures, "input_sequence_length"), "value"),
    }
    if record.get("error") or metadata.get("was_cancelled"):
        status = "cancelled" if metadata.get("was_cancelled") else "failed"
        return failed(text_of(part(record, "error"), "message"), status=status, **fields)
    ttft_ms, e2e_ms = _times_ms(figures, "value")
    tokens = count(part(figures, "output_sequence_length"), "value")
    gaps = part(figures, "inter_chunk_latency")
    gaps_ms = [checked_number(gap, "inter_chunk_latency") * _ms_per_unit(gaps) for gap in listed(gaps, "value")]
    if gaps_ms and ttft_ms is not None:
        return from_gaps(ttft_ms, gaps_ms, tokens, **fields)
    return from_totals(ttft_ms, e2e_ms, tokens, **fields)


def _summary(record: Record) -> Run:
    complete, errors = (count(part(record, key), "avg") or 0 for key in ("request_count", "error_request_count"))
    return from_totals(
        *_times_ms(record, "p50"),
        count(part(record, "output_sequence_length"), "p50"),
        prompt_tokens=count(part(record, "input_sequence_length"), "p50"),
        notes=[f"{summary_note(complete, errors)} profile_export.jsonl has every request."],
    )
