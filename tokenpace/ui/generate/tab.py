"""Generate: real models answer a prompt."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import gradio as gr

from tokenpace.emulator.errors import TokenpaceError
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.text.prompts import DEFAULT_PROMPT
from tokenpace.jobs.generate import generate
from tokenpace.jobs.watching import LiveRun
from tokenpace.reports.one_run import run_name
from tokenpace.routing.training.evaluation import shipped_evaluation
from tokenpace.scene.run_lanes import lane
from tokenpace.scene.scene import Scene
from tokenpace.scene.views.generation import real_lane, running_lane, with_generation_report
from tokenpace.scene.views.routing_curves import evaluation_scene
from tokenpace.setup.display import DisplayPolicy
from tokenpace.setup.recordings import recorded_modes, recorded_note
from tokenpace.ui.downloads import offer
from tokenpace.ui.generate.form import GenerationForm
from tokenpace.ui.generate.what_if_panel import WhatIfPanel
from tokenpace.ui.jobs import LONG_WORK, Job
from tokenpace.ui.live import LiveView, failure, live_notes
from tokenpace.ui.playground import Playground
from tokenpace.ui.saved_items import SavedItems
from tokenpace.ui.stage import Shown, Stage, at_rest
from tokenpace.ui.widgets import Updates, Values, hidden, player, section

_NAME = "generate"
_EMPTY = [lane(_NAME, "Real")]


class _LastRun(NamedTuple):
    run: Run
    scene: Scene


class GenerateTab:
    def __init__(self, playground: Playground, tab: gr.Tab) -> None:
        self._playground = playground
        with gr.Column(elem_classes=["tp-tab", "tp-generate"]):
            self._stage = Stage(playground, _NAME, _recorded_scene())
            self._form = form = GenerationForm(playground, "generate", "Generate", DEFAULT_PROMPT)
            with gr.Row(elem_classes="tp-next"):
                self._save = gr.DownloadButton("Save the trace", size="md", visible=False)
            with form.more(max_tokens=128):
                self._streaming = gr.Checkbox(True, label="Stream the reply", container=False)
            if evaluation := shipped_evaluation(playground.models):
                with section("Is routing worth it?"):
                    player(evaluation_scene(evaluation))
            what_if = WhatIfPanel(playground)

        items = playground.menus.state
        restored = playground.memory.keep(_NAME, {**form.fields, **what_if.fields, "streaming": self._streaming})
        opened = form.connect(tab, restored)
        outputs = [self._stage.player, self._save, items]
        self._generate = self._stage.handler(self._run, self._failed)
        inputs = {*form.inputs, self._streaming, items, playground.memory.link}
        gr.on(form.starts, self._generate, inputs, outputs, **LONG_WORK)
        opened.success(self._resume, inputs, outputs, **LONG_WORK)

    def _resume(self, values: Values, request: gr.Request) -> Iterator[Any]:
        """As the page opens, a link's run starts, or else the last result comes back."""
        if self._form.is_autoplay(values):
            yield from self._generate(values, request)
        elif last := values[self._playground.menus.state].last_result(_NAME, _LastRun):
            yield {self._stage.player: at_rest(last.scene).packed(), self._save: offer([last.run])}
        else:
            yield gr.skip()

    def _failed(self, error: TokenpaceError, items: SavedItems) -> Updates:
        last = items.last_result(_NAME, _LastRun)
        shown: Updates = {self._stage.player: failure(error, _EMPTY, keeps_last=bool(last))}
        return shown | {self._save: offer([last.run])} if last else shown

    def _run(self, values: Values, items: SavedItems, job: Job) -> Iterator[Shown]:
        asked = self._form.read(values)
        policy = DisplayPolicy(kind="raw" if values[self._streaming] else "end")
        view = LiveView(job, _EMPTY)

        def show_run(live: LiveRun) -> Scene:
            shown = running_lane(_NAME, live.stream.so_far(), asked.prompt).changed(policy=policy)
            return view.playing([shown], live.stream.request.elapsed_ms())

        yield hidden(self._save)
        run, load_ms = yield from view.watch(partial(generate, asked), show_run)
        items.add(run_name(run, *asked), [run])
        played = view.playing([real_lane(_NAME, run, asked.prompt).changed(policy=policy)])
        scene = with_generation_report(played, run, live_notes(load_ms))
        if not job.replaced:
            items.keep_result(_NAME, _LastRun(run, scene))
        yield {self._stage.player: scene, self._save: offer([run])}


def _recorded_scene() -> Scene:
    run = recorded_modes()["routed"]
    notes = [recorded_note(run, "Press Generate for a run of your own.")]
    opening = Scene(
        lanes=[real_lane("recorded-generate", run, DEFAULT_PROMPT, "Recorded")],
        autoplay=True,
        unprompted=True,
        notes=notes,
    )
    scene = with_generation_report(opening, run)
    return scene.changed(report=scene.report.changed(after_playing=False))
