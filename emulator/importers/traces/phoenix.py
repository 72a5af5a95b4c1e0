"""Phoenix's data frame of spans, as pandas saves it: JSON by rows or by columns, or CSV. Its names are flat."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tokenpace.emulator.files.numbers import bare, is_number
from tokenpace.emulator.files.tables import Layout
from tokenpace.emulator.importers.result_file import ResultFile
from tokenpace.emulator.importers.traces.tracer_names import decoded
from tokenpace.emulator.importers.traces.turns import read_spans
from tokenpace.emulator.records.run import Run

NAME = "Phoenix"
_ID = "context.span_id"
_TABLE = Layout(lambda keys: keys >= {"context_span_id", "start_time"})


def recognises(file: ResultFile) -> bool:
    return file.holds(_frames) or _TABLE.is_in(file.text)


def read(file: ResultFile) -> list[Run]:
    rows = _table_rows(file) if _TABLE.is_in(file.text) else _json_rows(file)
    return read_spans(file, map(_span_record, rows))


def _frames(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each is a row, or all of the columns. Rows may be under their ids."""
    return filter(_is_frame, [record, *record.values()])


def _is_frame(value: Any) -> bool:
    return isinstance(value, dict) and "context.trace_id" in value and "start_time" in value


def _json_rows(file: ResultFile) -> Iterator[dict[str, Any]]:
    for record in file.found(_frames):
        if not isinstance(record["start_time"], dict):
            yield record
            continue
        columns = {name: cells for name, cells in record.items() if isinstance(cells, dict)}
        for index in record["start_time"]:
            yield {_ID: index} | {name: cells.get(index) for name, cells in columns.items()}


def _table_rows(file: ResultFile) -> Iterator[dict[str, Any]]:
    table = next(_TABLE.tables(file.text))
    for row in file.sheet(table).rows:
        yield {name.strip().lower(): _cell(cell) for name, cell in zip(table.header.names, row, strict=True)}


def _cell(cell: str) -> Any:
    """A list or an object is written as JSON, or as Python prints it."""
    value = decoded(cell) if cell.startswith(("[", "{")) else cell
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return ast.literal_eval(value)
    return bare(cell).removesuffix(",0") if is_number(cell) else value or None


def _span_record(row: dict[str, Any]) -> dict[str, Any]:
    """An empty cell of a column of texts may be NaN."""
    cells = {name: value for name, value in row.items() if value is not None and value == value}
    attributes = {
        name.removeprefix("attributes."): each for name, each in cells.items() if name.startswith("attributes.")
    }
    nested = cells.get("attributes")
    return cells | {
        "span_id": cells.get(_ID),
        "trace_id": cells.get("context.trace_id"),
        "events": cells["events"] if isinstance(cells.get("events"), list) else [],
        "attributes": attributes | (nested if isinstance(nested, dict) else {}),
    }
