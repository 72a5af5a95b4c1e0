"""Arguments for a mock's tool call."""

from collections.abc import Mapping
from itertools import count, islice
from typing import Any

_EXAMPLES = {"string": "example", "number": 1.5, "integer": 1, "boolean": True, "null": None}
# A schema may refer to itself.
_MAX_DEPTH = 8
_MAX_VALUES = 500


def example_arguments(root: Mapping[str, Any]) -> Any:
    """A value that fits a JSON Schema's types, enums and required properties."""
    made = count()

    def example(schema: Any, depth: int) -> Any:
        if not isinstance(schema, dict) or depth > _MAX_DEPTH or next(made) > _MAX_VALUES:
            return None
        if isinstance(reference := schema.get("$ref"), str) and isinstance(named := root.get("$defs"), dict):
            return example(named.get(reference.rpartition("/")[2]), depth + 1)
        for key in ("enum", "examples", "anyOf", "oneOf", "allOf"):
            if isinstance(options := schema.get(key), list) and options:
                return example(options[0], depth + 1) if key.endswith("Of") else options[0]
        if "const" in schema:
            return schema["const"]
        kind = schema.get("type", "object" if "properties" in schema else "string")
        kind = str(kind[0] if isinstance(kind, list) and kind else kind)
        if kind == "array":
            return [example(schema.get("items", {}), depth + 1)]
        if kind == "object":
            return {name: example(each, depth + 1) for name, each in _wanted_properties(schema).items()}
        return schema.get("minimum", _EXAMPLES.get(kind))

    return example({"type": "object", **root}, 0)


def _wanted_properties(schema: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(properties := schema.get("properties"), dict):
        return {}
    names = required if isinstance(required := schema.get("required"), list) else properties
    return {name: properties[name] for name in map(str, islice(names, _MAX_VALUES)) if name in properties}
