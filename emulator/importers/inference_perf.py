"""inference-perf's lifecycle reports: the summary, a stage's, or each request's. Times are in seconds."""

from typing import Annotated, Any

from pydantic import Field
from tokenpace.emulator.analysis.load import note_concurrency
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.importers.result_file import AnyText, Number, ResultFields, ResultFile, at
from tokenpace.emulator.importers.runs import concurrency_at_rate, failed, from_totals
from tokenpace.emulator.importers.summaries import all_failed, asked_load, kept_apart, percentiles_in, summary_fields
from tokenpace.emulator.records.run import Run

NAME = "inference-perf"
_AGREEING_WITHIN = 1.25
_TPOT_REPLACED = "Its time per output token does not fit its other figures, so the pace is computed from those."

_Statistics = dict[str, Annotated[float, Field(strict=True, allow_inf_nan=False)]]


class _LifecycleSummary(ResultFields):
    complete: Number = at("successes.count", default=0)
    errors: Number = at("failures.count", default=0)
    ttft_s: _Statistics = at("successes.latency.time_to_first_token", default={})
    tpot_s: _Statistics = at("successes.latency.time_per_output_token", default={})
    e2e_s: _Statistics = at("successes.latency.request_latency", default={})
    prompt_tokens: _Statistics = at("successes.prompt_len", "successes.prompt_tokens", default={})
    output_tokens: _Statistics = at("successes.output_tokens", "successes.output_len", default={})
    requests_per_s: Number | None = at("successes.throughput.requests_per_sec")
    rate_asked: Any = at("load_summary.requested_rate")
    concurrency_asked: Any = at("load_summary.concurrency")

    def run(self) -> Run:
        # A stage with a fixed concurrency states a rate too, which it does not keep to.
        load = asked_load(None, self.concurrency_asked) or asked_load(self.rate_asked, None)
        if not self.complete:
            return all_failed(self.errors, load=load)
        ttft, tpot, e2e = (percentiles_in(each, 1000) for each in (self.ttft_s, self.tpot_s, self.e2e_s))
        if 50 not in e2e:
            raise InputError("A summary needs the request latency's median. Add 50 to the report's percentiles.")
        tokens = percentiles_in(self.output_tokens).get(50)
        # Some releases divide by the chunks that they read, of which there may be two for each token.
        implied_ms = (e2e[50] - ttft[50]) / (tokens - 1) if 50 in ttft and tokens and tokens > 1 else None
        is_off = implied_ms and 50 in tpot and not 1 / _AGREEING_WITHIN < tpot[50] / implied_ms < _AGREEING_WITHIN
        tpot = {} if is_off else tpot
        run = from_totals(
            ttft.get(50),
            e2e[50],
            tokens,
            tpot_ms=tpot.get(50),
            prompt_tokens=round(percentiles_in(self.prompt_tokens).get(50, 0)) or None,
            concurrency=concurrency_at_rate(self.requests_per_s, 1000 * self.e2e_s.get("mean", 0)),
            load=load,
            **summary_fields(self.complete, self.errors, {"ttft": ttft, "tpot": tpot, "e2e": e2e}),
        )
        return run.changed(notes=[*run.notes, _TPOT_REPLACED]) if is_off else run


class _LifecycleRequest(ResultFields):
    """Its times are on the client's own monotonic clock."""

    start_time: Number
    end_time: Number
    token_times: list[Number] = at("info.response_metrics.output_token_times", "info.output_token_times", default=[])
    prompt_tokens: int | None = at("info.request_metrics.text.input_tokens", "info.input_tokens")
    output_tokens: int | None = at(
        "info.response_metrics.server_usage.completion_tokens",
        "info.response_metrics.output_tokens",
        "info.output_tokens",
    )
    error: AnyText = at("error.error_msg", "error", default="")

    def run(self) -> Run:
        times_ms = [1000 * (time - self.start_time) for time in self.token_times or [self.end_time]]
        if self.error:
            return failed(self.error, ended_ms=1000 * max(self.end_time - self.start_time, 0))
        ttft_ms = times_ms[0] if self.token_times else None
        return from_totals(ttft_ms, times_ms[-1], self.output_tokens, prompt_tokens=self.prompt_tokens)


def _lists_requests(file: ResultFile) -> bool:
    return file.has("start_time", "end_time", "request", "info")


def recognises(file: ResultFile) -> bool:
    return file.has("load_summary", "successes") or _lists_requests(file)


def read(file: ResultFile) -> list[Run]:
    if not _lists_requests(file):
        return kept_apart([[summary.run()] for summary in file.records_as(_LifecycleSummary, "successes")])
    requests = file.records_as(_LifecycleRequest)
    runs = [request.run() for request in requests]
    note_concurrency(runs, [1000 * request.start_time for request in requests])
    return runs
