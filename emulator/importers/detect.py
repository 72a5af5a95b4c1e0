"""Tells which tool wrote a file, and reads it."""

import json
import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from emulator.errors import InputError
from emulator.files.cache import digest
from emulator.files.reading import parse_json, read_text
from emulator.importers import aiperf, guidellm, llama_bench, llmperf, plain_csv, server_timings, vllm
from emulator.records.run import Run
from emulator.records.trace import check_run_count, runs_of_trace

KNOWN_FORMATS = "a trace, vllm bench serve, guidellm, aiperf, llmperf, llama-bench, llama.cpp's timings, Ollama, or CSV"

_JSON_READERS = (vllm, guidellm, aiperf, llama_bench, llmperf, server_timings)
_TEXT_READERS = (llama_bench, server_timings, plain_csv)
_JSON_START = re.compile(r'\s*(data: ?)?(\{\s*["}]|\[\s*[{\]]|[{\[]\s*$)')
_BETWEEN_VALUES = re.compile(r"(\s|data: ?|\[DONE\])*+")


def import_runs(path: str | Path) -> list[Run]:
    """The runs in a trace, or in another tool's results."""
    name, text = Path(path).name, read_text(Path(path))
    records = _json_records(text, name) if _JSON_START.match(text) else None
    if records and "format" in records[0] and len(records) == 1:
        return runs_of_trace(records[0], name)
    try:
        runs = _read_text(text, "the table") if records is None else _read_records(records)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (ValidationError, TypeError, AttributeError, OverflowError) as error:
        detail = error.errors()[0]["msg"] if isinstance(error, ValidationError) else "a field has the wrong type"
        raise InputError(f"{name} has the layout of a known format, but cannot be read: {detail}.") from None
    if runs is None:
        raise InputError(
            f"{name} is not in a known format: {KNOWN_FORMATS} with t_ms, or ttft_ms, e2e_ms and output_tokens."
        )
    if not runs:
        raise InputError(f"{name} holds no timed requests.")
    for index, run in enumerate(runs):
        # The same file gives the same ids, so `compare` can tell that a profile was fitted on it.
        run.id = digest((index, run.prompt_tokens, run.metrics), 16)
    return runs


def _read_records(records: list[dict[str, Any]]) -> list[Run] | None:
    reader = next((each for each in _JSON_READERS if any(map(each.recognises, records[:1] + records[-2:]))), None)
    if not reader:
        return None
    check_run_count(sum(map(reader.recognises, records)))
    return reader.read(records)


def _read_text(text: str, name: str) -> list[Run] | None:
    return next((runs for reader in _TEXT_READERS if (runs := reader.read_text(text, name)) is not None), None)


def _json_records(text: str, name: str) -> list[dict[str, Any]]:
    """One document, an array, JSON Lines or a saved event stream."""
    decoder, position, values = json.JSONDecoder(), 0, []
    while (position := _BETWEEN_VALUES.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError):
            # Parsed again from the same place, for the usual message with the right line number.
            parse_json("\n" * text.count("\n", 0, position) + text[position:], name)
            raise
        values += value if isinstance(value, list) else [value]
    if not all(isinstance(value, dict) for value in values):
        raise InputError(f"{name} must hold JSON objects, in one of these formats: {KNOWN_FORMATS}.")
    return values
