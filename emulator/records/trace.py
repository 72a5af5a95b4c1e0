"""A trace is a file of runs, and of the turns that they are part of."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.reading import MAX_FILE_BYTES, parse_json, read_text
from tokenpace.emulator.files.versions import check_format
from tokenpace.emulator.files.writing import is_stream, unused_name_beside, write_atomically, write_errors
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.turn import Turn, turn_of_run
from tokenpace.emulator.records.upgrade import StoredRun
from tokenpace.emulator.validation import validate

FORMAT = "tokenpace.trace"
VERSION = 1
MAX_RUNS = 100_000

_OVERHEAD_BYTES = 200  # For the fields around the runs, and the note on a part.
_log = logging.getLogger("tokenpace")


class Trace(NamedTuple):
    runs: list[Run]
    turns: list[Turn]

    def runs_by_id(self) -> dict[str, Run]:
        return {run.id: run for run in self.runs}


def as_turn(run: Run) -> Trace:
    return Trace([run], [turn_of_run(run)])


def with_their_runs(runs: Sequence[Run], turns: Sequence[Turn]) -> Trace:
    ids = {span.run for turn in turns for span in turn.spans}
    return Trace([run for run in runs if run.id in ids], list(turns))


class _TraceFile(BaseModel):
    format: str = FORMAT
    version: int = VERSION
    runs: list[StoredRun]


class _Turns(BaseModel):
    turns: list[Turn] | None = None


class _TraceWithTurns(_Turns, _TraceFile):
    pass


def trace_json(runs: Sequence[Run], turns: Sequence[Turn] = ()) -> str:
    trace = _TraceWithTurns(runs=list(runs), turns=list(turns)) if turns else _TraceFile(runs=list(runs))
    return trace.model_dump_json()


def save_trace(runs: Sequence[Run], path: str | Path, turns: Sequence[Turn] = ()) -> None:
    """Runs beyond what one file may hold go on in a.continued.json, and so on. A pipe takes them all."""
    path = Path(path)
    with write_errors(path):
        is_pipe = is_stream(path)
    first, *others = [_file_content(runs, turns)] if is_pipe else trace_parts(runs, turns)
    for part in others:
        continued = unused_name_beside(path.resolve(), "continued")
        write_atomically(continued, part)
        _log.warning("Warning: %s is as large as a trace may be. More of its runs are in %s.", path, continued)
    write_atomically(path, first)


def trace_parts(runs: Sequence[Run], turns: Sequence[Turn] = ()) -> list[bytes]:
    """The contents of as few files as can each be read again. Each of several says that it is only a part."""
    whole = _file_content(runs, turns)
    if len(whole) <= MAX_FILE_BYTES and len(runs) <= MAX_RUNS:
        return [whole]
    if turns:
        raise InputError(f"These turns are over a trace's limit of {_limits()}. Save fewer at a time.")
    groups = _groups_that_fit(runs)
    parts = []
    for number, (first, *others) in enumerate(groups, 1):
        note = f"This is part {number} of {len(groups)} of a trace that was too large for one file."
        parts.append(_file_content([first.model_copy(update={"notes": [*first.notes, note]}), *others]))
    return parts


def _groups_that_fit(runs: Sequence[Run]) -> list[list[Run]]:
    groups: list[list[Run]] = []
    room = 0
    for run in runs:
        size = len(run.model_dump_json().encode()) + len(",")
        if size > room or len(groups[-1]) == MAX_RUNS:
            groups.append([])
            room = MAX_FILE_BYTES - _OVERHEAD_BYTES
        if size > room:
            raise InputError(f"One run is over a trace's limit of {_limits()}, so it is not saved. Make it shorter.")
        groups[-1].append(run)
        room -= size
    return groups


def _file_content(runs: Sequence[Run], turns: Sequence[Turn] = ()) -> bytes:
    return trace_json(runs, turns).encode() + b"\n"


def _limits() -> str:
    return f"{MAX_FILE_BYTES // 10**6} MB and {MAX_RUNS:,} runs"


def load_trace(path: str | Path) -> list[Run]:
    name = Path(path).name
    return runs_of_trace(parse_json(read_text(Path(path)), name), name)


def runs_of_trace(document: Any, name: str) -> list[Run]:
    if isinstance(runs := check_format(document, FORMAT, VERSION, name).get("runs"), list):
        check_run_count(len(runs))
    return validate(_TraceFile, document, name).runs


def turns_of_trace(document: Any, name: str) -> list[Turn]:
    """They are read apart from the runs, so that a fault in them does not stop a reader that needs only runs."""
    return validate(_Turns, document, name).turns or []


def check_run_count(count: int) -> None:
    if count > MAX_RUNS:
        raise InputError(f"There are too many runs: the limit is {MAX_RUNS:,}. Split them over several files.")
