"""Typed fields out of JSON that another program wrote."""

from collections.abc import Mapping
from typing import Any

from emulator.errors import InputError

Record = Mapping[str, Any]


def part(record: Record, *path: str) -> Record:
    """The object at this path, or an empty one."""
    for key in path:
        record = value if isinstance(value := record.get(key), dict) else {}
    return record


def number(record: Record, key: str, scale: float = 1) -> float | None:
    value = record.get(key)
    return None if value is None else checked_number(value, key) * scale


def needed(record: Record, key: str, scale: float = 1) -> float:
    if (value := number(record, key, scale)) is None:
        raise InputError(f'A complete request has no "{key}".')
    return value


def count(record: Record, key: str) -> int | None:
    value = number(record, key)
    return None if value is None else round(value)


def checked_number(value: Any, key: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e21:
        raise InputError(f'"{key}" must be a number from 0 up; got {value!r:.40}.')
    return value


def listed(record: Record, key: str) -> list[Any]:
    values = record.get(key) or []
    if not isinstance(values, list):
        raise InputError(f'"{key}" must be a list; got {values!r:.40}.')
    return values


def text_of(record: Record, key: str) -> str:
    """JSON can spell half a surrogate pair, which no file can hold."""
    return str(record.get(key) or "").encode(errors="replace").decode()
