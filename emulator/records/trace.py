"""A trace is a file of runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel

from emulator.errors import InputError
from emulator.files.reading import parse_json, read_text
from emulator.files.versions import check_format
from emulator.files.writing import write_atomically
from emulator.records.run import Origin, Run
from emulator.records.upgrade import set_aside_foreign_fields
from emulator.validation import validate

FORMAT = "tokenpace.trace"
VERSION = 1
MAX_RUNS = 100_000


class _Trace(BaseModel):
    format: str = FORMAT
    version: int = VERSION
    runs: list[Run]


def trace_json(runs: Sequence[Run]) -> str:
    return _Trace(runs=list(runs)).model_dump_json()


def save_trace(runs: Sequence[Run], path: str | Path) -> None:
    write_atomically(Path(path), trace_json(runs) + "\n")


def load_trace(path: str | Path) -> list[Run]:
    name = Path(path).name
    return runs_of_trace(parse_json(read_text(Path(path)), name), name)


def runs_of_trace(document: Any, name: str) -> list[Run]:
    if isinstance(runs := check_format(document, FORMAT, VERSION, name).get("runs"), list):
        check_run_count(len(runs))
        document = document | {"runs": [set_aside_foreign_fields(run, get_args(Origin)) for run in runs]}
    return validate(_Trace, document, name).runs


def check_run_count(count: int) -> None:
    if count > MAX_RUNS:
        raise InputError(f"There are too many runs: the limit is {MAX_RUNS:,}. Split them over several files.")
