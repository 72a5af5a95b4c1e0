"""Finds the importer that a file belongs to. An importer is a module with `NAME`, `recognises` and `read`."""

from pathlib import Path

from pydantic import ValidationError

from emulator.errors import InputError
from emulator.files.cache import digest
from emulator.files.reading import read_text
from emulator.importers import aiperf, guidellm, llama_bench, llmperf, plain_csv, server_timings, vllm
from emulator.importers.result_file import ResultFile
from emulator.records.run import Run
from emulator.records.trace import runs_of_trace
from emulator.validation import describe

IMPORTERS = (vllm, guidellm, aiperf, llama_bench, llmperf, server_timings, plain_csv)
KNOWN_FORMATS = ", ".join(["a trace", *(importer.NAME for importer in IMPORTERS)])


def import_runs(path: str | Path) -> list[Run]:
    """The runs in a trace, or in another tool's results."""
    name = Path(path).name
    file = ResultFile(read_text(Path(path)), name)
    if len(file.records) == 1 and file.has("format"):
        return runs_of_trace(file.records[0], name)
    importer = next((each for each in IMPORTERS if each.recognises(file)), None)
    if importer is None:
        raise InputError(f"{name} is not in a known format: {KNOWN_FORMATS}.")
    try:
        runs: list[Run] = importer.read(file)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except ValidationError as error:
        raise InputError(f"{name}: {describe(error, Run)}") from None
    if not runs:
        raise InputError(f"{name} holds no timed requests.")
    for index, run in enumerate(runs):
        # The same file gives the same ids, so `compare` can tell that a profile was fitted on it.
        run.id = digest((index, run.prompt_tokens, run.metrics), 16)
    return runs
