"""guidellm's `benchmarks.json`. Timestamps are Unix seconds. Its TPOT includes TTFT, and so is never used."""

from typing import Any

from tokenpace.emulator.analysis.load import note_concurrency
from tokenpace.emulator.importers.result_file import AnyText, Number, ResultFields, ResultFile, at
from tokenpace.emulator.importers.runs import as_concurrency, failed, from_totals
from tokenpace.emulator.importers.summaries import all_failed, asked_load, kept_apart, percentiles_in, summary_fields
from tokenpace.emulator.records.measured import Load, Metric
from tokenpace.emulator.records.run import Run

NAME = "guidellm"


class _GuidellmRequest(ResultFields):
    # The second of each pair of names is from before version 0.4.
    start: Number | None = at("info.timings.request_start", "start_time")
    first: Number | None = at("info.timings.first_token_iteration", "first_token_time")
    last: Number | None = at("info.timings.last_token_iteration", "last_token_time")
    end: Number | None = at("info.timings.request_end", "end_time")
    error: AnyText = at("info.error", "error", default="")
    first_answer: Number | None = at("info.timings.first_output_token_iteration")
    request_latency: Number | None = None
    prompt_tokens: int | None = None
    cached_tokens: int | None = at("cached_tokens", "input_metrics.cached_tokens")
    output_tokens: int | None = None
    output: AnyText = ""

    def run(self, status: str) -> Run:
        fields: dict[str, Any] = {
            "started_at_ms": self.start and 1000 * self.start,
            "prompt_tokens": self.prompt_tokens,
            "cached_tokens": self.cached_tokens,
            "text": self.output,
        }
        if status != "complete":
            fields["ended_ms"] = max(self._ms_until(self.end) or 0, 0) or None
        if status == "failed":
            return failed(self.error, **fields)
        e2e_ms = self._ms_until(self.last) or 1000 * (self.request_latency or 0) or None
        fields["first_answer_ms"] = self._ms_until(self.first_answer)
        return from_totals(self._ms_until(self.first), e2e_ms, self.output_tokens, status=status, **fields)

    def _ms_until(self, timestamp: float | None) -> float | None:
        return 1000 * (timestamp - self.start) if self.start and timestamp else None


class _Medians(ResultFields):
    """What was not measured, such as TTFT without streaming, is 0."""

    ttft_ms: Number = at("time_to_first_token_ms.successful.median", default=0)
    first_answer_ms: Number = at("time_to_first_output_token_ms.successful.median", default=0)
    tpot_ms: Number = at("inter_token_latency_ms.successful.median", default=0)
    e2e_s: Number = at("request_latency.successful.median", default=0)
    prompt_tokens: Number = at("prompt_token_count.successful.median", default=0)
    output_tokens: Number = at("output_token_count.successful.median", default=0)
    ttft_points: dict[str, Any] = at("time_to_first_token_ms.successful.percentiles", default={})
    tpot_points: dict[str, Any] = at("inter_token_latency_ms.successful.percentiles", default={})
    e2e_points: dict[str, Any] = at("request_latency.successful.percentiles", default={})

    def run(self, complete: float, errors: float) -> Run:
        percentiles_ms: dict[Metric, dict[float, float]] = {
            "ttft": percentiles_in(self.ttft_points | {"median": self.ttft_ms}),
            "tpot": percentiles_in(self.tpot_points | {"median": self.tpot_ms}),
            "e2e": percentiles_in(self.e2e_points | {"median": self.e2e_s}, 1000),
        }
        return from_totals(
            self.ttft_ms or None,
            1000 * self.e2e_s,
            self.output_tokens,
            tpot_ms=self.tpot_ms or None,
            first_answer_ms=self.first_answer_ms,
            prompt_tokens=round(self.prompt_tokens) or None,
            **summary_fields(complete or None, errors, percentiles_ms),
        )


