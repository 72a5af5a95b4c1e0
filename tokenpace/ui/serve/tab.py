"""Serve: the mock that runs beside the page, how to call it, and who is calling."""

from typing import Any

import gradio as gr

from tokenpace.emulator.errors import TokenpaceError
from tokenpace.emulator.files.assets import asset_path
from tokenpace.emulator.files.reading import read_text
from tokenpace.reports.summaries import typical_timing
from tokenpace.scene.scene import Report, Scene
from tokenpace.server.wording import requests_table, settings_notes, traffic_summary
from tokenpace.ui.memory import OPENING
from tokenpace.ui.playground import Playground
from tokenpace.ui.saved_items import SavedItems
from tokenpace.ui.serve.form import ServeForm
from tokenpace.ui.widgets import QUIET, Updates, Values, copyable, hint, player, section

_CLIENTS = {
    "curl": "curl.sh",
    "OpenAI": "openai.txt",
    "Anthropic": "anthropic.txt",
    "Gemini": "gemini.txt",
    "Ollama": "ollama.txt",
    "useChat": "use_chat.txt",
    "fetch": "fetch.js",
}
_SHOWN_CALLS = 12
_TRY_IT = """() => { fetch("v1/chat/completions", {method: "POST", body: JSON.stringify(
  {stream: true, max_tokens: 40, messages: [{role: "user", content: "Hello"}]})}).then((reply) => reply.text()); }"""
_PER_REQUEST = (
    "A preset's name as the model picks that preset, and any other name will do. The headers X-Tokenpace-TTFT-Ms, "
    "X-Tokenpace-TPS, X-Tokenpace-Percentile and X-Tokenpace-Seed set the timing. X-Tokenpace-Fault forces 429, 500, "
    "503, 529, hang, stall, error, drop or malformed, X-Tokenpace-Fault-After says when, and X-Tokenpace-Fault-Times "
    "lets a retry succeed. "
)
_ON_YOUR_OWN = (
    "X-Tokenpace-Hold-After stops a reply at a token until a POST to /control/release. "
    "For exact timing under load, run tokenpace serve."
)
_IN_PUBLIC = "Everyone shares this server, so a request is the only place to choose."


class ServeTab:
    def __init__(self, playground: Playground, tab: gr.Tab) -> None:
        self._playground = playground
        self._server = playground.serving.server
        with gr.Column(elem_classes=["tp-tab", "tp-serve"]):
            self._now = player(self._describe())
            with gr.Row(elem_classes="tp-groups"):
                with gr.Column(scale=2, min_width=320):
                    self._add_snippets()
                if not playground.public:
                    with gr.Column(scale=1, min_width=300):
                        self._form = ServeForm(playground)
            if not playground.public:
                self._form.more()
            with section("Choose for one request"):
                hint(_PER_REQUEST + (_IN_PUBLIC if playground.public else _ON_YOUR_OWN))
            with gr.Row(elem_classes="tp-next"):
                self._try = gr.Button("Send a request from this page", size="md")
            self._traffic = player(None)
        self._timer = timer = gr.Timer(1, active=False)

        def watch(chosen: gr.SelectData) -> gr.Timer:
            return gr.Timer(active=chosen.value == tab.label)

        self._try.click(None, js=_TRY_IT)
        playground.tabs.select(watch, None, timer, **QUIET)
        gr.on([timer.tick, tab.select], self._requests, None, self._traffic, **OPENING)
        if playground.public:
            playground.memory.opened.then(_timer_for, playground.memory.link, timer, **OPENING)
        else:
            self._connect_form(tab)

    def _add_snippets(self) -> None:
        copyable("Base URL", "ORIGIN/v1", one_line=True)
        client = gr.Radio(
            list(_CLIENTS),
            value="curl",
            label="Client",
            show_label=False,
            container=False,
            elem_classes=["tp-segments", "tp-clients"],
        )
        snippet = copyable("A request to copy", _snippet("curl"))
        client.change(_snippet, client, snippet, **QUIET)

    def _connect_form(self, tab: gr.Tab) -> None:
        playground, form = self._playground, self._form
        items = playground.menus.state
        form.connect()
        status = [self._now, self._try]
        playground.memory.opened.then(
            self._open, [items, playground.memory.link], [*status, *form.outputs, self._timer], **OPENING
        )
        revision = gr.State(0)
        gr.on([self._timer.tick, tab.select], lambda: playground.serving.revision, None, revision, **OPENING)
        revision.change(self._follow, {*form.inputs, items}, [*status, *form.outputs], **OPENING)
        playground.handover.receive("serve", self._receive, [*status, *form.outputs, self._timer])
        gr.on(
            [button.click for button in form.buttons],
            self._apply,
            {*form.inputs, items},
            [*status, *form.outputs],
            **QUIET,
        )

    def _open(self, items: SavedItems, link: dict[str, str]) -> Updates:
        return self._in_force(items) | {self._timer: _timer_for(link)}

    def _in_force(self, items: SavedItems) -> Updates:
        return self._form.show_all(items) | self._status()

    def _follow(self, values: Values) -> Updates:
        return self._form.follow(values, values[self._playground.menus.state]) | self._status()

    def _receive(self, key: str, items: SavedItems) -> Updates:
        settings = self._server.settings
        source = self._playground.serving.source_of(key, items)
        if source.replays:
            settings = settings.changed(upstream=None, percentile=None)  # A replay has its own text and times.
        self._playground.serving.serve(settings, source)
        return self._in_force(items) | {self._timer: gr.Timer(active=True)}

    def _apply(self, values: Values) -> Updates:
        items = values[self._playground.menus.state]
        try:
            self._form.serve(values, items)
            error, shown = None, self._in_force(items)
        except TokenpaceError as refusal:
            error, shown = f"{refusal} Nothing was changed.", self._status()
        return shown | {self._now: self._describe().changed(error=error, reveal=True).packed()}

    def _status(self) -> Updates:
        """The page's own request has no key to send."""
        is_open = not self._server.settings.api_key.get_secret_value()
        return {self._now: self._describe().packed(), self._try: gr.update(visible=is_open)}

    def _describe(self) -> Scene:
        serving, settings = self._playground.serving, self._server.settings
        timing = (
            ", event for event"
            if serving.source and serving.source.replays
            else f": {typical_timing(settings.profile)}"
        )
        return Scene(report=Report(summary=f"Serving {serving.name}{timing}."), notes=settings_notes(settings))

    def _requests(self, request: gr.Request) -> Any:
        monitor = self._server.monitor
        own = shown_models = None
        if self._playground.public:
            own = monitor.traffic_of(request.client.host if request.client else "")
            # A model's name is a visitor's own text, and several visitors may share an address.
            shown_models = self._server.source.model_names
        records = list(reversed((own or monitor.traffic).recent.copy()))[:_SHOWN_CALLS]
        tables = [requests_table(records, shown_models)] if records else []
        warnings = list(dict.fromkeys(record.warning for record in records if record.warning))
        report = Report(summary=traffic_summary(monitor, own), tables=tables, open=True)
        return Scene(id="serve", notes=warnings, report=report).packed()


def _timer_for(link: dict[str, str]) -> Any:
    return gr.Timer(active=True) if link.get("tab") == "serve" else gr.skip()


def _snippet(client: str) -> str:
    return read_text(asset_path("clients", _CLIENTS[client])).rstrip()
