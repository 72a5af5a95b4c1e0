"""Values that fit a schema."""

import asyncio
import datetime
import decimal
import ipaddress
import json
import uuid
from typing import Annotated, Literal

import httpx2
import jsonschema
import pytest
from pydantic import UUID4, BaseModel, Field, HttpUrl, TypeAdapter

from tokenpace import InputError
from tokenpace.server.structured.examples import example
from tokenpace.server.structured.worker import Worker


class Tree(BaseModel):
    children: list["Tree"]
    parent: "Tree | None"


class Sum(BaseModel):
    left: "Sum | int"
    right: "Sum | int"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(ge=3, le=9)


class Dog(BaseModel):
    kind: Literal["dog"]


TYPES = [
    *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta, decimal.Decimal),
    *(uuid.UUID, UUID4, HttpUrl, ipaddress.IPv4Address, ipaddress.IPv6Address),
    *(Tree, Sum, tuple[int, str, bool]),
    Annotated[Cat | Dog, Field(discriminator="kind")],
    Annotated[set[datetime.date], Field(min_length=3)],
    Annotated[set[Annotated[int, Field(gt=3, lt=9)]], Field(min_length=5)],
    Annotated[dict[uuid.UUID, Cat], Field(min_length=2)],
    Annotated[str, Field(pattern=r"^[A-Z]{3}-\d{4}$")],
    Annotated[str, Field(pattern=r"^[A-F]+$", min_length=30, max_length=32)],
    Annotated[float, Field(gt=0, lt=0.001)],
    Annotated[int, Field(lt=-5, multiple_of=7)],
]
SCHEMAS = [
    {"type": "number", "multipleOf": 0.1, "exclusiveMinimum": 0.2, "maximum": 0.6},
    {"type": "number", "minimum": 0.3, "maximum": 0.3},
    {"type": "integer", "minimum": 4, "exclusiveMinimum": True},
    {"type": "integer", "minimum": 0.5, "multipleOf": 1.5},
    {"type": "array", "items": {"type": "string", "maxLength": 2}, "minItems": 12, "uniqueItems": True},
    {"type": "array", "items": Cat.model_json_schema(), "minItems": 4, "uniqueItems": True},
    {"type": "array", "items": [{"const": 1}, {"type": "string"}], "additionalItems": False},
    {"type": "array", "items": {"type": "integer"}, "contains": {"minimum": 50}, "minItems": 2},
    {"type": "array", "maxItems": 0},
    {"type": ["null", "string"], "not": {"const": "example"}},
    {"allOf": [{"type": "integer", "minimum": 1000, "multipleOf": 7}, {"minimum": 5, "multipleOf": 11}]},
    {"oneOf": [{"type": "integer"}, {"type": "number"}]},
    {"properties": {"a": {"minimum": 4}, "b": {"$ref": "#/properties/a"}}, "required": ["a", "b", "unlisted"]},
    {"properties": {"next": {"$ref": "#"}}, "type": "object"},
    {"properties": {"a": {"const": 1}}, "required": ["a"], "if": {"required": ["a"]}, "then": {"required": ["b"]}},
    {"required": ["card"], "dependentRequired": {"card": ["address"]}},
    {"type": "object", "patternProperties": {"^x-": {"const": 3}}, "additionalProperties": False, "minProperties": 2},
    {"type": "string", "format": "email", "pattern": r"^(?!\.)[\w.]+@(\w+\.)+[a-z]{2,}$"},
]


@pytest.mark.parametrize("kind", TYPES, ids=range(len(TYPES)))
def test_pydantic_accepts_the_example_of_its_own_schema(kind):
    adapter = TypeAdapter(kind)
    adapter.validate_json(json.dumps(example(adapter.json_schema())))


@pytest.mark.parametrize("schema", SCHEMAS, ids=range(len(SCHEMAS)))
def test_every_rule_is_met(schema):
    is_old = schema.get("exclusiveMinimum") is True or isinstance(schema.get("items"), list)
    (jsonschema.Draft4Validator if is_old else jsonschema.Draft202012Validator)(schema).validate(example(schema))


def test_keywords_that_a_client_moved_into_the_description_are_met():
    assert example({"type": "integer", "description": "Stars\n\n{minimum: 3, multipleOf: 2}"}) == 4
    assert example({"type": "array", "description": "min items: 2; unique items: true."}) == ["example", "example2"]
    assert example({"enum": ["x"], "description": "pattern: any that you like."}) == "x"


def test_a_sloppy_schema_or_a_pattern_that_python_cannot_read_still_gets_a_value():
    sloppy = {"type": "OBJECT", "properties": {"city": {"type": "STRING", "required": True}, "n": {"type": "float"}}}
    assert example(sloppy) == {"city": "example", "n": 1.5}
    assert example({"type": "string", "pattern": r"^\p{L}+$"}) == "example"


def test_a_schema_that_cannot_be_met_is_refused_with_the_cause_and_the_next_one_works(scripted):
    worker, site = Worker(time_limit_s=1), scripted()
    site.RequestHandlerClass = lambda *request: site.requests.append(request)
    refusals = [
        ({"$ref": f"{site.url}/schema.json"}, "never fetched"),
        ({"type": "integer", "minimum": 3, "maximum": 2}, "meets all its rules"),
        ({"type": "object", "properties": {"self": {"$ref": "#"}}, "required": ["self"]}, "meets all its rules"),
        ({"type": "string", "minLength": 300_000}, "value would be over the limit"),
        ({"description": "x" * 300_000}, "schema is over the limit"),
        ({"const": "a" * 60 + "!", "pattern": "^(a+)+$"}, "took over 1 s"),
    ]
    for schema, cause in refusals:
        with pytest.raises(InputError, match=cause):
            asyncio.run(worker.example_json(schema))
    assert (asyncio.run(worker.example_json({"minimum": 7})), site.requests) == ("7", [])


def test_the_users_own_json_is_served_in_place_of_an_example(start_server):
    server = start_server(content="echo")
    bodies = [{"input": text, "text": {"format": {"type": "json_object"}}} for text in ('{"mine": 1}', "Hi")]
    replies = [httpx2.post(f"{server.base_url}/responses", json=body, timeout=30).json() for body in bodies]
    assert [reply["output"][0]["content"][0]["text"] for reply in replies] == ['{"mine": 1}', '{"answer": "example"}']
