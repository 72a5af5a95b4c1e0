"""Two schemas as one, near enough to propose values from. The validator has the last word."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tokenpace.server.structured.scalars import Schema


def _both(first: Any, second: Any) -> Schema:
    return {"allOf": [first, second]}


def _all_properties(first: Schema, second: Schema) -> Schema:
    return {**first, **second, **{name: _both(first[name], second[name]) for name in first if name in second}}


_COMBINE: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"), max),
    **dict.fromkeys(("maximum", "exclusiveMaximum", "maxLength", "maxItems"), min),
    "required": lambda first, second: list(dict.fromkeys([*first, *second])),
    "multipleOf": math.lcm,
    "properties": _all_properties,
    "items": _both,
}


def merged(first: Schema, second: Schema) -> Schema:
    result = {**first, **second}
    for key in first.keys() & second.keys() & _COMBINE.keys():
        with suppress(TypeError):
            result[key] = _COMBINE[key](first[key], second[key])
    return result
