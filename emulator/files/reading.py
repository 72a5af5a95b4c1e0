"""Reading text and JSON files as people save them."""

import json
import re
from pathlib import Path
from typing import Any

from tokenpace.emulator.errors import InputError

MAX_FILE_BYTES = 100_000_000
MAX_JSON_DEPTH = 200

_MOST_READS = 10
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPE = re.compile(r"\\(?:\\|ud[89ab]..\\ud[c-f]..|(?P<half>ud[89a-f]..))", re.IGNORECASE)

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Almost any bytes are valid Windows-1252. GBK, Shift-JIS and Windows-1251 then show these, and Western text does not.
# The library's own judgement, at any threshold, passes more of those, and also takes some UTF-8 for Windows-1252.
_NOT_WESTERN = re.compile(r"[^\x00-\x7f]{4}|[À-ÿ]{3}|ƒ")


def read_text(path: Path) -> str:
    """The file's text with LF line ends, from Unicode or from the Windows-1252 that Excel writes."""
    try:
        data = _settled_bytes(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path.name} is over the limit of {MAX_FILE_BYTES // 10**6} MB. Split it.")
    from charset_normalizer import from_bytes

    # With no sample to judge the style of, valid Unicode is always read as it was written.
    reading = from_bytes(data, cp_isolation=_ENCODINGS, steps=1, chunk_size=0, preemptive_behaviour=False).best()
    text = str(reading)
    if reading is None or "\0" in text or (reading.encoding == "cp1252" and _NOT_WESTERN.search(text)):
        raise InputError(f"{path.name} is binary, or text in an unknown encoding. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _settled_bytes(path: Path) -> bytes:
    """A recording that grows in mid-read would give its old end and then a part of its new run, so it is read again."""
    for _ in range(_MOST_READS):
        size = path.stat().st_size
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) <= size or not path.is_file():
            break
    return data


def parse_json(text: str, where: str) -> Any:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise json_error(error, where) from None
    check_storable(document, text, where)
    return document


def json_error(error: ValueError | RecursionError, where: str) -> InputError:
    if isinstance(error, json.JSONDecodeError):
        is_comment = error.doc.startswith(("```", "//", "/*", "#"), error.pos)
        cause = "remove the comment or code fence" if is_comment else error.msg.removesuffix(" at")
        return InputError(f"{where} is not JSON: {cause} at line {error.lineno}, column {error.colno}.")
    return InputError(f"{where} is nested too deeply or holds a number too long to read.")


def check_storable(document: Any, text: str, where: str) -> None:
    """Refuses the two things that JSON can spell and that we could not write out again."""
    if _SURROGATE.search(text):
        for escape in _ESCAPE.finditer(text):
            if escape["half"]:
                line = text.count("\n", 0, escape.start()) + 1
                raise InputError(
                    f"{where} has {escape[0]} on line {line}, which is half of a character and so not valid Unicode. "
                    "Remove it, or give both halves."
                )
    level = [[document]]
    for _ in range(MAX_JSON_DEPTH + 1):
        children = (child for parent in level for child in (parent.values() if isinstance(parent, dict) else parent))
        level = [child for child in children if type(child) in (dict, list)]
        if not level:
            return
    raise InputError(f"{where} is nested too deeply: the limit is {MAX_JSON_DEPTH} levels.")
