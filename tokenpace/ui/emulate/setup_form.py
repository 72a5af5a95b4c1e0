"""The Emulate tab's left column: a `Setup` as controls."""

from pathlib import Path
from typing import Any

import gradio as gr

from emulator.timing.emulation import sample_text
from emulator.timing.profile import Profile
from tokenpace.studio.display import Look
from tokenpace.studio.setup import LANE_LETTERS, MAX_LANES, LaneSetup, Setup
from tokenpace.ui.emulate.lane_editor import LaneEditor
from tokenpace.ui.saved_items import SavedItems
from tokenpace.ui.site import Site
from tokenpace.ui.widgets import QUIET, Fields, Updates, Values, errors_as_toasts, open_slider

# For each sample: its label, its language, whether it is Markdown, and the question that it answers.
_SAMPLES = {
    "macbeth": ("Macbeth's dagger speech", "", False, "Recite Macbeth's dagger speech."),
    "prose": ("Prose", "", False, "How did lighthouses get so good?"),
    "markdown": ("Markdown with a table", "", True, "Help me choose a tent."),
    "code": ("Code", "", True, "Write a moving average in Python."),
    "japanese": ("Japanese", "ja", False, "待つことについて短く書いてください。"),
    "arabic": ("Arabic, right to left", "ar", False, "اكتب فقرة قصيرة عن الانتظار."),
}
# Lanes that are added start out unlike the first, so that a race has something to show.
_STARTING_PACES = ((1000, 10), (300, 40), (2500, 120), (100, 5))


class SetupForm:
    def __init__(self, site: Site) -> None:
        self._site = site
        default = Setup()
        self.lane_count = gr.Radio(
            list(range(1, MAX_LANES + 1)), value=1, label="Lanes to race", elem_classes="tp-compact"
        )
        self.editors: list[LaneEditor] = []
        self._lane_tabs: list[gr.Tab] = []
        with gr.Tabs(overflow_behavior="wrap", elem_classes="tp-lane-tabs") as self.lane_switch:
            for index, (ttft_ms, tokens_per_s) in enumerate(_STARTING_PACES):
                with gr.Tab(f"Lane {LANE_LETTERS[index]}", id=index, visible=index == 0) as tab:
                    lane = LaneSetup(profile=Profile(ttft_ms=ttft_ms, tokens_per_s=tokens_per_s))
                    self.editors.append(LaneEditor(site, lane))
                self._lane_tabs.append(tab)
        with gr.Accordion("Text", open=True):
            sample = gr.Dropdown([(details[0], name) for name, details in _SAMPLES.items()], label="Sample")
            self.fields = Fields(
                text=gr.Textbox(default.text, label="Text to stream", lines=4, max_lines=4, autoscroll=False),
                tokenizer=gr.Dropdown(
                    site.tokenizers,
                    value=default.tokenizer,
                    label="Tokenizer",
                    info=None if site.public else "Or type any Hub id or local path.",
                    allow_custom_value=not site.public,
                ),
            )
        with gr.Accordion("Look", open=False):
            self.look = _look_fields()
        with gr.Accordion("Seed and files", open=False):
            self.fields["seed"] = gr.Number(0, label="Seed", info="The same seed gives the same run.", precision=0)
            upload = gr.UploadButton("Load a trace or a profile into lane A", size="md")

        own = {self.lane_count, *self.fields.values(), *self.look.values()}
        self.inputs: set[Any] = own.union(*(editor.inputs for editor in self.editors))
        lane_outputs = [output for editor in self.editors for output in editor.outputs]
        self.outputs = [*own, *lane_outputs, *self._lane_tabs, self.lane_switch, site.menus.state]
        self.lane_count.input(self._add_or_remove_lanes, self.lane_count, [*self._lane_tabs, self.lane_switch], **QUIET)
        sample.input(self._show_sample, sample, list(own), **QUIET)
        upload.upload(self._load, [upload, site.menus.state], self.outputs, **QUIET)

    def read(self, values: Values, lanes: int | None = None) -> Setup:
        setup = Setup.checked(
            look=Look.checked(**self.look.read(values)),
            lanes=[editor.read(values) for editor in self.editors[: lanes or values[self.lane_count]]],
            **self.fields.read(values),
        )
        self._site.check_setup(setup)
        return setup

    def show(self, setup: Setup, items: SavedItems) -> Updates:
        updates = self.fields.show(setup) | self.look.show(setup.look) | self.show_lanes(len(setup.lanes))
        for editor, lane in zip(self.editors, setup.lanes, strict=False):
            updates |= editor.show(lane, items)
        return updates

    def show_lanes(self, count: int) -> Updates:
        return {self.lane_count: count} | self._tab_visibility(count)

    def select_in_first_lane(self, key: str, items: SavedItems) -> Updates:
        return self.editors[0].select(key, items) | {self.lane_switch: gr.update(selected=0)}

    def _tab_visibility(self, count: int) -> Updates:
        return {tab: gr.update(visible=index < count) for index, tab in enumerate(self._lane_tabs)}

    def _add_or_remove_lanes(self, count: int) -> Updates:
        return self._tab_visibility(count) | {self.lane_switch: gr.update(selected=count - 1)}

    def _show_sample(self, name: str) -> Updates:
        _, locale, markdown, prompt = _SAMPLES[name]
        look = {"locale": locale, "markdown": markdown, "prompt": prompt}
        return {self.fields["text"]: sample_text(name)} | {self.look[key]: value for key, value in look.items()}

    def _load(self, path: str, items: SavedItems) -> Updates:
        with errors_as_toasts():
            return self.select_in_first_lane(items.add_file(Path(path)), items)


def _look_fields() -> Fields:
    look = Look()
    waiting = [("Nothing", "none"), ("Dots", "dots"), ("Skeleton", "skeleton"), ("Thinking timer", "timer")]
    frames = [(name.title(), name) for name in ("plain", "chat", "phone", "terminal")]
    return Fields(
        frame=gr.Radio(frames, value=look.frame, label="Frame"),
        waiting=gr.Radio(waiting, value=look.waiting, label="While waiting"),
        markdown=gr.Checkbox(look.markdown, label="Render Markdown and code"),
        cursor=gr.Checkbox(look.cursor, label="Cursor"),
        fade=gr.Checkbox(look.fade, label="Fade in"),
        prompt=gr.Textbox("", label="Question", info="Shown above the reply, except in the plain frame."),
        locale=gr.Textbox("", label="Language", info="A tag such as ja, to find words and sentences by."),
        reader_words_per_minute=open_slider("Reader's speed (words a minute)", look.reader_words_per_minute, 60, 800),
    )
