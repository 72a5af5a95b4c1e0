"""Compare: a real run and its emulated twin race on one clock, and the error between them is stated."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import gradio as gr

from emulator.errors import TokenpaceError
from emulator.profiles.fit import fit
from emulator.profiles.profile import Profile, save_profile
from emulator.profiles.schedule import token_times
from emulator.runs import Event, Run
from emulator.trace import save_trace
from routing.calibration import machine_profile
from routing.workbench import Prepared, shared_workbench
from tokenpace.studio.duel import against_profile, recorded_lane, twin_lane, typical_run
from tokenpace.studio.scenes import Lane, Scene, lane, scene
from tokenpace.ui.emulate_tab import EmulateTab
from tokenpace.ui.generation_form import GenerationForm
from tokenpace.ui.jobs import LONG_WORK, job_for, stop_button, unless_replaced
from tokenpace.ui.live import LiveView, live_notes, real_lane
from tokenpace.ui.shelf import Shelf
from tokenpace.ui.site import Site, is_on, link_query
from tokenpace.ui.widgets import QUIET, Updates, Values, download_path, errors_as_toasts, offer, open_slider, player

_LIVE, _FITTED, _SLIDERS = "live", "fitted", "sliders"
_EMPTY = [lane("real", "Real"), lane("twin", "Emulated")]


@dataclass
class _Outcome:
    runs: list[Run] | None = None
    profile: Profile | None = None


class CompareTab:
    def __init__(self, site: Site, tab: gr.Tab, emulate: EmulateTab) -> None:
        self._site, self._emulate = site, emulate
        menus = site.menus
        with gr.Row():
            with gr.Column(scale=1, min_width=300):
                self.real = menus.dropdown([("A new run on this machine", _LIVE)], runs_only=True, label="Real lane")
                self._twin = menus.dropdown(
                    [("This machine", _FITTED), ("My sliders", _SLIDERS)], label="Emulated lane"
                )
                self._recalibrate = gr.Checkbox(label="Calibrate again first", container=False)
                with gr.Column(visible=False) as sliders:
                    self._ttft_ms = open_slider("TTFT (ms)", 200, 0, 5000, 10)
                    self._tokens_per_s = open_slider("Output tokens per second", 40, 1, 1000)
                with gr.Column() as live_controls:
                    self._form = GenerationForm(site, tab, max_tokens=96)
                upload = gr.UploadButton("Load a trace or a profile", size="md")
            with gr.Column(scale=3, min_width=320, elem_classes="tp-stage-column"):
                with gr.Row():
                    start = gr.Button("Race", variant="primary", scale=4)
                    stop_button("compare")
                self._player = player(scene(_EMPTY))
                with gr.Row(visible=False) as self._actions:
                    send = gr.Button("Send the profile to Emulate", size="md")
                    self._save_trace = gr.DownloadButton("Save the trace", size="md")
                    self._save_profile = gr.DownloadButton("Save the profile", size="md")
        self._profile = gr.State(None)
        self._autoplay = gr.State(False)

        own = {self.real, self._twin, self._recalibrate, self._ttft_ms, self._tokens_per_s, menus.state}
        inputs = self._form.inputs | own
        outputs = [self._player, self._actions, self._save_trace, self._save_profile, self._profile, self._recalibrate]
        gr.on(
            [self.real.change, self._twin.change],
            lambda real, twin: [
                gr.update(visible=shown)
                for shown in (real == _LIVE, twin == _SLIDERS, (real, twin) == (_LIVE, _FITTED))
            ],
            [self.real, self._twin],
            [live_controls, sliders, self._recalibrate],
            **QUIET,
        )
        site.page.load(self._open_link, None, [*self._form.outputs, site.tabs, self._player, self._autoplay], **QUIET)
        gr.on([start.click, self._autoplay.change], self._race, inputs, [*outputs, menus.state], **LONG_WORK)
        send.click(self._send, [self._profile, menus.state], emulate.outputs, **QUIET)
        upload.upload(self._load, [upload, menus.state], [self.real, self._twin, menus.state], **QUIET)

    def _open_link(self, request: gr.Request) -> Updates:
        if (query := link_query(request, "compare")) is None:
            return gr.skip()
        here = {self._site.tabs: gr.update(selected="compare")}
        try:
            return here | self._form.show_link(query) | {self._autoplay: is_on(query, "autoplay")}
        except TokenpaceError as error:
            message = f"This link cannot be used, so these are the defaults. {error}"
            return here | {self._player: scene(_EMPTY, error=message)}

    def _load(self, path: str, shelf: Shelf) -> Updates:
        with errors_as_toasts():
            key = shelf.add_file(Path(path))
        return self._site.menus.select(self._twin if isinstance(shelf.get(key), Profile) else self.real, shelf, key)

    def _send(self, profile: Profile | None, shelf: Shelf) -> Updates:
        return self._emulate.open(shelf.add(profile.name, profile), shelf) if profile else gr.skip()

    def _race(self, values: Values, request: gr.Request) -> Iterator[Updates]:
        with job_for(request, "compare") as job:
            yield {self._actions: gr.update(visible=False), self._recalibrate: False}
            outcome = _Outcome()
            for shown in unless_replaced(job, self._scenes(LiveView(job, _EMPTY), values, outcome)):
                yield {self._player: shown}
            if outcome.runs and outcome.profile and not job.replaced:
                save_trace(outcome.runs, trace := download_path("trace.json"))
                save_profile(outcome.profile, profile := download_path("profile.json"))
                files = {self._save_trace: offer(trace), self._save_profile: offer(profile)}
                yield files | {self._actions: gr.update(visible=True), self._profile: outcome.profile}

    def _scenes(self, view: LiveView, values: Values, outcome: _Outcome) -> Iterator[Scene]:
        try:
            yield from (self._live if values[self.real] == _LIVE else self._recorded)(view, values, outcome)
        except TokenpaceError as error:
            yield view.failure(error)

    def _chosen_profile(self, values: Values) -> Profile | None:
        """None when it is to be fitted."""
        if values[self._twin] == _SLIDERS:
            return Profile.checked(
                name="My sliders", ttft_ms=values[self._ttft_ms], tokens_per_s=values[self._tokens_per_s]
            )
        if values[self._twin] == _FITTED:
            return None
        shelf: Shelf = values[self._site.menus.state]
        item = shelf.get(values[self._twin])
        return item if isinstance(item, Profile) else fit(item, shelf.label(values[self._twin]))

    def _live(self, view: LiveView, values: Values, outcome: _Outcome) -> Iterator[Scene]:
        prompt, generation = self._form.read(values)
        chosen = self._chosen_profile(values)
        prepared = yield from view.prepare(generation)
        profile = chosen or (yield from self._calibrate(view, prepared, prompt, values[self._recalibrate]))

        @cache
        def twin_times(prompt_tokens: int) -> list[float]:
            longest = min(generation.sampling.max_tokens, generation.models.context_tokens)
            return token_times(profile, longest, prompt_tokens=prompt_tokens, typical=True)

        def lanes(events: list[Event], prompt_tokens: int) -> list[Lane]:
            times = twin_times(prompt_tokens)
            ahead = {
                "status": "running",
                "t": times,
                "tokens": [1] * len(times),
                "text": [e.text for e in events[: len(times)]],
            }
            return [real_lane(prepared, events, "running"), twin_lane(profile) | ahead]

        run = yield from view.run(prepared, prompt, lanes)
        outcome.runs, outcome.profile = [run], profile
        values[self._site.menus.state].add(f"{generation.mode}, {prompt}", [run])
        finished = view.playing([real_lane(prepared, run.events, run.status), twin_lane(profile, run)])
        yield finished | against_profile([run], run, profile, live_notes(prepared, run)) | {"error": run.error}

    def _calibrate(
        self, view: LiveView, prepared: Prepared, prompt: str, again: bool
    ) -> Generator[Scene, None, Profile]:
        shared_workbench().check_fits(prepared, prompt)
        return (
            yield from view.job.work(
                lambda report: machine_profile(shared_workbench(), prepared, report, again), view.progress
            )
        )

    def _recorded(self, view: LiveView, values: Values, outcome: _Outcome) -> Iterator[Scene]:
        runs = values[self._site.menus.state].get(values[self.real])
        profile = self._chosen_profile(values)
        if not profile:
            prepared = yield from view.prepare(self._form.read(values)[1])
            profile = yield from self._calibrate(view, prepared, "?", again=False)
        shown = typical_run(runs)
        outcome.runs, outcome.profile = runs, profile
        lanes = [recorded_lane("real", shown), twin_lane(profile, shown)]
        yield scene(lanes, autoplay=True, reveal=True, **against_profile(runs, shown, profile))
