"""Which of Gradio's own routes a visitor may use. Left alone, it fetches any URL that is given in place of a file."""

import json
import re
from typing import Any

_PREFIX = "/gradio_api/"
_NEEDED = re.compile(
    r"queue/(join|data)|run/predict|heartbeat/[^/]+|upload(_progress)?|file=(?!https?:).+|cancel|reset|app_id|info"
    r"|startup-events|component_server/?"
)


def is_closed(path: str) -> bool:
    return path.startswith(_PREFIX) and not _NEEDED.fullmatch(path.removeprefix(_PREFIX))


def carries_values(path: str) -> bool:
    return path.startswith(_PREFIX) and path != f"{_PREFIX}upload"


def names_a_url_as_a_file(body: bytes) -> bool:
    """True also for what is not JSON, since that could hide one."""
    found = False

    def note(pairs: list[tuple[str, Any]]) -> None:
        nonlocal found
        found |= any(key == "path" and str(value).startswith(("http:", "https:")) for key, value in pairs)

    try:
        json.loads(body, object_pairs_hook=note)
    except (ValueError, RecursionError):
        return True
    return found
