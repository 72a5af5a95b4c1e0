"""llmperf's `*_individual_responses.json`, and its summary. Its inter-token latency includes TTFT, so it is unused."""

from collections.abc import Sequence

from emulator.importers.fields import Record, count, needed, text_of
from emulator.importers.figures import failed, from_totals, summary_note
from emulator.records.run import Run


def recognises(record: Record) -> bool:
    return "ttft_s" in record or "error_code" in record or "results_ttft_s_quantiles_p50" in record


def read(records: Sequence[Record]) -> list[Run]:
    return [_summary(record) if "results_ttft_s_quantiles_p50" in record else _request(record) for record in records]


def _request(record: Record) -> Run:
    fields = {"prompt_tokens": count(record, "number_input_tokens"), "text": text_of(record, "GEN_TEXT")}
    if record.get("error_code") is not None:
        return failed(f"Error {text_of(record, 'error_code')}: {text_of(record, 'error_msg'):.400}", **fields)
    ttft_ms, e2e_ms = (needed(record, key, 1000) for key in ("ttft_s", "end_to_end_latency_s"))
    return from_totals(ttft_ms, e2e_ms, count(record, "number_output_tokens"), **fields)


def _summary(record: Record) -> Run:
    median = "results_{}_quantiles_p50".format
    complete, errors = (count(record, f"results_{key}") or 0 for key in ("num_completed_requests", "number_errors"))
    return from_totals(
        needed(record, median("ttft_s"), 1000),
        needed(record, median("end_to_end_latency_s"), 1000),
        count(record, median("number_output_tokens")),
        prompt_tokens=count(record, median("number_input_tokens")),
        model=text_of(record, "model") or None,
        concurrency=count(record, "num_concurrent_requests"),
        notes=[summary_note(complete, errors)],
    )
