"""Finds the importer that a file belongs to. An importer is a module with `NAME`, `recognises` and `read`."""

from contextlib import suppress
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.cache import digest
from tokenpace.emulator.files.reading import check_storable, read_text
from tokenpace.emulator.importers.result_file import ResultFile
from tokenpace.emulator.progress import OnProgress, ignore_progress
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import MAX_RUNS, Trace, check_run_count, runs_of_trace, turns_of_trace
from tokenpace.emulator.validation import describe

# The first that recognises a file reads it, so the loosest formats come last.
_MODULES = (
    "vllm",
    "llama_benchy",
    "guidellm",
    "aiperf",
    "llmperf",
    "inference_perf",
    "llama_bench",
    "batched_bench",
    "traces.langfuse",
    "traces.langsmith",
    "traces.phoenix",
    "traces.opentelemetry",
    "har",
    "lm_studio",
    "server_timings",
    "mlx",
    "server_logs",
    "request_table",
    "event_table",
)
IMPORTERS = [import_module(f"tokenpace.emulator.importers.{module}") for module in _MODULES]
KNOWN_FORMATS = ", ".join(["a trace", *(importer.NAME for importer in IMPORTERS)])


class UnknownFormatError(InputError):
    """No importer takes the file for its own, so it may be a file of another kind."""


def import_runs(path: str | Path, *, with_events: bool = True) -> list[Run]:
    """The runs in a trace, or in another tool's results.

    Without events, the runs have the same metrics in a fraction of the memory.
    """
    return _import(path, with_turns=False, with_events=with_events, on_progress=ignore_progress).runs


def import_trace(path: str | Path, *, on_progress: OnProgress = ignore_progress) -> Trace:
    """The runs, and the turns if the file has spans."""
    return _import(path, with_turns=True, with_events=True, on_progress=on_progress)


def _totals_of_trace(document: dict[str, Any], name: str) -> list[Run]:
    """A run at a time, so that its events are never all in memory."""
    stored = document.get("runs")
    if isinstance(stored, list) and 0 < len(stored) <= MAX_RUNS:
        with suppress(InputError):
            runs = (runs_of_trace(document | {"runs": [each]}, name)[0] for each in stored)
            return [run.model_copy(update={"events": []}) for run in runs]
    # Read whole, an error names the run that it is in.
    return runs_of_trace(document, name)


def _import(path: str | Path, with_turns: bool, with_events: bool, on_progress: OnProgress) -> Trace:
    name = Path(path).name
    text = read_text(Path(path))
    if not text.strip():
        raise InputError(f"{name} is empty.")
    file = ResultFile(text, name, with_events, on_progress)
    if len(file.records) == 1 and str(file.records[0].get("format")).startswith("tokenpace."):
        file.check_json()
        check_storable(file.records[0], text, name)
        runs = (runs_of_trace if with_events else _totals_of_trace)(file.records[0], name)
        return Trace(runs, turns_of_trace(file.records[0], name) if with_turns else [])
    # A page of text may hold results of several kinds. JSON is of one, and may be large.
    owners = list(islice((each for each in IMPORTERS if each.recognises(file)), 1 if file.is_json else None))
    if not owners:
        raise UnknownFormatError(f"{name} is not in a known format. These are read: {KNOWN_FORMATS}.")
    try:
        runs = owners[0].read(file)
        check_run_count(len(runs))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except ValidationError as error:
        raise InputError(f"{name}: {describe(error, Run)}") from None
    if not runs and not (with_turns and file.turns):
        raise InputError(" ".join([f"{name} holds no timed requests.", *file.all_notes()[:1]]))
    file.notes += [
        f"The file also seems to hold results of another kind, left out: {each.NAME}." for each in owners[1:]
    ]
    notes = file.all_notes()
    # A job may keep the runs of just one model or machine, so the first of each has the notes.
    firsts = {(run.model, run.machine, run.variant): run for run in reversed(runs)}
    for first in firsts.values() or file.turns[:1]:
        first.notes = [*notes, *first.notes]
    # The same file gives the same ids, so `compare` can tell that a profile was fitted on it.
    ids = {}
    for index, run in enumerate(runs):
        lasting_id = digest((index, run.prompt_tokens, run.metrics), 16)
        ids[run.id] = lasting_id
        run.id = lasting_id
    for turn in file.turns:
        for span in turn.spans:
            if span.run:
                span.run = ids[span.run]
    return Trace(runs, file.turns)
