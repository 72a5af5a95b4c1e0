"""The controls of a real run, which Generate and Compare both have."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, get_args

import gradio as gr
from gradio.events import Dependency

from tokenpace.emulator.errors import InputError, TokenpaceError, why_no_real_models
from tokenpace.emulator.progress import format_bytes
from tokenpace.emulator.records.call import Mode
from tokenpace.jobs.generate import GenerateRequest, first_downloads
from tokenpace.reports.formatting import short_name
from tokenpace.routing.settings import (
    DEFAULT_QUALITY,
    DEFAULT_SHARE,
    LIGHT_LARGE_MODEL,
    ROUTING_UP_TO_QUALITY,
    Generation,
    Precision,
    check_prompt,
)
from tokenpace.ui.generate.link import DIAL, read_link
from tokenpace.ui.memory import OPENING
from tokenpace.ui.playground import Playground, is_on
from tokenpace.ui.public import limits
from tokenpace.ui.scripts import calling
from tokenpace.ui.widgets import QUIET, Controls, Updates, Values, hint, open_slider, section, visibility

_AUTOMATIC = "auto"
_MODES = ("small", "routed", "speculative", "large")
"""The cascade is chosen by its dial."""
_DRAFTERS = {
    "mix": "N-grams and the small model",
    "small": "The small model",
    "ngram": "N-gram lookup",
    "eagle": "A trained head (EAGLE)",
}
_ABOUT_MODES = {
    "small": "The small model alone: quick, and often wrong.",
    "routed": "Routed: the small model writes, and hands its hard tokens to the large one.",
    "cascade": "A cascade: the small model writes ahead, and the large one checks it and takes back its misses.",
    "speculative": "Speculative: the large model's quality, usually sooner, since each step checks several guesses.",
    "large": "The large model alone.",
}
_ABOUT_PACE = "The small model writes, and hands the large one as many hard tokens as this pace allows."
_NUMBER_NAMES = {"quality": "dial", "target_tps": "pace to hold", "threshold": "threshold", "share": "share"}
_ROUTING = (*_NUMBER_NAMES, "by_pace", "by_threshold")


def mode_choice(value: str, *others: tuple[str, str], **options: Any) -> gr.Radio:
    choices = [*((mode.title(), mode) for mode in _MODES), *others]
    return gr.Radio(choices, value=value, label="Mode", elem_classes="tp-segments", **options)


def download_notice(generation: Generation) -> str:
    try:
        sizes = first_downloads(generation)
    except TokenpaceError as error:
        return str(error)
    if not sizes:
        return ""
    parts = " and ".join(f"{short_name(name)} ({format_bytes(size)})" for name, size in sizes.items())
    return f"The first run downloads {parts}, once."


class GenerationForm:
    """Generate leads with the dial and Compare with the modes. Add `more` where it belongs, and then `connect`."""

    def __init__(self, playground: Playground, name: Literal["generate", "compare"], button: str, prompt: str) -> None:
        self._playground = playground
        self._name = name
        self.fields = fields = Controls()
        self.can_run = not why_no_real_models()
        if not self.can_run:
            hint(why_no_real_models())
        with gr.Row(elem_classes="tp-ask"):
            fields["prompt"] = gr.Textbox(
                prompt, label="Prompt", max_lines=8, show_label=False, container=False, scale=10, min_width=280
            )
            if name == "compare":
                fields["mode"] = mode_choice("routed", ("Dial", DIAL), show_label=False, container=False, scale=0)
            self.button = gr.Button(button, variant="primary", scale=0, min_width=110, interactive=self.can_run)
        self.starts = [self.button.click, *_events([fields["prompt"]], "submit")]
        with gr.Row(visible=name == "generate", elem_classes="tp-dial") as self._dial:
            fields["quality"] = open_slider("From fastest (0) to best (1)", DEFAULT_QUALITY, 0, 1, 0.05)
            fields["target_tps"] = open_slider("Pace to hold (tokens a second)", 20, 1, 100, visible=False)
            fields["by_pace"] = gr.Checkbox(label="Hold a pace instead", container=False, scale=0, min_width=170)
        self._notice = hint()
        self._link_notice = hint()

    @contextmanager
    def more(self, max_tokens: int) -> Iterator[None]:
        """The tab may add controls of its own."""
        playground, fields = self._playground, self.fields
        with section("More"), gr.Row(elem_classes="tp-groups"):
            with gr.Column(min_width=290):
                if "mode" not in fields:
                    fields["mode"] = mode_choice(DIAL, ("Dial", DIAL))
                self._add_mode_settings()
                fields["max_tokens"] = open_slider(
                    "Max tokens", max_tokens, 1, limits.REPLY_TOKENS if playground.public else 1024
                )
                yield
            with gr.Column(min_width=290):
                self._add_sampling()
            with gr.Column(min_width=290):
                self._add_models()

    def connect(self, tab: gr.Tab, restored: Dependency, at_a_link: Updates | None = None) -> Dependency:
        """Gives the event that applies a link. `at_a_link` resets those of the tab's controls that would alter it."""
        fields, link = self.fields, self._playground.memory.link
        self._at_a_link = at_a_link or {}
        self.inputs: set[Any] = set(fields.values())
        boxes = [self._dial, self._routing_box, self._drafting_box, self._server_box]
        self.outputs = [*self.inputs, *boxes, self._pair, self._notice, self._link_notice]
        opened = restored.then(self._open, {*self.inputs, link}, [*self.outputs, *self._at_a_link], **OPENING)

        deciding = [fields[name] for name in ("mode", "by_pace", "by_threshold", "small", "large")]
        sliders = [fields[name] for name in _NUMBER_NAMES]
        last: dict[str, Any] = {"trigger_mode": "always_last", **OPENING}
        gr.on(_events(deciding, "change"), self._layout, set(deciding), [*boxes, *sliders, self._pair], **last)
        described = [*deciding, *sliders, *(fields[name] for name in ("small_precision", "large_precision", "draft"))]
        gr.on([tab.select, *_events(described, "change")], self._describe, self.inputs, self._notice, **last)
        self._pair.input(
            lambda large: [self._playground.models.small, large],
            self._pair,
            [fields["small"], fields["large"]],
            **QUIET,
        )
        # Once the set-up has been edited, the link in the address no longer describes it.
        gr.on(_events(self.inputs, "input"), None, js=calling("memory", "showInAddress", self._name))
        return opened

    def is_autoplay(self, values: Values) -> bool:
        return is_on(self._own_link(values), "autoplay")

    def read(self, values: Values, mode: Mode | None = None) -> GenerateRequest:
        prompt = values[self.fields["prompt"]] or ""
        check_prompt(prompt)
        return GenerateRequest(prompt, self._generation(values, mode))

    def hold_pace(self, tokens_per_s: float) -> Updates:
        fields = self.fields
        return {
            fields["mode"]: DIAL,
            fields["by_pace"]: True,
            fields["quality"]: gr.update(visible=False),
            fields["target_tps"]: gr.update(value=tokens_per_s, visible=True),
            self._dial: gr.update(visible=True),
            self._routing_box: gr.update(visible=False),
            self._drafting_box: gr.update(visible=False),
        }

    def _add_mode_settings(self) -> None:
        with gr.Column(visible=self._name == "compare") as self._routing_box:
            self.fields.update(
                share=open_slider("Share of tokens to escalate", DEFAULT_SHARE, 0, 1, 0.01),
                threshold=open_slider("Threshold (0 small, 1 large)", 0.5, 0, 1, 0.01, visible=False),
                by_threshold=gr.Checkbox(label="Set the threshold myself", container=False),
            )
        lengths = [("Adaptive", _AUTOMATIC), *((str(length), str(length)) for length in range(1, 9))]
        with gr.Column(visible=False) as self._drafting_box:
            self.fields.update(
                draft=gr.Dropdown([(label, name) for name, label in _DRAFTERS.items()], value="mix", label="Drafter"),
                length=gr.Dropdown(lengths, value=_AUTOMATIC, label="Draft length"),
                head=gr.Textbox(
                    label="Draft head",
                    placeholder="Ours, or a file's path",
                    max_lines=1,
                    visible=not self._playground.public,
                ),
            )

    def _add_sampling(self) -> None:
        self.fields.update(
            temperature=open_slider("Temperature (0 is greedy)", 0, 0, 2, 0.05),
            top_k=open_slider("Top-k (0 for all)", 0, 0, 200),
            top_p=open_slider("Top-p", 1, 0.05, 1, 0.05),
            repetition_penalty=open_slider("Repetition penalty", 1, 1, 2, 0.05),
            stop=gr.Textbox(label="Stop strings", info=r"One on each line. Write \n for a line break.", lines=2),
            seed=gr.Textbox(label="Seed", placeholder="Random", max_lines=1),
            chat=gr.Checkbox(True, label="Use the chat template", info="Off: continue the prompt as it is."),
        )

    def _add_models(self) -> None:
        playground, models = self._playground, self._playground.models
        custom = not playground.public
        pairs = {models.large: "Default pair", LIGHT_LARGE_MODEL: "Light pair"}
        choices = [(name, large) for large, name in pairs.items()]
        self._pair = gr.Radio(
            choices, value=models.large, label="Models", visible=len(pairs) > 1, elem_classes="tp-segments"
        )
        names: dict[str, Any] = {"choices": playground.model_names, "allow_custom_value": custom}
        with gr.Column(visible=custom):
            self.fields.update(
                small=gr.Dropdown(value=models.small, label="Small model", **names),
                small_precision=_precision_menu("Small model's precision", models.small_precision),
                large=gr.Dropdown(
                    value=models.large, label="Large model", info="A Hub id, a folder or a server's URL.", **names
                ),
                large_precision=_precision_menu("Large model's precision", models.large_precision),
            )
        with gr.Column(visible=custom and models.large_is_remote) as self._server_box:
            failures = [("End the run", "fail"), ("Use the small model", "small")]
            self.fields.update(
                large_model=gr.Textbox(
                    models.large_model, label="Its model's name", placeholder="Its first", max_lines=1
                ),
                tokens_per_call=open_slider("Tokens per call", 1, 1, 16),
                on_failure=gr.Radio(failures, value="fail", label="When a call fails twice"),
            )
        self.fields["router"] = gr.Dropdown(
            playground.routers, value=playground.router, label="Router", allow_custom_value=custom
        )

    def _open(self, values: Values) -> Updates:
        playground, fields = self._playground, self.fields
        query = self._own_link(values)
        linked, problems = read_link(query)
        if linked.pop("pair", None) or playground.warming.awaits(values[fields["large"]]):
            linked |= {"small": playground.models.small, "large": LIGHT_LARGE_MODEL}
        given = {fields[name]: value for name, value in linked.items()}
        updates = self._layout({**values, **given})
        updates[self._link_notice] = " ".join(problems)
        for field, value in given.items():
            updates[field] = updates.get(field, {}) | gr.update(value=value)
        if query:  # Finding a download's size may ask the Hub, so another tab's notice waits until it is opened.
            updates[self._notice] = self._describe({**values, **given})
        if query.keys() - {"tab", "__theme"}:
            updates |= self._at_a_link
        return updates

    def _own_link(self, values: Values) -> Mapping[str, str]:
        query = values[self._playground.memory.link]
        return query if query.get("tab") == self._name else {}

    def _layout(self, values: Values) -> Updates:
        fields, playground = self.fields, self._playground
        mode, by_pace, by_threshold = (values[fields[name]] for name in ("mode", "by_pace", "by_threshold"))
        small, large = (values[fields[name]] or "" for name in ("small", "large"))
        visible = {
            self._dial: mode == DIAL,
            fields["quality"]: not by_pace,
            fields["target_tps"]: by_pace,
            self._routing_box: mode == "routed",
            fields["share"]: not by_threshold,
            fields["threshold"]: by_threshold,
            self._drafting_box: mode == "speculative",
            self._server_box: not playground.public and "://" in large,
        }
        is_a_pair = small == playground.models.small and large in (playground.models.large, LIGHT_LARGE_MODEL)
        return visibility(visible) | {self._pair: large if is_a_pair else None}

    def _generation(self, values: Values, mode: Mode | None = None) -> Generation:
        playground = self._playground
        given = self.fields.read(values)
        prompt = given.pop("prompt") or ""
        routing = _routing(mode or given["mode"], {name: given.pop(name) for name in _ROUTING})
        given["seed"] = (given["seed"] or "").strip()
        options = {name: None if value in (_AUTOMATIC, "") else value for name, value in given.items()} | routing
        options["stop"] = [line.replace("\\n", "\n") for line in (given["stop"] or "").split("\n") if line]
        if playground.public:
            del options["large_model"]
        if options["mode"] != "speculative":  # Hidden controls have no say.
            options |= {"draft": "mix", "length": None}
        if options["draft"] != "eagle":
            del options["head"]
        generation = Generation(models=playground.models).with_options(**options)
        playground.check_generation(generation, [prompt])
        return generation

    def _describe(self, values: Values) -> str:
        if not self.can_run:
            return ""
        try:
            generation = self._generation(values)
        except TokenpaceError as error:
            return str(error)
        if self._playground.warming.awaits(generation.models.large):
            return "This playground has just started and is still getting these models ready. A run waits for them."
        return f"{_about(generation)} {download_notice(generation)}".strip()


