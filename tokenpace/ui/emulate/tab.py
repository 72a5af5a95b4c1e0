"""Emulate: play or race a set-up, chat under it, test it blind, and take it away."""

import gradio as gr

from emulator.errors import TokenpaceError
from tokenpace.studio.links import setup_from_query
from tokenpace.studio.scene import Scene
from tokenpace.studio.scenes import lane, race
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
                self._form = SetupForm(site)
            with (
                gr.Column(scale=3, min_width=320, elem_classes="tp-stage-column"),
                gr.Tabs(overflow_behavior="wrap") as self._views,
            ):
                with gr.Tab("Play", id="play", render_children=True):
                    play = gr.Button("Play", variant="primary")
                    self._player = player(Scene(lanes=[lane("emulate", "Emulated stream")]))
                with gr.Tab("Share and export", id="share"):
                    SharePanel(site, self._form)
                with gr.Tab("Chat prototype", id="chat") as tab:
                    ChatPanel(site, self._form, tab)
                with gr.Tab("Blind A/B", id="blind"):
                    BlindPanel(self._form, controls)
        site.handover.receive("emulate", self._open, [*self._form.outputs, self._player, self._views])
        # The form checks its own values. Gradio's check takes a trip to a thread for each of its ninety controls.
        play.click(self._play, self._form.inputs, self._player, concurrency_limit=8, preprocess=False, **QUIET)
        site.page.load(
            self._open_link, site.menus.state, [*self._form.outputs, self._player], concurrency_limit=8, **QUIET
        )

    def _open(self, key: str, items: SavedItems) -> Updates:
        ready = Scene(lanes=[lane("emulate", items.label(key))], notes=["It is in lane A. Press Play."])
        return self._form.select_in_first_lane(key, items) | {
            self._views: gr.update(selected="play"),
            self._player: ready.packed(),
        }

    def _play(self, values: Values) -> str:
        try:
            return race(self._form.read(values).runs(), autoplay=True, reveal=True).packed()
        except TokenpaceError as error:
            return _failed(str(error))

    def _open_link(self, items: SavedItems, request: gr.Request) -> Updates:
        query = link_query(request, "emulate") or {}
        try:
            setup = setup_from_query(query)
            self._site.check_setup(setup)
            shown = race(setup.runs(), autoplay=is_on(query, "autoplay"), present=is_on(query, "present"))
        except TokenpaceError as error:
            return {self._player: _defaults_with(f"This link cannot be used, so these are the defaults. {error}")}
        return ({} if setup == Setup() else self._form.show(setup, items)) | {self._player: shown.packed()}


def _failed(message: str) -> str:
    return Scene(lanes=[lane("emulate", "Emulated stream", status="failed")], error=message, autoplay=True).packed()


def _defaults_with(message: str) -> str:
    try:
        return race(Setup().runs(), error=message).packed()
    except TokenpaceError as error:
        return _failed(str(error))
