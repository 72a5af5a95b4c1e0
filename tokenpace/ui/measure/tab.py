"""Measure: time an endpoint or the local engine, or import another tool's results, and make a twin of them."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gradio as gr

from emulator.analysis.load import Limits
from emulator.errors import InputError, TokenpaceError
from emulator.importers.detect import KNOWN_FORMATS, import_runs
from emulator.measuring.driver import Target
from emulator.measuring.endpoint_target import EndpointTarget
from emulator.records.run import Run
from emulator.records.trace import save_trace
from emulator.timing.fit import fit
from routing.engine.engine import shared_batcher
from routing.engine.target import EngineTarget
from routing.settings import Generation
from tokenpace.reports.formatting import Table, short_name
from tokenpace.reports.many_runs import memory_table
from tokenpace.studio.recordings import recorded_measurement, recorded_note
from tokenpace.studio.scene import Scene
from tokenpace.studio.scenes import lane
from tokenpace.studio.views.comparison import typical_run
from tokenpace.studio.views.measurement import measurement_scene
from tokenpace.ui.downloads import offer
from tokenpace.ui.handover import TabName
from tokenpace.ui.jobs import LONG_WORK, Stopped, cumulative, job_for, stop_button, unless_replaced
from tokenpace.ui.live import LiveView
from tokenpace.ui.measure.form import MeasureForm
from tokenpace.ui.saved_items import RECORDED_MEASUREMENT, SavedItems
from tokenpace.ui.site import Site
from tokenpace.ui.widgets import QUIET, Updates, Values, errors_as_toasts, player
from tokenpace.workflows.measure import measure

_EMPTY = [lane("measure", "Nothing measured yet")]
_INVITATION = f"Measure a server of your own, or import {KNOWN_FORMATS}."


@dataclass
class _Result:
    name: str
    runs: list[Run]
    limits: Limits
    tables: list[Table]
    key: str = ""


class MeasureTab:
    def __init__(self, site: Site) -> None:
        self._site = site
        with gr.Row():
            with gr.Column(scale=1, min_width=300):
                self._form = MeasureForm(site)
                self._number = gr.Number(
                    1, label="Play request", info="Or click its bar in the timeline.", precision=0, visible=False
                )
            with gr.Column(scale=3, min_width=320, elem_classes="tp-stage-column"):
                with gr.Row():
                    start = gr.Button("Measure", variant="primary", scale=3)
                    stop_button("measure")
                    upload = gr.UploadButton("Import a file", min_width=140)
                with gr.Row(elem_classes="tp-actions") as self._actions:
                    check = gr.Button("Fit and check a twin", size="md")
                    send = gr.Button("Send a twin to Emulate", size="md")
                    serve = gr.Button("Serve a twin", size="md", visible=not site.public)
                    self._save = gr.DownloadButton("Save the trace", size="md", visible=False)
                self._player = player(_recorded_scene())
        self._result = gr.State(None)

        items = site.menus.state
        outputs = [self._player, self._actions, self._save, self._number, self._result, items]
        start.click(self._measure, self._form.inputs | {items}, outputs, **LONG_WORK)
        upload.upload(self._import, self._form.limit_inputs | {upload, items}, outputs, **QUIET)
        self._upload = upload
        self._player.submit(self._open_clicked, self._result, [self._player, self._number], **QUIET)
        self._number.input(_open, [self._result, self._number], self._player, trigger_mode="always_last", **QUIET)
        check.click(self._check, self._result, site.handover.outputs, **QUIET)
        send.click(partial(self._send_twin, "emulate"), [self._result, items], site.handover.outputs, **QUIET)
        if not site.public:
            serve.click(partial(self._send_twin, "serve"), [self._result, items], site.handover.outputs, **QUIET)

    @cumulative
    def _measure(self, values: Values, request: gr.Request) -> Iterator[Updates]:
        with job_for(request, "measure", self._site.public) as job:
            yield {self._actions: gr.update(visible=False), self._number: gr.update(visible=False)}
            view = LiveView(job, _EMPTY)
            results: list[_Result] = []
            for shown in unless_replaced(job, self._scenes(view, values, results)):
                yield {self._player: shown}
            if results and not job.replaced:
                yield self._show(results[0], values[self._site.menus.state])

    def _scenes(self, view: LiveView, values: Values, results: list[_Result]) -> Generator[Scene]:
        try:
            plan = self._form.plan(values)
            limits = self._form.limits(values)
            chosen = self._form.target(values)
            target: Target
            if isinstance(chosen, Generation):
                engine = yield from view.prepare(chosen)
                target = EngineTarget(engine, reuses_prefix=not self._site.public)
            else:
                target = EndpointTarget(*chosen)
            task = partial(measure, target, plan, stop=Stopped, engine_tokens=_engine_tokens)
            runs = yield from view.job.work(task, view.progress, finishes_on_stop=True)
            if not runs:
                raise Stopped("Stopped.")
        except TokenpaceError as error:
            yield view.failure(error)
            return
        tables = [memory_table(shared_batcher.metrics())] if isinstance(chosen, Generation) else []
        results.append(_Result(short_name(runs[0].model), runs, limits, tables))

    def _import(self, values: Values) -> Updates:
        path = Path(values[self._upload])
        with errors_as_toasts():
            if not (runs := import_runs(path)):
                raise InputError(f"{path.name} has no runs.")
            return self._show(_Result(path.stem, runs, self._form.limits(values), []), values[self._site.menus.state])

    def _show(self, result: _Result, items: SavedItems) -> Updates:
        result.key = items.add(result.name, result.runs)
        number = result.runs.index(typical_run(result.runs)) + 1
        return {
            self._player: _open(result, number),
            self._actions: gr.update(visible=True),
            self._save: offer("trace.json", partial(save_trace, result.runs)),
            self._number: gr.update(value=number, visible=len(result.runs) > 1),
            self._result: result,
        }

    def _open_clicked(self, result: _Result | None, clicked: gr.EventData) -> tuple[str, int]:
        number = int(clicked.index) + 1
        return _open(result, number), number

    def _check(self, result: _Result | None) -> Updates:
        return self._site.handover.send("compare", (result or _recorded()).key)

    def _send_twin(self, tab: TabName, result: _Result | None, items: SavedItems) -> Updates:
        result = result or _recorded()
        with errors_as_toasts():
            twin = fit(result.runs, f"Twin of {result.name}")
            return self._site.handover.send(tab, items.add(twin.name, twin))


def _engine_tokens() -> int:
    return shared_batcher.metrics().tokens_read


def _recorded() -> _Result:
    """What the tab holds until the visitor has measured something."""
    return _Result("the recorded endpoint", recorded_measurement(), Limits(), [], RECORDED_MEASUREMENT)


def _recorded_scene() -> Scene:
    runs = recorded_measurement()
    shown = measurement_scene(runs, runs.index(typical_run(runs)), Limits(), name="recorded-measure")
    return shown.changed(autoplay=False, reveal=False, ended=True, notes=[recorded_note(runs[0], _INVITATION)])


def _open(result: _Result | None, number: int | None) -> str:
    if not number:
        return gr.skip()
    result = result or _recorded()
    return measurement_scene(
        result.runs, min(max(number, 1), len(result.runs)) - 1, result.limits, result.tables
    ).packed()
