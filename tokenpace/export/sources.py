"""What the command line exports: a trace or a link, restyled by its flags."""

from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tokenpace.emulator.errors import InputError
from tokenpace.emulator.importers.detect import import_trace
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import Trace
from tokenpace.emulator.records.turn import Turn
from tokenpace.scene.turn_race import lane_traces
from tokenpace.setup.display import MAX_LOGO_BYTES
from tokenpace.setup.links import setup_from_link
from tokenpace.setup.setup import MAX_LANES, look_of, policy_of

_IMAGE_TYPES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}


class Style(NamedTuple):
    """Settings that replace those of each lane's look and display policy."""

    look: Mapping[str, Any] = {}
    policy: Mapping[str, Any] = {}


def load_source(source: str) -> Trace:
    if source.startswith(("http://", "https://")):
        return setup_from_link(source).trace()
    return import_trace(source)


def restyle(trace: Trace, style: Style) -> None:
    """A lane's first turn holds its style for the rest."""
    openings: list[Run | Turn] = [lane.turns[0] for lane in lane_traces([], trace.turns)]
    for played in openings or trace.runs[:MAX_LANES]:
        played.settings = played.settings.copy()
        played.settings["look"] = dict(look_of(played).changed(**style.look))
        played.settings["policy"] = dict(policy_of(played).changed(**style.policy))


def read_logo(path: Path) -> str:
    """The image as a data URL."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_LOGO_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the logo {path.name}: {error.strerror}.") from None
    if len(data) > MAX_LOGO_BYTES:
        raise InputError(f"{path.name} is over the limit of {MAX_LOGO_BYTES // 1000} kB for a logo. Make it smaller.")
    kind = next((name for opening, name in _IMAGE_TYPES.items() if data.startswith(opening)), None)
    if not kind and b"<svg" not in data:
        raise InputError(f"{path.name} is not a PNG, JPEG, GIF, WebP or SVG image.")
    return f"data:image/{kind or 'svg+xml'};base64,{b64encode(data).decode()}"
