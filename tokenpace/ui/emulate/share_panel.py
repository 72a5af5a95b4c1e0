"""Ways to take a set-up away: a link, a file, or the display policy as code."""

from collections.abc import Iterator

import gradio as gr

from emulator.errors import TokenpaceError
from tokenpace.studio.exporting.export import VideoSettings, export
from tokenpace.studio.links import setup_query
from tokenpace.studio.setup import LANE_LETTERS
from tokenpace.ui.downloads import download_path
from tokenpace.ui.emulate.setup_form import SetupForm
from tokenpace.ui.jobs import LONG_WORK, Stopped, cumulative, job_for, stop_button
from tokenpace.ui.public import limits
from tokenpace.ui.site import Site
from tokenpace.ui.widgets import QUIET, Updates, Values, copyable, errors_as_toasts, hint

_FORMATS = [("HTML page", ".html"), ("GIF", ".gif"), ("MP4", ".mp4"), ("CSV", ".csv"), ("Trace", ".json")]


class SharePanel:
    def __init__(self, site: Site, form: SetupForm) -> None:
        self._form, self._public = form, site.public
        hint("Each of these holds the lanes as they are set up now.")
        self._format = gr.Radio(_FORMATS, value=".html", label="File format")
        self._dark = gr.Checkbox(label="Dark video")
        with gr.Row():
            make_file = gr.Button("Export", variant="primary", size="md", scale=4)
            stop_button("export", size="md")
        self._status = hint()
        self._file = gr.File(label="Your export", visible=False)
        make_link = gr.Button("Make a link", size="md")
        link = copyable("Link to this set-up", one_line=True)
        with gr.Accordion("The display policy as code", open=False) as code_box:
            self._lane = gr.Radio(list(LANE_LETTERS), value="A", label="Lane")
            code = copyable("JavaScript")

        make_link.click(self._link, form.inputs, link, **QUIET)
        export_inputs = form.inputs | {self._format, self._dark}
        make_file.click(self._export, export_inputs, [self._status, self._file], **LONG_WORK)
        policy_changes = [editor.policy["kind"].input for editor in form.editors]  # type: ignore[attr-defined]
        policy_changes += [editor.policy[name].change for editor in form.editors for name in list(editor.policy)[1:]]  # type: ignore[attr-defined]
        triggers = [code_box.expand, self._lane.input, *policy_changes]
        gr.on(triggers, self._snippet, form.inputs | {self._lane}, code, trigger_mode="always_last", **QUIET)

    def _link(self, values: Values) -> str:
        with errors_as_toasts():
            return f"ORIGIN/?{setup_query(self._form.read(values))}&autoplay=1"

    def _snippet(self, values: Values) -> str:
        try:
            setup = self._form.read(values, lanes=LANE_LETTERS.index(values[self._lane]) + 1)
        except TokenpaceError as error:
            return f"// {error}"
        return setup.lanes[-1].policy.snippet(setup.look.locale)

    @cumulative
    def _export(self, values: Values, request: gr.Request) -> Iterator[Updates]:
        with errors_as_toasts(), job_for(request, "export", self._public) as job:
            yield {self._status: "", self._file: gr.update(visible=False)}
            setup, video = self._form.read(values), VideoSettings(dark=values[self._dark])
            video = video.changed(longest_s=limits.VIDEO_S) if self._public else video
            path = download_path(f"tokenpace{values[self._format]}")
            try:
                warnings = yield from job.work(
                    lambda on_progress: export(setup.runs(), path, video, on_progress),
                    lambda progress: {self._status: f"{progress.stage}… {progress.fraction or 0:.0%}"},
                )
            except Stopped as stopped:
                yield {self._status: str(stopped)}
            else:
                yield {self._status: " ".join(warnings), self._file: gr.update(value=str(path), visible=True)}
