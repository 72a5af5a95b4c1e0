"""A file that another tool wrote, and the types that its JSON is read with."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, Field, ValidationInfo, field_validator
from pydantic_core import PydanticUseDefault
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.reading import json_error
from tokenpace.emulator.files.sheet import Sheet, left_out_note
from tokenpace.emulator.files.tables import FileTable, Layout
from tokenpace.emulator.progress import OnProgress, Progress
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import MAX_RUNS, check_run_count
from tokenpace.emulator.records.turn import Turn
from tokenpace.emulator.text.plurals import counted
from tokenpace.emulator.validation import Checked, validate

Item = TypeVar("Item")
Number = Annotated[float, Field(ge=0, lt=1e21, strict=True, allow_inf_nan=False)]

_OPENING = r'(?:data: ?)?(?=\{\s*["}]|\[\s*[{\]])'
_VALUE_HERE = re.compile(rf"[\s,]*+{_OPENING}")
_VALUE_ON_A_LATER_LINE = re.compile(rf"\n{_OPENING}")
_ITEMS_A_REPORT = 200
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*[mK]")


def any_text(value: Any) -> str:
    """JSON can spell half a surrogate pair, which no file can hold. In a tool's text it is no reason to refuse."""
    return str(value or "").encode(errors="replace").decode()


AnyText = Annotated[str, BeforeValidator(any_text)]


class ResultFields(BaseModel):
    """Another tool's JSON, in which a null means the same as a missing field."""

    @field_validator("*", mode="before")
    @classmethod
    def _null_is_missing(cls, value: Any, info: ValidationInfo) -> Any:
        field = cls.model_fields.get(info.field_name or "") if value is None else None
        if field and not field.is_required():
            raise PydanticUseDefault()
        return value


def at(*paths: str, default: Any = None) -> Any:
    """A model's field that takes the first of these dotted paths that the JSON has."""
    return Field(default, validation_alias=AliasChoices(*map(_alias_path, paths)))


def _alias_path(path: str) -> AliasPath:
    first, *rest = path.split(".")
    return AliasPath(first, *(int(step) if step.isdigit() else step for step in rest))


class ResultFile:
    """`records` are its JSON objects: one document, an array, JSON Lines or a saved stream, even among log lines."""

    def __init__(self, text: str, name: str, with_events: bool, on_progress: OnProgress) -> None:
        self._name = name
        self._on_progress = on_progress
        self.with_events = with_events
        """Without them, a request whose chunks are timed gives only its metrics."""
        self.is_json = _VALUE_HERE.match(text) is not None
        self.exact_text = "" if self.is_json else text
        self.text = _COLOUR_CODE.sub("", self.exact_text).replace("\xa0", " ")
        """Without a terminal's colours or a web page's hard spaces. Both texts are empty if the file is JSON."""
        self.records: list[dict[str, Any]] = []
        self.notes: list[str] = []
        """What an importer left out, and why."""
        self._left_out: Counter[tuple[str, str]] = Counter()
        self.turns: list[Turn] = []
        """Set by the importers of spans."""
        self._flaw: InputError | None = None
        try:
            self._read_records(text, name if self.is_json else "Its text")
        except InputError as error:
            if self.is_json:
                raise
            # A page may quote broken JSON beside a good table, so this counts only if its JSON is used.
            self._flaw = error

    def _read_records(self, text: str, name: str) -> None:
        decoder = json.JSONDecoder()
        end = 0
        while True:
            opening = _VALUE_HERE.match(text, end) or _VALUE_ON_A_LATER_LINE.search(text, end)
            start = opening.end() if opening else len(text)
            if self.records and (stray := text.find('":', end, start)) >= 0:
                line = text.count("\n", 0, stray) + 1
                raise InputError(f"{name} is not JSON: line {line} has a field outside any object.")
            if not opening:
                return
            try:
                value, end = decoder.raw_decode(text, start)
            except (ValueError, RecursionError) as error:
                raise json_error(error, name) from None
            values = value if isinstance(value, list) else [value]
            if not all(isinstance(each, dict) for each in values):
                raise InputError(f"{name} must hold JSON objects.")
            self.records += values

    def with_progress(self, items: Sequence[Item]) -> Iterator[Item]:
        """A short file shows no progress."""
        for index, item in enumerate(items, 1):
            if index % _ITEMS_A_REPORT == 0:
                self._on_progress(Progress(f"Reading {self._name}", index / len(items)))
            yield item

    def sheet(self, table: FileTable, max_rows: int | None = None) -> Sheet:
        sheet = table.read("the table", max_rows)
        self.notes += sheet.notes()
        return sheet

    def has(self, *paths: str) -> bool:
        """Whether some record has all of these dotted paths."""
        return any(_has(record, paths) for record in self.records)

    def holds(self, find: Callable[[dict[str, Any]], Iterable[object]]) -> bool:
        return any(any(find(record)) for record in self.records)

    def check_json(self) -> None:
        if self._flaw:
            raise self._flaw

    def found(self, find: Callable[[dict[str, Any]], Iterable[Item]]) -> list[Item]:
        """All that `find` gives for the records. One for which it gives nothing is left out."""
        self.check_json()
        by_record = [list(find(record)) for record in self.records]
        self.leave_out(by_record.count([]), "JSON object", "with no result of this kind")
        return [item for items in by_record for item in items]

    def records_as(self, model: type[Checked], *paths: str) -> list[Checked]:
        """The records that have all of these dotted paths. Each is at least one run."""
        records = self.found(lambda record: [record] if _has(record, paths) else [])
        check_run_count(len(records))
        return [validate(model, record) for record in records]

    def texts_by_model(self, command: re.Pattern[str]) -> Iterator[tuple[str | None, str]]:
        """A saved terminal has each command above what it printed. Each text comes with the model that it names."""
        above, *parts = command.split(self.text)
        return zip([None, *parts[::2]], [above, *parts[1::2]], strict=True)

    def runs_of_tables(self, layout: Layout, read: Callable[[Sheet], list[Run]]) -> list[Run]:
        """Each table is a measurement of its own. One that cannot be read is left out with a note, unless all are."""
        by_line: dict[int, list[Run]] = {}
        errors = []
        count = 0
        for table in layout.tables(self.text):
            try:
                sheet = self.sheet(table, MAX_RUNS)
                check_run_count(len(sheet.rows))
                if sheet.rows and (runs := read(sheet)):
                    by_line[table.line] = runs
                    count += len(runs)
            except InputError as error:
                errors.append(error)
                self.notes.append(f"The table at line {table.line} is left out. {error}")
            check_run_count(count)
        if errors and not by_line:
            raise errors[0]
        for line, runs in by_line.items() if len(by_line) > 1 else []:
            for run in runs:
                run.variant = ", ".join(filter(None, [f"table at line {line}", run.variant]))
        return [run for runs in by_line.values() for run in runs]

    def note_lines_left_out(self, lines: Iterable[int], reason: str) -> None:
        if numbers := sorted(lines):
            self.notes.append(left_out_note(numbers, f"with {reason}"))

    def leave_out(self, count: int, noun: str, reason: str) -> None:
        """For what has no line to be named by."""
        self._left_out[noun, reason] += count

    def all_notes(self) -> list[str]:
        counts = [f"Left out, {reason}: {counted(count, noun)}." for (noun, reason), count in (+self._left_out).items()]
        return [*dict.fromkeys(self.notes), *counts]


def _has(record: dict[str, Any], paths: Iterable[str]) -> bool:
    for path in paths:
        value: Any = record
        for key in path.split("."):
            if not isinstance(value, dict) or key not in value:
                return False
            value = value[key]
    return True
