"""Typed settings, checked once, with errors that name the setting as the user knows it."""

import reprlib
from collections.abc import Mapping
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from emulator.errors import InputError
from emulator.files.reading import parse_json

Checked = TypeVar("Checked", bound=BaseModel)


def checked_unicode(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"The text is not valid Unicode at character {error.start + 1}. Give it as UTF-8.") from None
    return text


Text = Annotated[str, AfterValidator(checked_unicode)]


def number_list(text: str) -> list[str]:
    """ "1, 2 4" as three entries, for a model to check."""
    return text.replace(",", " ").split()


def json_object(text: str, name: str) -> dict[str, Any]:
    value = parse_json(checked_unicode(text), name) if text.strip() else {}
    if not isinstance(value, dict):
        raise InputError(f'{name} must be a JSON object, such as {{"temperature": 0}}.')
    return value


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def checked(cls, **values: Any) -> Self:
        return validate(cls, values)

    def changed(self, **values: Any) -> Self:
        return validate(type(self), {**dict(self), **values})


def validate(model: type[Checked], values: Mapping[str, Any], where: str = "") -> Checked:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = describe(error, model)
        raise InputError(f"{where}: {problem}" if where else problem) from None


def describe(error: ValidationError, model: type[BaseModel]) -> str:
    problem = error.errors()[0]
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    # A place in a union reads like "list[int]", which tells a user nothing.
    places = [place for place in problem["loc"] if "[" not in str(place) and place not in ("str", "constrained-str")]
    path = ".".join(map(str, places))
    field = model.model_fields.get(path.rstrip(".0123456789"))
    name = field.title if field and field.title else path
    if problem["type"] == "missing" or problem["input"] is None:
        return f"{name} needs a value."
    if problem["type"] == "string_too_short":
        return f"{name} is empty."
    rule = problem["msg"].split(", unable to")[0].replace("Input should", "must").replace("a valid", "a")
    joint = " " if rule.startswith("must") else ": "
    return f"{name}{joint}{rule}; got {reprlib.repr(problem['input']):.60}."
