"""llmperf's `*_individual_responses.json`, and its summary. Its inter-token latency includes TTFT, so it is unused."""

from typing import Any

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.importers.result_file import AnyText, Number, ResultFields, ResultFile, at
from tokenpace.emulator.importers.runs import concurrency_at_rate, failed, from_totals
from tokenpace.emulator.importers.summaries import all_failed, asked_load, kept_apart, percentiles_in, summary_fields
from tokenpace.emulator.records.measured import Metric
from tokenpace.emulator.records.run import Run

NAME = "llmperf"
_QUANTILES: dict[Metric, str] = {"ttft": "results_ttft_s_quantiles_", "e2e": "results_end_to_end_latency_s_quantiles_"}


class _LlmperfResult(ResultFields):
    """One request, or the medians of many."""

    ttft_s: Number | None = at("ttft_s", "results_ttft_s_quantiles_p50")
    e2e_s: Number | None = at("end_to_end_latency_s", "results_end_to_end_latency_s_quantiles_p50")
    prompt_tokens: Number | None = at("number_input_tokens", "results_number_input_tokens_quantiles_p50")
    output_tokens: Number | None = at("number_output_tokens", "results_number_output_tokens_quantiles_p50")
    text: AnyText = at("GEN_TEXT", default="")
    error_code: AnyText = ""
    error_msg: AnyText = ""
    model: AnyText | None = None
    complete: Number = at("results_num_completed_requests", default=0)
    errors: Number = at("results_number_errors", default=0)
    requests_per_min: Number = at("results_num_completed_requests_per_min", default=0)
    mean_e2e_s: Number = at("results_end_to_end_latency_s_mean", default=0)
    clients: Number | None = at("num_concurrent_requests")

    def run(self, record: dict[str, Any]) -> Run:
        if self.errors and not self.complete:
            return all_failed(self.errors, model=self.model)
        fields: dict[str, Any] = {"prompt_tokens": round(self.prompt_tokens or 0) or None, "text": self.text}
        if self.error_code:
            return failed(f"Error {self.error_code}: {self.error_msg:.400}", **fields)
        if self.ttft_s is None or self.e2e_s is None:
            raise InputError("A complete request needs ttft_s and end_to_end_latency_s.")
        if self.complete:
            # Each client always has a request under way, so their number will do if the rate is not there.
            concurrency = concurrency_at_rate(self.requests_per_min / 60, 1000 * self.mean_e2e_s) or self.clients
            fields |= {"concurrency": concurrency, "load": asked_load(None, self.clients)}
            percentiles_ms = {metric: percentiles_in(record, 1000, prefix) for metric, prefix in _QUANTILES.items()}
            fields |= summary_fields(self.complete, self.errors, percentiles_ms)
        return from_totals(1000 * self.ttft_s, 1000 * self.e2e_s, self.output_tokens, model=self.model, **fields)


def recognises(file: ResultFile) -> bool:
    return file.has("ttft_s") or file.has("error_code", "error_msg") or file.has("results_ttft_s_quantiles_p50")


def read(file: ResultFile) -> list[Run]:
    runs = [result.run(record) for result, record in zip(file.records_as(_LlmperfResult), file.records, strict=True)]
    return kept_apart([[run] for run in runs]) if all(run.summary for run in runs) else runs
