"""OpenTelemetry spans: OTLP JSON, Jaeger's, Zipkin's and MLflow's JSON, and what the SDKs' exporters write."""

from collections.abc import Iterator
from typing import Any

from tokenpace.emulator.importers.result_file import ResultFile
from tokenpace.emulator.importers.traces.traced_span import records_within
from tokenpace.emulator.importers.traces.turns import read_spans
from tokenpace.emulator.records.run import Run

NAME = "OpenTelemetry spans, MLflow"
_CONTAINERS = (
    *("resourceSpans", "scopeSpans", "instrumentationLibrarySpans"),
    *("resource_spans", "scope_spans"),
    *("batches", "traces", "trace", "result", "data", "spans"),
)
_OWN_IDS = {"spanId", "spanID", "span_id", "spanContext", "_spanContext"}


def recognises(file: ResultFile) -> bool:
    return file.holds(_span_records)


def read(file: ResultFile) -> list[Run]:
    return read_spans(file, file.found(_span_records))


def _span_records(document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for record in records_within([document], _CONTAINERS):
        keys = record.keys()
        if keys & _OWN_IDS or keys >= {"context", "start_time"} or keys >= {"traceId", "id", "timestamp", "duration"}:
            yield record
