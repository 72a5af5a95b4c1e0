"""The Measure tab's controls: what to measure, and under which plan."""

import re
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.events import Dependency

from tokenpace.emulator.analysis.load import Limits
from tokenpace.emulator.client.endpoint import KEY_VARIABLE, Endpoint, key_from_environment, parse_headers
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.importers.detect import KNOWN_FORMATS
from tokenpace.emulator.measuring.plan import Plan
from tokenpace.emulator.protocols.request import DEFAULT_MODEL
from tokenpace.emulator.text.prompts import SAMPLE_SETS, read_prompts, sample_prompts
from tokenpace.emulator.validation import json_object, number_list
from tokenpace.jobs.measure import MeasureRequest, body_options, named_endpoint
from tokenpace.routing.settings import Generation
from tokenpace.ui.generate.form import download_notice, mode_choice
from tokenpace.ui.memory import OPENING
from tokenpace.ui.playground import Playground
from tokenpace.ui.public.limits import REPLY_TOKENS, check_prompts, check_size
from tokenpace.ui.saved_items import SavedItems
from tokenpace.ui.widgets import (
    QUIET,
    Controls,
    Updates,
    Values,
    api_menu,
    errors_as_toasts,
    hint,
    open_slider,
    section,
    typed,
    visibility,
)

_TARGETS = {"endpoint": "An endpoint", "file": "A file", "engine": "The local engine", "mock": "This playground's mock"}
_LOAD_KINDS = {"concurrency": "Requests at once", "rates_per_s": "Arrivals a second"}
_OWN_PROMPTS = "own"
_ROUNDS = 4
_PUBLIC_REQUESTS = 16
_PUBLIC_TOKENS = 2048


