"""llmperf's `*_individual_responses.json`, and its summary. Its inter-token latency includes TTFT, so it is unused."""

from typing import Any

from pydantic import BaseModel

from emulator.importers.result_file import AnyText, Number, ResultFile, at
from emulator.importers.runs import failed, from_totals, summary_note
from emulator.records.run import Run

NAME = "llmperf"


class _Result(BaseModel):
    """One request, or the medians of many."""

    ttft_s: Number = at("ttft_s", "results_ttft_s_quantiles_p50", default=0)
    e2e_s: Number = at("end_to_end_latency_s", "results_end_to_end_latency_s_quantiles_p50", default=0)
    prompt_tokens: Number = at("number_input_tokens", "results_number_input_tokens_quantiles_p50", default=0)
    output_tokens: Number | None = at("number_output_tokens", "results_number_output_tokens_quantiles_p50")
    text: AnyText = at("GEN_TEXT", default="")
    error_code: int | str | None = None
    error_msg: AnyText = ""
    model: AnyText | None = None
    num_concurrent_requests: int | None = None
    results_num_completed_requests: Number = 0
    results_number_errors: Number = 0

    def run(self) -> Run:
        fields: dict[str, Any] = {"prompt_tokens": round(self.prompt_tokens) or None, "text": self.text}
        if self.error_code is not None or not self.e2e_s:
            return failed(f"Error {self.error_code}: {self.error_msg:.400}", **fields)
        if self.results_num_completed_requests:
            note = summary_note(self.results_num_completed_requests, self.results_number_errors)
            fields |= {"model": self.model, "concurrency": self.num_concurrent_requests, "notes": [note]}
        return from_totals(1000 * self.ttft_s, 1000 * self.e2e_s, self.output_tokens, **fields)


def recognises(file: ResultFile) -> bool:
    return file.has("ttft_s") or file.has("error_code") or file.has("results_ttft_s_quantiles_p50")


def read(file: ResultFile) -> list[Run]:
    return [result.run() for result in file.records_as(_Result)]
