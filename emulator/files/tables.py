"""Tables as text: CSV with any delimiter, or Markdown with prose and log lines around it."""

import csv
import io
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.numbers import is_number
from tokenpace.emulator.files.reading import MAX_FILE_BYTES
from tokenpace.emulator.files.sheet import Sheet, column_key, inert

_OPENING_LINES = 100
_LONGEST_HEADER = 20_000
_ONE_COLUMN = "\x1f"
_LINE = re.compile(r"^.+", re.MULTILINE)
_BAR = re.compile(r"(?<!\\)[|│┃]")
_QUOTED = re.compile(r'"[^"]*"')
_RULE = re.compile(r"[\s>|:+=—–-]*+")
_TOTAL = re.compile(
    r"(.*_)?(sub)?totals?|sum|summe|gesamt\w*|totale|overall|average|avg|mean|median|mittelwert|moyenne"
    r"|min|max|std(_?dev)?|stdev|p\d\d|[合总總][计計]"
)
_TOTAL_ANYWHERE = re.compile(r"\W*((grand |sub)?totals?|average)\W*", re.IGNORECASE)
_LETTERS = re.compile(r"[^\W\d]")
# A row with something in one of these columns is data, even if it says "total".
_FREE_TEXT = {
    *("text", "token", "content", "choice", "metric", "statistic"),
    *("prompt", "prompts", "question", "questions", "instruction", "query"),
}
_REMARK = "as a remark"
_log = logging.getLogger("tokenpace")


class _TableHeader(NamedTuple):
    start: int
    names: list[str]
    delimiter: str
    is_markdown: bool

    @property
    def keys(self) -> list[str]:
        return [column_key(name) for name in self.names]


class FileTable(NamedTuple):
    """A header, and the text from it to the next header of its kind."""

    header: _TableHeader
    text: str
    line: int

    def read(self, name: str, max_rows: int | None = None) -> Sheet:
        """It stops one row past `max_rows`, so that the caller can refuse a long table at once."""
        sheet = Sheet(name, self.header.keys, self.header.delimiter)
        read_rows = _markdown_rows if self.header.is_markdown else _csv_rows
        for line, row in read_rows(self.text, sheet, self.line):
            if not any(cell.strip() for cell in row):
                continue
            if reason := _why_not_data(row, sheet.keys):
                sheet.leave_out(line, reason)
            else:
                sheet.add(row, line)
            if max_rows is not None and len(sheet.rows) > max_rows:
                break
        return sheet


@dataclass(frozen=True)
class Layout:
    """A kind of table, known by its header's column keys."""

    is_header: Callable[[set[str]], object]
    marker: str | None = None
    """A pattern that the header's line has. Without one, a text has at most one table, near its top."""

    def is_in(self, text: str) -> bool:
        return any(self._headers(text))

    def tables(self, text: str, line: int = 1) -> Iterator[FileTable]:
        """`line` is the number of the text's first."""
        counted = 0
        for header, following in pairwise([*self._headers(text), None]):
            assert header
            line += text.count("\n", counted, header.start)
            counted = header.start
            yield FileTable(header, text[header.start : following.start if following else None], line)

    def _headers(self, text: str) -> Iterator[_TableHeader]:
        if self.marker:
            return filter(None, (self._header_at(text, start) for start in _lines_with(self.marker, text)))
        starts = (line.start() for line in islice(_LINE.finditer(text), _OPENING_LINES))
        return islice(filter(None, (self._header_at(text, start) for start in starts)), 1)

    def _header_at(self, text: str, start: int) -> _TableHeader | None:
        line, _, below = text[start : start + _LONGEST_HEADER].partition("\n")
        if _BAR.search(line) and (_opens_with_bar(line) or _is_rule(below.partition("\n")[0])):
            header = _TableHeader(start, _markdown_cells(line), "|", True)
            return header if self.is_header(set(header.keys)) else None
        delimiters = sorted((each for each in ";\t|," if each in line), key=line.count, reverse=True)
        for delimiter in delimiters or [_ONE_COLUMN]:
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            header = _TableHeader(start, names, delimiter, False)
            if self.is_header(set(header.keys)):
                return header
        return None


def read_sheet(text: str, name: str, is_header: Callable[[set[str]], object], first_line: int = 1) -> Sheet | None:
    """The table of a file that holds only one. Each line that is left out of it is logged as a warning."""
    table = next(Layout(is_header).tables(text, first_line), None)
    if table is None:
        return None
    sheet = table.read(name)
    for number, line in enumerate(text[: table.header.start].split("\n"), first_line):
        if any(map(str.isalnum, line)):
            sheet.leave_out(number, "above the header")
    for note in sheet.notes():
        _log.warning("Warning: %s: %s", name, note)
    return sheet


