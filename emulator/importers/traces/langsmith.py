"""LangSmith's runs, from its API, its SDK or an export. What each field means is in the table of tracers' names."""

from collections.abc import Iterator
from typing import Any

from tokenpace.emulator.importers.result_file import ResultFile
from tokenpace.emulator.importers.traces.traced_span import records_within
from tokenpace.emulator.importers.traces.turns import read_spans
from tokenpace.emulator.records.run import Run

NAME = "LangSmith"
_SPAN_FIELDS = ("id", "name", "trace_id", "parent_run_id", "start_time", "end_time", "events")


def recognises(file: ResultFile) -> bool:
    return file.holds(_span_records)


def read(file: ResultFile) -> list[Run]:
    return read_spans(file, file.found(_span_records))


def _span_records(document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for run in records_within([document], ("runs", "child_runs", "data")):
        if "run_type" in run and "start_time" in run:
            span = {key: run.get(key) for key in _SPAN_FIELDS}
            yield span | {"id": run.get("id") or run.get("run_id"), "attributes": {"langsmith.run": run}}
