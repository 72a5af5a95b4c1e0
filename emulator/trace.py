"""A trace is a file of runs."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from emulator.files import check_format, parse_json, read_text, write_atomically
from emulator.runs import Run
from emulator.validation import validate

FORMAT = "tokenpace.trace"
VERSION = 1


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
    document = check_format(parse_json(read_text(Path(path)), name), FORMAT, VERSION, name)
    return validate(_Trace, document, name).runs
