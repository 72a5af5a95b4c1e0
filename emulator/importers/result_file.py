"""A file that another tool wrote, and the types that its JSON is read with."""

import json
import re
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BeforeValidator, Field

from emulator.errors import InputError
from emulator.files.reading import parse_json
from emulator.records.trace import check_run_count
from emulator.validation import Checked, validate

Number = Annotated[float, Field(ge=0, lt=1e21, strict=True)]
# JSON can spell half a surrogate pair, which no file can hold.
AnyText = Annotated[str, BeforeValidator(lambda value: str(value or "").encode(errors="replace").decode())]

_JSON_START = re.compile(r'\s*(data: ?)?(\{\s*["}]|\[\s*[{\]]|[{\[]\s*$)')
_BETWEEN_VALUES = re.compile(r"(\s|data: ?|\[DONE\])*+")


def at(*paths: str, default: Any = None) -> Any:
    """A model's field that takes the first of these dotted paths that the JSON has."""
    return Field(default, validation_alias=AliasChoices(*(AliasPath(*path.split(".")) for path in paths)))


class ResultFile:
    """It has `records` if it is JSON, and `text` if it is not."""

    def __init__(self, text: str, name: str) -> None:
        self.records = _json_records(text, name) if _JSON_START.match(text) else []
        self.text = "" if self.records else text

    def has(self, *keys: str) -> bool:
        return any(all(key in record for key in keys) for record in self.records)

    def records_as(self, model: type[Checked]) -> list[Checked]:
        check_run_count(len(self.records))
        return [validate(model, record) for record in self.records]


def _json_records(text: str, name: str) -> list[dict[str, Any]]:
    """One document, an array, JSON Lines or a saved event stream."""
    decoder = json.JSONDecoder()
    position = 0
    values = []
    while (position := _BETWEEN_VALUES.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError):
            # Parsed again from the same place, for the usual message with the right line number.
            parse_json("\n" * text.count("\n", 0, position) + text[position:], name)
            raise
        values += value if isinstance(value, list) else [value]
    if not all(isinstance(value, dict) for value in values):
        raise InputError(f"{name} must hold JSON objects.")
    return values
