"""`vllm bench serve --save-result`, with or without `--save-detailed`. Lists are in seconds, summaries in ms."""

from pydantic import BaseModel

from emulator.analysis.load import note_concurrency
from emulator.errors import InputError
from emulator.importers.result_file import AnyText, Number, ResultFile
from emulator.importers.runs import failed, from_gaps, from_totals, summary_note
from emulator.records.run import Run
from emulator.records.trace import check_run_count

NAME = "vllm bench serve"


class _Result(BaseModel):
    model_id: AnyText | None = None
    max_concurrency: int | None = None
    num_prompts: Number = 0
    completed: Number = 0
    failed: Number = 0
    total_input_tokens: Number = 0
    total_output_tokens: Number = 0
    median_ttft_ms: Number | None = None
    median_tpot_ms: Number | None = None
    ttfts: list[Number | None] = []
    itls: list[list[Number]] = []
    input_lens: list[int] = []
    output_lens: list[int] = []
    generated_texts: list[AnyText] = []
    errors: list[AnyText] = []
    start_times: list[Number] = []


def recognises(file: ResultFile) -> bool:
    return file.has("ttfts") or file.has("completed", "total_output_tokens")


def read(file: ResultFile) -> list[Run]:
    results = file.records_as(_Result)
    check_run_count(sum(len(result.ttfts) for result in results))
    return [run for result in results for run in (_requests(result) if result.ttfts else [_summary(result)])]


def _requests(result: _Result) -> list[Run]:
    columns = {key: values for key, values in result if values and isinstance(values, list)}
    if len({len(values) for values in columns.values()}) > 1:
        raise InputError(f"The lists {', '.join(columns)} must have one entry for each request.")
    runs = []
    for index, ttft_s in enumerate(result.ttfts):
        row = {key: values[index] for key, values in columns.items()}
        fields = {"prompt_tokens": row.get("input_lens"), "text": row.get("generated_texts", "")}
        fields |= {"model": result.model_id, "concurrency": result.max_concurrency}
        # A failed request has 0 output tokens, and often an empty error.
        if row.get("errors") or row.get("output_lens") == 0 or not ttft_s:
            runs.append(failed(row.get("errors", ""), **fields))
        else:
            gaps_ms = [1000 * gap for gap in row.get("itls", [])]
            runs.append(from_gaps(1000 * ttft_s, gaps_ms, row.get("output_lens"), **fields))
    # Start times are on the client's own monotonic clock: good for overlap, but not Unix time.
    note_concurrency(runs, [1000 * start for start in result.start_times])
    return runs


def _summary(result: _Result) -> Run:
    errors = result.failed or max(result.num_prompts - result.completed, 0)
    if result.completed < 1:
        return failed(f"All {errors:,.0f} requests failed.", model=result.model_id)
    if result.median_ttft_ms is None or result.median_tpot_ms is None:
        raise InputError("A summary needs median_ttft_ms and median_tpot_ms.")
    tokens = round(result.total_output_tokens / result.completed)
    return from_totals(
        result.median_ttft_ms,
        result.median_ttft_ms + result.median_tpot_ms * max(tokens - 1, 0),
        tokens,
        prompt_tokens=round(result.total_input_tokens / result.completed),
        model=result.model_id,
        concurrency=result.max_concurrency,
        notes=[f"{summary_note(result.completed, errors)} --save-detailed keeps every request."],
    )
