"""The times that llama.cpp's server and Ollama report with a reply.

In both, the prompt's time runs until the first token, and the generation's from the first token to the last.
"""

import re
from typing import Any

from pydantic import BaseModel

from emulator.errors import InputError
from emulator.importers.result_file import AnyText, Number, ResultFile, at
from emulator.importers.runs import failed, from_totals
from emulator.records.run import Run
from emulator.records.trace import check_run_count
from emulator.validation import validate

NAME = "llama.cpp's timings, Ollama"
_NOTE = "These are the server's own times: loading the model, queueing and the network are not in them."
_VERBOSE_LINE = re.compile(r"(prompt eval|eval) (count|duration): *(\d[\w.,]*)", re.IGNORECASE)
_GO_DURATION = re.compile(r"(\d{1,18}(?:\.\d+)?)(ns|us|µs|μs|ms|s|m|h)")
_NS_PER_UNIT = {"ns": 1, "us": 1e3, "µs": 1e3, "μs": 1e3, "ms": 1e6, "s": 1e9, "m": 6e10, "h": 3.6e12}


class _Chunk(BaseModel):
    text: AnyText = at("response", "content", "message.content", default="")
    model: AnyText | None = None
    error: AnyText = ""


class _Ollama(BaseModel):
    prompt_eval_count: int | None = None
    prompt_eval_duration: Number = 0
    eval_count: Number
    eval_duration: Number
    done_reason: AnyText | None = None

    def run(self, **fields: Any) -> Run:
        ttft_ms = self.prompt_eval_duration / 1e6
        fields |= {"prompt_tokens": self.prompt_eval_count, "finish_reason": self.done_reason}
        return from_totals(ttft_ms, ttft_ms + self.eval_duration / 1e6, self.eval_count, **fields)


class _LlamaCpp(BaseModel):
    cache_n: int | None = None
    prompt_n: int = 0
    prompt_ms: Number
    predicted_n: Number
    predicted_ms: Number

    def run(self, **fields: Any) -> Run:
        fields |= {"prompt_tokens": self.prompt_n + (self.cache_n or 0), "cached_tokens": self.cache_n}
        return from_totals(self.prompt_ms, self.prompt_ms + self.predicted_ms, self.predicted_n, **fields)


def recognises(file: ResultFile) -> bool:
    return any(map(file.has, ("eval_duration", "timings", "predicted_ms"))) or "eval duration" in file.text.lower()


def read(file: ResultFile) -> list[Run]:
    """A saved stream has many chunks for one reply. Only its last has the times."""
    runs: list[Run] = []
    text = ""
    for record in file.records or _verbose_records(file.text):
        chunk = validate(_Chunk, record)
        text += chunk.text
        if chunk.error:
            runs.append(failed(chunk.error, text=text))
        elif "eval_duration" in record:
            runs.append(validate(_Ollama, record).run(text=text, model=chunk.model, notes=[_NOTE]))
        elif record.keys() & {"timings", "predicted_ms"} and record.get("stop") is not False:
            timings = validate(_LlamaCpp, record.get("timings", record))
            runs.append(timings.run(text=text, model=chunk.model, notes=[_NOTE]))
        else:
            continue
        check_run_count(len(runs))
        text = ""
    return runs


def _verbose_records(text: str) -> list[dict[str, Any]]:
    """What `ollama run --verbose` prints after each reply."""
    records: list[dict[str, float]] = [{}]
    for phase, kind, value in _VERBOSE_LINE.findall(text):
        key = f"{phase} {kind}".lower().replace(" ", "_")
        records[-1][key] = _nanoseconds(value) if kind.lower() == "duration" else float(re.sub(r"\D", "", value))
        if key == "eval_duration":
            records.append({})
    return records


def _nanoseconds(duration: str) -> float:
    duration = duration.lower().replace(",", ".")
    if _GO_DURATION.sub("", duration):
        raise InputError(f"{duration!r:.40} is not a duration such as 1m2.5s or 340ms.")
    return sum(float(amount) * _NS_PER_UNIT[unit] for amount, unit in _GO_DURATION.findall(duration))
