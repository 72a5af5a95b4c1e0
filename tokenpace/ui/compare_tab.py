"""Compare: a real run and its emulated twin race on one clock, and the error between them is stated."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import gradio as gr

from emulator.errors import TokenpaceError
from emulator.records.event import Event
from emulator.records.run import Run
from emulator.records.trace import save_trace
from emulator.timing.fit import fit
from emulator.timing.profile import Profile, save_profile
from emulator.timing.schedule import token_times
from routing.calibration import SHARED_CALIBRATION_NOTE, machine_profile
from tokenpace.studio.recordings import recorded_modes, recorded_note
from tokenpace.studio.scene import Lane, Scene
from tokenpace.studio.scenes import lane
from tokenpace.studio.views.all_modes import MODES, all_modes_scene
from tokenpace.studio.views.comparison import against_profile, against_runs, runs_of, twin_lane, with_error
from tokenpace.ui.downloads import offer
from tokenpace.ui.generate.form import GenerationForm
from tokenpace.ui.jobs import LONG_WORK, cumulative, job_for, stop_button, unless_replaced
from tokenpace.ui.live import LiveView, live_notes, real_lane
from tokenpace.ui.saved_items import Item, SavedItems
from tokenpace.ui.site import Site, is_on, link_query
from tokenpace.ui.widgets import QUIET, Updates, Values, errors_as_toasts, open_slider, player
from tokenpace.workflows.compare import prepare_race

_LIVE, _MACHINE, _HELD_OUT, _SLIDERS = "live", "machine", "held-out", "sliders"
_EMPTY = [lane("real", "Real"), lane("twin", "Emulated")]


class _Outcome(NamedTuple):
    runs: list[Run]
    profile: Profile | None


_Work = Callable[[LiveView, Values], Iterator[Scene | _Outcome]]


class CompareTab:
    def __init__(self, site: Site, tab: gr.Tab) -> None:
        self._site = site
        menus = site.menus
        with gr.Row():
            with gr.Column(scale=1, min_width=300):
                self._real = menus.dropdown([("A new run on this machine", _LIVE)], label="Real lane")
                self._twin = menus.dropdown(
                    [
                        ("This machine", _MACHINE),
                        ("A held-out fit to the real lane", _HELD_OUT),
                        ("My sliders", _SLIDERS),
                    ],
                    label="Emulated lane",
                )
                self._recalibrate = gr.Checkbox(label="Calibrate again first", container=False, visible=not site.public)
                self._fitted = gr.Checkbox(label="Race a twin fitted on those runs", container=False, visible=False)
                with gr.Column(visible=False) as sliders:
                    self._ttft_ms = open_slider("TTFT (ms)", 200, 0, 5000, 10)
                    self._tokens_per_s = open_slider("Output tokens per second", 40, 1, 1000)
                with gr.Column() as live_controls:
                    self._form = GenerationForm(site, tab, max_tokens=96)
                    self._rerun = gr.Checkbox(
                        not site.public, label="Run it again, for the noise floor", container=False
                    )
                upload = gr.UploadButton("Load a trace or a profile", size="md")
            with gr.Column(scale=3, min_width=320, elem_classes="tp-stage-column"):
                with gr.Row():
                    start = gr.Button("Race", variant="primary", scale=2, min_width=200)
                    all_modes = gr.Button("Race all four modes", scale=2, min_width=200)
                    stop_button("compare")
                self._player = player(_recorded_scene())
                with gr.Row(visible=False, elem_classes="tp-actions") as self._actions:
                    self._send_button = send = gr.Button("Send the profile to Emulate", size="md")
                    self._save_trace = gr.DownloadButton("Save the trace", size="md")
                    self._save_profile = gr.DownloadButton("Save the profile", size="md")
        self._profile = gr.State(None)

        own = {
            self._real,
            self._twin,
            self._recalibrate,
            self._fitted,
            self._rerun,
            self._ttft_ms,
            self._tokens_per_s,
            menus.state,
        }
        inputs = self._form.inputs | own
        outputs = [
            self._player,
            self._actions,
            self._save_trace,
            self._save_profile,
            self._profile,
            self._recalibrate,
            send,
        ]
        site.handover.receive("compare", self._open, [*outputs, self._real, self._twin, menus.state])
        shown = [live_controls, all_modes, sliders, self._recalibrate, self._fitted]
        gr.on(
            [self._real.change, self._twin.change],
            self._show_controls,
            [self._real, self._twin, menus.state],
            shown,
            trigger_mode="always_last",
            **QUIET,
        )
        opened = site.page.load(self._open_link, None, [*self._form.outputs, site.tabs, self._player], **QUIET)
        opened.success(self._race_if_linked, inputs, [*outputs, menus.state], **LONG_WORK)
        start.click(self._race, inputs, [*outputs, menus.state], **LONG_WORK)
        all_modes.click(self._race_all_modes, inputs, [*outputs, menus.state], **LONG_WORK)
        send.click(self._send, [self._profile, menus.state], site.handover.outputs, **QUIET)
        upload.upload(self._load, [upload, menus.state], [self._real, self._twin, menus.state], **QUIET)

    def _open(self, key: str, items: SavedItems) -> Updates:
        """Saved runs race their twin, which is saved too."""
        runs = runs_of(items.get(key))
        shown = against_profile(runs, None)
        profile = fit(runs, f"Twin of {items.name(key)}")
        items.add(profile.name, profile)
        menus = self._site.menus
        chosen = menus.select(self._real, items, key) | menus.select(self._twin, items, _HELD_OUT)
        return {self._player: shown.packed()} | chosen | self._offer(_Outcome(runs, profile))

    def _open_link(self, request: gr.Request) -> Updates:
        if (query := link_query(request, "compare")) is None:
            return gr.skip()
        here = {self._site.tabs: gr.update(selected="compare")}
        try:
            return here | self._form.show_link(query) | {self._player: Scene(lanes=_EMPTY).packed()}
        except TokenpaceError as error:
            message = f"This link cannot be used, so these are the defaults. {error}"
            return here | {self._player: Scene(lanes=_EMPTY, error=message).packed()}

    def _race_if_linked(self, values: Values, request: gr.Request) -> Iterator[Updates]:
        query = link_query(request, "compare") or {}
        try:
            self._form.show_link(query)
        except TokenpaceError:
            query = {}  # `_open_link` has said why.
        yield from self._race(values, request) if is_on(query, "autoplay") else [gr.skip()]

    def _load(self, path: str, items: SavedItems) -> Updates:
        with errors_as_toasts():
            key = items.add_file(Path(path))
        return self._site.menus.select(self._twin if isinstance(items.get(key), Profile) else self._real, items, key)

    def _send(self, profile: Profile | None, items: SavedItems) -> Updates:
        return self._site.handover.send("emulate", items.add(profile.name, profile)) if profile else gr.skip()

    def _show_controls(self, real: str, twin: str, items: SavedItems) -> list[Any]:
        recorded = twin not in (_MACHINE, _HELD_OUT, _SLIDERS) and real != _LIVE and items.holds_runs(twin)
        live = real == _LIVE
        shown = (live, live, twin == _SLIDERS, live and twin == _MACHINE and not self._site.public, recorded)
        return [gr.update(visible=each) for each in shown]

    def _race(self, values: Values, request: gr.Request) -> Iterator[Updates]:
        yield from self._follow(self._live if values[self._real] == _LIVE else self._recorded, _EMPTY, values, request)

    def _race_all_modes(self, values: Values, request: gr.Request) -> Iterator[Updates]:
        yield from self._follow(self._in_turn, [lane(mode, mode.title()) for mode in MODES], values, request)

    @cumulative
    def _follow(self, work: _Work, empty: list[Lane], values: Values, request: gr.Request) -> Iterator[Updates]:
        with job_for(request, "compare", self._site.public) as job:
            yield {self._actions: gr.update(visible=False), self._recalibrate: False}
            yield from unless_replaced(job, self._updates(work, LiveView(job, empty), values))

    def _updates(self, work: _Work, view: LiveView, values: Values) -> Iterator[Updates]:
        try:
            for shown in work(view, values):
                yield self._offer(shown) if isinstance(shown, _Outcome) else {self._player: shown}
        except TokenpaceError as error:
            yield {self._player: view.failure(error)}

    def _offer(self, outcome: _Outcome) -> Updates:
        files = {
            self._save_trace: offer("trace.json", partial(save_trace, outcome.runs)),
            self._send_button: gr.update(visible=bool(outcome.profile)),
            self._save_profile: gr.update(visible=False),
        }
        if outcome.profile:
            files[self._save_profile] = offer("profile.json", partial(save_profile, outcome.profile))
        return files | {self._actions: gr.update(visible=True), self._profile: outcome.profile}

    def _second_side(self, values: Values, fitted: bool) -> Item | None:
        """None when it is still to be fitted: to this machine, or to the first lane's runs."""
        key, items = values[self._twin], values[self._site.menus.state]
        if key == _SLIDERS:
            return Profile.checked(
                name="My sliders", ttft_ms=values[self._ttft_ms], tokens_per_s=values[self._tokens_per_s]
            )
        item = None if key in (_MACHINE, _HELD_OUT) else items.get(key)
        return fit(item, items.label(key)) if fitted and isinstance(item, list) else item

    def _live(self, view: LiveView, values: Values) -> Iterator[Scene | _Outcome]:
        prompt, generation = self._form.read(values)
        chosen = self._second_side(values, fitted=True)
        engine = yield from view.prepare(generation)
        given = chosen if isinstance(chosen, Profile) else None
        again = values[self._recalibrate] and not self._site.public
        race = yield from view.job.work(
            lambda report: prepare_race(engine, prompt, report, given, again), view.progress
        )
        profile = race.profile

        @cache
        def twin_times(prompt_tokens: int) -> list[float]:
            longest = min(generation.sampling.max_tokens, generation.models.context_tokens)
            return token_times(profile, longest, prompt_tokens=prompt_tokens, typical=True)

        def lanes(events: list[Event], prompt_tokens: int) -> list[Lane]:
            times = twin_times(prompt_tokens)
            known = [event.text for event in events[: len(times)]]
            twin = twin_lane(profile).changed(status="running", t=times, tokens=[1] * len(times), text=known)
            return [real_lane(engine, events, "running"), twin]

        run = yield from view.run(engine, prompt, lanes)
        values[self._site.menus.state].add(f"{generation.mode}, {prompt}", [run])
        finished = view.playing([real_lane(engine, run.events, run.status), twin_lane(profile, run)])
        finished = finished.changed(error=run.error)
        notes = live_notes(engine, run)
        notes += [note for note in profile.notes if note == SHARED_CALIBRATION_NOTE]
        yield with_error(finished, race, run, None, notes)
        yield _Outcome([run], profile)
        if values[self._rerun] and run.status == "complete":
            waiting = with_error(finished, race, run, None, ["Running it again for the noise floor…", *notes])
            rerun = yield from view.job.follow(race.start(), lambda: waiting)
            yield with_error(finished, race, run, rerun, notes)

    def _in_turn(self, view: LiveView, values: Values) -> Iterator[Scene | _Outcome]:
        prompt, generation = self._form.read(values)
        ready = []
        runs = []
        for mode in MODES:
            ready.append((yield from view.prepare(generation.changed(mode=mode))))
        for number, engine in enumerate(ready):
            runs.append((yield from view.run_unseen(engine, prompt, number, len(ready))))
            values[self._site.menus.state].add(f"{engine.generation.mode}, {prompt}", runs[-1:])
        yield all_modes_scene(runs, autoplay=True, reveal=True)
        yield _Outcome(runs, None)

    def _recorded(self, view: LiveView, values: Values) -> Iterator[Scene | _Outcome]:
        items: SavedItems = values[self._site.menus.state]
        first = items.get(values[self._real])
        second = self._second_side(values, values[self._fitted])
        if values[self._twin] == _MACHINE:
            engine = yield from view.prepare(self._form.read(values)[1])
            second = yield from view.job.work(partial(machine_profile, engine), view.progress)
        if second and (isinstance(first, Profile) or isinstance(second, list)):
            yield against_runs(runs_of(first), runs_of(second))
        else:
            runs = runs_of(first)
            profile = second if isinstance(second, Profile) else None
            yield against_profile(runs, profile)
            yield _Outcome(runs, profile or fit(runs, f"Twin of {items.label(values[self._real])}"))


def _recorded_scene() -> Scene:
    runs = [recorded_modes()[mode] for mode in MODES]
    invitation = "“Race all four modes” does this for your prompt. “Race” sets one mode against its emulated twin."
    return all_modes_scene(runs, "recorded-", ended=True, notes=[recorded_note(runs[0], invitation)])
