"""Reading text and JSON files as people save them."""

import json
import math
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from emulator.errors import InputError

MAX_FILE_BYTES = 100_000_000

# In order of preference. On a short file the library's own ranking can put Windows-1252 above valid UTF-8.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def read_text(path: Path) -> str:
    """The file's text with LF line ends, from Unicode or from the Windows-1252 that Excel writes."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path.name} is over the limit of {MAX_FILE_BYTES // 10**6} MB. Split it.")
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    best = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if best is None or "\0" in str(best) or (best.encoding == "cp1252" and best.chaos >= 1):
        raise InputError(f"{path.name} is binary, or text in an unknown encoding. Save it as UTF-8.")
    return str(best).replace("\r\n", "\n").replace("\r", "\n")


def parse_json(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{where} is not JSON: {error.msg} at line {error.lineno}, column {error.colno}.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{where} is nested too deeply or holds a number too long to read.") from None
