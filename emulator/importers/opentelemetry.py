"""OpenTelemetry spans, as turns and the runs of their model calls."""

from emulator.importers.result_file import ResultFile
from emulator.importers.span_turns import read_turns
from emulator.importers.spans import has_spans, read_spans
from emulator.records.run import Run

NAME = "OpenTelemetry spans"


def recognises(file: ResultFile) -> bool:
    return has_spans(file)


def read(file: ResultFile) -> list[Run]:
    runs, file.turns = read_turns(read_spans(file))
    return runs
