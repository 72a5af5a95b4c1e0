"""llama-benchy, as JSON, CSV or Markdown. Its tables look like llama-bench's, but it times a server's replies."""

import re

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.sheet import Sheet, column_key
from tokenpace.emulator.files.tables import Layout
from tokenpace.emulator.importers.result_file import AnyText, Number, ResultFields, ResultFile, at
from tokenpace.emulator.importers.runs import from_totals
from tokenpace.emulator.importers.summaries import asked_load
from tokenpace.emulator.records.run import Run

NAME = "llama-benchy"
_NOTE = "Each run stands for the means of a llama-benchy test."
_TEST_NAME = re.compile(
    r"(?P<context>ctx_)?(?P<phase>pp|tg)_?(?P<tokens>\d{1,9})?(?:_d(?P<depth>\d{1,9}))?(?:_c(?P<clients>\d{1,9}))?"
)
_OWN_COLUMNS = ("e2e_ttft", "ttfr", "est_ppt", "t_per_s_req", "peak_t_per_s")


class _BenchyTest(ResultFields):
    concurrency: int = 1
    context_size: int = 0
    prompt_size: int = 0
    response_size: int = 0
    is_context_prefill_phase: bool = False
    ttft_ms: Number | None = at("e2e_ttft.mean")
    tokens_per_s: Number | None = at("tg_req_throughput.mean")

    def run(self, model: str | None, context_is_cached: bool) -> Run:
        """With prefix caching, one request loads the context, and a second adds the prompt to it."""
        loads_context = self.is_context_prefill_phase
        return from_totals(
            self.ttft_ms,
            None,
            self.response_size or 1,
            tpot_ms=1000 / self.tokens_per_s if self.tokens_per_s else None,
            prompt_tokens=(self.context_size if loads_context else self.context_size + self.prompt_size) or None,
            cached_tokens=self.context_size if context_is_cached and not loads_context else None,
            concurrency=self.concurrency,
            load=asked_load(None, self.concurrency),
            model=model,
            notes=[_NOTE],
        )


class _BenchyReport(ResultFields):
    model: AnyText | None = None
    prefix_caching_enabled: bool = False
    benchmarks: list[_BenchyTest]


def is_header(keys: set[str]) -> bool:
    return bool(keys & {"test", "test_name"}) and any(key.startswith(_OWN_COLUMNS) for key in keys)


_TABLE = Layout(is_header, "ttft|ttfr|est_ppt|t/s")


def recognises(file: ResultFile) -> bool:
    return file.has("benchmarks", "latency_mode") or _TABLE.is_in(file.text)


def read(file: ResultFile) -> list[Run]:
    if not file.has("benchmarks", "latency_mode"):
        return file.runs_of_tables(_TABLE, lambda sheet: _table_runs(sheet, file))
    reports = file.records_as(_BenchyReport, "benchmarks")
    runs = [test.run(report.model, report.prefix_caching_enabled) for report in reports for test in report.benchmarks]
    return _timed(runs, file)


def _timed(runs: list[Run], file: ResultFile) -> list[Run]:
    timed = [run for run in runs if run.metrics.ttft_ms or run.metrics.tokens_per_s]
    file.leave_out(len(runs) - len(timed), "test", "with no TTFT and no pace")
    return timed


def _table_runs(whole_sheet: Sheet, file: ResultFile) -> list[Run]:
    """A test has a `pp` row with its TTFT, and then a `tg` row with its pace."""
    name_key = whole_sheet.first_of("test", "test_name") or ""
    sheet = whole_sheet.where(name_key, lambda name: _TEST_NAME.fullmatch(column_key(name)))
    file.note_lines_left_out(set(whole_sheet.lines) - set(sheet.lines), "no test's name")
    tests: list[tuple[str, _BenchyTest]] = []
    for name, model, ttft_ms, own_rate, total_rate in zip(
        filter(None, (_TEST_NAME.fullmatch(column_key(name)) for name in sheet.texts(name_key))),
        sheet.labels("model"),
        sheet.numbers("e2e_ttft_ms", "e2e_ttft_mean", "e2e_ttft"),
        sheet.numbers("t_per_s_req", "t_s_req_mean"),
        sheet.numbers("t_per_s", "t_per_s_total", "t_s_mean"),
        strict=True,
    ):
        test = _BenchyTest(
            concurrency=int(name["clients"] or 1),
            context_size=int(name["depth"] or 0),
            is_context_prefill_phase=bool(name["context"]),
        )
        if name["phase"] == "pp":
            test.prompt_size = int(name["tokens"] or 0)
            test.ttft_ms = ttft_ms
            tests.append((model, test))
            continue
        if test.concurrency > 1 and not own_rate:
            raise InputError("Under load, t/s is all requests together. The table needs its t/s (req) column.")
        if not tests or tests[-1][0] != model or not _awaits_pace(tests[-1][1], test):
            tests.append((model, test))
        tests[-1][1].response_size = int(name["tokens"] or 0)
        tests[-1][1].tokens_per_s = own_rate or total_rate
    # A ctx_tg row names no length. It is that of the tg row that follows.
    response_size = 0
    for _, test in reversed(tests):
        if test.tokens_per_s:
            response_size = test.response_size = test.response_size or response_size
    cached = {(model, test.context_size) for model, test in tests if test.is_context_prefill_phase}
    return _timed([test.run(model or None, (model, test.context_size) in cached) for model, test in tests], file)


def _awaits_pace(earlier: _BenchyTest, later: _BenchyTest) -> bool:
    conditions = {"concurrency", "context_size", "is_context_prefill_phase"}
    return not earlier.tokens_per_s and earlier.model_dump(include=conditions) == later.model_dump(include=conditions)
