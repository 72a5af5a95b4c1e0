"""`vllm bench serve --save-result`, with or without `--save-detailed`. Lists are in seconds, summaries in ms."""

from collections.abc import Sequence
from typing import Any

from emulator.analysis.load import note_concurrency
from emulator.errors import InputError
from emulator.importers.fields import Record, checked_number, count, listed, needed, number, text_of
from emulator.importers.figures import failed, from_gaps, from_totals, summary_note
from emulator.records.run import Run
from emulator.records.trace import check_run_count

_COLUMNS = ("ttfts", "itls", "input_lens", "output_lens", "generated_texts", "errors", "start_times")


def recognises(record: Record) -> bool:
    return "ttfts" in record or ("completed" in record and "total_output_tokens" in record)


def read(records: Sequence[Record]) -> list[Run]:
    check_run_count(sum(len(listed(record, "ttfts")) for record in records))
    return [run for record in records for run in (_detailed(record) if record.get("ttfts") else [_summary(record)])]


def _detailed(record: Record) -> list[Run]:
    columns = {key: values for key in _COLUMNS if (values := listed(record, key))}
    if len({len(values) for values in columns.values()}) > 1:
        raise InputError(f"The lists {', '.join(columns)} must have one entry for each request.")
    shared = {"model": text_of(record, "model_id") or None, "concurrency": count(record, "max_concurrency")}
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    runs = []
    for row in rows:
        fields: dict[str, Any] = {
            **shared,
            "prompt_tokens": count(row, "input_lens"),
            "text": text_of(row, "generated_texts"),
        }
        # A failed request has 0 output tokens, and often an empty error.
        if row.get("errors") or row.get("output_lens") == 0 or not row["ttfts"]:
            runs.append(failed(text_of(row, "errors"), **fields))
        else:
            gaps_ms = [1000 * checked_number(gap, "itls") for gap in listed(row, "itls")]
            runs.append(from_gaps(needed(row, "ttfts", 1000), gaps_ms, count(row, "output_lens"), **fields))
    # Start times are on the client's own monotonic clock: good for overlap, but not Unix time.
    note_concurrency(runs, [number(row, "start_times", 1000) for row in rows])
    return runs


def _summary(record: Record) -> Run:
    complete = count(record, "completed") or 0
    errors = count(record, "failed") or max((count(record, "num_prompts") or 0) - complete, 0)
    model = text_of(record, "model_id") or None
    if not complete:
        return failed(f"All {errors:,} requests failed.", model=model)
    tokens = round(needed(record, "total_output_tokens") / complete)
    ttft_ms = needed(record, "median_ttft_ms")
    return from_totals(
        ttft_ms,
        ttft_ms + needed(record, "median_tpot_ms") * max(tokens - 1, 0),
        tokens,
        prompt_tokens=round((number(record, "total_input_tokens") or 0) / complete),
        model=model,
        concurrency=count(record, "max_concurrency"),
        notes=[f"{summary_note(complete, errors)} --save-detailed keeps every request."],
    )
