"""Generate: real models answer a prompt."""

from collections.abc import Iterator
from functools import partial

import gradio as gr

from emulator.errors import TokenpaceError
from emulator.records.event import Event
from emulator.records.trace import save_trace
from routing.router.evaluation import Evaluation, shipped_evaluation
from routing.settings import DEFAULT_SHARE
from tokenpace.reports.formatting import short_name
from tokenpace.reports.one_run import generation_figures, generation_tables
from tokenpace.studio.display import DisplayPolicy
from tokenpace.studio.marks import mark_notes
from tokenpace.studio.recordings import recorded_modes, recorded_note
from tokenpace.studio.scene import Lane, LaneStatus, Report, Scene
from tokenpace.studio.scenes import lane
from tokenpace.studio.views.routing_curves import evaluation_scene
from tokenpace.ui.downloads import offer
from tokenpace.ui.generate.form import GenerationForm
from tokenpace.ui.generate.what_if_panel import WhatIfPanel
from tokenpace.ui.jobs import LONG_WORK, cumulative, job_for, stop_button, unless_replaced
from tokenpace.ui.live import LiveView, live_notes, real_lane
from tokenpace.ui.site import Site
from tokenpace.ui.widgets import QUIET, Updates, Values, open_slider, player

_EMPTY = [lane("generate", "Real model")]


class GenerateTab:
    def __init__(self, site: Site, tab: gr.Tab) -> None:
        self._site = site
        with gr.Row():
            with gr.Column(scale=1, min_width=300):
                self._form = GenerationForm(site, tab, max_tokens=128)
                self._streaming = gr.Checkbox(True, label="Stream the reply", container=False)
            with gr.Column(scale=3, min_width=320, elem_classes="tp-stage-column"):
                with gr.Row():
                    start = gr.Button("Generate", variant="primary", scale=4)
                    stop_button("generate")
                self._player = player(_recorded_scene())
                self._save = gr.DownloadButton("Save the trace", size="md", visible=False)
                if evaluation := shipped_evaluation(site.models):
                    self._add_curves(evaluation)
                WhatIfPanel(site)
        inputs = self._form.inputs | {self._streaming, site.menus.state}
        start.click(self._generate, inputs, [self._player, self._save, site.menus.state], **LONG_WORK)

    def _add_curves(self, evaluation: Evaluation) -> None:
        with gr.Accordion("Is routing worth it?", open=True):
            share = open_slider("Escalate this share", DEFAULT_SHARE, 0, 1, 0.01)
            curves = player(evaluation_scene(evaluation, DEFAULT_SHARE))

        def choose(value: float | None) -> Updates:
            return {curves: evaluation_scene(evaluation, value or 0).packed()} | self._form.show_share(value)

        share.input(choose, share, [curves, *self._form.outputs], trigger_mode="always_last", **QUIET)

    @cumulative
    def _generate(self, values: Values, request: gr.Request) -> Iterator[Updates]:
        with job_for(request, "generate", self._site.public) as job:
            saved: Updates = {self._save: gr.update(visible=False)}
            for shown in unless_replaced(job, self._scenes(LiveView(job, _EMPTY), values, saved)):
                yield {self._player: shown} | saved

    def _scenes(self, view: LiveView, values: Values, saved: Updates) -> Iterator[Scene]:
        policy = DisplayPolicy(kind="raw" if values[self._streaming] else "end")

        def lanes(events: list[Event], status: LaneStatus) -> list[Lane]:
            return [real_lane(engine, events, status).changed(name="generate", policy=policy)]

        try:
            prompt, generation = self._form.read(values)
            engine = yield from view.prepare(generation)
            run = yield from view.run(engine, prompt, lambda events, _: lanes(events, "running"))
        except TokenpaceError as error:
            yield view.failure(error)
            return
        values[self._site.menus.state].add(f"{generation.mode}, {prompt}", [run])
        saved[self._save] = offer("trace.json", partial(save_trace, [run]))
        notes = live_notes(engine, run)
        report = Report(figures=generation_figures(run), tables=generation_tables(run), notes=notes, after_playing=True)
        yield view.playing(lanes(run.events, run.status)).changed(
            report=report, error=run.error, charts=["curves", "gaps"]
        )


def _recorded_scene() -> Scene:
    run = recorded_modes()["routed"]
    shown = lane("recorded-generate", "Recorded, routed", run.events, subtitle=short_name(run.model))
    report = Report(figures=generation_figures(run), notes=mark_notes([run]))
    return Scene(
        lanes=[shown], ended=True, notes=[recorded_note(run, "Press Generate for a run of your own.")], report=report
    )
