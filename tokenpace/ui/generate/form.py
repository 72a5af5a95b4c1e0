"""The controls of a real run, which Generate and Compare both have."""

from collections.abc import Mapping
from typing import Any, get_args

import gradio as gr

from emulator.errors import InputError, TokenpaceError
from emulator.progress import format_bytes
from emulator.text.prompts import DEFAULT_PROMPT
from routing.engine.engine import downloads_needed
from routing.settings import DEFAULT_SHARE, LIGHT_LARGE_MODEL, Generation, Precision, Routing, Sampling, check_prompt
from tokenpace.reports.formatting import short_name
from tokenpace.studio.views.all_modes import MODES
from tokenpace.ui.public import limits
from tokenpace.ui.site import Site
from tokenpace.ui.widgets import QUIET, Fields, Updates, Values, hint, open_slider

_AUTOMATIC = "auto"
_DRAFTERS = {
    "mix": "N-grams and the small model",
    "small": "The small model",
    "ngram": "N-gram lookup",
    "eagle": "A trained head (EAGLE)",
}
_ABOUT_MODES = {
    "small": "The small model alone: quick, and often wrong.",
    "routed": "The small model writes, and hands its hard tokens to the large one.",
    "speculative": "The large model's own reply, sooner: it checks several guesses in each step.",
    "large": "The large model alone.",
}


def mode_choice(value: str) -> gr.Radio:
    return gr.Radio(
        [(mode.title(), mode) for mode in MODES], value=value, label="Mode", elem_classes="tp-compact tp-modes"
    )


def download_notice(generation: Generation) -> str:
    try:
        sizes = downloads_needed(generation)
    except TokenpaceError as error:
        return str(error)
    if not sizes:
        return ""
    parts = " and ".join(f"{short_name(name)} ({format_bytes(size)})" for name, size in sizes.items())
    return f"The first run downloads {parts}, once."