def _routing(mode: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The mode, and the one number that steers it."""
    if mode == "cascade":  # In a race it stays a cascade, wherever the dial stands.
        quality = given["quality"] or 0
        return {"mode": mode, "quality": quality if quality > ROUTING_UP_TO_QUALITY else DEFAULT_QUALITY}
    if mode == DIAL:
        name = "target_tps" if given["by_pace"] else "quality"
    elif mode == "routed":
        name = "threshold" if given["by_threshold"] else "share"
    else:
        return {"mode": mode}
    if given[name] is None:
        raise InputError(f"The {_NUMBER_NAMES[name]} needs a number.")
    if name != "quality":
        return {"mode": "routed", name: given[name]}
    # At its lowest the dial never calls the large model, which then need not be downloaded.
    return {"mode": "cascade", name: given[name]} if given[name] else {"mode": "small"}


def _about(generation: Generation) -> str:
    routing = generation.routing
    if routing.target_tps is not None:
        return _ABOUT_PACE
    if routing.quality == 1:
        return (
            "The large model's quality: it takes back every token that it would not have chosen. Unless it runs in "
            "fp32, a near tie can go the other way, so the words may differ from those that it writes alone."
        )
    if routing.quality is not None and routing.quality <= ROUTING_UP_TO_QUALITY:
        return _ABOUT_MODES["routed"]
    return _ABOUT_MODES[generation.mode]


def _events(components: Any, kind: Literal["change", "input", "submit"]) -> list[Any]:
    return [getattr(component, kind) for component in components]


def _precision_menu(label: str, precision: Precision | None) -> gr.Dropdown:
    choices = [("By size: int8, or int4 from 1B", _AUTOMATIC), *((name, name) for name in get_args(Precision))]
    return gr.Dropdown(choices, value=precision or _AUTOMATIC, label=label)
