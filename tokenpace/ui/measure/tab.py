"""Measure: time an endpoint or the local engine, or import another tool's results, and make a twin of them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import gradio as gr

from tokenpace.emulator.errors import InputError, TokenpaceError
from tokenpace.emulator.progress import Progress
from tokenpace.jobs.measure import measure
from tokenpace.reports.formatting import models_label
from tokenpace.reports.verdicts import USE_NAMES
from tokenpace.scene.run_lanes import lane
from tokenpace.scene.scene import Scene
from tokenpace.ui.downloads import offer
from tokenpace.ui.handover import TabName
from tokenpace.ui.jobs import LONG_WORK, Job, Stopped
from tokenpace.ui.live import LiveView
from tokenpace.ui.measure.check import CheckSection
from tokenpace.ui.measure.command import file_lines, measuring_lines
from tokenpace.ui.measure.form import MeasureForm
from tokenpace.ui.measure.result import MeasureResult, OpenResult, open_shown
from tokenpace.ui.memory import OPENING
from tokenpace.ui.playground import Playground
from tokenpace.ui.saved_items import RECORDED_MEASUREMENT, SavedItems
from tokenpace.ui.stage import Shown, Stage, at_rest
from tokenpace.ui.widgets import QUIET, Controls, Updates, Values, errors_as_toasts, hidden, toast_text

_NAME = "measure"
_RECORDED = MeasureResult(key=RECORDED_MEASUREMENT)
_INTERRUPTED = "This stopped the measurement that was under way. What it had measured is among the saved runs."


class MeasureTab:
    def __init__(self, playground: Playground, tab: gr.Tab) -> None:
        self._playground = playground
        self._items = items = playground.menus.state
        self._shown = gr.Textbox(_RECORDED.model_dump_json(), visible=False)
        recorded = OpenResult(_RECORDED, playground.menus.items_of("0" * 32))
        opening = recorded.scene("chat", playground.public).changed(unprompted=True, reveal=False)
        with gr.Column(elem_classes=["tp-tab", "tp-measure"]):
            with gr.Row(elem_classes="tp-groups"):
                with gr.Column(scale=1, min_width=330):
                    self._form = form = MeasureForm(playground)
                with gr.Column(scale=3, min_width=320):
                    self._stage = Stage(playground, _NAME, opening)
                    self._add_actions(recorded.index + 1)
                    self._checking = CheckSection(playground, self._shown)
            form.more()

        player, sent = self._stage.player, playground.handover.outputs
        on_stage: set[Any] = {items, self._shown, self._number, self._use}
        outputs = [player, self._shown, *self._actions, self._checking.section, self._checking.verdict]
        self._checking.connect()
        restored = form.connect(tab, Controls(use=self._use))
        restored.then(self._resume, form.inputs | on_stage, [*outputs, *form.laid_out], **OPENING)
        measuring = self._stage.handler(self._measure, self._failed)
        importing = self._stage.handler(self._import, self._failed, rationed=False)
        form.button.click(measuring, form.inputs | on_stage, [*outputs, items], **LONG_WORK)
        arrived = playground.handover.receive("measure", lambda _, saved: {items: saved}, [items])
        arrived.success(importing, form.limit_inputs | on_stage, outputs, **LONG_WORK)
        self._back.click(self._show_last, on_stage, outputs, **QUIET)
        player.submit(self._play_clicked, on_stage, outputs, **QUIET)
        self._number.input(self._play_typed, on_stage, outputs, trigger_mode="always_last", **QUIET)
        self._use.input(self._judge_again, on_stage, player, trigger_mode="always_last", **QUIET)
        self._check.click(self._send_runs, on_stage, sent, **QUIET)
        self._feel.click(partial(self._send_twin, "emulate"), on_stage, sent, **QUIET)
        self._save_profile.click(self._keep_twin, on_stage, [items], **QUIET)
        if not playground.public:
            self._serve.click(partial(self._send_twin, "serve"), on_stage, sent, **QUIET)

    def _add_actions(self, number: int) -> None:
        with gr.Row(elem_classes="tp-next"):
            self._feel = gr.Button("Feel it in Emulate", size="md")
            self._check = gr.Button("Check its twin", size="md")
            self._serve = gr.Button("Serve its twin", size="md", visible=not self._playground.public)
            self._save_profile = gr.DownloadButton("Save the profile", size="md", visible=False)
            self._save = gr.DownloadButton("Save the trace", size="md", visible=False)
            self._back = gr.Button("Show the last result", size="md", visible=False)
        with gr.Row(elem_classes="tp-next"):
            uses = [(name.capitalize(), use) for use, name in USE_NAMES.items()]
            self._use = gr.Radio(uses, value="chat", label="Judge it for", elem_classes=["tp-segments", "tp-use"])
            self._number = gr.Number(number, label="Play request", precision=0, elem_classes="tp-inline")
        self._twin_actions = [self._feel, self._check, self._serve, self._save_profile]
        self._actions = [*self._twin_actions, self._save, self._back, self._use, self._number]

    def _on_stage(self, values: Values) -> OpenResult:
        return open_shown(values[self._shown], values[self._items], values[self._number])

    def _last(self, items: SavedItems) -> MeasureResult | None:
        last = items.last_result(_NAME, MeasureResult)
        return last if last and last.key in items else None

    def _scene(self, opened: OpenResult, values: Values) -> Scene:
        return opened.scene(values[self._use], self._playground.public)

    def _clear(self) -> Updates:
        """No button, and no verdict, outlasts the result that it was about."""
        return hidden(*self._actions, self._checking.section, self._checking.verdict) | {self._shown: ""}

    def _show(self, opened: OpenResult, scene: Scene | str) -> Updates:
        answered = any(run.status == "complete" for run in opened.runs)
        return self._clear() | {
            self._stage.player: scene,
            self._shown: opened.result.model_dump_json(),
            self._save: gr.update(visible=False) if opened.is_recorded else offer(opened.runs),
            self._use: gr.update(visible=answered),
            self._number: gr.update(value=opened.index + 1, visible=len(opened.runs) > 1),
            self._checking.section: gr.update(visible=True),
            **self._offer_twin(opened),
        }

    def _offer_twin(self, opened: OpenResult) -> Updates:
        """Where a file holds several models or machines, the twin is of the one that plays."""
        try:
            twin = opened.twin()
        except InputError as error:
            if any(run.status == "complete" for run in opened.runs):
                gr.Info(toast_text(f"This has no twin. {error}"), duration=20)
            return hidden(*self._twin_actions)
        return {
            self._feel: gr.update(visible=True),
            self._check: gr.update(visible=len(twin.fitted_on) > 1),
            self._serve: gr.update(visible=not self._playground.public),
            self._save_profile: offer(twin),
        }

    def _resume(self, values: Values) -> Updates:
        """As the page opens, the last result comes back."""
        is_as_built = not self._last(values[self._items]) and values[self._use] == "chat"
        return self._form.layout(values) | ({} if is_as_built else self._show_last(values))

    def _show_last(self, values: Values) -> Updates:
        items: SavedItems = values[self._items]
        opened = OpenResult(self._last(items) or _RECORDED, items)
        return self._show(opened, at_rest(self._scene(opened, values)).packed())

    def _offer_way_back(self, items: SavedItems) -> Updates:
        return {self._back: gr.update(visible=self._last(items) is not None)}

    def _failed(self, error: TokenpaceError, items: SavedItems) -> Updates:
        if isinstance(error, Stopped):
            scene = Scene(lanes=[lane(_NAME, "Stopped before any request", status="cancelled")], autoplay=True)
        else:
            failed = lane(_NAME, "Nothing was measured", status="failed")
            scene = Scene(lanes=[failed], autoplay=True, reveal=True, error=str(error))
        return self._clear() | self._offer_way_back(items) | {self._stage.player: scene}

    def _measure(self, values: Values, items: SavedItems, job: Job) -> Iterator[Shown]:
        request, limits = self._form.request(values), self._form.limits(values)
        served_name = self._playground.serving.name if self._form.is_mock(values) else None
        view = LiveView(job, [lane(_NAME, "Measuring")])
        yield self._clear() | {self._stage.player: view.progress(Progress("Warming up"))}
        task = partial(measure, request, stop=Stopped)
        runs, memory = yield from job.work(task, view.progress, finishes_on_stop=True)
        if not any(run.events or run.status != "cancelled" for run in runs):
            raise Stopped("Stopped.")
        if served_name:  # The mock answers to any model's name.
            runs = [run.changed(model=served_name) for run in runs]
        has_output = any(run.events for run in runs)
        name = (served_name or models_label(runs[0].model_names)) + ("" if has_output else " (failed)")
        command = measuring_lines(request, is_mock=served_name is not None)
        result = MeasureResult(key=items.add(name, runs), limits=limits, memory=memory, check_command=command)
        # A wrong URL, name or key fails every request, and must not be what the tab comes back to.
        if has_output and not job.replaced:
            items.keep_result(_NAME, result)
        opened = OpenResult(result, items)
        yield self._show(opened, self._scene(opened, values)) | ({} if has_output else self._offer_way_back(items))

    def _import(self, values: Values, items: SavedItems, job: Job) -> Iterator[Shown]:
        """An import takes the stage as a job does, so that a measurement under way cannot overwrite it."""
        key = items.sent[_NAME]
        result = MeasureResult(key=key, limits=self._form.limits(values), check_command=file_lines(items.name(key)))
        opened = OpenResult(result, items)
        scene = self._scene(opened, values)
        items.keep_result(_NAME, result)
        yield self._show(opened, scene.changed(notes=[*scene.notes, _INTERRUPTED]) if job.replaces else scene)

    def _play_clicked(self, values: Values, clicked: gr.EventData) -> Updates:
        number = int(clicked.index) + 1
        return self._play_typed({**values, self._number: number}) | {self._number: number}

    def _play_typed(self, values: Values) -> Updates:
        with errors_as_toasts():
            opened = self._on_stage(values)
        if opened.index + 1 != values[self._number]:
            return {self._shown: gr.skip()}
        is_one_of_several = opened.played_subject()[0] != opened.name
        played = {self._stage.player: self._scene(opened, values).changed(reveal=False).packed()}
        return played | (self._offer_twin(opened) if is_one_of_several else {})

    def _judge_again(self, values: Values) -> str:
        with errors_as_toasts():
            return at_rest(self._scene(self._on_stage(values), values)).packed()

    def _send_runs(self, values: Values) -> Updates:
        with errors_as_toasts():
            opened = self._on_stage(values)
            name, runs = opened.played_subject()
            key = opened.result.key if len(runs) == len(opened.runs) else values[self._items].add(name, runs)
            return self._playground.handover.send("compare", key)

    def _send_twin(self, tab: TabName, values: Values) -> Updates:
        with errors_as_toasts():
            twin = self._on_stage(values).twin()
            return self._playground.handover.send(tab, values[self._items].add(twin.name, twin))

    def _keep_twin(self, values: Values) -> SavedItems:
        """The profile that is downloaded joins the saved ones too."""
        with errors_as_toasts():
            twin = self._on_stage(values).twin()
            values[self._items].add(twin.name, twin)
        return values[self._items]
