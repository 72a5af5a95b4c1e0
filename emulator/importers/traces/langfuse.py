"""Langfuse's observations, from a trace's download, its API or its JSON exports.

Each becomes the span that Langfuse's own SDK would send. `latency` is never read: its unit differs between exports.
"""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator
from tokenpace.emulator.importers.result_file import AnyText, ResultFields, ResultFile, at
from tokenpace.emulator.importers.traces.tracer_names import decoded
from tokenpace.emulator.importers.traces.turns import read_spans
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.validation import validate

NAME = "Langfuse"
_CONTAINERS = ("observations", "data", "trace", "traces")
_TYPES = (
    *("GENERATION", "SPAN", "EVENT", "AGENT", "TOOL"),
    *("CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"),
)


def _object(value: Any) -> dict[str, Any]:
    return found if isinstance(found := decoded(value), dict) else {}


_Object = Annotated[dict[str, Any], BeforeValidator(_object)]


class _Observation(ResultFields):
    id: AnyText
    type: AnyText
    name: AnyText = ""
    trace_id: AnyText = at("traceId", "trace_id", default="")
    session_id: AnyText = at("sessionId", "session_id", default="")
    parent_id: AnyText = at("parentObservationId", "parent_observation_id", default="")
    start: Any = at("startTime", "start_time")
    end: Any = at("endTime", "end_time")
    first_token: Any = at("completionStartTime", "completion_start_time")
    level: AnyText = ""
    status_message: AnyText = at("statusMessage", "status_message", default="")
    model: AnyText = at("model", "providedModelName", "provided_model_name", default="")
    usage_details: _Object = at("usageDetails", "usage_details", default={})
    usage: _Object = {}
    input_tokens: int | None = at("inputUsage", "promptTokens")
    output_tokens: int | None = at("outputUsage", "completionTokens")
    output: Any = None
    metadata: _Object = {}

    def span_record(self) -> dict[str, Any]:
        kind = "EMBEDDING" if "embed" in self.model.casefold() else self.type.upper()
        own = {"type": kind, "output": self.output, "completion_start_time": self.first_token, "model.name": self.model}
        if kind == "GENERATION":
            own["usage_details"] = self.usage_details or self.usage or self._plain_usage()
        # What Langfuse kept from OpenTelemetry may tell a tool, or a time that it does not read itself.
        attributes = _object(self.metadata.get("attributes")) | {"session.id": self.session_id}
        attributes |= {f"langfuse.observation.{key}": value for key, value in own.items() if value}
        return {
            "name": self.name or kind.lower(),
            "trace_id": self.trace_id,
            "span_id": self.id,
            "parent_id": self.parent_id,
            "start_time": self.start,
            "end_time": self.start if kind == "EVENT" else self.end,
            "attributes": attributes,
            "status_code": self.level,
            "status_message": self.status_message,
        }

    def _plain_usage(self) -> dict[str, int | None]:
        return {"input": self.input_tokens, "output": self.output_tokens}


def recognises(file: ResultFile) -> bool:
    return file.holds(_observation_records)


def read(file: ResultFile) -> list[Run]:
    # A download lists each observation twice, once as a light copy with no output or metadata.
    merged: dict[tuple[str, str], dict[str, Any]] = {}
    for record in file.found(_observation_records):
        fields = merged.setdefault((str(record.get("traceId") or record.get("trace_id")), str(record["id"])), {})
        fields |= {key: value for key, value in record.items() if _size(value) > _size(fields.get(key))}
    return read_spans(file, (validate(_Observation, each, "An observation").span_record() for each in merged.values()))


def _size(value: Any) -> int:
    return len(str(value)) if value else 0


def _observation_records(value: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    for record in value if isinstance(value, list) else [value]:
        if not isinstance(record, dict) or depth > len(_CONTAINERS):
            continue
        if str(record.get("type")).upper() in _TYPES and "id" in record and record.keys() & {"startTime", "start_time"}:
            yield record
        elif record.keys() & _CONTAINERS:
            trace = _object(record.get("trace")) or record
            of_trace = {"traceId": trace.get("id"), "sessionId": trace.get("sessionId")}
            known = {key: each for key, each in of_trace.items() if each}
            for key in _CONTAINERS:
                yield from (known | each for each in _observation_records(record.get(key), depth + 1))
