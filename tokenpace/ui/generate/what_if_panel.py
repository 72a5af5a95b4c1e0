"""What if the latest run had run on other hardware, with a network between its models?"""

from typing import cast

import gradio as gr

from tokenpace.emulator.errors import TokenpaceError
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.timing.retiming import Scenario
from tokenpace.jobs.retime import retime
from tokenpace.scene.scene import Scene
from tokenpace.scene.views.retimed import what_if_scene
from tokenpace.store.items import Listing
from tokenpace.ui.playground import Playground
from tokenpace.ui.saved_items import SavedItems
from tokenpace.ui.widgets import QUIET, Controls, Values, hint, open_slider, player, section

_AS_IT_RAN = "as it ran"
_LATEST = "latest"


class WhatIfPanel:
    def __init__(self, playground: Playground) -> None:
        menus = playground.menus
        self._items = menus.state
        as_it_ran = [("As it ran here", _AS_IT_RAN)]
        with section("What if it ran elsewhere?"):
            hint("This keeps the decisions of a run that used both models, and gives each model another speed.")
            with gr.Row(elem_classes="tp-fields"):
                self._run = menus.dropdown([("The latest", _LATEST)], suits=_has_decisions, label="Run", min_width=200)
                self._speeds = Controls(
                    small=menus.dropdown(as_it_ran, label="The small model's speed", min_width=200),
                    large=menus.dropdown(as_it_ran, label="The large model's speed", min_width=200),
                )
            self._settings = Controls(round_trip_ms=open_slider("Round trip to the large model (ms)", 80, 0, 500, 5))
            with gr.Row(elem_classes="tp-fields"):
                self._prices = Controls(
                    input_price=_price("Input price"),
                    cached_price=_price("Cached input price"),
                    output_price=_price("Output price"),
                )
            self._settings["server_caches"] = gr.Checkbox(
                True, label="The server caches the context between calls", container=False
            )
            with gr.Row(elem_classes="tp-next"):
                start = gr.Button("Race the three", size="md")
            shown = player(Scene())
        own = {"run": self._run, **self._speeds, **self._settings, **self._prices}
        self.fields = {f"what_if_{name}": field for name, field in own.items()}
        start.click(self._race, {self._items, *own.values()}, shown, **QUIET)

    def _race(self, values: Values) -> str:
        items: SavedItems = values[self._items]
        try:
            if (key := values[self._run]) == _LATEST:
                _, key = items.choices(_has_decisions)[0]
            runs = cast(list[Run], items.get(key))  # The menu offers nothing else.
            speeds = {role: items.get(key) for role, key in self._speeds.read(values).items() if key != _AS_IT_RAN}
            prices = {name: price for name, price in self._prices.typed(values).items() if price}
            scenario = Scenario.checked(**speeds, **self._settings.read(values), **prices)
            return what_if_scene(retime(runs, scenario)).packed()
        except TokenpaceError as error:
            return Scene(error=str(error)).packed()


def _price(label: str) -> gr.Textbox:
    return gr.Textbox(label=label, placeholder="For a million tokens", max_lines=1, min_width=160)


def _has_decisions(listing: Listing) -> bool:
    return listing.mode not in (None, "small", "large")
