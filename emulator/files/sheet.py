"""One table's cells, by column, as texts, labels or numbers."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.numbers import MISSING, bare, decimal_mark, is_number, read_number

# Text that already begins with quotes gets one more, so that reading can always take one off.
_FORMULA_START = re.compile(r"'*(?:[\t\r]|\s*[=+@-])")
_TEXT_COLUMN = re.compile(r"(.*_)?(text|token|content|prompt|viewer|model|name|version|label|run|id|notes?)")
_WITH_UNIT = re.compile(r"([^a-zµ]*\d) ?([a-zµ][a-z/]*)", re.IGNORECASE)
_MOST_LINES_NAMED = 5


def inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading quote."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_START.match(cell) else cell


@lru_cache(1024)
def label_key(label: str) -> str:
    """The same for labels that differ only in letter case, Unicode form or spacing."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split())


def column_key(header: str) -> str:
    """So "TTFT (ms)" is "ttft_ms", and the rate "t/s" is not the time "t_s"."""
    return re.sub(r"[\W_]+", "_", label_key(header).replace("/", " per ")).strip("_")


def left_out_note(lines: Sequence[int], reason: str) -> str:
    named = ", ".join(map(str, lines[:_MOST_LINES_NAMED]))
    more = f" and {len(lines) - _MOST_LINES_NAMED:,} more" if len(lines) > _MOST_LINES_NAMED else ""
    return f"Left out, {reason}: line {named}{more}."


@dataclass(frozen=True)
class Sheet:
    name: str
    keys: list[str]
    delimiter: str
    rows: list[list[str]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    """Each row's line in the file."""
    left_out: dict[str, list[int]] = field(default_factory=dict)
    """The lines that were not taken as rows, by the reason."""

    def add(self, row: list[str], line: int) -> None:
        self.rows.append(row + [""] * (len(self.keys) - len(row)))
        self.lines.append(line)

    def leave_out(self, line: int, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(line)

    def notes(self) -> list[str]:
        return [left_out_note(lines, reason) for reason, lines in self.left_out.items()]

    def where(self, key: str, accepts: Callable[[str], object]) -> Self:
        """Only the rows whose cell in this column is accepted."""
        kept = [index for index, cell in enumerate(self.texts(key)) if accepts(cell)]
        return replace(self, rows=[self.rows[index] for index in kept], lines=[self.lines[index] for index in kept])

    def with_number(self, key: str) -> Self:
        return self.where(key, lambda cell: is_number(_without_unit(cell, key)))

    def first_of(self, *keys: str) -> str | None:
        return next((key for key in keys if key in self.keys), None)

    def texts(self, *keys: str) -> list[str]:
        """The first of these columns that the table has, or blanks."""
        key = self.first_of(*keys)
        if key is None:
            return [""] * len(self.rows)
        if self.keys.count(key) > 1:
            raise InputError(f"Two columns of {self.name} are named {key}. Rename or remove one.")
        position = self.keys.index(key)
        return [row[position] for row in self.rows]

    def written_texts(self, *keys: str) -> list[str]:
        """Without the quote that `write_csv` puts before a would-be formula."""
        return [cell[1:] if inert(cell[1:]) == cell else cell for cell in self.texts(*keys)]

    def labels(self, *keys: str) -> list[str]:
        """Each label as it was first spelled. A blank is the label above, as under a spreadsheet's merged cell."""
        spellings: dict[str, str] = {}
        labels = []
        label = ""
        for cell in self.written_texts(*keys):
            if cell.strip():
                label = spellings.setdefault(label_key(cell), cell.strip())
            labels.append(label)
        return labels

    def numbers(self, *keys: str, whole: bool = False) -> list[float | None]:
        """A column's numbers, with a decimal point or comma as the column, or failing that the table, shows."""
        key = self.first_of(*keys)
        if key is None:
            return [None] * len(self.rows)
        cells = [_without_unit(cell, key) for cell in self.texts(key)]
        mark = decimal_mark(cells)
        if not mark and any("." in cell or "," in cell for cell in cells):
            mark = self._mark_elsewhere()
        # Where commas part the cells, a point is a decimal point.
        if not mark and self.delimiter == "," and not any("," in cell for cell in cells):
            mark = "."
        numbers = []
        for cell, line in zip(cells, self.lines, strict=True):
            try:
                numbers.append(None if cell.casefold() in MISSING else read_number(cell, mark, whole))
            except InputError as error:
                raise InputError(f"Line {line} of {self.name} has {cell!r:.40} under {key}, {error}") from None
        return numbers

    def _mark_elsewhere(self) -> str | None:
        """A model named 3.1 says nothing of the numbers, and nor do columns that disagree."""
        positions = [position for position, key in enumerate(self.keys) if not _TEXT_COLUMN.fullmatch(key)]
        marks = {decimal_mark(row[position] for row in self.rows) for position in positions} - {None}
        return marks.pop() if len(marks) == 1 else None


def _without_unit(cell: str, key: str) -> str:
    """A cell may repeat its column's unit, as "200 ms" under ttft_ms does."""
    cell = bare(cell)
    match = _WITH_UNIT.fullmatch(cell)
    return match[1] if match and f"_{key}".endswith(f"_{column_key(match[2])}") else cell
