"""The controls of one lane: where its timing comes from, and how it is displayed."""

from typing import Any

import gradio as gr

from emulator.errors import InputError
from emulator.records.run import Run
from emulator.timing.presets import presets
from emulator.timing.profile import Profile
from tokenpace.reports.formatting import duration
from tokenpace.reports.one_run import describe_run
from tokenpace.studio.display import POLICY_NAMES, DisplayPolicy
from tokenpace.studio.setup import LaneSetup
from tokenpace.ui.saved_items import SavedItems
from tokenpace.ui.site import Site
from tokenpace.ui.widgets import QUIET, Fields, Updates, Values, errors_as_toasts, hint, open_slider

_CUSTOM = "custom"
_DEFAULT_PREFILL_TPS = 500
_POLICY_PARAMETERS = {"characters_per_s": "typewriter", "words_per_minute": "reading", "max_delay_ms": "adaptive"}


class LaneEditor:
    def __init__(self, site: Site, lane: LaneSetup) -> None:
        self._menus = site.menus
        profile, policy = lane.profile, lane.policy
        self.source = site.menus.dropdown([("Custom", _CUSTOM)], label="Start from")
        self.about = hint()
        self.timing = Fields()
        with gr.Column() as self.timing_box:
            self.timing["ttft_ms"] = open_slider("TTFT (ms)", profile.ttft_ms, 0, 5000, 10)
            with gr.Column(visible=False) as self.prefill_box:
                self.prompt_tokens = open_slider("Prompt tokens", lane.prompt_tokens, 0, 8192, 16)
                self.prefill_tps = open_slider("Prefill tokens per second", _DEFAULT_PREFILL_TPS, 10, 10_000, 10)
            self.timing["tokens_per_s"] = open_slider("Output tokens per second", profile.tokens_per_s, 1, 1000)
            self.timing["ttft_offset_ms"] = open_slider("TTFT offset (ms)", 0, 0, 2000, 10)
            self.from_prompt = gr.Checkbox(label="Take TTFT from the prompt's length", container=False)
            with gr.Accordion("Realism", open=False):
                self.timing.update(
                    jitter=open_slider("Jitter (0 steady, 1 ragged)", 0, 0, 2, 0.05),
                    tokens_per_chunk=open_slider("Tokens per chunk", 1, 1, 32),
                    stall_rate=open_slider("Share of tokens that stall", 0, 0, 0.1, 0.005),
                    stall_ms=open_slider("Stall length (ms)", 0, 0, 5000, 50),
                    round_trip_ms=open_slider("Network round trip (ms)", 0, 0, 1000, 10),
                    thinking_tokens=open_slider("Thinking tokens", 0, 0, 2000, 10),
                    tool_calls=open_slider("Tool calls", 0, 0, 5),
                    tool_pause_ms=open_slider("Tool call pause (ms)", 0, 0, 10_000, 100),
                )
        with gr.Accordion("Display policy", open=False):
            self.policy = Fields(
                kind=gr.Dropdown([(name, kind) for kind, name in POLICY_NAMES.items()], value="raw", label="Show text"),
                characters_per_s=open_slider("Characters per second", policy.characters_per_s, 5, 500, visible=False),
                words_per_minute=open_slider("Words per minute", policy.words_per_minute, 60, 1000, visible=False),
                max_delay_ms=open_slider("Most added delay (ms)", policy.max_delay_ms, 0, 3000, 50, visible=False),
            )

        own = [self.source, self.prompt_tokens, self.prefill_tps, self.from_prompt]
        self.inputs = {site.menus.state, *own, *self.timing.values(), *self.policy.values()}
        self.outputs = [*self.inputs - {site.menus.state}, self.about, self.timing_box, self.prefill_box]
        self.source.input(self._choose, {self.source, site.menus.state}, self.outputs, **QUIET)
        self.from_prompt.input(self._show_wait_controls, self.from_prompt, self.outputs, **QUIET)
        self.policy["kind"].input(self._show_policy_controls, self.policy["kind"], self.outputs, **QUIET)  # type: ignore[attr-defined]

    def read(self, values: Values) -> LaneSetup:
        policy = DisplayPolicy.checked(**self.policy.read(values))
        source = values[self.source]
        base = Profile() if source == _CUSTOM else values[self._menus.state].get(source)
        if isinstance(base, list):
            return LaneSetup(run=_first_playable(base), policy=policy)
        timing = self.timing.read(values)
        if values[self.from_prompt]:
            if values[self.prefill_tps] is None:
                raise InputError("Prefill tokens per second needs a value.")
            timing |= {"ttft_ms": base.ttft_ms if base.prefill_tps else 0, "prefill_tps": values[self.prefill_tps]}
        else:
            timing |= {"prefill_tps": None, "prefill_curve_ms": 0 if base.prefill_tps else base.prefill_curve_ms}
        profile = base.changed(**timing)
        if source != _CUSTOM and profile != base:
            profile = profile.changed(name=f"{base.name.removesuffix(', edited')}, edited")
        return LaneSetup.checked(profile=profile, prompt_tokens=values[self.prompt_tokens], policy=policy)

    def show(self, lane: LaneSetup, items: SavedItems) -> Updates:
        """Put a whole lane into the controls. What they cannot hold goes onto the saved items."""
        key = next((key for key, preset in presets().items() if preset == lane.profile), _CUSTOM)
        on_sliders = {name: getattr(lane.profile, name) for name in (*self.timing, "prefill_tps")}
        if lane.run:
            key = items.add(lane.run.model or "From a link", [lane.run])
        elif key == _CUSTOM and (
            Profile(**on_sliders) != lane.profile or (lane.profile.prefill_tps and lane.profile.ttft_ms)
        ):
            key = items.add(lane.profile.name, lane.profile)
        updates = self.select(key, items, lane.profile) | {self.prompt_tokens: gr.update(value=lane.prompt_tokens)}
        return _merged(updates, self.policy.show(lane.policy), self._show_policy_controls(lane.policy.kind))

    def select(self, key: str, items: SavedItems, custom: Profile | None = None) -> Updates:
        item = (custom or Profile()) if key == _CUSTOM else items.get(key)
        updates = self._menus.select(self.source, items, key)
        if isinstance(item, list):
            about = f"Replays a recorded run with its own text: {describe_run(_first_playable(item))}."
            return updates | {self.about: about, self.timing_box: gr.update(visible=False)}
        base_wait = (
            f" TTFT also has a fixed part of {duration(item.ttft_ms)}." if item.prefill_tps and item.ttft_ms else ""
        )
        updates |= {
            self.about: item.source + base_wait,
            self.timing_box: gr.update(visible=True),
            self.from_prompt: bool(item.prefill_tps),
            self.prefill_tps: gr.update(value=item.prefill_tps or _DEFAULT_PREFILL_TPS),
        }
        if fitted := item.fitted_ranges.get("prompt_tokens"):
            updates[self.prompt_tokens] = gr.update(value=sum(fitted) // 2)
        return _merged(updates, self.timing.show(item), self._show_wait_controls(bool(item.prefill_tps)))

    def _choose(self, values: Values) -> Updates:
        if values[self.source] == _CUSTOM:
            return {self.about: "", self.timing_box: gr.update(visible=True)}
        with errors_as_toasts():
            return self.select(values[self.source], values[self._menus.state])

    def _show_wait_controls(self, from_prompt: bool) -> Updates:
        return {
            self.timing["ttft_ms"]: gr.update(visible=not from_prompt),
            self.prefill_box: gr.update(visible=from_prompt),
        }

    def _show_policy_controls(self, kind: str) -> Updates:
        return {self.policy[name]: gr.update(visible=kind == owner) for name, owner in _POLICY_PARAMETERS.items()}


def _first_playable(runs: list[Run]) -> Run:
    return next((run for run in runs if run.status == "complete"), runs[0])


def _merged(*parts: Updates) -> Updates:
    merged: dict[Any, Any] = {}
    for part in parts:
        for component, update in part.items():
            merged[component] = merged[component] | update if component in merged else update
    return merged
