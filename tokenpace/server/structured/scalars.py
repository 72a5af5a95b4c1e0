"""Candidate strings and numbers for a schema, the plainest first."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from itertools import count, islice
from random import Random
from typing import Any

from rstr import Xeger

Schema = Mapping[str, Any]

# Each takes a number from 1 up, for arrays whose items must differ.
_FORMATS = {
    "date": "{year}-01-15",
    "date-time": "{year}-01-15T09:30:00Z",
    "time": "09:{minute:02}:00Z",
    "duration": "PT{n}H",
    "email": "user{n}@example.com",
    "hostname": "host{n}.example.com",
    "ipv4": "192.0.2.{n}",
    "ipv6": "2001:db8::{n}",
    "ipvanyaddress": "192.0.2.{n}",
    "uri": "https://example.com/{n}",
    "url": "https://example.com/{n}",
    "iri": "https://example.com/{n}",
    "uuid": "00000000-0000-4000-8000-{n:012}",
    **{f"uuid{version}": f"00000000-0000-{version}000-8000-{{n:012}}" for version in range(1, 9)},
    "json-pointer": "/example/{n}",
    "json-string": "{n}",
    "base64": "{n:04}",
    "base64url": "{n:04}",
}
_PLAIN_TRIES = 20


def strings(schema: Schema) -> Iterator[str]:
    plain = (_plain_string(schema, number) for number in count(1))
    if "pattern" in schema:
        yield from islice(plain, _PLAIN_TRIES)
        with suppress(re.error, LookupError):  # Python cannot read every pattern that JavaScript can.
            yield from _matching_strings(schema)
    yield from plain


def _plain_string(schema: Schema, number: int) -> str:
    if template := _FORMATS.get(str(schema.get("format")).removeprefix("idn-").removesuffix("-reference")):
        return template.format(n=number, year=2024 + number, minute=number % 60)
    suffix = str(number) if number > 1 else ""
    length = min(max(len("example" + suffix), schema.get("minLength", 0)), schema.get("maxLength", math.inf))
    letters = max(int(length) - len(suffix), 0)
    return ("example" * (letters // 7 + 1))[:letters] + suffix


def _matching_strings(schema: Schema) -> Iterator[str]:
    shortest = int(schema.get("minLength", 0))
    xeger = Xeger(Random(0), star_plus_limit=max(2 * shortest, 6))
    for number in count(1):
        text = xeger.xeger(schema["pattern"])
        yield text
        yield text + _plain_string({"minLength": shortest - len(text)}, number)  # A pattern may fix only the start.


def numbers(schema: Schema, whole: bool) -> Iterator[int | float]:
    """Multiples of a step, from the one nearest to 1 (or 1.5) upwards, and then downwards."""
    lowest = _bound(schema, "minimum", "exclusiveMinimum", -math.inf)
    highest = _bound(schema, "maximum", "exclusiveMaximum", math.inf)
    step = Fraction(str(schema.get("multipleOf") or (1 if whole else 0.5)))
    if whole:
        step = Fraction(step.numerator)
    elif "multipleOf" not in schema:
        while 0 < highest - lowest < 10 * step:
            step /= 10
        if lowest == highest:
            yield float(lowest)
    start = math.ceil(min(max(Fraction(1 if whole else 1.5), lowest), highest) / step)
    for first, direction in ((start, 1), (start - 1, -1)):
        for multiple in count(first, direction):
            value = multiple * step
            if not lowest <= value <= highest:
                break
            yield int(value) if value.denominator == 1 else float(value)


def _bound(schema: Schema, inclusive: str, exclusive: str, unbounded: float) -> Fraction | float:
    """The tighter of the two. Whether the bound itself is allowed is left to the validator."""
    given = [Fraction(str(schema[key])) for key in (inclusive, exclusive) if type(schema.get(key)) in (int, float)]
    tightest = max if unbounded < 0 else min
    return tightest(given) if given else unbounded