class GenerationForm:
    def __init__(self, site: Site, tab: gr.Tab, max_tokens: int) -> None:
        self._site = site
        models = site.models
        self.prompt = gr.Textbox(DEFAULT_PROMPT, label="Prompt", lines=3, max_lines=10)
        self.mode = mode_choice("routed")
        pairs = {LIGHT_LARGE_MODEL: "Light pair", models.large: "Default pair"}
        self._pair = gr.Radio(
            [(name, large) for large, name in reversed(pairs.items())],
            value=models.large,
            label="Models",
            visible=len(pairs) > 1,
            elem_classes="tp-compact",
        )
        notice = hint()
        with gr.Column() as self._routing_box:
            self._share = open_slider("Share of tokens to escalate", DEFAULT_SHARE, 0, 1, 0.01)
            self._threshold = open_slider("Threshold (0 small, 1 large)", 0.5, 0, 1, 0.01, visible=False)
            self._by_threshold = gr.Checkbox(label="Set the threshold myself", container=False)
        with gr.Column(visible=False) as drafting_box:
            self._drafting = Fields(
                draft=gr.Dropdown([(label, name) for name, label in _DRAFTERS.items()], value="mix", label="Drafter"),
                length=gr.Dropdown(
                    [("Adaptive", _AUTOMATIC), *((str(n), str(n)) for n in range(1, 9))],
                    value=_AUTOMATIC,
                    label="Draft length",
                ),
            )
        longest = limits.REPLY_TOKENS if site.public else 1024
        self._sampling = Fields(max_tokens=open_slider("Max tokens", max_tokens, 1, longest))
        with gr.Accordion("Sampling", open=False):
            self._chat = gr.Checkbox(True, label="Use the chat template", info="Off: continue the prompt as it is.")
            self._sampling.update(
                temperature=open_slider("Temperature (0 is greedy)", 0, 0, 2, 0.05),
                top_k=open_slider("Top-k (0 for all)", 0, 0, 200),
                top_p=open_slider("Top-p", 1, 0.05, 1, 0.05),
                repetition_penalty=open_slider("Repetition penalty", 1, 1, 2, 0.05),
            )
            self._stop = gr.Textbox(label="Stop strings", info=r"One on each line. Write \n for a line break.", lines=2)
            self._seed = gr.Textbox(label="Seed", placeholder="Random")
        custom = not site.public
        with gr.Accordion("Models and router" if custom else "Router", open=False):
            names: dict[str, Any] = {"choices": site.model_names, "allow_custom_value": custom}
            with gr.Column(visible=custom):
                self._models = Fields(
                    small=gr.Dropdown(value=models.small, label="Small model", **names),
                    small_precision=_precision_menu("Small model's precision", models.small_precision),
                    large=gr.Dropdown(value=models.large, label="Large model", **names),
                    large_precision=_precision_menu("Large model's precision", models.large_precision),
                )
                self._drafting["head"] = gr.Textbox(
                    label="Draft head", placeholder="Ours, or a file's path", max_lines=1
                )
            self._router = gr.Dropdown(site.routers, value=site.router, label="Router", allow_custom_value=custom)
        with gr.Accordion("A large model on a server", open=False, visible=custom):
            hint("Type the server's URL as the large model, above. Each call sends it the whole context.")
            self._models["large_model"] = gr.Textbox(
                models.large_model, label="Its model's name", placeholder="Its first", max_lines=1
            )
            failures = [("End the run", "fail"), ("Use the small model", "small")]
            self._remote = Fields(
                tokens_per_call=open_slider("Tokens per call", 1, 1, 16),
                on_failure=gr.Radio(failures, value="fail", label="When a call fails twice"),
            )

        self._options = Fields(
            mode=self.mode, chat=self._chat, router=self._router, **self._models, **self._sampling, **self._remote
        )
        own = {self.prompt, self._share, self._threshold, self._by_threshold, self._stop, self._seed}
        self.inputs: set[Any] = {*own, *self._options.values(), *self._drafting.values()}
        self.outputs = [*self.inputs, self._pair]
        large = self._models["large"]
        self._pair.input(None, self._pair, large, js="(name) => name")
        self.mode.change(_show_mode, self.mode, [self._routing_box, drafting_box], **QUIET)
        if site.public:
            site.page.load(self._choose_what_is_ready, None, [self._pair, large], **QUIET)
        self._by_threshold.input(self._show_routing, self._by_threshold, [self._share, self._threshold], **QUIET)
        changes = [tab.select, self.mode.change, self._pair.change, *(menu.change for menu in self._models.values())]  # type: ignore[attr-defined]
        gr.on(changes, self._notice, self.inputs, notice, trigger_mode="always_last", concurrency_limit=4, **QUIET)

    def read(self, values: Values) -> tuple[str, Generation]:
        check_prompt(values[self.prompt] or "")
        return values[self.prompt], self._generation(values)

    def _choose_what_is_ready(self) -> Any:
        return [LIGHT_LARGE_MODEL] * 2 if self._site.warming.awaits(self._site.models.large) else gr.skip()

    def show_link(self, query: Mapping[str, str]) -> Updates:
        """Put a link's parameters into the controls."""
        routing = Routing.checked(**{name: query[name] for name in ("share", "threshold") if name in query})
        updates: Updates = {self.mode: Generation.checked(mode=query.get("mode", "routed")).mode}
        if "prompt" in query:
            updates[self.prompt] = query["prompt"]
        if "max_tokens" in query:
            updates[self._sampling["max_tokens"]] = Sampling.checked(max_tokens=query["max_tokens"]).max_tokens
        if query.get("pair") == "light":
            updates |= {self._pair: LIGHT_LARGE_MODEL, self._models["large"]: LIGHT_LARGE_MODEL}
        if routing.share is not None:
            updates[self._share] = routing.share
        if routing.threshold is not None:
            updates |= self._show_routing(True) | {self._by_threshold: True}
            updates[self._threshold] |= gr.update(value=routing.threshold)
        return updates

    def show_share(self, share: float | None) -> Updates:
        shown: Updates = self._show_routing(by_threshold=False) | {self.mode: "routed", self._by_threshold: False}
        shown[self._share] |= gr.update(value=share)
        return shown

    def _generation(self, values: Values) -> Generation:
        site = self._site
        given = self._options.read(values) | self._drafting.read(values)
        given["seed"] = (values[self._seed] or "").strip()
        options = {name: None if value in (_AUTOMATIC, "") else value for name, value in given.items()}
        if site.public:
            del options["large_model"]
        if options["draft"] != "eagle":
            del options["head"]
        name, slider = ("threshold", self._threshold) if values[self._by_threshold] else ("share", self._share)
        if values[slider] is None:
            raise InputError(f"The {name} needs a value from 0 to 1.")
        options[name] = values[slider]
        options["stop"] = [line.replace("\\n", "\n") for line in (values[self._stop] or "").split("\n") if line]
        generation = Generation(models=site.models).with_options(**options)
        site.check_generation(generation, [values[self.prompt] or ""])
        return generation

    def _notice(self, values: Values) -> str:
        try:
            generation = self._generation(values)
            if self._site.warming.awaits(generation.models.large):
                return "This playground has just started and is still getting these models ready. A run waits for them."
            return f"{_ABOUT_MODES[generation.mode]} {download_notice(generation)}"
        except TokenpaceError as error:
            return str(error)

    def _show_routing(self, by_threshold: bool) -> Updates:
        return {self._share: gr.update(visible=not by_threshold), self._threshold: gr.update(visible=by_threshold)}


def _show_mode(mode: str) -> list[Any]:
    return [gr.update(visible=mode == each) for each in ("routed", "speculative")]


def _precision_menu(label: str, precision: Precision | None) -> gr.Dropdown:
    choices = [("By size: int8, or int4 from 1B", _AUTOMATIC), *((name, name) for name in get_args(Precision))]
    return gr.Dropdown(choices, value=precision or _AUTOMATIC, label=label)
