"""The one way for a tab to send a saved run or profile to another. Only the receiver writes its own outputs."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, get_args

import gradio as gr

from tokenpace.ui.saved_items import SavedItems
from tokenpace.ui.widgets import QUIET, Updates, errors_as_toasts

TabName = Literal["emulate", "generate", "compare", "measure", "serve"]


class _Sent(NamedTuple):
    key: str
    id: str
    """Gradio reports only a change, and the same item may be sent twice."""


class Handover:
    def __init__(self, tabs: gr.Tabs, items: gr.State) -> None:
        self._tabs = tabs
        self._items = items
        self._inboxes = {name: gr.State() for name in get_args(TabName)}
        self.outputs = [tabs, items, *self._inboxes.values()]

    def send(self, tab: TabName, key: str) -> Updates:
        """For an event whose outputs include `self.outputs`. It takes the visitor along."""
        return {self._tabs: gr.update(selected=tab), self._inboxes[tab]: _Sent(key, uuid.uuid4().hex)}

    def receive(self, tab: TabName, open_item: Callable[[str, SavedItems], Updates], outputs: Sequence[Any]) -> None:
        def arrive(sent: _Sent, items: SavedItems) -> Updates:
            with errors_as_toasts():
                return open_item(sent.key, items)

        self._inboxes[tab].change(arrive, [self._inboxes[tab], self._items], outputs, **QUIET)
