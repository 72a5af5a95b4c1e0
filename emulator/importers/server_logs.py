"""The times that `ollama run --verbose` and llama.cpp's programs print after each reply."""

import re
from collections.abc import Iterator

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.importers.ollama_cache import note_cached_prompts
from tokenpace.emulator.importers.result_file import ResultFile
from tokenpace.emulator.importers.runs import MS_PER_UNIT, from_server_times, with_thinking
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import check_run_count

NAME = "what `ollama run --verbose` and llama.cpp print"
_OLLAMA_LINE = re.compile(r"(prompt eval|eval) (count|cached|duration):[ \t]*(\d[\w.,]*)", re.IGNORECASE)
_OLLAMA_COMMAND = re.compile(r"ollama run +(?:--verbose +)?(\w[\w./:-]{0,200})")
_THOUGHTS_END = "...done thinking."
_LLAMA_CPP_LINE = re.compile(r"(prompt eval|eval) time = *(\d{1,12}[.,]\d+) ms / *(\d{1,9}) (tokens|runs)")
_PROMPT_LINE = re.compile(r"prompt eval (?:count:|time =)", re.IGNORECASE)
_GO_DURATION = re.compile(r"(\d{1,18}(?:\.\d+)?)(ns|us|µs|μs|ms|s|m|h)")
_MS_PER_GO_UNIT = MS_PER_UNIT | {"µs": 1e-3, "m": 60_000, "h": 3_600_000}


def recognises(file: ResultFile) -> bool:
    return "eval duration:" in file.text.lower() or (
        "eval time" in file.text and bool(_LLAMA_CPP_LINE.search(file.text))
    )


def read(file: ResultFile) -> list[Run]:
    check_run_count(file.text.count("eval duration") // 2 + file.text.count("eval time") // 2)
    runs = [run for model, text in file.texts_by_model(_OLLAMA_COMMAND) for run in _ollama_runs(text, model)]
    note_cached_prompts(runs)
    runs += _llama_cpp_runs(file.text)
    answered = sum(run.prompt_tokens is not None for run in runs)
    file.leave_out(len(_PROMPT_LINE.findall(file.text)) - answered, "prompt", "with no time for a reply")
    return runs


def _ollama_runs(text: str, model: str | None) -> Iterator[Run]:
    figures: dict[str, float] = {}
    reply_start = 0
    for line in _OLLAMA_LINE.finditer(text):
        phase, kind, value = line.groups()
        label = f"{phase} {kind}".lower()
        figures[label] = _duration_ms(value) if label.endswith("duration") else int(re.sub(r"\D", "", value)[:18])
        if label != "eval duration":
            continue
        if "eval count" not in figures:
            raise InputError('An "eval duration" line needs the "eval count" line above it.')
        run = from_server_times(
            figures.get("prompt eval duration"),
            figures["eval duration"],
            figures["eval count"],
            prompt_tokens=figures.get("prompt eval count"),
            cached_tokens=figures.get("prompt eval cached"),
            model=model,
        )
        thoughts, ended, rest = text[reply_start : line.start()].partition("Thinking...")[2].partition(_THOUGHTS_END)
        yield with_thinking(run, thoughts, rest.partition("total duration:")[0]) if ended else run
        figures = {}
        reply_start = line.end()


def _duration_ms(duration: str) -> float:
    duration = duration.lower().replace(",", ".")
    if _GO_DURATION.sub("", duration):
        raise InputError(f"{duration!r:.40} is not a duration such as 1m2.5s or 340ms.")
    return sum(float(amount) * _MS_PER_GO_UNIT[unit] for amount, unit in _GO_DURATION.findall(duration))


def _llama_cpp_runs(text: str) -> Iterator[Run]:
    prompt_ms: float | None = None
    prompt_tokens: int | None = None
    for phase, time, count, unit in _LLAMA_CPP_LINE.findall(text):
        ms = float(time.replace(",", "."))
        if phase == "prompt eval":
            prompt_ms = ms
            prompt_tokens = int(count)
            continue
        # A "run" is a step after the first token. A program that generates nothing prints 0 ms.
        tokens = int(count) + 1 if unit == "runs" else int(count)
        if ms:
            yield from_server_times(prompt_ms, ms, tokens, prompt_tokens=prompt_tokens)
        prompt_ms = prompt_tokens = None
