"""The player's style and ES modules, for a page that must work as one file."""

import json
import posixpath
import re
from base64 import b64encode
from functools import cache

from tokenpace.emulator.files.assets import asset_path
from tokenpace.emulator.files.reading import read_text

_RELATIVE_IMPORT = re.compile(r'(?<= from ")\.[^"]+')


def player_style() -> str:
    """Every style sheet of the player. The others build on player.css, so it comes first."""
    sheets = sorted(asset_path("player").glob("*.css"), key=lambda path: (path.name != "player.css", path.name))
    return "".join(read_text(path) for path in sheets)


@cache
def import_map(*entries: str) -> str:
    """The player's modules and these, each as a data URL."""
    imports: dict[str, str] = {}
    for name in (*sorted(f"player/{path.name}" for path in asset_path("player").glob("*.js")), *entries):
        _add_module(name, imports)
    return json.dumps({"imports": imports})


def _add_module(name: str, imports: dict[str, str]) -> None:
    """With all that it imports. A data URL has no folder, so each is named by its path from assets."""

    def resolved(relative: str) -> str:
        return posixpath.normpath(posixpath.join(posixpath.dirname(name), relative))

    if name in imports:
        return
    source = read_text(asset_path(name))
    named = _RELATIVE_IMPORT.sub(lambda found: resolved(found.group()), source)
    imports[name] = f"data:text/javascript;base64,{b64encode(named.encode()).decode()}"
    for relative in _RELATIVE_IMPORT.findall(source):
        _add_module(resolved(relative), imports)
