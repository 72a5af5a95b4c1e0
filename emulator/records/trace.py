"""A trace is a file of runs, and of the turns that they are part of."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel

from emulator.errors import InputError
from emulator.files.reading import parse_json, read_text
from emulator.files.versions import check_format
from emulator.files.writing import write_atomically
from emulator.records.run import Origin, Run
from emulator.records.turn import Turn
from emulator.records.upgrade import set_aside_foreign_fields
from emulator.validation import validate

FORMAT = "tokenpace.trace"
VERSION = 1
MAX_RUNS = 100_000


class Trace(NamedTuple):
    runs: list[Run]
    turns: list[Turn]


class _Trace(BaseModel):
    format: str = FORMAT
    version: int = VERSION
    runs: list[Run]


class _Turns(BaseModel):
    turns: list[Turn] | None = None


class _TraceWithTurns(_Turns, _Trace):
    pass


def trace_json(runs: Sequence[Run], turns: Sequence[Turn] = ()) -> str:
    trace = _TraceWithTurns(runs=list(runs), turns=list(turns)) if turns else _Trace(runs=list(runs))
    return trace.model_dump_json()


def save_trace(runs: Sequence[Run], path: str | Path, turns: Sequence[Turn] = ()) -> None:
    write_atomically(Path(path), trace_json(runs, turns) + "\n")


def load_trace(path: str | Path) -> list[Run]:
    name = Path(path).name
    return runs_of_trace(parse_json(read_text(Path(path)), name), name)


def runs_of_trace(document: Any, name: str) -> list[Run]:
    if isinstance(runs := check_format(document, FORMAT, VERSION, name).get("runs"), list):
        check_run_count(len(runs))
        document = document | {"runs": [set_aside_foreign_fields(run, get_args(Origin)) for run in runs]}
    return validate(_Trace, document, name).runs


def turns_of_trace(document: Any, name: str) -> list[Turn]:
    """They are read apart from the runs, so that a fault in them does not stop a reader that needs only runs."""
    return validate(_Turns, document, name).turns or []


def check_run_count(count: int) -> None:
    if count > MAX_RUNS:
        raise InputError(f"There are too many runs: the limit is {MAX_RUNS:,}. Split them over several files.")