class MeasureForm:
    """Add `more` where it belongs, and then `connect`."""

    def __init__(self, playground: Playground) -> None:
        self._playground = playground
        targets = [(label, name) for name, label in _TARGETS.items() if not (playground.public and name == "endpoint")]
        first = "mock" if playground.public else "endpoint"
        self._target = gr.Radio(targets, value=first, label="What to measure", elem_classes=["tp-segments", "tp-two"])
        with gr.Column(visible=first == "endpoint") as self._endpoint_box:
            self._endpoint = Controls(
                url=gr.Textbox(label="URL", placeholder="http://127.0.0.1:8080/v1", max_lines=1),
                model=gr.Textbox(label="Model name", max_lines=1),
            )
            self._key = gr.Textbox(label="Key", type="password", placeholder=f"Never stored. Or {KEY_VARIABLE}")
        self._mode = mode_choice("small", visible=False)
        self._notice = hint()
        with gr.Column() as self._load_box:
            as_a_list = None if playground.public else "A list such as 1, 2, 8 is a sweep."
            self._lists = Controls(
                (kind, gr.Textbox("1", label=label, info=as_a_list, max_lines=1, visible=kind == "concurrency"))
                for kind, label in _LOAD_KINDS.items()
            )
            self.button = gr.Button("Measure", variant="primary")
        self._upload = playground.files.button("Import a file", "measure", variant="primary", visible=False)

    def more(self) -> None:
        playground = self._playground
        with section("More"), gr.Row(elem_classes="tp-groups"):
            with gr.Column(min_width=290):
                self._add_prompts()
            with gr.Column(min_width=290):
                self._load_kind = gr.Radio(
                    [("A number at once", "concurrency"), ("A rate of arrivals", "rates_per_s")],
                    value="concurrency",
                    label="The load is",
                    elem_classes="tp-segments",
                    visible=not playground.public,
                )
                self._requests = gr.Textbox(
                    label="Requests at each load", placeholder=f"{_ROUNDS} for each request at once", max_lines=1
                )
                self._lists["prompt_tokens"] = gr.Textbox(
                    label="Prompt lengths",
                    placeholder="As written, or 100, 500, 1000",
                    max_lines=1,
                    visible=not playground.public,
                )
                self._numbers = Controls(
                    max_tokens=open_slider("Max tokens", 64, 1, REPLY_TOKENS if playground.public else 1024),
                    warmups=open_slider("Warm-ups", 1, 0, 5, visible=not playground.public),
                )
                self._exact_length = gr.Checkbox(label="Make every reply exactly Max tokens long")
                self._limits = Controls(
                    ttft_ms=open_slider("Limit on the first token (TTFT, ms)", 2000, 100, 10_000, 100),
                    tpot_ms=open_slider("Limit on each token (TPOT, ms)", 200, 5, 500, 5),
                )
            with gr.Column(min_width=290, visible=not playground.public) as self._connection_box:
                self._endpoint.update(
                    api=api_menu("API"),
                    connect_timeout_s=open_slider("Connect timeout (s)", 10, 1, 60),
                    silence_timeout_s=open_slider("Silence timeout (s)", 60, 1, 600),
                    extra_body=gr.Textbox(
                        label="Extra request fields",
                        info="JSON that is added to every request.",
                        placeholder='{"temperature": 0}',
                    ),
                    deadline_s=gr.Textbox(
                        label="Deadline for a request (s)",
                        placeholder="Five silence timeouts, and 1 s a token",
                        max_lines=1,
                    ),
                )
                self._headers = gr.Textbox(
                    label="Extra headers",
                    info="One on each line. Like the key, they are never stored.",
                    placeholder="Name: value",
                    lines=2,
                    html_attributes=gr.InputHTMLAttributes(autocomplete="off", spellcheck=False),
                )
                self._tokenizer = gr.Textbox(
                    label="Tokenizer", info="Counts tokens if the server reports no usage.", max_lines=1
                )

    def connect(self, tab: gr.Tab, more: Controls) -> Dependency:
        """The browser keeps `more` with the form's own controls. The result is the event that restores them."""
        kept = Controls(
            target=self._target,
            mode=self._mode,
            requests=self._requests,
            load_kind=self._load_kind,
            exact_length=self._exact_length,
            tokenizer=self._tokenizer,
            **self._prompts,
            **self._endpoint,
            **self._numbers,
            **self._lists,
            **self._limits,
            **more,
        )
        self.inputs: set[Any] = {self._key, self._headers, *kept.values()}
        self.limit_inputs = set(self._limits.values())
        source, text = self._prompts["prompt_source"], self._prompts["prompts"]
        self._deciding = deciding = [self._target, self._mode, source, self._load_kind]
        boxes = [self._endpoint_box, self._connection_box, self._load_box, self._upload]
        self.laid_out = [*boxes, self._mode, text, self._notice, *(self._lists[kind] for kind in _LOAD_KINDS)]
        changes = [tab.select, *(each.change for each in deciding)]  # type: ignore[attr-defined]
        gr.on(changes, self._layout, deciding, self.laid_out, trigger_mode="always_last", **OPENING)
        restored = self._playground.memory.keep("measure", kept)
        self._prompt_file.upload(self._read_prompt_file, self._prompt_file, [source, text], **QUIET)
        self._playground.handover.receive("prompts", self._receive_prompts, [source, text])
        return restored

    def layout(self, values: Values) -> Updates:
        return self._layout(*(values[control] for control in self._deciding))

    def is_mock(self, values: Values) -> bool:
        target = values[self._target]
        return target == "mock" or (self._playground.public and target != "engine")

    def limits(self, values: Values) -> Limits:
        return Limits.checked(**self._limits.read(values))

    def request(self, values: Values) -> MeasureRequest:
        playground, plan = self._playground, self._plan(values)
        options = json_object(values[self._prompts["template_options"]] or "", "The chat template options")
        ignore_eos = bool(values[self._exact_length])
        if values[self._target] == "engine":
            generation = Generation(models=playground.models).with_options(
                mode=values[self._mode], router=playground.router, template_options=options, ignore_eos=ignore_eos
            )
            return MeasureRequest(target=generation, plan=plan, reuses_prefix=not playground.public)
        extra_body = body_options(options, ignore_eos)
        if self.is_mock(values):
            key = playground.serving.server.settings.api_key
            mock = Endpoint.checked(url=playground.page.local_url, model=DEFAULT_MODEL, key=key, extra_body=extra_body)
            return MeasureRequest(target=mock, plan=plan)
        given = self._endpoint.read(values)
        if not typed(given["url"]):
            raise InputError("Give the endpoint's URL, such as http://127.0.0.1:8080/v1.")
        given |= {
            "api": given["api"] or None,
            "key": values[self._key] or key_from_environment(),
            "deadline_s": typed(given["deadline_s"]),
            "extra_headers": parse_headers(line for line in (values[self._headers] or "").split("\n") if line.strip()),
            "extra_body": extra_body | json_object(given["extra_body"] or "", "Extra request fields"),
        }
        return MeasureRequest(target=named_endpoint(**given), plan=plan, tokenizer=typed(values[self._tokenizer]))

    def _plan(self, values: Values) -> Plan:
        given = self._prompts.read(values)
        own = given["prompt_source"] == _OWN_PROMPTS
        prompts = _prompts_in(given["prompts"] or "") if own else sample_prompts(given["prompt_source"])
        if not prompts:
            raise InputError("There are no prompts. Write one on each line, under More.")
        # Only the box that is in sight sets the load.
        kind = values[self._load_kind]
        if not (load := number_list(values[self._lists[kind]] or "")):
            raise InputError(f"{_LOAD_KINDS[kind]} is empty. Give a number, such as 1.")
        plan = Plan.checked(
            prompts=prompts,
            cached=given["cached"],
            requests=typed(values[self._requests]),
            rounds=_ROUNDS,
            prompt_tokens=number_list(values[self._lists["prompt_tokens"]] or ""),
            **{kind: load},
            **self._numbers.read(values),
        )
        if self._playground.public:
            _check_public_plan(plan)
        return plan

    def _add_prompts(self) -> None:
        sources = [("My own", _OWN_PROMPTS), *((f"{name.title()} samples", name) for name in SAMPLE_SETS)]
        self._prompts = Controls(
            prompt_source=gr.Radio(sources, value=_OWN_PROMPTS, label="Prompts", elem_classes="tp-segments"),
            prompts=gr.Textbox(
                _lines((sample_prompts("english") or [])[:3]),
                label="My prompts",
                info=r"One on each line. Write \n for a line break.",
                lines=4,
                max_lines=8,
                autoscroll=False,
            ),
        )
        self._prompt_file = gr.UploadButton("Load a prompt file", size="md")
        self._prompts.update(
            cached=gr.Checkbox(
                label="Let a prefix cache serve them",
                info="Off: each gets a beginning of its own.",
                visible=not self._playground.public,
            ),
            template_options=gr.Textbox(label="Chat template options", placeholder='{"enable_thinking": false}'),
        )

    def _layout(self, target: str, mode: str, prompt_source: str, load_kind: str) -> Updates:
        visible = {
            self._endpoint_box: target == "endpoint",
            self._connection_box: target == "endpoint",
            self._mode: target == "engine",
            self._load_box: target != "file",
            self._upload: target == "file",
            self._prompts["prompts"]: prompt_source == _OWN_PROMPTS,
            **{self._lists[kind]: kind == load_kind for kind in _LOAD_KINDS},
        }
        return visibility(visible) | {self._notice: self._describe(target, mode)}

    def _describe(self, target: str, mode: str) -> str:
        if target == "engine":
            return download_notice(Generation(models=self._playground.models).with_options(mode=mode))
        if target == "file":
            return f"Choose a file, or drop it anywhere on the page. It may hold {KNOWN_FORMATS}."
        return (
            f"This measures what the Serve tab is serving: {self._playground.serving.name}." if target == "mock" else ""
        )

    def _read_prompt_file(self, path: str) -> Updates:
        with errors_as_toasts():
            return self._show_prompts(Path(path))

    def _receive_prompts(self, paths: list[Path], _: SavedItems) -> Updates:
        shown = self._show_prompts(paths[0])
        gr.Info("The file's prompts are under More, and the next measurement sends them.")
        return shown

    def _show_prompts(self, path: Path) -> Updates:
        return {self._prompts["prompt_source"]: _OWN_PROMPTS, self._prompts["prompts"]: _lines(read_prompts(path))}


def _check_public_plan(plan: Plan) -> None:
    check_prompts(plan.prompts)
    if len(plan.loads) > 1 or plan.prompt_tokens or plan.rates_per_s:
        raise InputError("This playground measures at one load. Give one number of requests at once, or run your own.")
    if plan.cached or plan.warmups > 1:
        raise InputError("This playground measures with one warm-up and no prefix cache. Run your own for others.")
    check_size(plan.max_tokens, REPLY_TOKENS, "tokens in a reply (Max tokens)")
    check_size(plan.total, _PUBLIC_REQUESTS, "requests in a measurement")
    check_size(plan.total * plan.max_tokens, _PUBLIC_TOKENS, "tokens in a measurement (requests times Max tokens)")


def _lines(prompts: list[str]) -> str:
    r"""A prompt's own \n, as in code, is written \\n."""
    return "\n".join(re.sub(r"\\(?=[\\n\n])", r"\\\\", prompt).replace("\n", "\\n") for prompt in prompts)


def _prompts_in(text: str) -> list[str]:
    lines = [line for line in text.split("\n") if line.strip()]
    return [re.sub(r"\\([\\n])", lambda escape: "\n" if escape[1] == "n" else "\\", line) for line in lines]
