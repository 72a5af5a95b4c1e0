"""What survives a reload, and so a network cut, after which Gradio reloads the page.

Settings are kept in the browser's storage by `assets/page/memory.js`. Runs and profiles are too large for it, so the
store keeps them under a name that only that browser knows.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, get_args

import gradio as gr
from gradio.components import Component
from gradio.events import Dependency

from tokenpace.emulator.errors import TokenpaceError
from tokenpace.emulator.validation import Settings
from tokenpace.ui.handover import TabName
from tokenpace.ui.saved_items import BrowserId, SavedItemMenus, SavedItems
from tokenpace.ui.scripts import calling
from tokenpace.ui.widgets import QUIET, Updates

OPENING: dict[str, Any] = {**QUIET, "concurrency_limit": 8}


class _Visit(Settings):
    browser: BrowserId
    link: dict[str, str]


class BrowserMemory:
    def __init__(self, page: gr.Blocks, tabs: gr.Tabs, menus: SavedItemMenus) -> None:
        self._menus = menus
        self._from_browser = gr.Textbox(visible=False)
        self.link = gr.State({})
        """The parameters of the link that opened the page. After a reload, only `tab`."""
        outputs = [menus.state, self.link, tabs]
        self.opened = page.load(
            self._open, self._from_browser, outputs, js=calling("memory", "describeVisit"), **OPENING
        )
        self._restoring = {"page": self.opened}

    def keep(self, name: str, fields: Mapping[str, Component]) -> Dependency:
        """Has the browser keep these controls' values. Chain what depends on them to the result, with `.then`."""
        if any(isinstance(field, gr.Textbox) and field.type == "password" for field in fields.values()):
            raise ValueError("A key must not be stored.")
        controls = list(fields.values())
        defaults = {key: field.value for key, field in fields.items()}

        def restore(stored: str, items: SavedItems) -> Updates:
            values = json.loads(stored)
            updates: Updates = {}
            for key in fields.keys() & values.keys():
                updates |= self._restored(fields[key], values[key], items)
            return updates or gr.skip()

        inputs = [self._from_browser, self._menus.state]
        restored = self.opened.then(restore, inputs, controls, js=calling("memory", "recallForm", name), **OPENING)
        self._restoring[name] = restored
        changes = [control.change for control in controls]  # type: ignore[attr-defined]
        gr.on(changes, None, controls, js=calling("memory", "keepForm", name, defaults), trigger_mode="multiple")
        return restored

    def connect(self) -> None:
        """Call once, when every tab has been built."""
        for name, event in self._restoring.items():
            event.then(None, js=calling("memory", "markRestored", name, len(self._restoring)))

    def tab(self, name: TabName, **options: Any) -> gr.Tab:
        """A tab that shows in the page's address while it is open."""
        tab = gr.Tab(name.title(), id=name, **options)
        tab.select(None, js=calling("memory", "noteTab", name))
        return tab

    def _open(self, described: str, request: gr.Request) -> tuple[SavedItems, dict[str, str], Any]:
        visit = _Visit.model_validate_json(described)
        with suppress(TokenpaceError):  # The first save says what is wrong with the disk.
            self._menus.store.note_window(request.session_hash or "", visit.browser)
        tab = visit.link.get("tab")
        selected = gr.update(selected=tab) if tab in get_args(TabName) and tab != "emulate" else gr.skip()
        return self._menus.items_of(visit.browser), visit.link, selected

    def _restored(self, field: Component, value: Any, items: SavedItems) -> Updates:
        """A choice that is no longer offered leaves the default."""
        if isinstance(field, gr.Dropdown) and field in self._menus.dropdowns:
            return self._menus.select(field, items, value) if self._menus.offers(field, items, value) else {}
        is_choice = isinstance(field, gr.Radio | gr.Dropdown) and not getattr(field, "allow_custom_value", False)
        if is_choice and value not in [choice for _, choice in field.choices]:  # type: ignore[attr-defined]
            return {}
        return {field: value}
