"""The times that llama.cpp's server and Ollama report with a reply.

In both, the prompt's time runs until the first token, and the generation's from the first token to the last.
"""

import re
from collections.abc import Sequence

from emulator.errors import InputError
from emulator.importers.fields import Record, count, needed, number, part, text_of
from emulator.importers.figures import failed, from_totals
from emulator.records.run import Run
from emulator.records.trace import check_run_count

_NOTE = "These are the server's own times: loading the model, queueing and the network are not in them."
_VERBOSE_LINE = re.compile(r"(prompt eval|eval) (count|duration): *(\d[\w.,]*)", re.IGNORECASE)
_GO_DURATION = re.compile(r"(\d{1,18}(?:\.\d+)?)(ns|us|µs|μs|ms|s|m|h)")
_NS_PER_UNIT = {"ns": 1, "us": 1e3, "µs": 1e3, "μs": 1e3, "ms": 1e6, "s": 1e9, "m": 6e10, "h": 3.6e12}


def recognises(record: Record) -> bool:
    return "eval_duration" in record or "predicted_ms" in (part(record, "timings") or record)


def read(records: Sequence[Record]) -> list[Run]:
    """A saved stream has many chunks for one reply. Only its last has the times."""
    runs, text = [], []
    for record in records:
        text += [text_of(record, "response"), text_of(record, "content"), text_of(part(record, "message"), "content")]
        fields = {"model": text_of(record, "model") or None, "notes": [_NOTE]}
        if record.get("error"):
            runs.append(failed(text_of(record, "error"), text="".join(text)))
        elif "eval_duration" in record:
            runs.append(_ollama(record).changed(text="".join(text), **fields))
        elif recognises(record) and record.get("stop") is not False:
            runs.append(_llama_cpp(part(record, "timings") or record).changed(text="".join(text), **fields))
        else:
            continue
        text = []
    return runs


def read_text(text: str, name: str) -> list[Run] | None:
    """What `ollama run --verbose` prints after each reply."""
    if "eval duration" not in text.lower():
        return None
    records: list[dict[str, float]] = [{}]
    for phase, kind, value in _VERBOSE_LINE.findall(text):
        key = f"{phase} {kind}".lower().replace(" ", "_")
        records[-1][key] = _nanoseconds(value) if kind.lower() == "duration" else float(re.sub(r"\D", "", value))
        if key == "eval_duration":
            records.append({})
    check_run_count(len(records) - 1)
    return read(records) or None


def _nanoseconds(duration: str) -> float:
    duration = duration.lower().replace(",", ".")
    if _GO_DURATION.sub("", duration):
        raise InputError(f"{duration!r:.40} is not a duration such as 1m2.5s or 340ms.")
    return sum(float(amount) * _NS_PER_UNIT[unit] for amount, unit in _GO_DURATION.findall(duration))


def _ollama(record: Record) -> Run:
    ttft_ms = number(record, "prompt_eval_duration", 1e-6) or 0
    return from_totals(
        ttft_ms,
        ttft_ms + needed(record, "eval_duration", 1e-6),
        round(needed(record, "eval_count")),
        prompt_tokens=count(record, "prompt_eval_count"),
        finish_reason=text_of(record, "done_reason") or None,
    )


def _llama_cpp(timings: Record) -> Run:
    ttft_ms, cached = needed(timings, "prompt_ms"), count(timings, "cache_n")
    return from_totals(
        ttft_ms,
        ttft_ms + needed(timings, "predicted_ms"),
        round(needed(timings, "predicted_n")),
        prompt_tokens=(count(timings, "prompt_n") or 0) + (cached or 0),
        cached_tokens=cached,
    )
