"""Compare: a real run and its emulated twin race on one clock, and the error between them is stated."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import gradio as gr

from tokenpace.emulator.analysis.compare import typical_run
from tokenpace.emulator.errors import TokenpaceError
from tokenpace.emulator.text.prompts import DEFAULT_PROMPT
from tokenpace.emulator.timing.fit import fit
from tokenpace.emulator.timing.profile import Profile
from tokenpace.emulator.timing.schedule import expected_metrics, token_times
from tokenpace.emulator.timing.twin import standing_for
from tokenpace.jobs.compare import CompareRequest, compare_live, compare_saved, with_noise_floor
from tokenpace.jobs.race_modes import race_modes
from tokenpace.jobs.watching import LiveRun, Watcher
from tokenpace.reports.comparison import TwinReport
from tokenpace.reports.one_run import run_name
from tokenpace.routing.engine.calibration import SHARED_CALIBRATION_NOTE
from tokenpace.scene.run_lanes import lane
from tokenpace.scene.scene import Lane, Report, Scene
from tokenpace.scene.views.all_modes import MODES, all_modes_scene
from tokenpace.scene.views.comparison import (
    Compared,
    against_runs,
    recorded_comparison,
    running_twin_lanes,
    runs_of,
    saved_comparison,
    stored_lane,
    with_twin,
)
from tokenpace.scene.views.generation import describe_models, real_lane, running_lane
from tokenpace.ui.compare.sides import OWN, Sides, can_fit_its_own_twin
from tokenpace.ui.downloads import offer
from tokenpace.ui.generate.form import GenerationForm
from tokenpace.ui.jobs import LONG_WORK, Job
from tokenpace.ui.live import LiveView, failure, live_notes
from tokenpace.ui.memory import OPENING
from tokenpace.ui.playground import Playground
from tokenpace.ui.saved_items import SavedItems
from tokenpace.ui.stage import Handler, Shown, Stage, at_rest
from tokenpace.ui.widgets import QUIET, Controls, Updates, Values, hidden, hint, section

_NAME = "compare"
_EMPTY = [lane("real", "Real"), lane("twin", "Emulated")]
_PACED_TOKENS = 200
_NEEDS_A_TWIN = "It has no twin yet. Under “Use a saved run or profile”, choose one and press Race."


class _LastRace(NamedTuple):
    compared: Compared
    keys: list[str]
    """Of what raced, in the store. Deleting one of those deletes this too."""
    profile: Profile | None = None


_Work = Callable[[Values, LiveView], Iterator[Shown | _LastRace]]


class CompareTab:
    def __init__(self, playground: Playground, tab: gr.Tab) -> None:
        self._playground = playground
        self._items = playground.menus.state
        self._opening = _LastRace(recorded_comparison(), [])
        with gr.Column(elem_classes=["tp-tab", "tp-compare"]):
            self._stage = Stage(playground, _NAME, self._opening.compared.scene)
            asked = self._opening.compared.scene.lanes[0].prompt or DEFAULT_PROMPT
            self._form = GenerationForm(playground, "compare", "Run", asked)
            self._twin_notice = hint()
            with gr.Row(elem_classes="tp-next"):
                self._untold = gr.Checkbox(label="Add the twin that is told only the text", container=False)
                self._send = gr.Button("Send the profile to Emulate", size="md", visible=False)
                self._save_trace = gr.DownloadButton("Save the trace", size="md", visible=False)
                self._save_profile = gr.DownloadButton("Save the profile", size="md", visible=False)
            with section("Race all five modes"):
                hint("Your prompt runs in each mode, one after another, and the five then play on one clock.")
                with gr.Row(elem_classes="tp-next"):
                    self._all_modes = gr.Button("Run all five", size="md", interactive=self._form.can_run)
            self._sides = Sides(playground)
            with self._form.more(max_tokens=96):
                self._rerun = gr.Checkbox(
                    not playground.public, label="Run it again, for the noise floor", container=False
                )
                self._recalibrate = gr.Checkbox(
                    label="Calibrate again before each run", container=False, visible=not playground.public
                )
        self._connect(tab)

    def _connect(self, tab: gr.Tab) -> None:
        playground, form, sides, items = self._playground, self._form, self._sides, self._items
        own = Controls(untold=self._untold, rerun=self._rerun, **sides.fields)
        restored = playground.memory.keep(_NAME, {**form.fields, **own})
        opened = form.connect(tab, restored, at_a_link={sides.twin: OWN})
        self._actions = [self._untold, self._send, self._save_trace, self._save_profile]
        shown = [self._stage.player, *self._actions]
        self._untold.input(self._replay, [items, self._untold], self._stage.player, **QUIET)
        self._send.click(self._send_profile, items, playground.handover.outputs, **QUIET)

        inputs = {*form.inputs, *own.values(), self._recalibrate, items, playground.memory.link}
        job: dict[str, Any] = {"inputs": inputs, "outputs": [*shown, items], **LONG_WORK}
        self._run = self._handler(self._live)
        gr.on(form.starts, self._run, **job)
        self._all_modes.click(self._handler(self._in_turn, [lane(mode, mode.title()) for mode in MODES]), **job)
        sides.button.click(self._handler(self._saved), **job)
        playground.handover.receive("compare", self._select, [sides.real, sides.twin]).success(self._arrive, **job)
        paced = playground.handover.receive("pace", self._hold_pace, form.outputs)
        paced.success(self._handler(self._beside_lane), **job)

        laid_out = [*sides.layout_outputs, self._twin_notice]
        choices = [sides.real, sides.twin, items]
        changes = [tab.select, sides.real.change, sides.twin.change]
        gr.on(changes, self._layout, choices, laid_out, trigger_mode="always_last", **OPENING)
        opened.success(self._resume, inputs, [*shown, *laid_out, items], **LONG_WORK)

    def _layout(self, real: str, twin: str, items: SavedItems) -> Updates:
        """The menu is folded away, so a choice that changes what Run does is named beside Run."""
        name = items.name(twin) if twin in items else {"sliders": "your sliders"}.get(twin)
        notice = f"The emulated lane follows {name}. Change that under “Use a saved run or profile”." if name else ""
        return self._sides.layout(real, twin, items) | {self._twin_notice: notice}

    def _select(self, key: str, items: SavedItems) -> Updates:
        menus, sides = self._playground.menus, self._sides
        if isinstance(items.get(key), Profile):
            return menus.select(sides.twin, items, key)
        return menus.select(sides.real, items, key) | menus.select(sides.twin, items, OWN)

    def _hold_pace(self, profile: Profile, _: SavedItems) -> Updates:
        pace = expected_metrics(profile, profile.thinking_tokens + _PACED_TOKENS, 0).tokens_per_s or 0
        return self._form.hold_pace(float(f"{pace:.3g}"))

    def _last(self, items: SavedItems) -> _LastRace:
        return items.last_result(_NAME, _LastRace) or self._opening

    def _show_again(self, items: SavedItems, with_untold: bool) -> Updates:
        result = self._last(items)
        if result is self._opening and not with_untold:
            return {}
        scene = result.compared.shown(with_untold)
        scene = scene.changed(id=Scene().id) if result is self._opening else at_rest(scene)
        return {self._stage.player: scene.packed()} | self._offer(result, items)

    def _replay(self, items: SavedItems, with_untold: bool) -> str:
        scene = at_rest(self._last(items).compared.shown(with_untold))
        return scene.changed(ended=False, autoplay=True, unprompted=True, reveal=True).packed()

    def _send_profile(self, items: SavedItems) -> Updates:
        profile = self._last(items).profile
        return self._playground.handover.send("emulate", items.add(profile.name, profile)) if profile else gr.skip()

    def _offer(self, result: _LastRace, items: SavedItems) -> Updates:
        offered = hidden(*self._actions) | {self._untold: gr.update(visible=bool(result.compared.with_untold))}
        if runs := [run for key in result.keys if items.holds_runs(key) for run in runs_of(items.get(key))]:
            offered[self._save_trace] = offer(runs)
        if result.profile:
            offered[self._send] = gr.update(visible=True)
            offered[self._save_profile] = offer(result.profile)
        return offered

    def _resume(self, values: Values, request: gr.Request) -> Iterator[Any]:
        """As the page opens, a link's run starts, or else the last result comes back."""
        items: SavedItems = values[self._items]
        if self._form.is_autoplay(values):
            yield from self._run(values, request)
        else:
            layout = self._layout(values[self._sides.real], values[self._sides.twin], items)
            yield layout | self._show_again(items, values[self._untold])

    def _arrive(self, values: Values, request: gr.Request) -> Iterator[Any]:
        items: SavedItems = values[self._items]
        if items.holds_runs(items.sent[_NAME]):
            yield from self._handler(self._arrived)(values, request)
        else:
            yield gr.skip()  # A profile waits in the emulated lane's menu, for Run or Race.

    def _handler(self, work: _Work, empty: list[Lane] = _EMPTY) -> Handler:
        def updates(values: Values, items: SavedItems, job: Job) -> Iterator[Shown]:
            for shown in work(values, LiveView(job, empty)):
                if not isinstance(shown, _LastRace):
                    yield shown
                elif not job.replaced:
                    items.keep_result(_NAME, shown)
                    yield {self._stage.player: shown.compared.shown(values[self._untold])} | self._offer(shown, items)

        def on_error(error: TokenpaceError, items: SavedItems) -> Updates:
            last = items.last_result(_NAME, _LastRace)
            actions = self._offer(last, items) if last else hidden(*self._actions)
            return {self._stage.player: failure(error, empty, keeps_last=bool(last))} | actions

        return self._stage.handler(updates, on_error)

    def _beside_lane(self, values: Values, view: LiveView) -> Iterator[Shown | _LastRace]:
        """Emulate's lane is beside this one run only. The next Run gets its own twin."""
        return self._live(values, view, values[self._items].sent["pace"])

    def _live(self, values: Values, view: LiveView, lane_profile: Profile | None = None) -> Iterator[Shown | _LastRace]:
        asked = self._form.read(values)
        again = values[self._recalibrate] and not self._playground.public
        request = CompareRequest(asked, lane_profile or self._sides.for_a_new_run(values), again)
        yield hidden(*self._actions)
        show_run = partial(_racing, view, asked.prompt, values[self._untold], [])
        report = yield from view.watch(partial(compare_live, request), show_run)
        key = values[self._items].add(run_name(report.run, *asked), [report.run])
        first = _LastRace(_raced(view, report, asked.prompt), [key], standing_for(report.profile, report.run))
        yield first
        if values[self._rerun] and report.comparison:
            waiting = first.compared.shown(values[self._untold])
            yield hidden(self._untold)
            yield waiting.changed(notes=[*waiting.notes, "Running it again, for the noise floor…"])
            watcher = Watcher(is_stopped=lambda: view.job.stopped)
            report = yield from view.job.work(
                lambda _: with_noise_floor(report, asked, watcher), view.progress, finishes_on_stop=True
            )
            yield first._replace(compared=_raced(view, report, asked.prompt))

    def _in_turn(self, values: Values, view: LiveView) -> Iterator[Shown | _LastRace]:
        asked = [self._form.read(values, mode) for mode in MODES]
        yield hidden(*self._actions)
        runs = yield from view.watch(partial(race_modes, asked))
        keys = [values[self._items].add(run_name(run, *each), [run]) for run, each in zip(runs, asked, strict=True)]
        yield _LastRace(Compared(all_modes_scene(runs)), keys)

    def _saved(self, values: Values, view: LiveView) -> Iterator[Shown | _LastRace]:
        items: SavedItems = values[self._items]
        key = values[self._sides.real]
        first = items.get(key)
        runs = runs_of(first)
        second = self._sides.for_saved_runs(values, runs)
        if isinstance(second, list) or (isinstance(second, Profile) and isinstance(first, Profile)):
            yield _LastRace(against_runs(runs, runs_of(second)), list(dict.fromkeys([key, values[self._sides.twin]])))
            return
        yield hidden(*self._actions)
        report = yield from view.watch(lambda watcher: compare_saved(runs, second, watcher.on_progress))
        profile = report.profile if second else fit(runs, f"Twin of {items.name(key)}")
        yield _LastRace(saved_comparison(report), [key], standing_for(profile, report.run))

    def _arrived(self, values: Values, view: LiveView) -> Iterator[Shown | _LastRace]:
        """A twin that needs this machine's models may need a download, so it waits to be asked for."""
        key = values[self._sides.real]
        runs = runs_of(values[self._items].get(key))
        if can_fit_its_own_twin(runs):
            yield from self._saved(values, view)
        else:
            lanes = [stored_lane("real", typical_run(runs))]
            yield _LastRace(Compared(Scene(lanes=lanes, autoplay=True, notes=[_NEEDS_A_TWIN])), [key])


def _racing(view: LiveView, prompt: str, with_untold: bool, untold_ms: list[float], live: LiveRun) -> Scene:
    """`untold_ms` is filled in at the first call, and kept for the rest."""
    request, so_far = live.stream.request, live.stream.so_far()
    assert live.twin
    if not untold_ms:
        untold_ms += token_times(live.twin, request.max_tokens, prompt_tokens=so_far.prompt_tokens, typical=True)
    real = running_lane("real", so_far, prompt)
    twins = [each.changed(prompt=real.prompt) for each in running_twin_lanes(live.twin, so_far, untold_ms, with_untold)]
    return view.playing([real, *twins], request.elapsed_ms(), ["curves"])


def _raced(view: LiveView, report: TwinReport, prompt: str) -> Compared:
    run = report.run
    notes = [*run.notes, *(note for note in report.profile.notes if note == SHARED_CALIBRATION_NOTE)]
    small_print = Report(notes=[describe_models(run), *live_notes(report.load_ms)])
    real = view.playing([real_lane("real", run, prompt)], charts=["curves"])
    return with_twin(real.changed(error=run.error, notes=notes, report=small_print), report)
