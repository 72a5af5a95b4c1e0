"""The Measure tab's left column: what to measure, and under which plan."""

from pathlib import Path
from typing import Any

import gradio as gr

from emulator.analysis.load import Limits
from emulator.client.endpoint import API_NAMES, KEY_VARIABLE, Endpoint, key_from_environment
from emulator.errors import InputError
from emulator.measuring.plan import Plan
from emulator.text.prompts import SAMPLE_SETS, read_prompts, sample_prompts
from emulator.timing.presets import presets
from emulator.validation import json_object, number_list
from routing.settings import Generation
from tokenpace.ui.generate.form import download_notice, mode_choice
from tokenpace.ui.public.limits import check_prompts
from tokenpace.ui.site import Site
from tokenpace.ui.widgets import QUIET, Fields, Values, errors_as_toasts, hint, open_slider

_TARGETS = {"endpoint": "An endpoint", "engine": "The local engine", "mock": "This playground's mock"}
_PUBLIC_TOKENS = 2048


class MeasureForm:
    def __init__(self, site: Site) -> None:
        self._site = site
        targets = [(label, name) for name, label in _TARGETS.items() if not (site.public and name == "endpoint")]
        first = targets[0][1]
        self._target = gr.Dropdown(targets, value=first, label="Measure")
        with gr.Column(visible=first == "endpoint") as endpoint_box:
            self._endpoint = Fields(
                url=gr.Textbox(label="URL", placeholder="http://127.0.0.1:8080/v1", max_lines=1),
                model=gr.Textbox(label="Model name", max_lines=1),
                api=gr.Dropdown(
                    [("As the URL shows", ""), *((name, api) for api, name in API_NAMES.items())], value="", label="API"
                ),
                key=gr.Textbox(label="Key", type="password", info=f"Never stored. Empty: {KEY_VARIABLE}."),
            )
        with gr.Column(visible=first == "engine") as engine_box:
            self._mode = mode_choice("small")
            notice = hint()
        self._preset = gr.Dropdown(
            [(each.name, key) for key, each in presets().items()], value="groq-2023", label="Preset", visible=False
        )
        self._numbers = Fields(
            requests=open_slider("Requests", 6, 1, 100), max_tokens=open_slider("Max tokens", 64, 1, 1024)
        )
        sweeps: dict[str, Any] = {"max_lines": 1, "visible": not site.public}
        as_a_list = None if site.public else "A list such as 1, 2, 8 is a sweep."
        self._lists = Fields(
            concurrency=gr.Textbox("1", label="Concurrency", info=as_a_list, max_lines=1),
            prompt_tokens=gr.Textbox(label="Prompt lengths", placeholder="As written, or 100, 500, 1000", **sweeps),
        )
        with gr.Accordion("Prompts", open=False):
            sample = gr.Radio([(name.title(), name) for name in SAMPLE_SETS], label="Samples")
            self._prompts = gr.Textbox(
                _lines((sample_prompts("english") or [])[:3]),
                label="Prompts",
                info=r"One on each line. Write \n for a line break.",
                lines=4,
                max_lines=8,
                autoscroll=False,
            )
            upload = gr.UploadButton("Load a prompt file", size="md")
            self._cached = gr.Checkbox(
                label="Let a prefix cache serve them",
                info="Off: each gets a beginning of its own.",
                visible=not site.public,
            )
            self._options = gr.Textbox(label="Chat template options", placeholder='{"enable_thinking": false}')
        with gr.Accordion("Load and limits", open=False):
            self._lists["rates_per_s"] = gr.Textbox(
                label="Arrivals a second", info="In place of concurrency. A list is a sweep.", **sweeps
            )
            self._numbers["warmups"] = open_slider("Warm-ups", 1, 0, 5)
            self._limits = Fields(
                ttft_ms=open_slider("TTFT limit (ms)", 2000, 100, 10_000, 100),
                tpot_ms=open_slider("TPOT limit (ms)", 200, 5, 500, 5),
            )
        with gr.Accordion("Timeouts and counting", open=False, visible=first == "endpoint") as waiting_box:
            self._endpoint.update(
                connect_timeout_s=open_slider("Connect timeout (s)", 10, 1, 60),
                silence_timeout_s=open_slider("Silence timeout (s)", 60, 1, 600),
            )
            self._tokenizer = gr.Textbox(
                label="Tokenizer", info="Counts tokens if the server reports no usage.", max_lines=1
            )

        groups = (self._endpoint, self._numbers, self._lists, self._limits)
        self.inputs: set[Any] = {
            self._target,
            self._mode,
            self._preset,
            self._prompts,
            self._cached,
            self._options,
            self._tokenizer,
        }
        self.inputs |= {component for group in groups for component in group.values()}
        self.limit_inputs = set(self._limits.values())
        self._target.input(
            lambda target: [gr.update(visible=target == name) for name in ("endpoint", "endpoint", "engine", "mock")],
            self._target,
            [endpoint_box, waiting_box, engine_box, self._preset],
            **QUIET,
        )
        gr.on([self._target.input, self._mode.input], self._notice, [self._target, self._mode], notice, **QUIET)
        sample.input(lambda name: _lines(sample_prompts(name) or []), sample, self._prompts, **QUIET)
        upload.upload(_read_prompt_file, upload, self._prompts, **QUIET)

    def plan(self, values: Values) -> Plan:
        prompts = [line.replace("\\n", "\n") for line in (values[self._prompts] or "").split("\n") if line.strip()]
        if not prompts:
            raise InputError("There are no prompts. Write one on each line, under Prompts.")
        lists = {name: number_list(text or "") for name, text in self._lists.read(values).items()}
        plan = Plan.checked(prompts=prompts, cached=values[self._cached], **self._numbers.read(values), **lists)
        if self._site.public:
            check_prompts(prompts)
        sweeps = len(plan.loads) > 1 or plan.prompt_tokens or plan.rates_per_s or plan.cached or plan.warmups > 1
        if self._site.public and (sweeps or plan.total * plan.max_tokens > _PUBLIC_TOKENS or plan.total > 16):
            raise InputError(
                f"This playground measures at one load, up to 16 requests and {_PUBLIC_TOKENS:,} tokens in all. "
                "Run your own for sweeps and cached runs."
            )
        return plan

    def limits(self, values: Values) -> Limits:
        return Limits.checked(**self._limits.read(values))

    def target(self, values: Values) -> Generation | tuple[Endpoint, str | None]:
        """The local engine's settings, or an endpoint and the tokenizer that counts for it."""
        options = json_object(values[self._options] or "", "The chat template options")
        if values[self._target] == "engine":
            return Generation.checked(mode=values[self._mode], models=self._site.models, template_options=options)
        if values[self._target] == "mock" or self._site.public:
            return Endpoint.checked(url=self._site.page.local_url, model=values[self._preset]), None
        given = self._endpoint.read(values)
        given |= {"api": given["api"] or None, "key": given["key"] or key_from_environment()}
        endpoint = Endpoint.checked(**given, extra_body={"chat_template_kwargs": options or None})
        return endpoint, (values[self._tokenizer] or "").strip() or None

    def _notice(self, target: str, mode: str) -> str:
        return download_notice(Generation.checked(mode=mode, models=self._site.models)) if target == "engine" else ""


def _lines(prompts: list[str]) -> str:
    return "\n".join(prompt.replace("\n", "\\n") for prompt in prompts)


def _read_prompt_file(path: str) -> str:
    with errors_as_toasts():
        return _lines(read_prompts(Path(path)))
