"""The Serve tab's controls. They show what the server has in force, so the browser keeps none of them.

Several windows share the one server. Each changes only what was edited in it, and follows the rest.
"""

from typing import Any

import gradio as gr

from tokenpace.emulator.client.endpoint import KEY_VARIABLE, Endpoint, key_from_environment
from tokenpace.emulator.client.secrets import url_without_secrets
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.timing.overrides import Overrides, at_percentile
from tokenpace.emulator.timing.profile import Profile
from tokenpace.server.settings import ANY_MODEL, FAULTS, ServerSettings
from tokenpace.server.wording import FAULT_NAMES
from tokenpace.ui.playground import Playground
from tokenpace.ui.saved_items import SavedItems
from tokenpace.ui.widgets import QUIET, Controls, Updates, Values, api_menu, hint, open_slider, section

_SLIDERS = "sliders"


class ServeForm:
    """Add `more` where it belongs, and then `connect`."""

    def __init__(self, playground: Playground) -> None:
        self._playground = playground
        self._serving = playground.serving
        profile = playground.serving.server.settings.profile
        self._source = playground.menus.dropdown([("My sliders", _SLIDERS)], label="Timing")
        with gr.Column() as self._slider_box:
            self._timing = Controls(
                ttft_ms=open_slider("Wait for the first word (TTFT, ms)", profile.ttft_ms, 0, 5000, 10),
                tps=open_slider("Tokens a second", profile.tokens_per_s, 1, 1000),
            )
        contents = [("Sample", "sample"), ("Echo", "echo"), ("Script", "script")]
        self._settings = Controls(
            content=gr.Radio(contents, value="sample", label="Replies", elem_classes="tp-segments")
        )
        self.buttons = [gr.Button("Serve this", variant="primary")]

    def more(self) -> None:
        defaults = ServerSettings()
        with section("More"):
            with gr.Row(elem_classes="tp-groups"):
                with gr.Column(min_width=290):
                    self._add_load(defaults)
                with gr.Column(min_width=290):
                    hint("The share of requests that get each fault, in percent.")
                    with gr.Row(elem_classes="tp-fields"):
                        self._faults = Controls(
                            {kind: gr.Number(0, label=FAULT_NAMES[kind], min_width=130) for kind in FAULTS}
                        )
                        self._settings["stall_ms"] = gr.Number(defaults.stall_ms, label="A stall (ms)", min_width=130)
                with gr.Column(min_width=290):
                    self._add_upstream()
            with gr.Row(elem_classes="tp-next"):
                self.buttons.append(gr.Button("Serve these settings", variant="primary", size="md"))

    def connect(self) -> None:
        groups = (
            self._timing,
            self._slow_timing,
            self._settings,
            self._optional,
            self._faults,
            self._upstream,
            self._keys,
        )
        self._seen = gr.JSON({}, visible=False)
        """What each control was last shown, by its id. It is in the browser, so it is never ahead of the controls."""
        self.inputs: set[Any] = {self._source, self._requires_key, self._seen}
        self.inputs |= {field for group in groups for field in group.values()}
        self.outputs = [*self.inputs, self._slider_box]
        self._source.change(lambda key: gr.update(visible=key == _SLIDERS), self._source, self._slider_box, **QUIET)

    def serve(self, values: Values, items: SavedItems) -> None:
        values = {**values, **self._unedited(values, self._in_force())}
        settings = self._serving.server.settings.changed(
            faults=self._fault_rates(values),
            upstream=self._upstream_endpoint(values),
            api_key=self._required_key(values),
            **self._settings.read(values),
            **self._optional.typed(values),
        )
        key = values[self._source]
        if key == _SLIDERS:
            typed = Overrides.checked(**self._timing.read(values), **self._slow_timing.typed(values))
            self._serving.serve(settings.changed(profile=typed.apply(Profile())))
            return
        source = self._serving.source_of(key, items)
        if source.replays and settings.upstream:
            raise InputError("A replay has its own text. Clear the upstream, under More.")
        self._serving.serve(settings, source)

    def show_all(self, items: SavedItems) -> Updates:
        in_force = self._in_force()
        return self._show(in_force, in_force, items) | dict.fromkeys(self._keys.values(), "")

    def follow(self, values: Values, items: SavedItems) -> Updates:
        """Shows another window's changes, and leaves what has been typed here."""
        in_force = self._in_force()
        changed = {field: value for field, value in self._unedited(values, in_force).items() if value != values[field]}
        return self._show(changed, in_force, items)

    def _unedited(self, values: Values, in_force: Updates) -> Updates:
        seen = values[self._seen] or {}
        return {field: value for field, value in in_force.items() if seen.get(str(field._id), ...) == values[field]}

    def _show(self, shown: Updates, in_force: Updates, items: SavedItems) -> Updates:
        updates = {field: gr.update(value=value) for field, value in shown.items()}
        if key := shown.get(self._source):
            updates |= self._playground.menus.select(self._source, items, key)
            updates[self._slider_box] = gr.update(visible=key == _SLIDERS)
        return updates | {self._seen: {str(field._id): value for field, value in in_force.items()}}

    def _in_force(self) -> Updates:
        settings = self._serving.server.settings
        upstream = settings.upstream
        key = self._serving.source.key if self._serving.source else _SLIDERS
        values: Updates = {field: getattr(settings, name) for name, field in self._settings.items()}
        if key == _SLIDERS:
            profile, slow = settings.profile, at_percentile(settings.profile, 95)
            values[self._timing["ttft_ms"]], values[self._timing["tps"]] = profile.ttft_ms, profile.tokens_per_s
            values[self._slow_timing["ttft_p95_ms"]] = f"{slow.ttft_ms:g}" if profile.ttft_spread else ""
            values[self._slow_timing["tps_p95"]] = f"{slow.tokens_per_s:g}" if profile.pace_spread else ""
        for name, field in self._optional.items():
            values[field] = f"{value:g}" if (value := getattr(settings, name)) else ""
        for kind in FAULTS:
            values[self._faults[kind]] = round(100 * settings.faults.get(kind, 0), 10)
        return values | {
            self._source: key,
            self._upstream["url"]: url_without_secrets(upstream.url) if upstream else "",
            self._upstream["model"]: upstream.model if upstream and upstream.model != ANY_MODEL else "",
            self._upstream["api"]: (upstream and upstream.api) or "",
            self._requires_key: bool(settings.api_key.get_secret_value()),
        }

    def _add_load(self, defaults: ServerSettings) -> None:
        with gr.Row(elem_classes="tp-fields"):
            steady: dict[str, Any] = {"placeholder": "As the slider", "max_lines": 1, "min_width": 130}
            self._slow_timing = Controls(
                ttft_p95_ms=gr.Textbox(label="Wait at p95 (ms)", **steady),
                tps_p95=gr.Textbox(label="Tokens/s at p95", **steady),
            )
        self._optional = Controls(
            percentile=gr.Textbox(
                label="Percentile",
                info="95 gives every reply the times of the profile's slow runs.",
                placeholder="As they come",
                max_lines=1,
            ),
            max_concurrent=gr.Textbox(label="Requests served at once", placeholder="No cap", max_lines=1),
        )
        self._settings.update(
            max_queue=gr.Number(defaults.max_queue, label="Room in the queue", info="Any more get 429.", precision=0),
            exact_length=gr.Checkbox(label="Replies are exactly max_tokens long", info="For a load test."),
        )

    def _add_upstream(self) -> None:
        self._upstream = Controls(
            url=gr.Textbox(
                label="Upstream URL", info="Its real replies are slowed to the timing.", placeholder="None", max_lines=1
            ),
            model=gr.Textbox(label="Upstream model", placeholder="Each request's own", max_lines=1),
            api=api_menu("Upstream API"),
        )
        upstream_key = gr.Textbox(
            label="Upstream key", type="password", placeholder=f"Empty: the last, or {KEY_VARIABLE}"
        )
        self._requires_key = gr.Checkbox(label="Callers must send a key")
        required_key = gr.Textbox(label="The callers' key", type="password", placeholder="Empty: the last one given")
        self._keys = Controls(upstream=upstream_key, required=required_key)

    def _fault_rates(self, values: Values) -> dict[str, float]:
        percents = {kind: percent for kind, percent in self._faults.read(values).items() if percent}
        if any(percent < 0 for percent in percents.values()) or round(sum(percents.values()), 6) > 100:
            raise InputError("The faults' shares must be 0 or more, and add up to 100% at most.")
        return {kind: percent / 100 for kind, percent in percents.items()}

    def _upstream_endpoint(self, values: Values) -> Endpoint | None:
        given = self._upstream.typed(values)
        if not given["url"]:
            return None
        current = self._serving.server.settings.upstream
        kept: Any = key_from_environment()
        # A key stays with the URL that it was given for, and so does the part of that URL which is never shown.
        if current and given["url"] in (current.url, url_without_secrets(current.url)):
            given["url"], kept = current.url, current.key
        key = values[self._keys["upstream"]] or kept
        return Endpoint.checked(url=given["url"], model=given["model"] or ANY_MODEL, api=given["api"], key=key)

    def _required_key(self, values: Values) -> str:
        if not values[self._requires_key]:
            return ""
        key = values[self._keys["required"]] or self._serving.server.settings.api_key.get_secret_value()
        if not key:
            raise InputError("Type the key that callers must send, under More.")
        return key
