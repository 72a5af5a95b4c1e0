"""Components that several tabs use."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gradio as gr
from gradio.components import Component

from emulator.errors import TokenpaceError
from emulator.files.assets import asset_path
from emulator.files.reading import read_text
from tokenpace.studio.scenes import Scene

Values = Mapping[Any, Any]
"""What Gradio hands a function whose inputs are a set: each component's value."""
Updates = dict[Any, Any]

QUIET: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private"}


# Gradio evaluates its templates, so they are constants: a scene reaches the page only as data.
_MOUNT = """
const player = new tokenpace.%s(element.firstElementChild, (turn) => trigger("submit", turn));
const load = () => props.value && player.load(JSON.parse(JSON.stringify(props.value)));
watch("value", load);
load();
addEventListener("pagehide", () => props.value?.job && navigator.sendBeacon(`tokenpace/stop/${props.value.job}`));
"""
# Only our own captions and bounds go into this one: extra props would be lost in an update.
_OPEN_SLIDER = (
    '<div class="tp-open-slider"><span>{caption}</span><input type="number" step="any" aria-label="{caption}">'
    '<input type="range" min="{least}" max="{most}" step="{step}" aria-label="{caption} slider"></div>'
)
_COPYABLE = (
    '<div class="tp-copyable {classes}"><span>{caption}</span><button></button>'
    '<pre tabindex="0" role="group" aria-label="{caption}"></pre></div>'
)


def player(scene: Scene | None, kind: str = "Player") -> gr.HTML:
    return gr.HTML(
        scene,
        html_template="<div></div>",
        js_on_load=_MOUNT % kind,
        apply_default_css=False,
        elem_classes="tp-bare",
    )


def open_slider(
    caption: str, value: float, least: float, most: float, step: float = 1, visible: bool = True
) -> gr.HTML:
    """Gradio's own slider refuses a typed value beyond its track."""
    return gr.HTML(
        value,
        html_template=_OPEN_SLIDER.format(caption=caption, least=least, most=most, step=step),
        js_on_load=read_text(asset_path("page", "open_slider.js")),
        apply_default_css=False,
        visible=visible,
        elem_classes="tp-bare",
    )


def hint(text: str = "") -> gr.HTML:
    """A line of small print, which may hold anyone's text."""
    show = 'const show = () => (element.firstElementChild.textContent = props.value); watch("value", show); show();'
    return gr.HTML(
        text, html_template='<p class="tp-hint"></p>', js_on_load=show, apply_default_css=False, elem_classes="tp-bare"
    )


def copyable(caption: str, text: str = "", one_line: bool = False) -> gr.HTML:
    """The page's own address takes the place of ORIGIN in the text."""
    return gr.HTML(
        text,
        html_template=_COPYABLE.format(caption=caption, classes="tp-one-line" * one_line),
        js_on_load=read_text(asset_path("page", "copyable.js")),
        apply_default_css=False,
        elem_classes="tp-bare",
    )


class Fields(dict[str, Component]):
    """Components under the names of the settings that they edit."""

    def read(self, values: Values) -> dict[str, Any]:
        return {name: values[component] for name, component in self.items()}

    def show(self, settings: Any) -> Updates:
        return {component: gr.update(value=getattr(settings, name)) for name, component in self.items()}


@contextmanager
def errors_as_toasts() -> Iterator[None]:
    try:
        yield
    except TokenpaceError as error:
        raise gr.Error(toast_text(str(error)), print_exception=False, duration=20) from None


def toast_text(message: str) -> str:
    """Gradio renders a toast as HTML."""
    return message.replace("&", "&amp;").replace("<", "&lt;")
