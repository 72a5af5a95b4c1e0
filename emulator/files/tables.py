"""CSV as spreadsheets write it and read it."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from emulator.errors import InputError

HeaderTest = Callable[[set[str]], bool]
_HEADER_WITHIN_LINES = 30
_FORMULA_START = re.compile(r"[\t\r]|\s*[=+@-]")
_TOTALS = {"total", "totals", "sum", "average", "mean", "median"}
_MISSING = {"", "-", "–", "—", "na", "n/a", "nan", "null", "none", "#n/a"}
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}({re.escape(mark)}\d{{3}})+") for mark in ".,"}
_NUMERIC = re.compile(r"[+-]?[\d.,]*\d[\d.,]*(e[+-]?\d+)?", re.IGNORECASE)
_SPACING = re.compile(r"[\s'’_]")


def write_csv(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """With a byte order mark, for Excel. Text that a spreadsheet would run as a formula gets a leading quote."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(head)
    writer.writerows([_inert(cell) for cell in row] for row in rows)
    return "\ufeff" + buffer.getvalue()


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_START.match(cell) else cell


def column_key(header: str) -> str:
    """ "TTFT (ms)" and "ttft_ms" are one column."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", header).casefold()).strip("_")


@dataclass(frozen=True)
class Sheet:
    name: str
    columns: dict[str, list[str]]
    lines: list[int]
    """Each row's line in the file."""

    def texts(self, *keys: str) -> list[str]:
        """The first of these columns that the table has, or blanks."""
        return next((self.columns[key] for key in keys if key in self.columns), [""] * len(self.lines))

    def written_texts(self, *keys: str) -> list[str]:
        """Without the quote that `write_csv` puts before a would-be formula."""
        return [cell[1:] if _inert(cell[1:]) == cell else cell for cell in self.texts(*keys)]

    def numbers(self, *keys: str, whole: bool = False) -> list[float | None]:
        """A column's numbers, with a decimal point or comma as the column, or failing that the file, shows."""
        key = next((key for key in keys if key in self.columns), "")
        cells = [_SPACING.sub("", cell) for cell in self.texts(key)]
        mark = _decimal_mark(cells)
        if not mark and not whole and any("," in cell for cell in cells):
            mark = _decimal_mark(_SPACING.sub("", cell) for column in self.columns.values() for cell in column)
        return [self._number(cell, mark, whole, key, line) for cell, line in zip(cells, self.lines, strict=True)]

    def _number(self, cell: str, mark: str | None, whole: bool, key: str, line: int) -> float | None:
        if cell.casefold() in _MISSING:
            return None
        where = f"Line {line} of {self.name} has {cell!r:.40} under {key}"
        if whole and any(pattern.fullmatch(cell) for other, pattern in _GROUPED.items() if other != mark):
            cell = re.sub("[.,]", "", cell)
        elif not mark and "," in cell and _NUMERIC.fullmatch(cell):
            raise InputError(f"{where}, where the comma could mark decimals or thousands. Write it without a comma.")
        elif mark:
            grouping = "," if mark == "." else "."
            if grouping in cell and not _GROUPED[grouping].fullmatch(cell.partition(mark)[0]):
                raise InputError(f"{where}, but other numbers mark decimals with {mark!r}. Use one mark throughout.")
            cell = cell.replace(grouping, "").replace(mark, ".")
        if not _NUMERIC.fullmatch(cell) or cell.count(".") > 1 or "," in cell or not 0 <= float(cell) < 1e21:
            raise InputError(f"{where}, which must be a number from 0 up, with no unit.")
        if whole and not float(cell).is_integer():
            raise InputError(f"{where}, which must be a whole number.")
        return float(cell)


def _decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first number that can be read in only one way."""
    for cell in cells:
        marks = re.findall("[.,]", cell)
        if marks and _NUMERIC.fullmatch(cell):
            if not _GROUPED[marks[-1]].fullmatch(cell):
                return marks[-1]
            if len(marks) > 1:
                return "," if marks[-1] == "." else "."
    return None


def find_header(text: str, is_header: HeaderTest) -> tuple[int, str] | None:
    """The index of the first line that `is_header` accepts, and its delimiter."""
    for index, line in enumerate(text.split("\n", _HEADER_WITHIN_LINES)[:_HEADER_WITHIN_LINES]):
        # The likeliest first: a lone column is a header under any of them.
        for delimiter in sorted(";\t|,", key=line.count, reverse=True):
            if len(line) < 100_000 and is_header({column_key(cell) for cell in line.split(delimiter)}):
                return index, delimiter
    return None


def read_sheet(text: str, name: str, is_header: HeaderTest, max_rows: int | None = None) -> Sheet | None:
    """The table under the header. Reading stops one row past `max_rows`, so that a long one is refused at once."""
    if not (header := find_header(text, is_header)):
        return None
    lines_before, delimiter = header
    reader = csv.reader(io.StringIO(text.split("\n", lines_before)[-1]), delimiter=delimiter)
    try:
        keys = [column_key(cell) for cell in next(reader)]
        if repeated := [key for key in keys if key and keys.count(key) > 1]:
            raise InputError(f"{name} has two columns named {repeated[0]}. Rename or remove one.")
        sheet = Sheet(name, {key: [] for key in keys if key}, [])
        for row in reader:
            if max_rows is not None and len(sheet.lines) > max_rows:
                break
            line = lines_before + reader.line_num
            is_rule = delimiter == "|" and not "".join(row).strip(" :-")
            if is_rule or not "".join(row).strip().strip("`") or _is_heading_or_total(row, keys):
                continue
            if delimiter == "|" and len(row) < 3:
                continue  # Prose around a Markdown table.
            if any(cell.strip() for cell in row[len(keys) :]):
                raise InputError(
                    f"Line {line} of {name} has more cells than the header. Quote cells with {delimiter!r}."
                )
            sheet.lines.append(line)
            for position, key in enumerate(keys):
                if key:
                    sheet.columns[key].append(row[position] if position < len(row) else "")
    except csv.Error as error:
        raise InputError(f"Line {lines_before + reader.line_num} of {name} is not valid CSV: {error}.") from None
    return sheet


def _is_heading_or_total(row: list[str], keys: list[str]) -> bool:
    """A table whose first column holds text, such as a token, may really say "total" there."""
    first = column_key(row[0])
    if first == keys[0]:
        return [column_key(cell) for cell in row[:3]] == keys[:3]
    return first in _TOTALS and keys[0] not in ("text", "token", "content")
