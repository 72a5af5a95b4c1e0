"""What if the latest run had run on other hardware, with a network between its models?"""

from typing import cast

import gradio as gr

from emulator.errors import TokenpaceError
from emulator.records.run import Run
from emulator.timing.what_if import Scenario, has_decisions
from tokenpace.studio.scene import Scene
from tokenpace.studio.views.what_if import what_if_scene
from tokenpace.ui.saved_items import Item, SavedItems
from tokenpace.ui.site import Site
from tokenpace.ui.widgets import QUIET, Fields, Values, hint, open_slider, player

_AS_IT_RAN, _LATEST = "as it ran", "latest"


class WhatIfPanel:
    def __init__(self, site: Site) -> None:
        self._items = site.menus.state
        with gr.Accordion("What if it ran elsewhere?", open=False):
            hint("Keeps the decisions of a routed or speculative run, and gives them other speeds.")
            with gr.Row():
                self._run = site.menus.dropdown(
                    [("The latest", _LATEST)], suits=_has_decisions, label="Run", min_width=200
                )
                self._small = site.menus.dropdown([("As it ran here", _AS_IT_RAN)], label="The small model's speed")
                self._large = site.menus.dropdown(
                    [], value="anyscale-2023", label="The large model's speed", min_width=200
                )
            self._fields = Fields(round_trip_ms=open_slider("Round trip (ms)", 80, 0, 500, 5))
            with gr.Row():
                self._fields.update(
                    input_price=gr.Number(0.5, label="Input price", info="For a million tokens", min_width=120),
                    cached_price=gr.Number(
                        0.05, label="Cached input price", info="For a million tokens", min_width=120
                    ),
                    output_price=gr.Number(1.5, label="Output price", info="For a million tokens", min_width=120),
                )
            self._fields["server_caches"] = gr.Checkbox(True, label="The server caches the context between calls")
            start = gr.Button("Race the three", size="md")
            shown = player(Scene())
        start.click(
            self._race, {self._items, self._run, self._small, self._large, *self._fields.values()}, shown, **QUIET
        )

    def _race(self, values: Values) -> str:
        items: SavedItems = values[self._items]

        def profile(key: str) -> Item | None:
            return None if key == _AS_IT_RAN else items.get(key)

        try:
            if (key := values[self._run]) == _LATEST:
                _, key = items.choices(_has_decisions)[0]
            run = cast(list[Run], items.get(key))[0]  # The menu offers nothing else.
            speeds = {"small": profile(values[self._small]), "large": profile(values[self._large])}
            return what_if_scene(run, Scenario.checked(**speeds, **self._fields.read(values))).packed()
        except TokenpaceError as error:
            return Scene(error=str(error)).packed()


def _has_decisions(item: Item) -> bool:
    return isinstance(item, list) and has_decisions(item[0])
