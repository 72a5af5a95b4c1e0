"""A page that is one file, with the player and a module of assets/standalone in it. It needs no Gradio."""

import html
from functools import cache
from string import Template
from typing import Any

from tokenpace.emulator.files.assets import asset_path
from tokenpace.emulator.files.reading import read_text
from tokenpace.export.player_files import import_map, player_style
from tokenpace.scene.scene import packed

GENERATOR = '<meta name="generator" content="tokenpace">'

_STYLE_SHEETS = ("page/emulate/emulate.css", "page/study.css", "standalone/standalone.css")


def standalone_page(module: str, title: str, data: Any) -> str:
    """The module's `mount` is called with the page's main element and `data`."""
    template = Template(read_text(asset_path("standalone", "page.html")))
    entry = f"standalone/{module}.js"
    return template.substitute(
        generator=GENERATOR,
        title=html.escape(title),
        style=_style(),
        modules=import_map(entry),
        entry=entry,
        data=packed(data),
    )


@cache
def _style() -> str:
    return player_style() + "".join(read_text(asset_path(sheet)) for sheet in _STYLE_SHEETS)