class _GuidellmBenchmark(ResultFields):
    model: AnyText | None = at("config.backend.model", "worker.backend_model")
    strategy: AnyText = at("config.strategy.type_", "args.strategy.type_", default="")
    rate_asked: Any = at("config.strategy.rate", "args.strategy.rate")
    streams: Any = at("config.strategy.streams", "args.strategy.streams")
    warmup_value: Number | None = at("config.warmup.value")
    warmup_percent: Number | None = at("config.warmup.percent")
    start: Number | None = at("scheduler_metrics.measure_start_time")
    end: Number | None = at("scheduler_metrics.measure_end_time")
    complete: Number = at("metrics.request_totals.successful", "request_totals.successful", default=0)
    errors: Number = at("metrics.request_totals.errored", "request_totals.errored", default=0)
    concurrency: Number = at(
        "metrics.request_concurrency.total.mean", "metrics.request_concurrency.successful.mean", default=0
    )
    medians: _Medians = at("metrics", default=_Medians())
    successful: list[_GuidellmRequest] | None = at("requests.successful")
    errored: list[_GuidellmRequest] | None = at("requests.errored")
    incomplete: list[_GuidellmRequest] | None = at("requests.incomplete")

    @property
    def load(self) -> Load | None:
        rate = round(self.rate_asked, 2) if isinstance(self.rate_asked, float) else self.rate_asked
        stated = asked_load(rate, 1 if self.strategy == "synchronous" else self.streams)
        return stated or (Load(label=self.strategy.capitalize()) if self.strategy else None)

    def runs(self, file: ResultFile) -> list[Run]:
        listed = len(self.successful or [])
        if not listed and self.medians.e2e_s:
            runs = [self.medians.run(self.complete, self.errors)]
        else:
            runs = self._listed_runs(file) or ([all_failed(self.errors)] if self.errors else [])
            self._weigh(runs)
        load = self.load
        for run in runs:
            run.model = self.model
            run.load = load
            if listed < self.complete or not listed:
                # The overlap of a sample says nothing of the load that it was under.
                run.concurrency = as_concurrency(self.concurrency)
            if 0 < listed < self.complete:
                run.notes.append(f"A sample: the file lists {listed:,} of {self.complete:,.0f} complete requests.")
        return runs

    def _weigh(self, runs: list[Run]) -> None:
        """A file may list only a sample of each status, and so far more or fewer failures than there were."""
        if self.errors and not any(run.status == "failed" for run in runs):
            runs.append(failed("The file counts failed requests, and lists none of them."))
        for status, total in (("complete", self.complete), ("failed", self.errors)):
            sample = [run for run in runs if run.status == status and not run.summary]
            for run in sample if len(sample) < total else []:
                run.stands_for = min(total / len(sample), 1e9)

    def _listed_runs(self, file: ResultFile) -> list[Run]:
        groups = {"complete": self.successful, "failed": self.errored, "cancelled": self.incomplete}
        runs = [request.run(status) for status, group in groups.items() for request in group or []]
        note_concurrency(runs)
        measured = list(filter(self._was_measured, runs))
        file.leave_out(len(runs) - len(measured), "request", "as a warm-up or a cool-down")
        return sorted(measured, key=lambda run: run.started_at_ms or 0)

    def _was_measured(self, run: Run) -> bool:
        start_ms = run.started_at_ms or 0
        warms_up = self.warmup_value or self.warmup_percent
        if warms_up and self.start and start_ms + run.duration_ms <= 1000 * self.start:
            return False
        return not self.end or start_ms <= 1000 * self.end


class _GuidellmReport(ResultFields):
    benchmarks: list[_GuidellmBenchmark]


def recognises(file: ResultFile) -> bool:
    return file.has("benchmarks")


def read(file: ResultFile) -> list[Run]:
    benchmarks = [benchmark for report in file.records_as(_GuidellmReport) for benchmark in report.benchmarks]
    return kept_apart([benchmark.runs(file) for benchmark in benchmarks])
