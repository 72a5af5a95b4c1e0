"""Typed settings, checked once, with errors that name the setting as the user knows it."""

from collections.abc import Mapping
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from emulator.errors import InputError

Record = TypeVar("Record", bound=BaseModel)


def checked_unicode(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"The text is not valid Unicode at character {error.start + 1}. Give it as UTF-8.") from None
    return text


Text = Annotated[str, AfterValidator(checked_unicode)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def checked(cls, **values: Any) -> Self:
        return validate(cls, values)

    def changed(self, **values: Any) -> Self:
        return validate(type(self), {**dict(self), **values})


def validate(model: type[Record], values: Mapping[str, Any], where: str = "") -> Record:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = _describe(model, error.errors()[0])
        raise InputError(f"{where}: {problem}" if where else problem) from None


def _describe(model: type[BaseModel], problem: Mapping[str, Any]) -> str:
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    path = ".".join(map(str, problem["loc"]))
    field = model.model_fields.get(path)
    name = field.title if field and field.title else path
    if problem["type"] == "missing" or problem["input"] is None:
        return f"{name} needs a value."
    rule = problem["msg"].split(", unable to")[0].replace("Input should", "must").replace("a valid", "a")
    joint = " " if rule.startswith("must") else ": "
    return f"{name}{joint}{rule}; got {problem['input']!r:.60}."