def write_csv(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """With a byte order mark, for Excel."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(head)
    writer.writerows([inert(cell) for cell in row] for row in rows)
    return "\ufeff" + buffer.getvalue()


def _lines_with(marker: str, text: str) -> Iterator[int]:
    """Where each line that has the marker starts."""
    for match in re.finditer(f"(?:{marker}).*", text, re.IGNORECASE):
        yield text.rfind("\n", 0, match.start()) + 1


def _is_rule(line: str) -> bool:
    return "|" in line and "-" in line and _RULE.fullmatch(line) is not None


def _markdown_cells(line: str) -> list[str]:
    cells = [cell.strip().replace("\\|", "|") for cell in _BAR.split(line.lstrip("> \t"))]
    if not cells[0]:
        cells.pop(0)
    if cells and not cells[-1]:
        cells.pop()
    return cells


def _markdown_rows(text: str, sheet: Sheet, first_line: int) -> Iterator[tuple[int, list[str]]]:
    """A tool's log lines can fall between its rows, so a table goes on until another one's header."""
    header, *lines = text.split("\n")
    interrupted = False
    for number, (line, below) in enumerate(pairwise([*lines, ""]), first_line + 1):
        if _is_rule(line):
            continue
        if not _BAR.search(line):
            interrupted = True
            continue
        cells = _markdown_cells(line)
        if _is_rule(below) and not any(map(is_number, cells)):
            return
        is_framed = _opens_with_bar(line) or _BAR.match(line.rstrip()[-1]) or not _opens_with_bar(header)
        if is_framed and len(cells) == len(sheet.keys) + 1 and not _opens_with_bar(line):
            cells.pop(0)  # Progress dots or a warning came just before the row.
        fits = len(cells) == len(sheet.keys)
        is_row = (fits and is_framed) if interrupted else (fits or is_framed)
        interrupted = not is_row
        if is_row:
            yield number, cells[: len(sheet.keys)]
        elif any(map(is_number, cells)):
            sheet.leave_out(number, "with other columns than the header")


def _opens_with_bar(line: str) -> bool:
    return _BAR.match(line.lstrip("> \t")) is not None


def _csv_rows(text: str, sheet: Sheet, first_line: int) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(MAX_FILE_BYTES)  # The default would refuse a long prompt.
    text = _without_padding(text, sheet.delimiter)
    source = io.StringIO(text)
    source.readline()
    reader = csv.reader(source, delimiter=sheet.delimiter)
    line = first_line + 1
    position = source.tell()
    for row in reader:
        where = f"Line {line} of {sheet.name}"
        if row == ["```"] and sheet.keys[0] not in _FREE_TEXT:
            return
        if any("\n" in cell for cell in row) and not _quotes_close(text[position : source.tell()], sheet.delimiter):
            raise InputError(f"{where} opens a quote that is not closed. Close it, or remove it.")
        if not any(cell.strip() for cell in row[len(sheet.keys) :]):
            yield line, row[: len(sheet.keys)]
        elif row[0].startswith("#"):
            sheet.leave_out(line, _REMARK)
        else:
            raise InputError(f"{where} has more cells than the header. Quote cells with {sheet.delimiter!r}.")
        line = first_line + reader.line_num + 1
        position = source.tell()


def _without_padding(text: str, delimiter: str) -> str:
    """A space after a delimiter may belong to a token. It is padding if the header and first row have it throughout."""
    opening = _QUOTED.sub('""', text[:_LONGEST_HEADER]).split("\n")[:2]
    if not all(0 < line.count(delimiter) == line.count(f"{delimiter} ") for line in opening):
        return text
    return re.sub(rf"({_QUOTED.pattern})|(?<={re.escape(delimiter)}) ", r"\1", text)


def _quotes_close(row_text: str, delimiter: str) -> bool:
    try:
        next(csv.reader(io.StringIO(row_text), delimiter=delimiter, strict=True))
    except csv.Error:
        return False
    return True


def _why_not_data(row: list[str], keys: list[str]) -> str | None:
    if not _LETTERS.search("".join(row)):
        return None
    if all(column_key(cell) == key for cell, key in zip(row, keys[:3], strict=False)):
        return "as the header again"
    has_unit = any(_is_unit_of(key, cell) for key, cell in zip(keys, row, strict=False))
    if has_unit and not any(map(is_number, row)):
        return "as a row of units"
    if any(cell.strip() for key, cell in zip(keys, row, strict=False) if key in _FREE_TEXT):
        return None
    first_filled = next(cell for cell in row if cell.strip())
    if _TOTAL.fullmatch(column_key(first_filled)) or any(map(_TOTAL_ANYWHERE.fullmatch, row)):
        return "as a row of totals"
    return _REMARK if _is_remark(row) else None


def _is_unit_of(key: str, cell: str) -> bool:
    return key.endswith(("_ms", "_s")) and key.endswith(f"_{cell.strip(' ()[]')}")


def _is_remark(row: list[str]) -> bool:
    """A comment, or a sentence alone in the first cell. Two words, such as "timed out", may be a request's result."""
    first, *others = (cell.strip() for cell in row)
    if any(map(is_number, row)):
        return False
    return first.startswith("#") or (not any(others) and (": " in first or len(first.split()) > 2))
