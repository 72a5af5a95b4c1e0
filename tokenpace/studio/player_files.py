"""The player's style and ES modules, for a page that must work as one file."""

import json
from base64 import b64encode

from emulator.files.assets import asset_path
from emulator.files.reading import read_text


def player_style() -> str:
    return read_text(asset_path("player", "player.css"))


def import_map() -> str:
    """Each module as a data URL. Such a URL has no folder, so the modules import one another by name."""
    imports = {}
    for path in sorted(asset_path("player").glob("*.js")):
        source = read_text(path).replace(' from "./', ' from "player/')
        imports[f"player/{path.name}"] = f"data:text/javascript;base64,{b64encode(source.encode()).decode()}"
    return json.dumps({"imports": imports})
