"""Serve: the mock that runs beside the page, how to call it, and who is calling."""

import time

import gradio as gr

from emulator.files.assets import asset_path
from emulator.files.reading import read_text
from emulator.timing.profile import Profile
from tokenpace.reports.formatting import Figure, Table, duration
from tokenpace.reports.profiles import describe_profile
from tokenpace.server.app import Server
from tokenpace.server.monitor import RequestRecord
from tokenpace.server.sources.emulated import Emulated
from tokenpace.server.sources.replayed import Replayed
from tokenpace.studio.scene import Report, Scene
from tokenpace.ui.saved_items import Item, SavedItems
from tokenpace.ui.site import Site
from tokenpace.ui.widgets import QUIET, Fields, Updates, Values, copyable, errors_as_toasts, hint, open_slider, player

_SLIDERS = "sliders"
_CLIENTS = {"curl": "curl.sh", "OpenAI": "openai.txt", "Anthropic": "anthropic.txt", "fetch": "fetch.js"}
_SHOWN_CALLS = 12
_TRY_IT = """() => { fetch("v1/chat/completions", {method: "POST", body: JSON.stringify(
  {stream: true, max_tokens: 40, messages: [{role: "user", content: "Hello"}]})}).then((reply) => reply.text()); }"""


class ServeTab:
    def __init__(self, site: Site, tab: gr.Tab, server: Server) -> None:
        self._site, self._server = site, server
        self._active = describe_profile(server.settings.profile)
        with gr.Row():
            with gr.Column(scale=1, min_width=300):
                with gr.Column(visible=not site.public):
                    self._source = site.menus.dropdown([("My sliders", _SLIDERS)], label="Timing")
                    with gr.Column() as sliders:
                        self._timing = Fields(
                            ttft_ms=open_slider("TTFT (ms)", server.settings.profile.ttft_ms, 0, 5000, 10),
                            tokens_per_s=open_slider(
                                "Output tokens per second", server.settings.profile.tokens_per_s, 1, 1000
                            ),
                        )
                    contents = [("Sample", "sample"), ("Echo", "echo"), ("Script", "script")]
                    self._content = gr.Radio(contents, value="sample", label="Replies", elem_classes="tp-compact")
                    apply = gr.Button("Serve this", variant="primary")
                hint(
                    "A request picks a preset by its model name, and overrides the timing with the headers "
                    "X-Tokenpace-TTFT-Ms, X-Tokenpace-TPS and X-Tokenpace-Seed. X-Tokenpace-Fault forces 429, 500, "
                    "503, 529, hang, stall, error, drop or malformed. For exact timing under load, run tokenpace serve."
                )
            with gr.Column(scale=3, min_width=320):
                copyable("Base URL", "ORIGIN/v1", one_line=True)
                with gr.Tabs(overflow_behavior="wrap"):
                    for name, filename in _CLIENTS.items():
                        with gr.Tab(name):
                            snippet = read_text(asset_path("clients", filename)).rstrip()
                            copyable("Any key and any model name will do.", snippet)
                gr.Button("Send a request from this page", size="md").click(None, js=_TRY_IT)
                self._shown = status = player(None)
        self._timer = timer = gr.Timer(1, active=False)

        def watch(chosen: gr.SelectData) -> gr.Timer:
            return gr.Timer(active=chosen.value == tab.label)

        site.tabs.select(watch, None, timer, **QUIET)
        gr.on([timer.tick, tab.select], self._status_for, None, status, concurrency_limit=8, **QUIET)
        if not site.public:
            site.handover.receive("serve", self._open, [status, timer, self._source])
            self._source.change(lambda source: gr.update(visible=source == _SLIDERS), self._source, sliders, **QUIET)
            apply.click(
                self._apply, {self._source, self._content, site.menus.state, *self._timing.values()}, status, **QUIET
            )

    def _open(self, key: str, items: SavedItems) -> Updates:
        self._serve(items.get(key), items.label(key), "sample")
        shown = {self._timer: gr.Timer(active=True), self._shown: self._status()}
        return self._site.menus.select(self._source, items, key) | shown

    def _apply(self, values: Values) -> str:
        key, items = values[self._source], values[self._site.menus.state]
        with errors_as_toasts():
            if key == _SLIDERS:
                self._serve(Profile.checked(**self._timing.read(values)), "", values[self._content])
            else:
                self._serve(items.get(key), items.label(key), values[self._content])
        return self._status()

    def _serve(self, chosen: Item, label: str, content: str) -> None:
        if isinstance(chosen, Profile):
            self._server.source = Emulated(self._server.settings.changed(profile=chosen, content=content))
            self._active = (f"{chosen.name}: " if label else "") + describe_profile(chosen)
        else:
            self._server.source, self._active = Replayed(chosen), f"A replay of {label}"

    def _status_for(self, request: gr.Request) -> str:
        return self._status(request.client.host if request.client else None)

    def _status(self, visitor: str | None = None) -> str:
        monitor = self._server.monitor
        calls = [call for call in list(monitor.recent) if not self._site.public or call.client == visitor]
        figures = [
            Figure("Requests", f"{monitor.requests:,}"),
            Figure("Streaming now", f"{monitor.active:,}"),
            Figure("Queued", f"{monitor.queued:,}"),
            Figure("Schedule", "Behind" if monitor.behind else "On time"),
        ]
        head = ["Route", "Time", "Model", "State", "Tokens", "TTFT", "E2E"]
        rows = [self._row(call) for call in reversed(calls[-_SHOWN_CALLS:])]
        report = Report(figures=figures, tables=[Table("Latest requests", head, rows)] if rows else [])
        return Scene(id="serve", notes=[f"Serving {self._active}"], report=report).packed()

    def _row(self, call: RequestRecord) -> list[str]:
        # A model's name is a visitor's own text, and several visitors may share an address.
        hidden = self._site.public and call.model not in self._server.source.model_names
        model = "other" if hidden else f"{call.model!r:.40}".strip("'")
        when = time.strftime("%H:%M:%S", time.localtime(call.started_at))
        return [
            call.route,
            when,
            model,
            call.state,
            f"{call.usage.output_tokens:,}",
            duration(call.ttft_ms),
            duration(call.e2e_ms),
        ]
