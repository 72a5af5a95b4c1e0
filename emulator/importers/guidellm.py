"""guidellm's `benchmarks.json`. Its TPOT includes TTFT, so figures come from the timestamps, in Unix seconds."""

from pydantic import BaseModel

from emulator.analysis.load import note_concurrency
from emulator.importers.result_file import AnyText, Number, ResultFile, at
from emulator.importers.runs import failed, from_totals
from emulator.records.run import Run
from emulator.records.trace import check_run_count

NAME = "guidellm"


class _Request(BaseModel):
    # The second of each pair of names is from before version 0.4.
    start: Number | None = at("info.timings.request_start", "start_time")
    first: Number | None = at("info.timings.first_token_iteration", "first_token_time")
    last: Number | None = at("info.timings.last_token_iteration", "last_token_time")
    error: AnyText = at("info.error", "error", default="")
    request_latency: Number | None = None
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    output: AnyText = ""

    def run(self, status: str, model: str | None) -> Run:
        start_ms = self.start and 1000 * self.start
        fields = {"started_at_ms": start_ms, "prompt_tokens": self.prompt_tokens, "text": self.output, "model": model}
        if status == "failed":
            return failed(self.error, status, **fields)
        ttft_ms, e2e_ms = (1000 * (end - self.start) if self.start and end else None for end in (self.first, self.last))
        if not e2e_ms and self.request_latency:
            e2e_ms = 1000 * self.request_latency
        return from_totals(ttft_ms, e2e_ms, self.output_tokens, status=status, **fields)


class _Benchmark(BaseModel):
    model: AnyText | None = at("config.backend.model")
    warmup_value: Number | None = at("config.warmup.value")
    warmup_percent: Number | None = at("config.warmup.percent")
    start: Number | None = at("scheduler_metrics.measure_start_time")
    end: Number | None = at("scheduler_metrics.measure_end_time")
    successful: list[_Request] | None = at("requests.successful")
    errored: list[_Request] | None = at("requests.errored")
    incomplete: list[_Request] | None = at("requests.incomplete")

    def runs(self) -> list[Run]:
        groups = {"complete": self.successful, "failed": self.errored, "cancelled": self.incomplete}
        runs = [request.run(status, self.model) for status, group in groups.items() for request in group or []]
        note_concurrency(runs)
        # Requests are listed from the start of the warm-up to the end of the cool-down.
        if self.start and (self.warmup_value or self.warmup_percent):
            runs = [run for run in runs if (run.started_at_ms or 0) + (run.metrics.e2e_ms or 0) > 1000 * self.start]
        runs = [run for run in runs if not self.end or (run.started_at_ms or 0) <= 1000 * self.end]
        return sorted(runs, key=lambda run: run.started_at_ms or 0)


class _Report(BaseModel):
    benchmarks: list[_Benchmark]


def recognises(file: ResultFile) -> bool:
    return file.has("benchmarks")


def read(file: ResultFile) -> list[Run]:
    runs = [run for report in file.records_as(_Report) for each in report.benchmarks for run in each.runs()]
    check_run_count(len(runs))
    return runs
