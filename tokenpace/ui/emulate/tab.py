"""Emulate: play or race a set-up, chat under it, test it blind, and take it away."""

import gradio as gr

from emulator.errors import TokenpaceError
from tokenpace.studio.links import setup_from_query
from tokenpace.studio.scenes import Scene, lane, race, scene
from tokenpace.studio.setup import Setup
from tokenpace.ui.emulate.blind_panel import BlindPanel
from tokenpace.ui.emulate.chat_panel import ChatPanel
from tokenpace.ui.emulate.setup_form import SetupForm
from tokenpace.ui.emulate.share_panel import SharePanel
from tokenpace.ui.saved_items import SavedItems
from tokenpace.ui.site import Site, is_on, link_query
from tokenpace.ui.widgets import QUIET, Updates, Values, player


class EmulateTab:
    def __init__(self, site: Site) -> None:
        self._site = site
        with gr.Row():
            with gr.Column(scale=1, min_width=300) as controls:
                self.form = SetupForm(site)
            with (
                gr.Column(scale=3, min_width=320, elem_classes="tp-stage-column"),
                gr.Tabs(overflow_behavior="wrap") as self._views,
            ):
                with gr.Tab("Play", id="play", render_children=True):
                    play = gr.Button("Play", variant="primary")
                    self.player = player(scene([lane("emulate", "Emulated stream")]))
                with gr.Tab("Share and export", id="share"):
                    SharePanel(site, self.form)
                with gr.Tab("Chat prototype", id="chat") as tab:
                    ChatPanel(site, self.form, tab)
                with gr.Tab("Blind A/B", id="blind"):
                    BlindPanel(self.form, controls)
        self.outputs = [*self.form.outputs, self.player, self._views, site.tabs]
        # The form checks its own values. Gradio's check takes a trip to a thread for each of its ninety controls.
        play.click(self._play, self.form.inputs, self.player, concurrency_limit=8, preprocess=False, **QUIET)
        site.page.load(
            self._open_link, site.menus.state, [*self.form.outputs, self.player], concurrency_limit=8, **QUIET
        )

    def open(self, key: str, items: SavedItems) -> Updates:
        """Bring the visitor here, with something from the saved items in the first lane."""
        views = {self._site.tabs: gr.update(selected="emulate"), self._views: gr.update(selected="play")}
        ready = scene([lane("emulate", items.label(key))], notes=["It is in lane A. Press Play."])
        return self.form.select_in_first_lane(key, items) | views | {self.player: ready}

    def _play(self, values: Values) -> Scene:
        try:
            return race(self.form.read(values).runs(), autoplay=True, reveal=True)
        except TokenpaceError as error:
            return _failed(str(error))

    def _open_link(self, items: SavedItems, request: gr.Request) -> Updates:
        query = link_query(request, "emulate") or {}
        try:
            setup = setup_from_query(query)
            self._site.check_setup(setup)
            shown = race(setup.runs(), autoplay=is_on(query, "autoplay"), present=is_on(query, "present"))
        except TokenpaceError as error:
            return {self.player: _defaults_with(f"This link cannot be used, so these are the defaults. {error}")}
        return ({} if setup == Setup() else self.form.show(setup, items)) | {self.player: shown}


def _failed(message: str) -> Scene:
    return scene([lane("emulate", "Emulated stream", status="failed")], error=message, autoplay=True)


def _defaults_with(message: str) -> Scene:
    try:
        return race(Setup().runs(), error=message)
    except TokenpaceError as error:
        return _failed(str(error))
